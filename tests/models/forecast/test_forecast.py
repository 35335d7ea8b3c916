import pickle
from functools import cache

import numpy as np
import pytest
from scipy import signal

import flatrank as fr

NOISE = np.random.default_rng(0).standard_normal(3000)
AR = [1, -0.6, 0.3, -0.4]
AR3 = signal.lfilter([1], AR, NOISE)
QUICK = {"rng": 0, "steps": 40}


@cache
def ar_forecaster():
    return fr.fit_forecaster(AR3[:2000], horizon=8, rng=0)


def test_an_ar3_series_is_forecast_nearly_as_well_as_by_its_own_law():
    result = ar_forecaster().backtest(AR3, 2000, rng=0, size=400)
    response = signal.lfilter([1], AR, np.eye(8)[0])
    errors = np.array([np.convolve(NOISE[o : o + 8], response)[:8] for o in result.origins])
    exact = np.sqrt(np.cumsum(response**2))[:, None] * NOISE[:400]
    truth = fr.EnergyScore()(np.tile(exact, (len(errors), 1)), errors.ravel())
    assert result.crps < 1.05 * truth
    assert result.coverage == pytest.approx(0.9, abs=0.04)
    assert (result.scores.shape, list(result.origins[:2])) == ((125, 8), [2000, 2008])


def test_each_column_is_one_joint_path():
    paths = ar_forecaster().sample(4000, history=AR3, rng=1)
    assert paths.shape == (8, 4000)
    assert np.corrcoef(paths[:2])[0, 1] == pytest.approx(0.6 / np.hypot(1, 0.6), abs=0.06)


@pytest.mark.slow
def test_nonlinear_dynamics_and_changing_noise_are_learned():
    series = [0.0]
    for noise in NOISE[:2000]:
        last = series[-1]
        series.append(last + 0.5 + 0.1 * noise if last < 1.5 else -0.6 * last + 0.6 * noise)
    forecaster = fr.fit_forecaster(series, horizon=1, rng=0)
    ends = [next(i for i in range(200, 2000) if abs(series[i] - at) < 0.05) for at in (0.5, 1.8)]
    calm, wild = (forecaster.sample(2000, series[: end + 1], rng=0)[0] for end in ends)
    assert (calm.mean(), wild.mean()) == pytest.approx((1, -1.08), abs=0.3)
    assert (calm.std(), wild.std()) == pytest.approx((0.1, 0.6), rel=0.4)


@pytest.mark.slow
def test_seasons_and_a_trend_carry_on():
    time = np.arange(900)
    clean = 0.05 * time + 3 * (time % 7 == 0) + 2 * np.sin(2 * np.pi * time / 50)
    series = clean + 0.2 * NOISE[:900]
    forecaster = fr.fit_forecaster(series[:700], 24, seasons=(7, 50), **QUICK)
    assert np.abs(forecaster.forecast(series[:876], rng=0).mean() - clean[876:]).mean() < 0.25


def test_growth_in_proportion_carries_on():
    series = 50 * np.exp(0.01 * np.arange(412) + 0.02 * NOISE[:412])
    forecaster = fr.fit_forecaster(series[:300], 12, **QUICK)
    np.testing.assert_allclose(
        forecaster.forecast(series[:400], rng=0).mean(), series[400:], rtol=0.1
    )
    with pytest.raises(ValueError, match="0 values that are positive, as the fit took logs"):
        forecaster.sample(1, -series)


@pytest.mark.parametrize("since", [20, 300])
def test_a_level_shift_is_followed(since):
    paths = ar_forecaster().sample(500, AR3 + 100 * (np.arange(3000) >= 3000 - since), rng=0)
    np.testing.assert_allclose(
        paths.mean(axis=1), ar_forecaster().sample(500, AR3, 0).mean(axis=1) + 100, atol=2
    )


def test_one_variable_can_lead_another():
    table = np.column_stack([NOISE[1:], 1e3 * NOISE[:-1] + 50 * NOISE[::-1][1:]])
    paths = fr.fit_forecaster(table[:1000], 2, **QUICK).sample(1000, table, rng=0)
    assert paths.shape == (2, 1000, 2)
    assert paths[0, :, 1].mean() == pytest.approx(1e3 * NOISE[-1], abs=40)
    assert np.corrcoef(paths[0, :, 0], paths[1, :, 1])[0, 1] > 0.95


def test_several_series_share_a_model_in_their_own_units_and_are_not_joined():
    parts = {
        name: size * AR3[at : at + 400] + 50 * at
        for name, size, at in (("a", 1, 0), ("b", 1e3, 400))
    }
    forecaster = fr.fit_forecaster({**parts, "too short": [1.0, 2.0]}, 1, **QUICK)
    for part, size in zip(parts.values(), [1, 1e3], strict=True):
        paths = forecaster.sample(500, [part[:end] for end in range(200, 400, 20)], rng=0)
        assert paths.std(axis=-1).mean() == pytest.approx(size, rel=0.15)


