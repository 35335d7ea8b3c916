import numpy as np
import pytest

import flatrank as fr
import reference
from flatrank._backends import select_backend
from reference import finite_differences, relative_error
from reference_moments import rank_moments
from support import TOLERANCE, as_custom, assert_same_bits, random_theta

LOSS = fr.RankMoments()


def data(n, columns, dtype="float64", seed=0):
    """Dependent and skewed, in units that differ, and exact in the dtype."""
    z = np.random.default_rng(seed).standard_normal((n, columns))
    return (np.exp(0.4 * z.cumsum(axis=1)) * 10.0 ** np.arange(columns)).astype(dtype)


def assert_close(found, expected, dtype):
    for one, truth in zip(found, expected, strict=True):
        assert relative_error(one, truth) < 10 * TOLERANCE[dtype]


@pytest.mark.parametrize(("n", "m"), [(7, 2), (65, 7), (300, 65), (1000, 1500)])
@pytest.mark.parametrize("columns", [1, 3])
def test_a_pool_matches_the_reference(backend, dtype, n, m, columns):
    y, samples = data(n, columns, dtype), 1.3 * data(m, columns, dtype, 1) ** 1.1
    found = LOSS.value_and_grad(samples, y, backend=backend)
    assert (found[1].shape, found[1].dtype) == (samples.shape, dtype)
    assert_close(found, rank_moments(samples, y, independent=True), dtype)


def test_draws_for_each_row_are_one_pool(backend):
    y, samples = data(33, 2), 1.3 * data(33 * 5, 2, seed=1)
    value, gradient = LOSS.value_and_grad(samples.reshape(33, 5, 2), y, backend=backend)
    assert_close((value, gradient.reshape(-1, 2)), LOSS.value_and_grad(samples, y), "float64")


@pytest.mark.parametrize("chunk_rows", [2**18, 100])
@pytest.mark.parametrize("columns", [1, 2])
def test_an_objective_with_x_matches_the_reference(
    backend, dtype, columns, chunk_rows, monkeypatch
):
    monkeypatch.setattr(type(select_backend(backend, None)), "chunk_rows", chunk_rows)
    rng, net = np.random.default_rng(0), fr.MLP([3, 4, columns], dtype=dtype)
    y, x = data(71, columns, dtype) / 8, data(71, 2, dtype, 1) / 8
    noise, theta = rng.standard_normal((71, 3, 1)).astype(dtype), random_theta(net, rng)
    objective = fr.Objective(net, y, x=x, noise=noise, backend=backend)
    inputs = np.concatenate([np.repeat(x[:, None], 3, 1), noise], -1).reshape(-1, 3)
    out, pullback = reference.network(net, theta, inputs)
    value, d_out = rank_moments(out.reshape(71, 3, columns), y, x)
    expected = value, pullback(d_out.reshape(out.shape))[0]
    assert_close(objective(theta), [objective.scale * part for part in expected], dtype)


@pytest.mark.parametrize("widths", [[1, 9, 1], [2, 9, 2], [1, 1], [2, 2]])
@pytest.mark.parametrize("scaled", [False, True])
def test_an_objective_matches_the_reference_whitened_for_few_parameters(
    backend, dtype, widths, scaled
):
    rng, net, y = (
        np.random.default_rng(0),
        fr.MLP(widths, dtype=dtype),
        data(400, widths[-1], dtype),
    )
    pool, theta = rng.standard_normal((131, widths[0])).astype(dtype), random_theta(net, rng)
    quartiles = np.quantile(y.astype(float), [0.25, 0.5, 0.75], axis=0)
    centre, scale = (quartiles[1], (quartiles[2] - quartiles[0]) / 1.349) if scaled else (0, 1)
    objective = fr.Objective(net.scaled_to(y) if scaled else net, y, noise=pool, backend=backend)
    out, pullback = reference.network(net, theta, pool)
    value, d_out = rank_moments(centre + scale * out, y, whitened=len(widths) == 2)
    expected = value, pullback(scale * d_out)[0]
    assert objective.scale == (400 if len(widths) == 2 else 100)
    assert_close(objective(theta), [objective.scale * part for part in expected], dtype)


WEIGHTS = np.random.default_rng(0).integers(0, 4, 90)
CASES = {
    "network": ([1, 5, 1], {}),
    "whitened": ([2, 2], {}),
    "pairs": ([2, 3, 2], {"weights": WEIGHTS / 7}),
    "each row": ([1, 3, 1], {"draws": 3, "weights": WEIGHTS}),
    "x": ([2, 3, 2], {"x": data(90, 1, seed=2), "weights": WEIGHTS, "draws": 3}),
    "sliced": ([2, 3, 2], {"loss": fr.Sliced(LOSS, 3)}),
    "sum": ([1, 3, 1], {"loss": 2 * LOSS + fr.PooledRankLoss(4)}),
}


