"""Forecasts of series whose law is known."""

import tracemalloc

import numpy as np
import pytest
from scipy import signal

import flatrank as fr

pytestmark = pytest.mark.slow


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape)


@pytest.mark.parametrize("poles", [[1, -0.8], [1, -1], [1, -0.6, 0.3, -0.4]], ids=str)
def test_a_paths_sum_and_steps_have_the_true_spread(poles):
    series = signal.lfilter([1], poles, normal(1, 2000))
    paths = fr.fit_forecaster(series, 12, rng=0).sample(4000, series, rng=0)
    truth = signal.lfilter([1], poles, normal(2, 12, 20_000), axis=0)
    assert paths.sum(axis=0).std() == pytest.approx(truth.sum(axis=0).std(), rel=0.15)
    steps, true_steps = (np.diff(own, axis=0).std(axis=1) for own in (paths, truth))
    np.testing.assert_allclose(steps, true_steps, rtol=0.15)


def test_a_short_series_that_reverts_has_paths_that_do():
    true_spread = signal.lfilter([1], [1, -0.7], normal(9, 24, 20_000), axis=0).sum(axis=0).std()
    spreads = []
    for seed in range(5):
        series = signal.lfilter([1], [1, -0.7], normal(seed, 300))
        paths = fr.fit_forecaster(series, 24, rng=0).sample(2000, series, rng=0)
        spreads.append(paths.sum(axis=0).std())
    assert np.mean(spreads) == pytest.approx(true_spread, rel=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_a_random_walk_gets_no_drift_and_honest_intervals_far_ahead(seed):
    walk = normal(seed, 3000).cumsum()
    last = fr.fit_forecaster(walk, 1000, rng=0).sample(1000, walk, rng=0)[-1] - walk[-1]
    assert abs(np.median(last)) < 0.3 * 1000**0.5
    assert last.std() == pytest.approx(1000**0.5, rel=0.25)


def test_smooth_and_rough_series_are_each_covered():
    smooth = signal.lfilter([1], [1, -1.6, 0.64], normal(0, 30, 200)) / 10
    rough = 50 + 5 * normal(1, 30, 200)
    forecaster = fr.fit_forecaster([*smooth[:, :140], *rough[:, :140]], 6, rng=0)
    for group in (smooth, rough):
        assert forecaster.backtest(list(group), 140, rng=0).coverage == pytest.approx(0.9, abs=0.07)


def test_intermittent_demand_keeps_its_zeros_and_its_mean_at_any_horizon():
    rng = np.random.default_rng(0)
    demand = (rng.random(1200) < 0.07) * (1 + rng.poisson(2, 1200))
    paths = fr.fit_forecaster(demand, 400, rng=0).sample(500, demand, rng=0)
    assert (paths == 0).mean() == pytest.approx((demand == 0).mean(), abs=0.025)
    assert paths[-50:].mean() == pytest.approx(demand.mean(), rel=0.35)
    assert paths.max() < 10 * demand.max()


def test_a_weekly_spike_is_forecast():
    series = 10 + normal(0, 1680) + 200 * (np.arange(1680) % 168 == 30)
    medians = np.median(fr.fit_forecaster(series, 48, 168, rng=0).sample(200, series, 0), axis=1)
    np.testing.assert_allclose(medians, 10 + 200 * (np.arange(48) == 30), rtol=0.05, atol=1.5)


@pytest.mark.parametrize("events", [2, 6])
def test_a_rare_event_that_x_flags_is_forecast(events):
    flags = np.isin(np.arange(700), 150 + 97 * np.arange(events))
    series = 100 + 3 * normal(0, 700) + 400 * flags
    forecaster = fr.fit_forecaster(series, 3, rng=0, x=flags)
    medians = np.median(forecaster.sample(500, series, 0, x=[False, True, False]), axis=1)
    np.testing.assert_allclose(medians, [100, 500, 100], rtol=0.1)


@pytest.mark.parametrize("missing", [[-1], [-3, -2], range(-10, 0)], ids=str)
def test_a_gap_among_the_last_values_widens_the_forecast_as_it_should(missing):
    walk = normal(0, 1500).cumsum()
    history = walk.copy()
    history[list(missing)] = np.nan
    last = np.flatnonzero(~np.isnan(history))[-1]
    first = fr.fit_forecaster(walk, 3, rng=0).sample(2000, history, rng=0)[0]
    assert first.mean() == pytest.approx(walk[last], abs=0.5)
    assert first.std() == pytest.approx((1500 - last) ** 0.5, rel=0.2)


def test_a_week_of_five_minute_steps_is_learned_in_under_a_gigabyte():
    time = np.arange(7 * 2016)
    clean = np.sin(2 * np.pi * time / 288) * np.where(time % 2016 < 1440, 3, 1)
    series = clean + 0.2 * normal(0, len(time))
    tracemalloc.start()
    forecaster = fr.fit_forecaster(series[:-600], 288, (288, 2016), rng=0, steps=20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e9
    means = forecaster.sample(100, series[:-600], rng=0).mean(axis=1)
    assert np.abs(means - clean[-600:-312]).mean() < 0.15


def scores_with_and_without(series, x):
    fits = (fr.fit_forecaster(series[:600], 14, rng=0, x=own) for own in (x[:600], None))
    return [
        f.backtest(series, 600, 0, x=own, stride=4) for f, own in zip(fits, (x, None), strict=True)
    ]


@pytest.mark.parametrize("rest", ["noise", "walk", "trend"])
def test_an_input_that_wanders_helps_and_leaves_the_intervals_honest(rest):
    x, noise = normal(1, 800).cumsum(), normal(2, 800)
    own = {"noise": 0.3 * noise, "walk": noise.cumsum(), "trend": noise + np.arange(800) / 20}
    informed, blind = scores_with_and_without(3 * x + own[rest], x)
    assert informed.crps < (0.1 if rest == "noise" else 0.7) * blind.crps
    assert informed.coverage > 0.75


@pytest.mark.parametrize("seasons", [(), 7])
def test_a_launch_after_a_long_run_of_zeros_goes_on(seasons):
    sales = (np.arange(600) > 500) * np.random.default_rng(0).poisson(20, 600)
    paths = fr.fit_forecaster(sales, 14, seasons, rng=0).sample(2000, sales, rng=1)
    assert paths.mean() == pytest.approx(20, rel=0.2)
    assert paths.max() < 100


@pytest.mark.parametrize("seed", [2, 4])
def test_very_rare_demand_has_no_wild_draws(seed):
    rng = np.random.default_rng(seed)
    demand = (rng.random(600) < 0.01) * (1 + rng.poisson(4, 600))
    assert fr.fit_forecaster(demand, 14, 7, rng=0).sample(2000, demand, 1).max() < 3 * demand.max()


def test_a_price_that_seldom_changes_stays_where_it_last_was():
    rng = np.random.default_rng(1)
    price = 5 + np.cumsum((rng.random(700) < 0.03) * rng.choice([-0.25, 0.25], 800)[:700])
    first = fr.fit_forecaster(price[:600], 12, rng=0).sample(2000, price, rng=1)[0]
    np.testing.assert_allclose(np.quantile(first, [0.2, 0.8]), price[-1], atol=0.02)


def test_a_yes_or_no_stays_one():
    is_open = np.random.default_rng(0).random(600) < np.where(np.arange(600) % 7 < 5, 0.9, 0.1)
    paths = fr.fit_forecaster(1 * is_open, 14, 7, rng=0).sample(2000, 1 * is_open, rng=1)
    assert set(paths.ravel()) == {0, 1}


def test_a_history_below_the_floor_that_the_fit_found_is_pointed_out():
    series = 610 - np.arange(600) + normal(0, 600)
    with pytest.warns(UserWarning, match=r"below the lower bound.*bounds=\(None, None\)"):
        fr.fit_forecaster(series, 3, rng=0).sample(5, series - 100)


@pytest.mark.parametrize("growth", [0, 0.004, -0.004])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_steady_trend_with_one_dip_goes_on_from_its_last_value(sign, growth):
    steps = 10 * np.exp(growth * (np.arange(480) - 479)) + 0.2 * normal(0, 480)
    steps[100] = -1
    series = sign * (1000 + steps.cumsum())
    first = fr.fit_forecaster(series, 12, rng=0).forecast(series, rng=1).mean()[0]
    assert first - series[-1] == pytest.approx(sign * 10, abs=1)


def test_a_wild_last_value_on_a_trend_is_put_back_on_it():
    series = 10 * np.arange(480) + normal(0, 480)
    wild = np.append(series[:-1], 1e6)
    first = fr.fit_forecaster(series, 4, rng=0).forecast(wild, rng=1).mean()[0]
    assert first == pytest.approx(4800, abs=3)


@pytest.mark.parametrize("since", [0, 1])
def test_a_drop_that_recurs_is_believed_when_it_has_just_happened(since):
    # A tank that fills by 1 a step, and is emptied after 8 to 15 steps.
    lengths = np.random.default_rng(0).integers(8, 16, 100)
    series = np.concatenate([*map(np.arange, lengths), np.arange(since + 1)])
    series = series + 0.05 * normal(0, len(series))
    first = fr.fit_forecaster(series[:-20], 2, (), rng=0).forecast(series, rng=1).mean()[0]
    assert first == pytest.approx(since + 1, abs=1)


def test_a_backtests_score_is_the_crps_even_from_few_draws():
    series = normal(0, 4000)
    forecaster = fr.fit_forecaster(series[:1000], 4, rng=0)
    found = forecaster.backtest(series, 1000, rng=0, size=3).crps
    assert found == pytest.approx(1 / np.sqrt(np.pi), rel=0.05)
