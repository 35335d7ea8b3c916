import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import flatrank as fr
import reference
from flatrank._backends import select_backend
from reference import ACTIVATIONS, finite_differences, relative_error
from support import TOLERANCE, assert_same_bits, mixture, random_theta, small_problem


def check_against_reference(net, rows, draws, features, loss_name, backend):
    rng = np.random.default_rng(0)
    theta, y = random_theta(net, rng), rng.normal(0.2, 0.7, rows).astype(net.dtype)
    x = rng.standard_normal((rows, features)).astype(net.dtype) if features else None
    noise = reference.keyed_normals(7, rows, draws, net.widths[0] - features)
    loss, formula = {
        "bump": (fr.BumpLoss(), lambda g: reference.bump_loss(g, y)),
        "rank": (
            fr.RankLoss(0.2),
            lambda g: reference.rank_loss(g, y, 0.2, reference.jitter(7, rows)),
        ),
    }[loss_name]
    objective = fr.Objective(net, y, loss, x=x, noise=noise, rng=7, backend=backend)
    value, gradient = objective(theta)
    assert objective.value(theta) == value
    expected = reference.objective(net, theta, formula, noise, x)
    for found, truth in zip((value, gradient), expected, strict=True):
        assert relative_error(found, objective.scale * truth) < TOLERANCE[net.dtype.name]


@pytest.mark.parametrize("loss", ["bump", "rank"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation_matches_the_reference(backend, dtype, activation, loss):
    check_against_reference(fr.MLP([3, 7, 5, 1], activation, dtype=dtype), 65, 7, 1, loss, backend)


@pytest.mark.parametrize("shape", [(1, 2), (7, 1), (1201, 10)], ids=str)
def test_sizes_that_fill_no_tile_match_the_reference(backend, dtype, shape):
    check_against_reference(fr.MLP([1, 10, 1], dtype=dtype), *shape, 0, "rank", backend)


@pytest.mark.parametrize("rows", [5, 128, 1201])
@pytest.mark.parametrize(
    ("widths", "features"), [([2, 1], 1), ([4, 7, 1], 3), ([43, 50, 9, 1], 40)], ids=str
)
def test_xs_share_of_the_first_layer_matches_the_reference(backend, dtype, widths, features, rows):
    check_against_reference(fr.MLP(widths, "silu", dtype=dtype), rows, 5, features, "rank", backend)


@pytest.fixture(params=[0, 20_000])
def small_chunks(request, backend, monkeypatch):
    kind = type(select_backend(backend, None))
    monkeypatch.setattr(kind, "chunk_rows", 100)
    monkeypatch.setattr(kind, "kept_bytes", request.param)


@pytest.mark.usefixtures("small_chunks")
def test_chunks_kept_or_recomputed_match_the_reference(backend):
    check_against_reference(fr.MLP([4, 5, 1], "silu"), 131, 5, 2, "rank", backend)


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("law", [None, stats.norm, stats.norm(0, 1)])
def test_noise_is_keyed_by_the_row_whatever_the_chunks(backend, law):
    net, y, x = fr.MLP([3, 4, 1]), mixture(77), np.linspace(0, 1, 77)
    options = {"draws": 3, "x": x, "rng": 4, "backend": backend}
    given = fr.Objective(net, y, noise=reference.keyed_normals(4, 77, 3, 2), **options)
    keyed = fr.Objective(net, y, noise=law, **options)
    assert relative_error(keyed(net.init(0))[1], given(net.init(0))[1]) < 1e-9


@pytest.mark.parametrize("loss", [fr.BumpLoss(), fr.RankLoss(), fr.BumpLoss() + 2 * fr.RankLoss()])
def test_gradient_matches_finite_differences(backend, loss):
    objective, theta = small_problem(30, loss=loss, draws=4, backend=backend)
    assert relative_error(objective(theta)[1], finite_differences(objective.value, theta)) < 1e-6


@pytest.mark.parametrize("loss", [fr.BumpLoss(), fr.RankLoss()])
def test_results_have_the_same_bits_on_any_number_of_threads(backend, dtype, loss):
    net, y = fr.MLP([2, 9, 5, 1], dtype=dtype), mixture(5003)
    theta, inputs = net.init(0), np.random.default_rng(0).standard_normal((20_012, 2))

    def results(threads):
        options = {"backend": backend, "threads": threads}
        objective = fr.Objective(net, y, loss, rng=0, **options)
        out, pullback = net.vjp(theta, inputs, **options)
        direct = loss.value_and_grad(out.reshape(-1, 4), y, 0, **options)
        trained = fr.minimize(objective, theta, steps=2).x
        return (*objective(theta), out, *pullback(out), *direct, trained)

    serial = results(1)
    assert_same_bits(results(2), serial)
    assert_same_bits(results(7), serial)


def test_python_threads_get_the_serial_results(backend):
    objective, theta = small_problem(2000, backend=backend)
    net, inputs = objective.net, np.linspace(-2, 2, 3000)
    _, pullback = net.vjp(theta, inputs, backend=backend)

    def results(shift):
        out = net(theta + shift, inputs, backend=backend)
        return (*objective(theta + shift), out, *pullback(out))

    shifts = np.linspace(0, 0.2, 24)
    with ThreadPoolExecutor(8) as pool:
        parallel = list(pool.map(results, shifts))
    for shift, found in zip(shifts, parallel, strict=True):
        assert_same_bits(found, results(shift))


@pytest.mark.parametrize("size", [1e10, 1e37, 1e200, 1e308, np.inf, np.nan])
@pytest.mark.parametrize("activation", ["tanh", "relu", "silu"])
def test_wild_theta_gives_a_finite_value_or_inf_and_zeros(backend, dtype, activation, size):
    net = fr.MLP([1, 4, 4, 1], activation, dtype=dtype)
    objective = fr.Objective(net, mixture(50), rng=0, backend=backend)
    objective(net.init(0))
    theta = size * np.random.default_rng(0).uniform(-1, 1, net.n_params)
    value, gradient = objective(theta)
    assert np.isfinite(gradient).all()
    assert np.isfinite(value) or (value == np.inf and not gradient.any())
    assert not np.isnan(objective.value(theta))
    assert np.isfinite(objective.hessp(theta, np.ones(net.n_params))).all()


def test_a_pickled_objective_gives_the_same_bits(backend):
    objective, theta = small_problem(noise=stats.t(4), backend=backend)
    objective.scale = 3
    before = len(pickle.dumps(objective))
    expected = objective(theta)
    assert len(pickle.dumps(objective)) == before  # caches stay behind
    assert_same_bits(pickle.loads(pickle.dumps(objective))(theta), expected)


def test_adam_matches_the_reference(backend, dtype):
    noise = np.random.default_rng(0).standard_normal((100, 5, 1))
    objective, theta = small_problem(100, dtype, loss=fr.BumpLoss(), noise=noise, backend=backend)
    result = fr.minimize(objective, theta, steps=10, learning_rate=0.01)
    expected, history = reference.adam(objective, theta.astype(float), 10, 0.01)
    assert relative_error(result.x, expected) < TOLERANCE[dtype]
    assert relative_error(result.history, history) < TOLERANCE[dtype]


@pytest.mark.parametrize("batch_size", [None, 64])
def test_a_short_training_run_lowers_the_loss(backend, dtype, batch_size):
    objective, theta = small_problem(dtype=dtype, draws=5, backend=backend)
    result = fr.minimize(objective, theta, steps=40, learning_rate=0.05, batch_size=batch_size)
    assert result.nit == 40
    assert result.fun == objective.value(result.x) < 0.25 * objective.value(theta)