@pytest.mark.parametrize("name", CASES)
def test_gradient_and_jacobian_match_finite_differences(backend, name):
    widths, options = CASES[name]
    net, y = fr.MLP(widths), data(90, widths[-1])
    net = net.scaled_to(y, options.get("x"))
    objective = fr.Objective(net, y, rng=0, backend=backend, **{"draws": 256} | options)
    theta = random_theta(net, np.random.default_rng(0))
    (value, gradient), residuals = objective(theta), objective.residuals(theta)
    assert relative_error(gradient, finite_differences(objective.value, theta, 1e-7)) < 1e-5
    assert residuals @ residuals == pytest.approx(value, rel=1e-9)
    direction = np.linspace(-1e-7, 1e-7, len(theta))
    change = (objective.residuals(theta + direction) - objective.residuals(theta - direction)) / 2
    assert relative_error(objective.jacobian(theta) @ direction, change) < 1e-5


@pytest.mark.parametrize("widths", [[1, 5, 1], [1, 1], [2, 3, 2]])
def test_whole_weights_equal_repeated_rows(backend, widths):
    net, y = fr.MLP(widths), data(90, widths[-1])
    weighted = fr.Objective(net, y, rng=0, weights=WEIGHTS, backend=backend)
    repeated = fr.Objective(net, y.repeat(WEIGHTS, axis=0), rng=0)
    assert_close(weighted(net.init(0)), repeated(net.init(0)), "float64")


def test_whole_weights_equal_repeated_rows_with_x_and_beyond_the_summarys_sample():
    net, counts, y, x = fr.MLP([2, 3, 1]), 300 * WEIGHTS, data(90, 1), data(90, 1, seed=1)
    noise = np.random.default_rng(0).standard_normal((90, 2))
    weighted = fr.Objective(net, y, x=x, noise=noise, weights=counts)
    y, x, noise = (array.repeat(counts, axis=0) for array in (y, x, noise))
    repeated = fr.Objective(net, y, x=x, noise=noise)
    assert_close(weighted(net.init(0)), repeated(net.init(0)), "float64")


@pytest.mark.parametrize("options", [{"draws": 20_000}, {"x": data(2000, 1, seed=1)}])
def test_results_have_the_same_bits_on_any_number_of_threads(backend, dtype, options):
    net, y = fr.MLP([2, 3, 2], dtype=dtype), data(2000, 2)
    serial, *others = (
        fr.Objective(net, y, rng=0, backend=backend, threads=threads, **options)(net.init(0))
        for threads in ((1, 2, 7) if backend == "cpu" else (1, 1))
    )
    for found in others:
        assert_same_bits(found, serial)


@pytest.mark.parametrize("units", [[1e-6, 1e6], [3, 1e-30]])
@pytest.mark.parametrize("loss", [LOSS, fr.Sliced(LOSS, 3), fr.Sliced(fr.PooledRankLoss(8), 3)])
def test_no_columns_units_matter(backend, loss, units):
    y, samples = data(200, 2), 1.2 * data(150, 2, seed=1)
    value, gradient = loss.value_and_grad(samples * units, y * units, 0, backend=backend)
    assert_close((value, gradient * units), loss.value_and_grad(samples, y, 0), "float64")


def test_there_is_a_gradient_however_far_the_draws_are(backend, dtype):
    y = data(200, 1, dtype)
    for shift in (-1e9, 1e3, 1e9):
        gradient = LOSS.value_and_grad((shift + y).astype(dtype), y, backend=backend)[1]
        assert (np.sign(gradient) == np.sign(shift)).all()


@pytest.mark.parametrize("y", [[3.0], [0.0] * 9, [0, 0, 0, 1e-300], [-1e30, 0, 1e30]], ids=str)
def test_degenerate_data_give_finite_results(backend, dtype, y):
    value, gradient = LOSS.value_and_grad(np.array([-1, 0, 3.5], dtype), y, backend=backend)
    assert np.isfinite([value, *gradient]).all()


def test_a_wrapped_network_gives_the_built_in_result():
    net, y = fr.MLP([1, 5, 1]), data(300, 1)
    found, expected = (fr.Objective(own, y, rng=0)(net.init(0)) for own in (as_custom(net), net))
    assert_close(found, expected, "float64")


def test_a_minibatch_of_32_prefers_the_true_spread():
    def slope(spread):
        pairs = np.random.default_rng(1).normal(size=(600, 2, 32))
        return np.mean([LOSS.value_and_grad(spread * z, y)[1] @ z for y, z in pairs])

    assert slope(0.88) < 0 < slope(1.12)
