import numpy as np
import pytest
from scipy import stats

import flatrank as fr
import reference
from flatrank._backends import select_backend
from reference import finite_differences, relative_error
from support import TOLERANCE

LOSSES = {
    "bump": (fr.BumpLoss(), reference.bump_loss),
    "broad bump": (fr.BumpLoss(3, 0.4), lambda g, y: reference.bump_loss(g, y, 3, 0.4)),
    "rank": (
        fr.RankLoss(0.3),
        lambda g, y: reference.rank_loss(g, y, 0.3, reference.jitter(5, len(y))),
    ),
    "rank, no jitter": (fr.RankLoss(0.2, False), lambda g, y: reference.rank_loss(g, y, 0.2)),
}


def make_data(rows, draws, dtype="float64"):
    rng = np.random.default_rng(0)
    samples = rng.normal(0.1, 0.4, (rows, draws))
    return samples.astype(dtype), rng.normal(0, 0.3, rows).astype(dtype)


def check_against_reference(name, samples, y, backend):
    loss, formula = LOSSES[name]
    value, gradient = loss.value_and_grad(samples, y, rng=5, backend=backend)
    counts = loss.histogram(samples, y, rng=5, backend=backend)
    assert value == loss(samples, y, rng=5, backend=backend)
    assert (type(value), gradient.dtype, gradient.shape) == (float, samples.dtype, samples.shape)
    for found, expected in zip((value, gradient, counts), formula(samples, y), strict=True):
        assert relative_error(found, expected) < TOLERANCE[samples.dtype.name]


@pytest.mark.parametrize("shape", [(3, 3), (7, 1), (65, 7), (3000, 10), (33, 65)], ids=str)
@pytest.mark.parametrize("name", LOSSES)
def test_value_gradient_and_counts_match_the_reference(backend, dtype, name, shape):
    check_against_reference(name, *make_data(*shape, dtype), backend)


# One narrow bump has next to no gradient, as normalising cancels it, so no digits to compare.
@pytest.mark.parametrize("name", ["broad bump", "rank"])
def test_one_row_matches_the_reference(backend, dtype, name):
    check_against_reference(name, *make_data(1, 3, dtype), backend)


@pytest.mark.parametrize("name", LOSSES)
def test_chunks_change_nothing(backend, name, monkeypatch):
    monkeypatch.setattr(type(select_backend(backend, None)), "chunk_rows", 110)
    check_against_reference(name, *make_data(100, 5), backend)


@pytest.mark.parametrize("name", LOSSES)
def test_gradient_matches_finite_differences(backend, name):
    loss, (samples, y) = LOSSES[name][0], make_data(7, 3)
    expected = finite_differences(lambda g: loss(g, y, rng=1, backend=backend), samples)
    assert relative_error(loss.value_and_grad(samples, y, 1, backend=backend)[1], expected) < 1e-7


@pytest.mark.parametrize("temperature", [1e-6, 0.05, 0.5, 50])
@pytest.mark.parametrize("law", [stats.norm(), stats.bernoulli(0.3, 1e4)], ids=["normal", "ties"])
def test_perfect_generator_has_flat_histogram_at_any_temperature(backend, dtype, law, temperature):
    data = law.rvs((20_000, 6), random_state=np.random.default_rng(3)).astype(dtype)
    counts = fr.RankLoss(temperature).histogram(data[:, 1:], data[:, 0], rng=0, backend=backend)
    assert counts.sum() == pytest.approx(len(data), rel=1e-6)
    assert stats.chisquare(counts).pvalue > 0.01


def test_without_jitter_a_perfect_generator_is_not_flat(backend):
    data = np.random.default_rng(3).standard_normal((20_000, 11))
    loss = fr.RankLoss(0.5, jitter=False)
    assert loss(data[:, 1:], data[:, 0], backend=backend) == pytest.approx(5.6e-3, rel=0.1)


@pytest.mark.parametrize("temperature", [1e-6, 1e-45, 1e-310])
def test_extreme_temperatures_give_finite_results(backend, temperature):
    y, samples = np.float32([0, 1e4]), np.float32([[0, 1, -3], [1e4, 2, 2e4]])
    for loss in (fr.RankLoss(temperature), fr.BumpLoss(min(1 / temperature, 1e300))):
        value, gradient = loss.value_and_grad(samples, y, rng=0, backend=backend)
        assert np.isfinite(value)
        assert np.isfinite(gradient).all()


def test_bumps_too_narrow_to_catch_a_rank_give_finite_results(backend, dtype):
    samples, y = np.zeros((4, 1), dtype), np.zeros(4)
    value, gradient = fr.BumpLoss(width=1e-3).value_and_grad(samples, y, backend=backend)
    assert value == 0.5
    assert not gradient.any()


@pytest.mark.parametrize(
    ("y", "scale"),
    [([0, 1, 2, 3, 4], 2 / 1.349), ([0, 0, 0, 0, 5], 1), ([7, 7, 7, 7, 17], 2), ([3] * 5, 1)],
)
def test_default_temperature_is_a_tenth_of_the_robust_scale(backend, y, scale):
    samples = np.add.outer(y, [-0.1, 0.2])
    expected = fr.RankLoss(scale / 10)(samples, y, rng=0, backend=backend)
    assert fr.RankLoss()(samples, y, rng=0, backend=backend) == pytest.approx(expected, rel=1e-12)


def test_weights_multiply_the_raw_values(backend):
    samples, y = make_data(50, 4)
    bump, rank = fr.BumpLoss(), fr.RankLoss()
    found = (bump + np.float64(15) * rank * 2).value_and_grad(samples, y, 0, backend=backend)
    parts = (loss.value_and_grad(samples, y, 0, backend=backend) for loss in (bump, rank))
    for total, one, other in zip(found, *parts, strict=True):
        assert relative_error(total, one + 30 * other) < 1e-13
