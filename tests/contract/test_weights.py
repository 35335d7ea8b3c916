import numpy as np
import pytest

import flatrank as fr
import reference
from flatrank._backends import select_backend
from reference import finite_differences, relative_error
from support import TOLERANCE, assert_same_bits, mixture

RNG = np.random.default_rng(0)
ROWS = 139
Y, PAIRS = RNG.standard_normal(ROWS), RNG.standard_normal((ROWS, 2))
COUNTS, FRACTIONS = RNG.integers(0, 5, ROWS), RNG.gamma(0.5, size=ROWS)
SAMPLES, POOL = RNG.normal(0.3, 1.2, (ROWS, 5)), RNG.normal(0.3, 1.2, 21)
# With no jitter, since each of a row's repeats would have its own.
LOSSES = {
    "rank": (fr.RankLoss(jitter=False), SAMPLES, Y),
    "bump": (fr.BumpLoss(3, 0.4), SAMPLES, Y),
    "energy": (fr.EnergyScore(), RNG.standard_normal((ROWS, 3, 2)), PAIRS),
    "pooled": (fr.PooledRankLoss(6, jitter=False), POOL, Y),
    "dual": (fr.PooledRankLoss(6, dual=True), POOL, Y),
    "sliced": (
        fr.Sliced(fr.RankLoss(jitter=False) + fr.EnergyScore(), 3),
        RNG.standard_normal((ROWS, 3, 2)),
        PAIRS,
    ),
}


@pytest.mark.parametrize("name", ["rank", "bump", "energy", "pooled"])
def test_fractions_match_the_reference(backend, dtype, name):
    _, samples, y = LOSSES[name]
    samples, y, w = samples.astype(dtype), y.astype(dtype), {"weights": FRACTIONS}
    loss, formula = {
        "rank": (
            fr.RankLoss(0.3),
            lambda: reference.rank_loss(samples, y, 0.3, reference.jitter(0, ROWS), **w),
        ),
        "bump": (fr.BumpLoss(3, 0.4), lambda: reference.bump_loss(samples, y, 3, 0.4, **w)),
        "energy": (fr.EnergyScore(), lambda: reference.energy_score(samples, y, **w)),
        "pooled": (
            fr.PooledRankLoss(6, 0.3, jitter=False),
            lambda: reference.pooled_loss(samples, y, 6, 0.3, **w),
        ),
    }[name]
    found = loss.value_and_grad(samples, y, 0, backend=backend, **w)
    for one, truth in zip(found, formula(), strict=False):
        assert relative_error(one, truth) < TOLERANCE[dtype]


@pytest.mark.parametrize("name", LOSSES)
def test_whole_numbers_equal_repeated_rows(backend, name):
    loss, samples, y = LOSSES[name]
    rows = np.repeat(np.arange(ROWS), COUNTS)
    value, gradient = loss.value_and_grad(samples, y, 0, weights=COUNTS, backend=backend)
    expected, slopes = loss.value_and_grad(
        samples if samples.ndim == 1 else samples[rows], y[rows], 0
    )
    if samples.ndim > 1:
        slopes = np.array([slopes[rows == row].sum(0) for row in range(ROWS)])
    assert relative_error(value, expected) < 1e-9
    assert relative_error(gradient, slopes) < 1e-9


@pytest.mark.parametrize("chunk_rows", [100, 2**18])
def test_an_objective_with_x_equals_one_on_repeated_rows(backend, monkeypatch, chunk_rows):
    monkeypatch.setattr(type(select_backend(backend, None)), "chunk_rows", chunk_rows)
    net, loss, x = fr.MLP([3, 4, 1]), fr.RankLoss(jitter=False) + fr.EnergyScore(), PAIRS
    rows = np.repeat(np.arange(ROWS), COUNTS)
    weighted = fr.Objective(net, Y, loss, x=x, noise=SAMPLES, weights=COUNTS, backend=backend)
    repeated = fr.Objective(net, Y[rows], loss, x=x[rows], noise=SAMPLES[rows])
    for found, expected in zip(weighted(net.init(0)), repeated(net.init(0)), strict=True):
        assert relative_error(found, expected) < 1e-9


@pytest.mark.parametrize("name", LOSSES)
def test_gradient_matches_finite_differences(backend, name):
    loss, _, y = LOSSES[name]
    net = fr.MLP([1, 2, y.ndim])
    objective = fr.Objective(net, y[:20], loss, 7, rng=0, weights=FRACTIONS[:20], backend=backend)
    slopes = finite_differences(objective.value, net.init(0), 1e-7)
    assert relative_error(objective(net.init(0))[1], slopes) < 1e-5


def test_a_histogram_is_in_the_weights_units(backend):
    counts = fr.RankLoss().histogram(SAMPLES, Y, 0, weights=1e6 * FRACTIONS, backend=backend)
    assert counts.sum() == pytest.approx(1e6 * FRACTIONS.sum())


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_only_the_weights_ratios_matter_at_a_given_temperature(backend, unit):
    loss, samples = fr.RankLoss(0.3), SAMPLES.astype("float32")
    found, expected = (
        loss.value_and_grad(samples, Y, 0, weights=w, backend=backend)[1]
        for w in (unit * FRACTIONS, FRACTIONS)
    )
    assert relative_error(found, expected) < 1e-5


def test_results_have_the_same_bits_on_any_number_of_threads(backend):
    net, y = fr.MLP([1, 5, 1]), mixture(5003)
    one, seven = (
        fr.Objective(net, y, rng=0, weights=y**2, backend=backend, threads=threads)(net.init(0))
        for threads in (1, 7)
    )
    assert_same_bits(one, seven)


def test_minibatches_learn_the_weighted_law(backend):
    net, y = fr.MLP([1, 1]), np.append(Y - 3, Y + 1)
    objective = fr.Objective(net, y, fr.EnergyScore(), 4, rng=0, weights=y > -1, backend=backend)
    result = fr.minimize(objective, [1, 0], steps=80, learning_rate=0.03, batch_size=32)
    assert result.x[1] == pytest.approx(y[y > -1].mean(), abs=0.2)
