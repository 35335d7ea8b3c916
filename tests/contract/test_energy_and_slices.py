import numpy as np
import pytest
from scipy import stats

import flatrank as fr
import reference
from flatrank._backends import select_backend
from flatrank._losses.sliced import directions
from reference import finite_differences, relative_error
from support import TOLERANCE, assert_same_bits


@pytest.mark.parametrize(
    "shape", [(1, 2), (7, 3, 1), (65, 7, 2), (1500, 10), (9, 65, 5), (5, 4, 70)], ids=str
)
@pytest.mark.parametrize("decimals", [0, 9], ids=["ties", "no ties"])
def test_energy_score_matches_the_reference(backend, dtype, shape, decimals):
    rng = np.random.default_rng(5)
    samples = rng.standard_normal(shape).round(decimals).astype(dtype)
    y = rng.normal(1, 1, shape[:1] + shape[2:]).round(decimals).astype(dtype)
    found = fr.EnergyScore().value_and_grad(samples, y, backend=backend)
    assert (type(found[0]), found[1].dtype, found[1].shape) == (float, dtype, shape)
    for one, truth in zip(found, reference.energy_score(samples, y), strict=True):
        assert np.linalg.norm(one - truth) <= TOLERANCE[dtype] * np.linalg.norm(truth)


def test_energy_score_is_an_unbiased_crps(backend):
    samples = np.random.default_rng(0).standard_normal((20_000, 3))
    closed_form = (np.sqrt(2) - 1) / np.sqrt(np.pi)  # of N(0, 1) at 0
    found = fr.EnergyScore()(samples, np.zeros(len(samples)), backend=backend)
    assert found == pytest.approx(closed_form, abs=0.005)


ROWS, SLICES = 33, 5
LOGISTIC, LAPLACE = (
    reference.jitter(4, ROWS, law, SLICES) for law in (stats.logistic, stats.laplace)
)
INNER = {
    "bump": (fr.BumpLoss(), lambda s, g, y: reference.bump_loss(g, y)),
    "rank": (fr.RankLoss(0.3), lambda s, g, y: reference.rank_loss(g, y, 0.3, LOGISTIC[s])),
    "energy": (fr.EnergyScore(), lambda s, g, y: reference.energy_score(g, y)),
    "pooled": (
        fr.PooledRankLoss(8, 0.3),
        lambda s, g, y: reference.pooled_loss(g, y, 8, 0.3, LAPLACE[s]),
    ),
}


@pytest.mark.parametrize("chunk_rows", [2**18, 50])
@pytest.mark.parametrize("dimensions", [1, 2, 3, 7])
@pytest.mark.parametrize("name", INNER)
def test_sliced_matches_the_reference(backend, dtype, name, dimensions, chunk_rows, monkeypatch):
    monkeypatch.setattr(type(select_backend(backend, None)), "chunk_rows", chunk_rows)
    rng, (loss, formula) = np.random.default_rng(0), INNER[name]
    shape = (20, dimensions) if name == "pooled" else (ROWS, 4, dimensions)
    samples, y = (rng.standard_normal(size).astype(dtype) for size in (shape, (ROWS, dimensions)))
    found = fr.Sliced(loss, SLICES).value_and_grad(samples, y, 4, backend=backend)
    units = directions(reference.key_of(4), dimensions, SLICES)
    for one, truth in zip(found, reference.sliced(formula, samples, y, units), strict=True):
        assert relative_error(one, truth) < TOLERANCE[dtype]


@pytest.mark.parametrize("dimensions", [2, 3, 9])
def test_each_direction_is_a_uniform_unit_vector(dimensions):
    units = np.array([directions(key, dimensions, 4) for key in range(2000)])
    np.testing.assert_allclose(np.linalg.norm(units, axis=1), 1)
    coordinate = stats.beta((dimensions - 1) / 2, (dimensions - 1) / 2, -1, 2)
    assert stats.kstest(units[:, 0, 0], coordinate.cdf).pvalue > 1e-3
    assert stats.kstest(units[:, -1, -1], coordinate.cdf).pvalue > 1e-3


SUMS = [
    fr.EnergyScore(),
    fr.EnergyScore() + 30 * fr.Sliced(fr.RankLoss(), 3),
    fr.Sliced(fr.EnergyScore() + 2 * fr.BumpLoss(2, 0.5), 3),
    fr.Sliced(fr.PooledRankLoss(4) + fr.PooledRankLoss(2, dual=True), 3),
]


@pytest.mark.parametrize("loss", SUMS, ids=range(len(SUMS)))
def test_objective_in_two_dimensions_matches_the_loss_and_finite_differences(backend, loss):
    rng, net = np.random.default_rng(0), fr.MLP([2, 3, 2])
    noise = rng.standard_normal((6, 2) if loss._criterion().traits.pooled else (11, 4, 2))
    y, theta = rng.standard_normal((11, 2)), net.init(0)
    objective = fr.Objective(net, y, loss, noise=noise, rng=1, backend=backend)
    value, gradient = objective(theta)
    samples = net(theta, noise.reshape(-1, 2)).reshape(noise.shape)
    assert value == pytest.approx(objective.scale * loss(samples, y, 1), rel=1e-10)
    assert objective.scale == (10 if loss._criterion().traits.pooled else 1)
    assert relative_error(gradient, finite_differences(objective.value, theta)) < 1e-6


@pytest.mark.parametrize("loss", SUMS, ids=range(len(SUMS)))
def test_results_have_the_same_bits_on_any_number_of_threads(backend, dtype, loss):
    net, y = fr.MLP([2, 3, 2], dtype=dtype), np.random.default_rng(0).standard_normal((2500, 2))
    serial, *others = (
        fr.Objective(net, y, loss, rng=0, backend=backend, threads=threads)(net.init(0))
        for threads in (1, 2, 7)
    )
    for found in others:
        assert_same_bits(found, serial)


@pytest.mark.parametrize("size", [1e37, 1e200, 1e308])
@pytest.mark.parametrize("loss", SUMS, ids=range(len(SUMS)))
def test_wild_theta_gives_a_finite_value_or_inf_and_zeros(backend, dtype, loss, size):
    rng, net = np.random.default_rng(0), fr.MLP([2, 3, 2], "relu", dtype=dtype)
    objective = fr.Objective(net, rng.standard_normal((20, 2)), loss, 8, rng=0, backend=backend)
    objective(net.init(0))
    value, gradient = objective(size * rng.uniform(-1, 1, net.n_params))
    assert np.isfinite(gradient).all()
    assert np.isfinite(value) or (value == np.inf and not gradient.any())
