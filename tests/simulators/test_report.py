"""What the result says when the answer is not plain, and how it prints, pickles and plots."""

import pickle

import numpy as np
import pandas as pd
import pytest

import flatrank as fr
from toy_simulators import (
    BOX,
    TRUTH,
    R,
    assert_like_normal_likelihood,
    assert_near,
    autoregression,
    fit_normal,
    line,
    normal,
)

Y = normal(TRUTH, 1000, R(1))


def test_a_parameter_that_does_nothing_gets_its_whole_range():
    result = fit_normal(bounds=BOX | {"idle": (0, 1)})
    assert "not identified by these data, alone or together: idle" in result.message
    assert result.confidence_interval()["idle"] == (0, 1)
    assert result.stderr["idle"] == np.inf
    assert_like_normal_likelihood(result, Y)


@pytest.mark.parametrize("join", [np.add, np.multiply, np.divide])
def test_parameters_that_act_only_together_are_named(join):
    def simulate(p, size, rng):
        return rng.normal(join(p["a"], p["b"]), p["sd"], size)

    result = fit_normal(simulate, {"a": (0.2, 9), "b": (0.2, 9), "sd": (0.1, 9)})
    assert "together: a, b" in result.message
    assert result.confidence_interval()["a"] == pytest.approx((0.2, 9))
    assert join(result.params["a"], result.params["b"]) == pytest.approx(Y.mean(), abs=0.1)
    assert_near(result, {"sd": Y.std()}, {"sd": 2 / 2000**0.5}, within=1.2)


def test_two_equally_good_fits_are_both_in_the_interval():
    result = fit_normal(lambda p, n, rng: rng.normal(p["mean"] ** 2, p["sd"], n))
    low, high = result.confidence_interval()["mean"]
    assert "another fit is as good, with mean = " in result.message
    assert -1.85 < low < -(Y.mean() ** 0.5) < Y.mean() ** 0.5 < high < 1.85
    assert np.diff(result.confidence_interval()["sd"]) < 0.3


def test_a_truth_outside_the_bounds_is_no_success():
    result = fit_normal(bounds={"mean": (0, 2), "sd": (0.1, 9)})
    assert not result.success
    assert "mean is on its upper bound, which holds it back" in result.message


def test_a_truth_on_a_bound_is_covered():
    def simulate(p, size, rng):
        return rng.poisson(p["rate"], size) * (rng.random(size) > p["zeros"])

    bounds = {"rate": (0.1, 20), "zeros": (0, 1)}
    results = [fr.fit_simulator(simulate, R(s).poisson(2, 500), bounds, rng=0) for s in range(6)]
    assert all(result.success for result in results)
    assert sum(result.confidence_interval()["zeros"][0] == 0 for result in results) >= 5
    assert any("zeros is on its lower bound" in result.message for result in results)


def test_equal_bounds_fix_a_parameter():
    result = fit_normal(bounds={"mean": (-9, 9), "sd": (2, 2)})
    assert (result.params["sd"], result.stderr["sd"]) == (2, 0)
    assert "fixed" in str(result)
    assert_near(result, {"mean": Y.mean()}, {"mean": 2 / 1000**0.5}, within=1)


@pytest.mark.parametrize("failure", [np.nan, np.inf, OverflowError])
def test_a_part_of_the_box_that_fails_is_avoided_and_measured(failure):
    def simulate(p, size, rng):
        if p["mean"] > 0:
            return normal(p, size, rng)
        if failure is OverflowError:
            raise failure
        return np.full(size, failure)

    result = fit_normal(simulate)
    assert "50% of the box gave NaN or overflowed" in result.message
    assert_like_normal_likelihood(result, Y)


def test_a_simulator_that_always_fails_is_refused():
    with pytest.raises(ValueError, match="NaN or overflowed at 100%"):
        fit_normal(lambda p, size, rng: np.full(size, np.nan))


@pytest.mark.slow
def test_a_wrong_law_a_wrong_curve_and_a_wrong_memory_are_rejected():
    x, bounds = R(0).normal(size=600), {"base": (-9, 9), "slope": (-9, 9), "sd": (0.05, 9)}
    run = autoregression({"memory": 0.4, "sd": 1}, 600, R(0))
    for result in (
        fr.fit_simulator(normal, R(0).gamma(8, 0.5, 1000), BOX, rng=0),
        fr.fit_simulator(line, R(1).normal(x + 0.3 * x**2), bounds, x, rng=0),
        fr.fit_simulator(normal, run, BOX, rng=0, series=True),
    ):
        assert result.pvalue < 0.001
        assert "does not match the data" in result.message


