"""`sf`, `median`, `std`, `var`, `ppf` and `rvs`, on every kind of model of one column."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import flatrank as fr

SAVED = Path(__file__).parents[1] / "storage" / "saved"
RNG = np.random.default_rng(0)
GAMMA, X = RNG.gamma(3, size=3000), RNG.uniform(1, 2, 3000)
ROWS = np.array([1.2, 1.5, 1.8])
QUICK = {"rng": 0, "steps": 100}
pytestmark = pytest.mark.filterwarnings("ignore:the fit is poor")  # some models are made by hand


def line(y, x=None):
    """3 + 2 z, or with x also + x."""
    theta = [2, 3] if x is None else [1, 2, 3]
    return fr.to_model(fr.Objective(fr.MLP([len(theta) - 1, 1]), y, fr.EnergyScore(), x=x), theta)


PLAIN = {
    "fit": lambda: fr.fit(GAMMA, rng=0),
    "point masses": lambda: fr.fit(np.where(X < 1.3, 0, np.where(X > 1.9, 4, GAMMA)), rng=0),
    "counts": lambda: fr.fit(GAMMA.round(), rng=0),
    "few values": lambda: fr.fit(X.round(1), rng=0),
    "own net": lambda: fr.fit(GAMMA, rng=0, net=fr.MLP([1, 8, 1])),
    "to_model": lambda: line(GAMMA),
    "from 0.1.0": lambda: fr.load(SAVED / "release_0.1.0" / "rain.flatrank"),
}
GIVEN_X = {
    "fit with x": lambda: fr.fit(X * GAMMA, X, **QUICK),
    "counts with x": lambda: fr.fit((X * GAMMA).round(), X, **QUICK),
    "own net with x": lambda: fr.fit(X * GAMMA, X, net=fr.MLP([2, 8, 1]), **QUICK),
    "to_model with x": lambda: line(GAMMA, X),
}
every_kind = pytest.mark.parametrize("name", PLAIN | GIVEN_X)


@cache
def made(name):
    return (PLAIN | GIVEN_X)[name](), ROWS if name in GIVEN_X else None


@every_kind
def test_the_summaries_are_those_of_the_draws(name):
    model, x = made(name)
    draws = model.rvs(100_000, 0, x)
    np.testing.assert_allclose(model.sf(1.5, x), (draws > 1.5).mean(axis=-1), atol=0.007)
    np.testing.assert_allclose(model.median(x), np.median(draws, axis=-1), rtol=0.02, atol=0.03)
    np.testing.assert_allclose(model.std(x), draws.std(axis=-1), rtol=0.02)
    np.testing.assert_allclose(model.var(x), draws.var(axis=-1), rtol=0.04)


@every_kind
def test_sf_is_what_the_cdf_leaves_also_at_point_masses(name):
    model, x = made(name)
    points = [-np.inf, -1, 0, 1, 1.5, 4, 9, np.inf]
    np.testing.assert_allclose(model.sf(points, x), 1 - model.cdf(points, x), atol=1e-12)
    assert (model.sf([-np.inf, np.inf], x) == [1, 0]).all()


@pytest.mark.parametrize("name", ["fit", "point masses", "own net", "from 0.1.0", "fit with x"])
def test_sf_keeps_its_digits_where_the_cdf_rounds_to_one(name):
    model, x = made(name)
    x = x if x is None else x[:1]
    points = model.quantile(1 - 1e-15, x).item() * np.geomspace(1, 4, 20_001)
    tail, density = model.sf(points, x).ravel(), model.pdf(points, x).ravel()
    start = np.argmax(tail < 1e-17)
    assert model.cdf(points[start], x) == 1
    between = np.trapezoid(density[start:], points[start:])
    assert between > 1e-18
    np.testing.assert_allclose(tail[start] - tail[-1], between, rtol=0.01)


@pytest.mark.parametrize("name", ["counts", "counts with x"])
def test_far_out_sf_falls_by_each_counts_probability(name):
    model, x = made(name)
    counts = model.quantile(1 - 1e-15, x).max() + np.arange(50)
    falls = -np.diff(model.sf(counts, x))
    assert (falls > 0).all()
    np.testing.assert_allclose(falls, model.pdf(counts[1:], x), rtol=1e-6)


@every_kind
def test_scipys_spellings_give_their_siblings_results(name):
    model, x = made(name)
    rows = () if x is None else (len(x),)
    assert np.array_equal(model.ppf([0.1, 0.9], x), model.quantile([0.1, 0.9], x))
    assert np.array_equal(model.rvs(5, 1, x), model.sample(5, x, rng=1))
    assert model.rvs((2, 4), x=x).shape == (*rows, 2, 4)
    for found in (model.rvs(x=x), model.ppf(0.5, x), model.sf(1, x), model.median(x), model.std(x)):
        assert isinstance(found, float) if x is None else found.shape == rows


@pytest.mark.parametrize("name", GIVEN_X)
def test_sf_pairs_values_with_rows(name):
    model, x = made(name)
    np.testing.assert_allclose(model.sf(2 * x, x, paired=True), np.diag(model.sf(2 * x, x)))


@pytest.mark.parametrize("name", ["fit", "to_model", "fit with x", "to_model with x"])
def test_x_is_needed_if_and_only_if_the_model_had_one(name):
    model, x = made(name)
    calls = {"sf": [1], "ppf": [0.5], "median": [], "std": [], "var": [], "rvs": []}
    for method, arguments in calls.items():
        with pytest.raises(ValueError, match=r"fitted with(out)? x"):
            getattr(model, method)(*arguments, x=ROWS if x is None else None)


@pytest.mark.parametrize("name", ["fit", "own net", "to_model"])
def test_probplot_and_kstest_take_a_model(name):
    model = made(name)[0]
    y = stats.norm(3, 2).rvs(500, 0) if name == "to_model" else stats.gamma(3).rvs(500, 0)
    assert stats.probplot(y, dist=model)[1] == pytest.approx((1, 0, 1), abs=0.2)
    assert stats.kstest(y, model.cdf).pvalue > 0.01 > stats.kstest(y + 1, model.cdf).pvalue


def test_probplot_takes_a_model_of_a_one_column_table():
    y = stats.norm(3, 2).rvs(500, 0)
    for model in (line(y[:, None]), fr.fit(y[:, None], rng=0)):
        assert stats.probplot(y, dist=model)[1][2] > 0.99


def test_std_is_exact_for_few_values_and_in_any_units():
    y = np.repeat([1.0, 2, 7], [50, 30, 20])
    for factor, shift in [(1, 0), (1e-200, 0), (1e200, 0), (1, 1e12)]:
        assert fr.fit(factor * y + shift, rng=0).std() / factor == pytest.approx(y.std())
    assert fr.fit(np.full(20, 0.1), rng=0).var() == 0


def test_several_columns_each_have_their_summaries():
    y = np.column_stack([GAMMA, X])[:500]
    table = fr.fit(y, rng=0, steps=0)
    np.testing.assert_allclose(table.std(), y.std(axis=0), rtol=0.05)
    np.testing.assert_allclose(table.sf(table.quantile(0.8)), [0.2, 0.2], atol=1e-3)
