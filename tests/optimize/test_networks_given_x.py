"""A network with x, under `minimize` with no settings."""

import numpy as np
import pytest
from scipy import stats

import flatrank as fr

R = np.random.default_rng
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10))]


def draws_at(at, y, x, hidden=12, seed=0, **options):
    """(len(at), 4000)"""
    net = fr.MLP([x.reshape(len(x), -1).shape[1] + 1, hidden, 1], dtype="float32")
    objective = fr.Objective(net, y, x=x, rng=seed, **options)
    result = fr.minimize(objective, net.init(seed))
    assert result.success
    return fr.to_model(objective, result).sample(4000, at, rng=0)


@pytest.mark.parametrize("seed", SEEDS)
def test_it_learns_the_mean_and_the_standard_deviation_in_any_units(seed):
    year, at = R(0).uniform(1990, 2020, 2000), np.array([1995.0, 2000, 2011])
    y = 1e4 * (np.sin(year / 3) + R(1).normal(0, 0.2, 2000))
    draws = draws_at(at, y, year, seed=seed) / 1e4
    np.testing.assert_allclose(draws.mean(axis=1), np.sin(at / 3), atol=0.12)
    np.testing.assert_allclose(draws.std(axis=1), 0.2, rtol=0.25)


@pytest.mark.slow
def test_its_intervals_cover_new_rows_of_a_small_table():
    def table(seed, n):
        x = R(seed).uniform(size=(n, 6))
        mean = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 10 * x[:, 2] + 5 * x[:, 3]
        return mean + R(seed + 50).normal(size=n), x

    (y, x), covered = table(99, 300), []
    for seed in range(5):
        low, high = np.quantile(draws_at(x, *table(seed, 120), 16, seed), [0.05, 0.95], axis=1)
        covered.append(np.mean((low <= y) & (y <= high)))
    assert (
        0.86 < np.mean(covered) < 0.96
    )  # the last fit has more rows than those that set its width


@pytest.mark.slow
def test_it_still_finds_two_branches():
    x = R(0).uniform(size=1000)
    y = R(1).choice([-1, 1], 1000) * (0.5 + x) + R(2).normal(0, 0.1, 1000)
    draws = draws_at([0.5], y, x, 16)
    assert np.mean(abs(abs(draws) - 1) < 0.3) > 0.85
    assert np.mean(draws > 0) == pytest.approx(0.5, abs=0.06)


@pytest.mark.slow
@pytest.mark.parametrize("noise", [stats.norm(1000, 50), stats.norm(0, 1e-3)], ids=["far", "small"])
def test_the_units_of_the_noise_do_not_matter(noise):
    x = R(0).normal(size=300)
    draws = draws_at([-1.0, 1], 2 * x + R(1).normal(size=300), x, noise=noise)
    np.testing.assert_allclose(draws.mean(axis=1), [-2, 2], atol=0.25)
    np.testing.assert_allclose(draws.std(axis=1), 1, rtol=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{}, {"noise": stats.uniform(3, 10)}], ids=["normal", "uniform"]
)
def test_a_rare_outcome_keeps_its_rate_and_follows_x(options):
    x, at = R(0).uniform(-2, 2, 3000), np.array([-1.0, 1.5])
    y = 1.0 * (R(1).random(3000) < stats.norm.cdf(0.4 * x - 1.8))
    rates = np.mean(draws_at(at, y, x, **options) > 0.5, axis=1)
    np.testing.assert_allclose(rates, stats.norm.cdf(0.4 * at - 1.8), rtol=0.25, atol=0.01)
