"""Forecasts of series whose law is known."""

import tracemalloc

import numpy as np
import pytest
from scipy import signal

import flatrank as fr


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
