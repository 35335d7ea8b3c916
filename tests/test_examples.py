import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import flatrank as fr
import reference
from reference import finite_differences, relative_error

EXAMPLES = Path(__file__).parent.parent / "docs" / "examples"


def example(name):
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))


@pytest.mark.slow
def test_physics_loss_has_the_gradient_of_its_formula_and_trains():
    physics, rng = example("physics_loss"), np.random.default_rng(1)
    inputs, owners, cosines, measured = physics.make_experiments(3, rng)
    theta = physics.NET.init(rng)

    def formula(theta):
        outputs = np.split(reference.network(physics.NET, theta, inputs)[0], 3)
        predicted = [out.sum() * cosines[owners == i] for i, out in enumerate(outputs)]
        return np.mean((np.concatenate(predicted) - measured) ** 2)

    loss = physics.make_loss(owners, cosines, measured)
    value, gradient = fr.CustomObjective(physics.NET, inputs, loss)(theta)
    assert value == pytest.approx(formula(theta), rel=1e-5)
    assert relative_error(gradient, finite_differences(formula, theta, 1e-7)) < 1e-4
    assert physics.main() < 1e-2


@pytest.mark.parametrize("method", ["by_pullbacks", "by_pytorch"])
def test_threaded_models_give_the_serial_gradient(method):
    if method == "by_pytorch":
        pytest.importorskip("torch")
    models = example("threaded_models")
    thetas, inputs, target = models.make_problem(30)

    def serial(flat):
        left, right, top = np.split(flat, np.cumsum([len(theta) for theta in thetas[:2]]))
        both = np.hstack([models.LEFT(left, inputs[0]), models.RIGHT(right, inputs[1])])
        return np.mean((models.TOP(top, both) - target) ** 2)

    with ThreadPoolExecutor(2) as pool:
        value, gradients = getattr(models, method)(thetas, inputs, target, pool)
    flat = np.concatenate(thetas)
    assert value == pytest.approx(serial(flat), rel=1e-12)
    assert relative_error(np.concatenate(gradients), finite_differences(serial, flat)) < 1e-7


@pytest.mark.slow
def test_real_growth_rejects_steady_shocks_and_accepts_drifting_ones():
    pytest.importorskip("statsmodels")
    growth, steady, drifting = example("simulator").main()
    assert steady.pvalue < 0.001 < 0.02 < drifting.pvalue
    intervals = drifting.confidence_interval()
    assert drifting.success
    assert intervals["drift"][0] > 0.1
    assert intervals["mean"][0] < growth.mean() < intervals["mean"][1]
    assert (
        intervals["momentum"][0]
        < np.corrcoef(growth[1:], growth[:-1])[0, 1]
        < intervals["momentum"][1]
    )


def test_training_loop_logs_stops_early_and_stays_in_float32():
    loop, lines = example("training_loop"), []
    theta, score, epoch = loop.main(lines.append)
    assert (len(lines), epoch < 499, score < 0.14) == (20 * (epoch + 1) + 1, True, True)

    def one_batch(theta):
        x = np.linspace(-2, 2, 50)
        return loop.loss_and_gradient(theta, x, x + 3, np.random.default_rng(0))

    assert one_batch(theta)[1].dtype == np.float32
    assert fr.check_gradient(one_batch, theta) < 5e-3


@pytest.mark.slow
def test_many_gradients_have_the_serial_bits_in_every_pool():
    command = [sys.executable, str(EXAMPLES / "many_gradients.py")]
    check, *lines = subprocess.check_output(command, text=True, timeout=200).splitlines()
    assert float(check.split()[-1]) < 1e-7
    assert {line.split(":")[0] for line in lines} == {"threads", "fork", "forkserver", "spawn"}
    assert all(line.endswith("True") for line in lines)


@pytest.mark.slow
def test_recurrent_forecaster_has_the_right_gradient_and_learns():
    torch = pytest.importorskip("torch")
    recurrent = example("recurrent_forecaster")
    assert recurrent.main() < 0.16
    model, noise = recurrent.Forecaster().double(), torch.randn(6, 4, dtype=torch.float64)
    windows = torch.randn(6, 5, dtype=torch.float64, requires_grad=True)
    y = torch.linspace(-0.3, 0.3, 6)
    assert torch.autograd.gradcheck(lambda w: recurrent.LOSS(model(w, noise), y), windows)