def test_a_break_across_a_gap_does_no_harm():
    series = (
        np.concatenate([np.arange(100.0), [np.nan], np.arange(100.0) + 500]) + 0.01 * NOISE[:201]
    )
    forecaster = fr.fit_forecaster(series, 3, lags=4, **QUICK)
    np.testing.assert_allclose(
        forecaster.sample(500, series, rng=0).T - [600, 601, 602], 0, atol=0.3
    )
    assert not {98, 99, 100} & set(forecaster.backtest(-series + 1e3, 90, stride=1, size=2).origins)


def test_known_inputs_move_the_forecast():
    promotion = np.random.default_rng(1).integers(2, size=800)
    series = 5 * promotion + 0.3 * NOISE[:800]
    forecaster = fr.fit_forecaster(series[:600], 3, x=promotion[:600], **QUICK)
    means = forecaster.sample(500, series, rng=0, x=[1, 0, 1]).mean(axis=1)
    np.testing.assert_allclose(means, [5, 0, 5], atol=0.3)
    assert forecaster.backtest(series, 600, rng=0, x=promotion).crps < 0.2
    with pytest.raises(ValueError, match="each of the 3 steps ahead, not 2"):
        forecaster.sample(1, series, x=[1, 0])
    with pytest.raises(ValueError, match="x is needed"):
        forecaster.sample(1, series)


def test_counts_stay_counts_and_a_constant_stays_constant():
    counts = np.random.default_rng(0).poisson(0.7, 600)
    paths = fr.fit_forecaster(counts, 5, rng=0).sample(2000, counts, rng=0)
    assert np.array_equal(paths, np.abs(paths).round())
    assert (paths == 0).mean() == pytest.approx(np.exp(-0.7), abs=0.08)
    constant = np.full(50, 2.5)
    np.testing.assert_allclose(fr.fit_forecaster(constant, 3, **QUICK).sample(5, constant), 2.5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("frequency", "zone"),
    [("30min", None), ("D", "Europe/Paris"), ("B", None), ("MS", None), ("period", None)],
)
def test_a_time_index_is_carried_on_and_its_missing_times_are_gaps(frequency, zone):
    pd = pytest.importorskip("pandas")
    index = (
        pd.period_range("1990-01", periods=203, freq="M")
        if frequency == "period"
        else pd.date_range("2020-01-01", periods=203, freq=frequency, tz=zone)
    )
    whole = pd.Series(AR3[:200], index[:200], name="load")
    series = whole.drop(index[[50, 51, 120]])
    forecaster = fr.fit_forecaster(series, 3, 1, lags=4, **QUICK)
    forecast = forecaster.forecast(series, size=50, rng=0)
    assert list(forecast.index) == list(forecast.mean().index) == list(index[200:])
    assert list(forecast.quantile([0.1, 0.9]).columns) == [0.1, 0.9]
    assert forecast.interval()[0].name == "load"
    masked = whole.reindex(series.index).reindex(whole.index).to_numpy()
    same = fr.fit_forecaster(masked, 3, lags=4, **QUICK).sample(50, masked, rng=0)
    assert np.array_equal(same, forecast.paths)
    assert forecaster.backtest(series + 1, 190, size=2).origins[0] == series.index[190]
    assert np.array_equal(forecaster.sample(50, series[::-1], rng=0), forecast.paths)


