"""Estimates and errors against maximum likelihood and closed forms, for each kind of data."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import special, stats

import flatrank as fr
from toy_simulators import (
    BOX,
    TRUTH,
    R,
    assert_like_normal_likelihood,
    assert_near,
    autoregression,
    counts,
    fit_normal,
    line,
    normal,
)

Y = normal(TRUTH, 1000, R(1))
LINE = {"base": (-9, 9), "slope": (-9, 9), "sd": (0.05, 9)}


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-6, 0), (1e6, 0), (1, 1e8)])
def test_a_normal_law_is_fitted_as_by_its_likelihood_in_any_units(unit, origin):
    y = origin + unit * Y
    bounds = {"mean": (origin - 20 * unit, origin + 20 * unit), "sd": (0.05 * unit, 10 * unit)}
    assert_like_normal_likelihood(fr.fit_simulator(normal, y, bounds, rng=0), y)


def test_very_wide_bounds_need_no_guess():
    assert_like_normal_likelihood(fit_normal(bounds={"mean": (-1e6, 1e6), "sd": (0, 1e6)}), Y)


def test_single_precision():
    assert_like_normal_likelihood(fit_normal(lambda *given: normal(*given).astype("f4")), Y)


def test_one_wild_value_leaves_the_estimate():
    result = fr.fit_simulator(normal, np.append(Y, 1e12), BOX, rng=0)
    assert_like_normal_likelihood(result, Y)


@pytest.mark.parametrize("rate", [0.03, 3, 4000])
def test_counts(rate):
    y = R(0).poisson(rate, 2000)
    result = fr.fit_simulator(lambda p, n, rng: rng.poisson(p[0], n), y, [(0, 1e4)], rng=0)
    assert_near(result, {0: y.mean()}, {0: (y.mean() / 2000) ** 0.5}, within=1.2)


def test_yes_or_no():
    y = R(0).random(800) < 0.3
    result = fr.fit_simulator(lambda p, n, rng: rng.random(n) < p["p"], y, {"p": (0, 1)}, rng=0)
    assert_near(result, {"p": y.mean()}, {"p": (y.var() / 800) ** 0.5}, within=0.6)
    assert np.isnan(result.pvalue)  # one parameter leaves nothing to test


@pytest.mark.parametrize("code", [8, -999])
def test_censoring_at_the_limit_or_as_a_code(code):
    def waits(p, size, rng):
        return np.where((time := rng.exponential(p["mean"], size)) < 8, time, code)

    y = waits({"mean": 6}, 1000, R(0))
    seen = np.count_nonzero(y != code)
    best = np.where(y == code, 8, y).sum() / seen
    result = fr.fit_simulator(waits, y, {"mean": (0.01, 100)}, rng=0)
    assert_near(result, {"mean": best}, {"mean": best / seen**0.5}, within=1)


def test_tails_with_no_mean():
    y = stats.cauchy.rvs(2, 3, 1000, random_state=0)
    result = fr.fit_simulator(
        lambda p, n, rng: p["mean"] + p["sd"] * rng.standard_cauchy(n), y, BOX, rng=0
    )
    best, error = stats.cauchy.fit(y), 3 * (2 / 1000) ** 0.5
    assert_near(result, dict(zip(BOX, best, strict=True)), dict.fromkeys(BOX, error), within=1)


def pair(p, size, rng):
    a, b = rng.normal(size=(2, size))
    return {"cost $": 1e4 * (p["rho"] * a + (1 - p["rho"] ** 2) ** 0.5 * b), "age": a + p["age"]}


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
def test_several_outputs_are_matched_by_name(frame):
    columns = pair({"rho": 0.6, "age": 40}, 1000, R(0))
    y, bounds = pd.DataFrame(columns)[["age", "cost $"]], {"rho": (-1, 1), "age": (0, 100)}
    result = fr.fit_simulator(lambda *given: frame(pair(*given)), y, bounds, rng=0)
    errors = {"rho": 0.64 / (1.36 * 1000) ** 0.5, "age": 0.8 / 1000**0.5}
    assert_near(result, {"rho": 0.6, "age": 40}, errors)


def test_a_regression_is_fitted_as_by_least_squares():
    x = R(0).exponential(size=800)
    y = line({"base": 1, "slope": 2, "sd": 0.5}, x, R(1))
    best, result = stats.linregress(x, y), fr.fit_simulator(line, y, LINE, x, rng=0)
    errors = {"base": best.intercept_stderr, "slope": best.stderr}
    assert_near(result, {"base": best.intercept, "slope": best.slope}, errors, within=1.3)


@pytest.mark.slow
def test_x_reaches_the_simulator_as_the_frame_that_it_is():
    def buys(p, x, rng):
        odds = p["base"] + p["price"] * x["price"] + p["north"] * (x["region"] == "north")
        return rng.random(len(x)) < special.expit(odds)

    x = pd.DataFrame({"price": R(0).normal(size=2000), "region": ["north", "south"] * 1000})
    truth = {"base": 0.3, "price": -1, "north": 0.8}
    result = fr.fit_simulator(buys, buys(truth, x, R(1)), dict.fromkeys(truth, (-5, 5)), x, rng=0)
    assert_near(result, truth, {"base": 0.071, "price": 0.06, "north": 0.106})


def test_a_season_in_x_that_no_polynomial_follows():
    def wave(p, day, rng):
        return rng.normal(p["height"] * np.sin(2 * np.pi * day / 7 + p["phase"]), 1)

    day, truth = np.arange(700.0), {"height": 1, "phase": 0.5}
    bounds = {"height": (0, 5), "phase": (-3, 3)}
    result = fr.fit_simulator(wave, wave(truth, day, R(0)), bounds, day, rng=0)
    assert_near(result, truth, dict.fromkeys(truth, (2 / 700) ** 0.5))


def test_an_unknown_period_is_as_precise_as_by_least_squares():
    def wave(p, hour, rng):
        return rng.normal(p["height"] * np.cos(2 * np.pi * hour / p["period"]), 1)

    hour, truth = np.arange(240.0), {"height": 3, "period": 24}
    bounds = {"height": (0, 10), "period": (12, 48)}
    result = fr.fit_simulator(wave, wave(truth, hour, R(0)), bounds, hour, rng=0)
    assert_near(result, truth, {"height": 0.091, "period": 0.02})


@pytest.mark.parametrize("cut", [int, round])
def test_a_parameter_that_counts_comes_out_whole(cut):
    def stages(p, size, rng):
        return rng.gamma(cut(p["stages"]), p["mean"], size)

    y = stages({"stages": 3, "mean": 2}, 1000, R(0))
    result = fr.fit_simulator(stages, y, {"stages": (1, 30), "mean": (0.01, 100)}, rng=0)
    assert (result.params["stages"], *result.confidence_interval()["stages"]) == (3, 3, 3)
    assert_near(result, {"mean": y.mean() / 3}, {"mean": 2 / 3000**0.5}, within=1.2)


def test_a_series_has_the_errors_of_its_likelihood():
    truth, bounds = {"memory": 0.8, "sd": 2}, {"memory": (-0.99, 0.99), "sd": (0.1, 10)}
    y = autoregression(truth, 1000, R(0))
    result = fr.fit_simulator(autoregression, y, bounds, rng=0, series=True)
    assert_near(result, truth, {"memory": (0.36 / 1000) ** 0.5, "sd": 2 / 2000**0.5})


def test_a_random_walk_with_drift():
    def walk(p, size, rng):
        return 100 + normal(p, size, rng).cumsum()

    y = walk({"mean": 0.3, "sd": 2}, 500, R(0))
    result, steps = fr.fit_simulator(walk, y, BOX, rng=0, series=True), np.diff(y)
    assert_near(result, {"mean": steps.mean(), "sd": steps.std()}, {"mean": 2 / 500**0.5}, 2)


@pytest.mark.slow
def test_one_epidemic():
    def cases(p, days, rng):
        healthy, ill, new = 9980, 20, np.empty(days)
        for day in range(days):
            new[day] = caught = rng.binomial(healthy, -np.expm1(-p["contact"] * ill / 1e4))
            healthy, ill = healthy - caught, ill + caught - rng.binomial(ill, p["recovery"])
        return new

    truth, bounds = {"contact": 0.5, "recovery": 0.2}, {"contact": (0, 3), "recovery": (0.01, 1)}
    result = fr.fit_simulator(cases, cases(truth, 60, R(0)), bounds, rng=0, series=True)
    assert_near(result, truth)
    assert max(result.stderr.values()) < 0.03


def test_whole_weights_count_rows():
    y, bounds = counts({"mean": 4, "size": 2}, 3000, R(0)), {"mean": (0.1, 30), "size": (0.1, 20)}
    values, weights = np.unique(y, return_counts=True)
    whole = fr.fit_simulator(counts, y, bounds, rng=0)
    table = fr.fit_simulator(counts, values, bounds, rng=0, weights=weights)
    assert_near(table, whole.params, whole.stderr, within=0.7)


def test_sampling_weights_undo_a_biased_sample():
    rng = R(0)
    y = normal(TRUTH, 4000, rng)
    chances = np.where(y > 3, 0.8, 0.3)
    y, chances = np.array([y, chances])[:, rng.random(4000) < chances]
    shares = 1 / chances / (1 / chances).sum()
    error = np.linalg.norm(shares * (y - shares @ y))
    result = fr.fit_simulator(normal, y, BOX, rng=0, weights=1 / chances)
    assert_near(result, TRUTH, {"mean": error})


def test_groups_keep_repeated_rows_from_shrinking_the_errors():
    y, homes = np.repeat(Y[:300], 4), np.repeat([f"home {i}" for i in range(300)], 4)
    result = fr.fit_simulator(normal, y, BOX, rng=0, groups=homes)
    assert_like_normal_likelihood(result, Y[:300])
    assert result.pvalue > 0.01


@pytest.mark.parametrize("has_pullback", [True, False])
def test_a_custom_generator(has_pullback):
    pulled = []

    def function(theta, z):
        def pullback(d_out):
            pulled.append(1)
            return [d_out.sum(), (d_out * z).sum()]

        return theta[0] + theta[1] * z, pullback if has_pullback else None

    assert_like_normal_likelihood(fit_normal(fr.CustomGenerator(function, 2)), Y)
    assert bool(pulled) == has_pullback


def test_a_pullback_that_is_blind_to_a_jump_is_not_trusted():
    def function(theta, z):
        return z[:, :1] + 4 * (z[:, 1:] > theta[0]), lambda d_out: [0.0]

    y = function([0.5], R(0).normal(size=(1000, 2)))[0]
    result = fr.fit_simulator(fr.CustomGenerator(function, 1, 2), y, [(-3, 3)], rng=0)
    assert_near(result, {0: 0.5}, {0: 0.043})


SOURCES = {"a fixed seed": lambda: R(5), "the global generator": lambda: np.random}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
class TestASimulatorThatIgnoresItsRng:
    @pytest.fixture(autouse=True)
    def _seeded(self):
        np.random.seed(0)  # noqa: NPY002

    def test_rows(self, source):
        assert_like_normal_likelihood(fit_normal(lambda p, n, _: normal(p, n, source())), Y)

    def test_given_x(self, source):
        x = R(0).normal(size=500)
        y = line({"base": 1, "slope": 2, "sd": 0.5}, x, R(1))
        result = fr.fit_simulator(lambda p, x, _: line(p, x, source()), y, LINE, x, rng=0)
        best = stats.linregress(x, y)
        assert_near(result, {"slope": best.slope}, {"slope": best.stderr}, within=1.3)

    def test_a_series(self, source):
        truth, bounds = {"memory": 0.6, "sd": 2}, {"memory": (-0.99, 0.99), "sd": (0.1, 10)}
        y = autoregression(truth, 500, R(0))
        result = fr.fit_simulator(
            lambda p, n, _: autoregression(p, n, source()), y, bounds, rng=0, series=True
        )
        assert_near(result, truth, {"memory": 0.8 / 500**0.5})


@pytest.mark.slow
@pytest.mark.parametrize("n", [100, 1000])
def test_intervals_cover_and_the_test_keeps_its_size(n):
    truth, inside, pvalues = {"mean": 4, "size": 2}, [], []
    for seed in range(300):
        y = counts(truth, n, R(seed))
        result = fr.fit_simulator(counts, y, {"mean": (0.1, 30), "size": (0.1, 20)}, rng=seed)
        inside += [a < truth[name] < b for name, (a, b) in result.confidence_interval().items()]
        pvalues.append(result.pvalue)
    assert 0.91 < np.mean(inside) < 0.98
    assert 0.015 < np.mean(np.less(pvalues, 0.05)) < 0.09