def test_the_covariance_is_that_of_least_squares():
    x, bounds = R(0).uniform(1, 3, 600), {"base": (-9, 9), "slope": (-9, 9), "sd": (0.5, 0.5)}
    result = fr.fit_simulator(line, R(1).normal(x, 0.5), bounds, x, rng=0)
    design = np.vander(x, 2, increasing=True)
    np.testing.assert_allclose(result.cov[:2, :2], np.linalg.inv(design.T @ design) / 4, rtol=0.3)
    assert not result.cov[2].any()


def test_it_prints_as_a_table_and_pickles_without_the_simulator():
    result = fit_normal(lambda *given: normal(*given))
    header, mean, *_ = str(result).splitlines()
    assert header.split("  ")[:3] == ["parameter", "estimate", "std. error"]
    assert mean.split()[:2] == ["mean", f"{result.params['mean']:.3f}"]
    copy = pickle.loads(pickle.dumps(result))
    assert (str(copy), copy.confidence_interval(0.5)) == (
        str(result),
        result.confidence_interval(0.5),
    )


def test_an_interval_follows_its_level():
    result = fit_normal()
    assert np.diff(result.confidence_interval(0.6827)["mean"]) == pytest.approx(
        2 * result.stderr["mean"], rel=1e-3
    )
    with pytest.raises(ValueError, match="level must be between 0 and 1"):
        result.confidence_interval(95)


@pytest.mark.parametrize("kind", ["rows", "x", "series"])
def test_the_plot_shows_a_columns_name_as_typed(kind):
    pytest.importorskip("matplotlib").use("Agg")
    y, x = pd.Series(Y[:200], name="cost $ per $"), np.arange(200) if kind == "x" else None

    def simulate(p, given, rng):
        return normal(p, given if x is None else len(given), rng)

    figure = fr.fit_simulator(simulate, y, BOX, x, rng=0, series=kind == "series").plot()
    figure.canvas.draw()
    assert len(figure.axes) == 2 + (kind != "rows")
    assert figure.axes[0].get_xlabel() == "cost $ per $"


def test_no_events_at_all_still_leave_an_interval():
    bounds, is_treated = {"treated": (0, 1), "others": (0, 1)}, np.arange(200) >= 100

    def falls_ill(p, is_treated, rng):
        return rng.random(len(is_treated)) < np.where(is_treated, p["treated"], p["others"])

    trial = fr.fit_simulator(falls_ill, np.arange(200) < 12, bounds, is_treated, rng=0)
    rate = fr.fit_simulator(lambda p, n, rng: rng.poisson(p[0], n), np.zeros(200), [(0, 9)], rng=0)
    # Clopper and Pearson's limit, and Garwood's
    for (low, high), exact in (
        (trial.confidence_interval()["treated"], 0.036),
        (rate.confidence_interval()[0], 0.018),
    ):
        assert low == 0
        assert exact / 2 < high < 2 * exact


def test_rates_that_can_swap_are_both_found():
    def dose(p, hours, rng):
        curve = np.exp(-p["out"] * hours) - np.exp(-p["in"] * hours)
        noise = rng.lognormal(0, 0.2, len(hours))
        return 100 * p["in"] / p["volume"] / (p["in"] - p["out"]) * curve * noise

    hours = np.tile([0.25, 0.5, 1, 2, 4, 8, 12, 24], 10)
    y = dose({"in": 1.5, "out": 0.1, "volume": 30}, hours, R(0))
    bounds = {"in": (0.01, 10), "out": (0.011, 9), "volume": (0.1, 500)}
    for seed in range(3):
        low, high = fr.fit_simulator(dose, y, bounds, hours, rng=seed).confidence_interval()["in"]
        assert low < 0.11 < 1.4 < high


def test_rows_in_time_order_and_survey_weights_get_a_hint():
    run = autoregression({"memory": 0.8, "sd": 1}, 500, R(0))
    assert "pass series or groups" in fr.fit_simulator(normal, run, BOX, rng=0).message
    assert fr.fit_simulator(normal, np.sort(Y), BOX, rng=0).message == "converged"
    weighted = fr.fit_simulator(normal, Y[:300], BOX, rng=0, weights=R(0).integers(5, 20, 300))
    assert "divide sampling weights by their mean" in weighted.message


def test_a_whole_number_that_the_data_leave_in_no_doubt_is_not_called_fixed():
    def simulate(params, size, rng):
        return rng.binomial(round(params["n"]), params["p"], size)

    y = np.random.default_rng(0).binomial(7, 0.8, 2000)
    result = fr.fit_simulator(simulate, y, {"n": (1, 30), "p": (0, 1)}, rng=0)
    assert "7 to 7" in str(result)
    assert "fixed" not in str(result)