def test_a_table_is_matched_by_name_saved_and_plotted(tmp_path):
    pd = pytest.importorskip("pandas")
    pytest.importorskip("matplotlib").use("Agg")
    index = pd.date_range("2024", periods=300, freq="D")
    table = pd.DataFrame({"cost $ per $": AR3[:300], "b": 100 + AR3[300:600]}, index)
    days = pd.DataFrame({"day": index.day_name()})
    forecaster = fr.fit_forecaster(table, 4, 7, x=days, **QUICK)
    forecaster.save(tmp_path / "model")
    forecast = forecaster.forecast(table, size=20, rng=0, x=days[:4])
    for copy in (fr.load(tmp_path / "model"), pickle.loads(pickle.dumps(forecaster))):
        assert np.array_equal(copy.sample(20, table.iloc[:, ::-1], 0, x=days[:4]), forecast.paths)
    assert forecast.quantile([0.1, 0.9])[0.9, "b"].between(95, 105).all()
    assert [axes.get_ylabel() for axes in forecast.plot().axes] == ["cost $ per $", "b"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fr.fit_forecaster(AR3[:2]), "it has 2 values"),
        (lambda: fr.fit_forecaster([]), "series is empty"),
        (lambda: fr.fit_forecaster([np.nan] * 50), "too short"),
        (lambda: fr.fit_forecaster([1, np.inf] * 50), "series has 50 infinite"),
        (lambda: fr.fit_forecaster(["a"] * 50), "series must hold real numbers"),
        (lambda: fr.fit_forecaster([AR3, np.ones((50, 2))]), r"series\[1\] has 2 columns"),
        (lambda: fr.fit_forecaster(AR3, horizon=0), "horizon must be"),
        (lambda: fr.fit_forecaster(AR3, seasons=[1.5]), "seasons must be"),
        (lambda: fr.fit_forecaster(AR3, x=AR3[1:]), "x has 2999 rows"),
        (lambda: ar_forecaster().sample(5, [np.nan]), "history has 0 values, and a forecast needs"),
        (lambda: ar_forecaster().backtest(AR3, 1999), "inside the span .* start at 2000 or"),
        (lambda: fr.fit_forecaster(AR3, missing="none"), "missing must be"),
        (lambda: fr.fit_forecaster(AR3, freq="D"), "freq needs a series with times"),
        (lambda: fr.fit_forecaster(AR3, freq="fortnight"), "freq must be"),
        (lambda: fr.fit_forecaster(np.c_[AR3, AR3 * np.nan]), "0 values in column 1"),
        (lambda: ar_forecaster().backtest(AR3, 2999), "no origin"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize(("length", "lags"), [(500, 3), (100, None)])
def test_a_random_walks_intervals_are_honest_with_few_lags(length, lags):
    walk = NOISE[:1000].cumsum()
    result = fr.fit_forecaster(walk[:length], 1, rng=0, lags=lags).backtest(walk, 500, 0, stride=2)
    assert 0.8 < result.coverage < 0.97


def test_a_wild_value_in_training_or_history_does_no_harm():
    spiked = np.where(np.arange(3000) % 1500 == 1420, 1e12, AR3)
    forecaster = fr.fit_forecaster(spiked[:2000], 8, **QUICK)
    found, expected = (
        f.sample(2000, y, rng=0) for f, y in ((forecaster, spiked), (ar_forecaster(), AR3))
    )
    np.testing.assert_allclose(found.mean(axis=1), expected.mean(axis=1), atol=0.3)
    np.testing.assert_allclose(found.std(axis=1), expected.std(axis=1), rtol=0.15)


@pytest.mark.slow
def test_a_series_that_rests_on_zero_does_so_in_its_paths():
    rng = np.random.default_rng(0)
    rain = rng.exponential(5, 1500) * (rng.random(1500) < 0.3)
    assert (fr.fit_forecaster(rain, 9, rng=0).sample(500, rain, 0) == 0).mean() == pytest.approx(
        0.7, abs=0.06
    )
    day = np.sin(np.arange(960) * np.pi / 12).clip(0).round(9)
    sun = day * rng.uniform(5, 10, 960)
    paths = fr.fit_forecaster(sun, 24, 24, rng=0).sample(200, sun, rng=0)
    assert (paths[day[:24] == 0] == 0).mean() > 0.9


def test_default_lags_leave_every_series_usable_as_a_history():
    parts = [np.where(np.arange(1000) == 985, np.nan, AR3[:1000]), AR3[1000:1060]]
    forecaster = fr.fit_forecaster(parts, 2, x=[NOISE[:1000], NOISE[:60]], **QUICK)
    assert [forecaster.sample(3, part, x=[0, 0]).shape for part in parts] == [(2, 3)] * 2


def test_times_that_do_not_fit_are_refused():
    pd = pytest.importorskip("pandas")
    dates = [day.date() for day in pd.date_range("2020", periods=103, freq="D")]
    series, x = pd.Series(AR3[:100], dates[:100]), pd.Series(NOISE[:103], pd.DatetimeIndex(dates))
    forecaster = fr.fit_forecaster(series, 3, x=x[:100], **QUICK)
    assert forecaster.forecast(series, size=2, x=x[100:]).index.equals(x.index[100:])
    with pytest.raises(ValueError, match="x must be for the steps from 2020-04-10"):
        forecaster.forecast(series, x=x[:3])
    with pytest.raises(ValueError, match="not spaced as in training"):
        forecaster.forecast(
            series.set_axis(pd.date_range("2020", periods=100, freq="h")), x=[0] * 3
        )
    ides = pd.DatetimeIndex([f"{2000 + m // 12}-{m % 12 + 1}-15" for m in range(101)])
    monthly = series.set_axis(ides[:100])
    assert fr.fit_forecaster(monthly, 1, **QUICK).forecast(monthly, size=2).index[0] == ides[100]
