import io
import sys

import numpy as np
import pytest
import threadpoolctl

import flatrank as fr
from flatrank._engine import Minibatches
from flatrank._optimize.scipy_methods import METHODS
from support import assert_same_bits, mixture, mixture_distance, run_python, small_problem

SOME_METHODS = ["adam", "L-BFGS-B", "TNC", "SLSQP", "trust-constr"]


def test_adam_on_bump_loss_learns_the_mixture():
    net = fr.MLP([1, 10, 1], dtype="float32")
    objective = fr.Objective(net, mixture(10_000), fr.BumpLoss(), rng=0)
    result = fr.minimize(objective, net.init(0), steps=500, learning_rate=0.01)
    assert result.fun < 0.01 * result.history[0]
    assert mixture_distance(net, result.x) < 0.08


@pytest.mark.parametrize("method", ["adam", *METHODS])
def test_every_method_reports_its_run_and_leaves_its_arguments_alone(method):
    objective, theta = small_problem(100)
    before, seen = (*objective(theta), theta.copy()), []
    result = fr.minimize(objective, theta, method.lower(), 25, callback=seen.append)
    assert_same_bits((*objective(theta), theta), before)
    assert result.fun == objective.value(result.x)
    assert len(result.history) == result.nit == len(seen) <= 25
    assert [step.fun for step in seen] == list(result.history)
    assert [step.nit for step in seen] == list(range(1, result.nit + 1))
    # dogleg gives up where the Hessian is not positive definite.
    assert result.fun < before[0] or (method == "dogleg" and not result.success)


def test_adam_draws_fresh_noise_each_step_and_repeats():
    objective, theta = small_problem()
    result = fr.minimize(objective, theta, steps=5, learning_rate=lambda step: 0)
    assert np.array_equal(result.x, theta)
    assert len(set(result.history)) == 5
    again = fr.minimize(objective, theta, steps=5, learning_rate=lambda step: 0)
    assert np.array_equal(again.history, result.history)


def test_an_epoch_of_minibatches_visits_each_row_once_with_its_own_x_and_noise():
    rows = np.arange(12.0)
    noise = np.repeat(rows[:, None], 2, axis=1)
    problem = fr.Objective(fr.MLP([2, 1]), rows, x=-rows, noise=noise)._problem
    batches = Minibatches(4, key=0)
    taken = [batches(problem, step).rows for step in range(6)]
    y, x, noise = (np.concatenate([rows[field] for rows in taken], axis=-1) for field in range(3))
    assert sorted(y[0, :12]) == sorted(y[0, 12:]) == list(rows)
    assert list(y[0, :12]) != list(y[0, 12:])
    assert np.array_equal(x, -y)
    assert np.array_equal(noise[:, 1], y)


def test_a_callback_can_feed_adam_from_a_simulator():
    objective, theta = small_problem()
    rng = np.random.default_rng(0)
    result = fr.minimize(
        objective,
        theta,
        steps=300,
        learning_rate=0.02,
        callback=lambda _: objective.resample(rng.normal(1, 0.5, 200)),
    )
    assert objective.net(result.x, [0])[0, 0] == pytest.approx(1, abs=0.1)


def raising(error, at):
    def callback(so_far):
        if so_far.nit == at:
            raise error

    return callback


@pytest.mark.parametrize("method", SOME_METHODS)
def test_a_callback_can_stop_the_run(method):
    result = fr.minimize(*small_problem(), method, callback=raising(StopIteration, 3))
    assert (result.nit, len(result.history), result.success, result.status) == (3, 3, False, 99)


@pytest.mark.parametrize("method", SOME_METHODS)
def test_an_interrupt_returns_the_best_parameters_so_far(method):
    objective, theta = small_problem()
    with pytest.warns(fr.TrainingWarning, match="interrupted"):
        result = fr.minimize(
            objective, theta, method, 50, 0.05, None, raising(KeyboardInterrupt, 5)
        )
    assert not result.success
    assert result.fun <= result.history.min()
    assert objective.value(result.x) < objective.value(theta)


@pytest.mark.slow
def test_ctrl_c_reaches_a_large_run_between_its_chunks():
    output = run_python("""
        import os, signal, threading, numpy as np, scipy.optimize, flatrank as fr
        net = fr.MLP([1, 256, 256, 1])
        objective = fr.Objective(net, np.linspace(-1, 1, 5_000_000), draws=10)  # minutes a step
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(1.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        result = fr.minimize(objective, net.init(0), "adam")
        print(result.nit, np.array_equal(result.x, net.init(0)), result.message)
    """)
    assert output.startswith("0 True interrupted")


@pytest.mark.parametrize("method", SOME_METHODS)
def test_a_start_far_from_the_data_is_no_success(method):
    net = fr.MLP([1, 10, 1])
    objective = fr.Objective(net, 23 + mixture(200), fr.RankLoss(), rng=0)
    with pytest.warns(fr.TrainingWarning, match="gradient is zero"):
        assert not fr.minimize(objective, net.init(0), method, steps=5).success


def test_a_run_that_overflows_keeps_its_best_point():
    objective, theta = small_problem(dtype="float32")
    with pytest.warns(fr.TrainingWarning, match="overflowed"):
        result = fr.minimize(objective, theta, steps=5, learning_rate=1e300)
    assert not result.success
    assert np.array_equal(result.x, theta)


@pytest.mark.parametrize("method", ["adam", "BFGS"])
def test_no_steps_return_the_start(method):
    objective, theta = small_problem()
    result = fr.minimize(objective, theta, method, steps=0)
    assert_same_bits((result.x, result.fun, result.nit), (theta, objective.value(theta), 0))


def test_options_reach_scipy():
    assert fr.minimize(*small_problem(), "BFGS", options={"gtol": 1e9}).nit == 0


@pytest.mark.parametrize(
    ("terminal", "progress", "shown"),
    [(True, None, True), (False, None, False), (True, False, False), (False, True, True)],
)
def test_the_progress_bar_shows_on_a_terminal(monkeypatch, terminal, progress, shown):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    fr.minimize(*small_problem(), steps=3, progress=progress)
    assert ("0/3" in screen.getvalue()) == shown


def test_blas_runs_on_one_thread_during_a_run_only():
    def blas_threads():
        return {lib["num_threads"] for lib in threadpoolctl.threadpool_info() if is_blas(lib)}

    def is_blas(library):
        return library["user_api"] == "blas" and "scipy" in library["filepath"]

    if not blas_threads():
        pytest.skip("threadpoolctl does not know this BLAS")
    during = []
    with threadpoolctl.threadpool_limits(2, "blas"):
        fr.minimize(*small_problem(), "BFGS", 1, callback=lambda _: during.append(blas_threads()))
        assert (during, blas_threads()) == ([{1}], {2})


@pytest.mark.parametrize("error", [StopIteration, KeyboardInterrupt])
@pytest.mark.filterwarnings("ignore:interrupted")
def test_a_run_with_no_settings_can_be_stopped_and_keeps_its_best_point(error):
    objective, theta = small_problem()
    result = fr.minimize(objective, theta, callback=raising(error, 5))
    assert (result.nit, result.success) == (5, False)
    assert objective.value(result.x) == result.fun == result.history.min()
