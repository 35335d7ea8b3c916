"""Known inputs, the calendar, running totals, and series that move together."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest

import flatrank as fr
from support import coverage_of

R = np.random.default_rng
QUICK = {"rng": 0, "steps": 0}
X = R(0).normal(size=500)
WALK = 5 * X + R(1).normal(0, 0.5, 500).cumsum()


@cache
def on_a_walk(length):
    return pickle.loads(pickle.dumps(fr.fit_forecaster(WALK[:length], 4, x=X[:length], **QUICK)))


@pytest.mark.parametrize("length", [40, 300])
def test_past_inputs_are_used_whether_remembered_or_given(length):
    forecaster = on_a_walk(length)
    for start, end, first in ((0, length, length), (10, length, length), (0, 450, 0)):
        paths = forecaster.sample(500, WALK[start:end], 0, x=X[first : end + 4])[0]
        assert paths.mean() == pytest.approx(WALK[end - 1] + 5 * (X[end] - X[end - 1]), abs=0.4)
        assert paths.std() < 0.75


@pytest.mark.slow
@pytest.mark.parametrize("length", [40, 300])
@pytest.mark.parametrize("unknown", ["past", "future"])
def test_unknown_inputs_leave_the_intervals_honest(length, unknown):
    forecaster, ends = on_a_walk(length), range(320, 496, 4)
    given = [X[end : end + 4] for end in ends]
    if unknown == "future":
        given = [np.append(X[:end], [np.nan] * 4) for end in ends]
    paths = forecaster.sample(300, [WALK[:end] for end in ends], 0, x=given)
    assert coverage_of(paths, WALK[320:496].reshape(-1, 4)) > 0.8
    assert paths.std(axis=2).mean() < {"past": 3, "future": 6.5}[unknown]


def test_an_input_may_act_late_and_bend():
    heat = R(2).uniform(0, 30, 403)
    clean = 2 * np.abs(np.roll(heat, 2) - 15)
    y = clean + R(3).normal(size=403)
    forecaster = fr.fit_forecaster(y[:400], 3, x=heat[:400], **QUICK)
    np.testing.assert_allclose(
        forecaster.forecast(y[:400], 0, x=heat[400:]).mean(), clean[400:], atol=1.5
    )
    assert "x at lag 2" in forecaster.summary()


def test_a_few_inputs_are_found_among_hundreds():
    x = R(2).normal(size=(124, 500))
    clean = x[:, 7] - 2 * x[:, 300]
    y = clean + 0.2 * R(3).normal(size=124)
    means = fr.fit_forecaster(y[:120], 4, x=x[:120], **QUICK).forecast(y[:120], 0, x=x[120:]).mean()
    np.testing.assert_allclose(means, clean[120:], atol=0.35)


def test_an_event_that_happened_once_is_used():
    flags = np.arange(60) == 3
    y = R(0).normal(size=60) + 50 * flags
    means = fr.fit_forecaster(y, 2, x=flags).forecast(y, 0, x=[False, True]).mean()
    np.testing.assert_allclose(means, [0, 50], atol=4)


def test_each_series_of_a_panel_has_its_own_response():
    offers, lifts = R(0).integers(2, size=(10, 82)), np.linspace(0.1, 1, 10)[:, None]
    clean = 50 * np.exp(lifts * offers)
    y = list((clean * np.exp(0.03 * R(1).normal(size=clean.shape)))[:, :80])
    forecaster = fr.fit_forecaster(y, 2, x=list(offers[:, :80]), **QUICK)
    means = forecaster.sample(300, y, 0, x=list(offers[:, 80:])).mean(axis=2)
    np.testing.assert_allclose(means, clean[:, 80:], rtol=0.06)


def test_x_is_joined_to_whole_number_times():
    x = pd.Series(X[:64], np.arange(1960, 2024))
    y = (3 * x + 0.1 * R(1).normal(size=64)).iloc[:60]
    forecaster = fr.fit_forecaster(y, 4, x=x.sample(frac=1, random_state=0))
    np.testing.assert_allclose(forecaster.forecast(y, 0, x=x[::-1]).mean(), 3 * X[60:64], atol=0.2)
    by_position = forecaster.forecast(y, 0, x=pd.Series(X[60:64])).mean()
    np.testing.assert_allclose(by_position, 3 * X[60:64], atol=0.2)
    with pytest.raises(ValueError, match="the first being 2021"):
        forecaster.forecast(y, x=x.drop(2021))


@pytest.mark.slow
@pytest.mark.parametrize(
    "is_peak",
    [
        lambda days: days.is_month_end,
        lambda days: days.day == 15,
        lambda days: days.isin(pd.date_range("2019", "2025", freq="BMS")),
        lambda days: (days.month == 11) & (days.day_of_week == 3) & ((days.day - 1) // 7 == 3),
    ],
    ids=["last day", "the 15th", "first weekday", "Thanksgiving"],
)
def test_a_peak_comes_on_its_date(is_peak):
    days = pd.date_range("2020-06-01", "2023-12-20")
    clean = 60.0 * is_peak(days) - 10 * (days.day_of_week > 4)
    y = pd.Series(clean + R(0).normal(0, 3, len(days)), days)[:-35]
    forecaster = pickle.loads(pickle.dumps(fr.fit_forecaster(y, 35, 7, **QUICK)))
    np.testing.assert_allclose(forecaster.forecast(y, 0).mean(), clean[-35:], atol=7)


@pytest.mark.slow
def test_noise_and_one_wild_day_have_no_calendar_effects():
    y = pd.Series(R(0).standard_t(4, 1500), pd.date_range("2020", periods=1500))
    y.iloc[700] = 30
    assert "effects" not in fr.fit_forecaster(y, 3, 7, **QUICK).summary()


@pytest.mark.parametrize("length", [110, 400])
def test_a_season_need_not_be_whole(length):
    clean = 3 * np.sin(2 * np.pi * np.arange(length + 9) / 7.4)
    y = clean[:length] + R(0).normal(0, 0.3, length)
    means = fr.fit_forecaster(y, 9, 7.4, **QUICK).forecast(y, 0).mean()
    np.testing.assert_allclose(means, clean[length:], atol=0.35)


@pytest.mark.slow
@pytest.mark.parametrize(
    "steps",
    [R(0).poisson(0.7, 40), R(0).poisson(9, 300), R(0).exponential(size=400)],
    ids=["short", "steady", "amounts"],
)
@pytest.mark.parametrize("missing", [0, 3])
def test_a_running_total_never_falls(steps, missing):
    total = np.append(steps.cumsum(), [np.nan] * missing)
    paths = fr.fit_forecaster(total, 10, **QUICK).sample(500, total, 0) - steps.sum()
    assert np.diff(paths, axis=0, prepend=0).min() >= -1e-9
    assert paths[-1].mean() == pytest.approx((10 + missing) * steps.mean(), rel=0.35)


@pytest.mark.slow
@pytest.mark.parametrize("length", [15, 100])
@pytest.mark.parametrize("shared", [0, 0.6])
def test_a_total_over_a_panel_has_the_true_spread(length, shared):
    steps = shared**0.5 * R(0).normal(size=length) + (1 - shared) ** 0.5 * R(1).normal(
        size=(30, length)
    )
    panel = list(steps.cumsum(axis=1))
    first = fr.fit_forecaster(panel, 2, **QUICK).sample(2000, panel, 0)[:, 0]
    expected = steps.sum(axis=0).std() / steps.std() * first.std(axis=1).mean()
    assert first.sum(axis=0).std() == pytest.approx(expected, rel=0.3)


def test_a_backtest_sees_nothing_after_its_origins():
    other = np.where(np.arange(500) < 404, WALK, 1e3 * WALK)
    first, second = (on_a_walk(300).backtest(y, 320, 0, x=X).scores for y in (WALK, other))
    np.testing.assert_allclose(first[:21], second[:21], rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [3, 4, 13])
@pytest.mark.parametrize(("level", "since"), [(60, 20), (80, 20), (80, 100)])
def test_an_old_fit_follows_a_new_level(level, since, seed):
    y = np.append(np.full(200, 50), np.full(since, level)) + R(seed).normal(0, 2, 200 + since)
    means = fr.fit_forecaster(y[:200], 6, **QUICK).forecast(y, 0).mean()
    np.testing.assert_allclose(means, level, atol=2.5)


def test_an_old_fit_follows_rare_counts_that_have_taken_off():
    y = np.append(R(0).poisson(0.5, 200), R(1).poisson(30, 60))
    assert fr.fit_forecaster(y[:200], 6, **QUICK).sample(500, y, 0).mean() == pytest.approx(
        30, abs=3
    )


def test_one_past_shutdown_is_no_point_mass():
    y = R(0).poisson(100, 386) * (np.abs(np.arange(386) - 230) > 30)
    assert (fr.fit_forecaster(y, 6, **QUICK).sample(1000, y, 0) == 0).mean() < 0.01


def test_a_wandering_input_that_is_lately_unknown_leaves_the_intervals_honest():
    rates = []
    for seed in range(20):
        x = R(seed).normal(size=126).cumsum()
        y = 200 + 5 * x + R(seed + 99).normal(size=126)
        paths = fr.fit_forecaster(y[:80], 6, x=x[:80]).sample(300, y[:120], 0, x=x[120:])
        rates.append(coverage_of(paths, y[120:]))
    assert np.mean(rates) > 0.8
