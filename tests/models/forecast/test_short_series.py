"""Series too short to learn from, which get the base forecast alone."""

import pickle

import numpy as np
import pytest
from scipy.signal import lfilter

import flatrank as fr
from support import coverage_of

R = np.random.default_rng
KINDS = {
    "walk": lambda noise, _: 100 + noise.cumsum(),
    "noise": lambda noise, _: noise,
    "trend": lambda noise, times: times / 2 + noise,
    "growth": lambda noise, times: np.exp(0.05 * times + 0.05 * noise.cumsum()),
    "counts": lambda noise, _: np.rint((2 + noise / 2) ** 2),
}


@pytest.mark.slow
@pytest.mark.parametrize("length", [8, 30])
@pytest.mark.parametrize("kind", KINDS)
def test_intervals_are_honest(kind, length):
    rates = []
    for seed in range(50):
        y = KINDS[kind](R(seed).normal(size=length + 4), np.arange(length + 4))
        paths = fr.fit_forecaster(y[:length], 4, rng=0).sample(300, y[:length], rng=seed)
        rates.append(coverage_of(paths, y[length:]))
    assert 0.82 < np.mean(rates) < 0.99


def test_a_season_is_found_in_two_and_a_half_cycles():
    clean = 50 + np.arange(42) / 3 + 10 * R(0).normal(size=12)[np.arange(42) % 12]
    y = clean[:30] + R(1).normal(size=30)
    assert np.abs(fr.fit_forecaster(y, 12, 12).forecast(y, 0).mean() - clean[30:]).mean() < 2


@pytest.mark.parametrize("change", [lambda y: 1e-6 * y, lambda y: 1e6 * y])
def test_units_do_not_matter(change):
    y = 9 + R(0).normal(size=20).cumsum()
    plain, changed = (fr.fit_forecaster(own, 3).sample(50, own, rng=0) for own in (y, change(y)))
    np.testing.assert_allclose(changed, change(plain), rtol=1e-6)


@pytest.mark.parametrize("place", [1, 12, -1])
def test_one_wild_value_does_no_harm(place):
    y = R(0).normal(size=25)
    y[place] = 1e12
    assert np.abs(np.quantile(fr.fit_forecaster(y, 3).sample(500, y, 0), [0.1, 0.9])).max() < 3


def test_a_short_intermittent_series_keeps_its_zeros_and_its_mean():
    series = [(R(k).random(40) < 0.25) * (1 + R(k + 99).poisson(4, 40)) for k in range(8)]
    paths = np.array([fr.fit_forecaster(y, 4, rng=0, steps=0).sample(300, y, 0) for y in series])
    assert (paths == 0).mean() == pytest.approx(0.75, abs=0.1)
    assert paths.mean() == pytest.approx(1.25, rel=0.35)


def test_far_ahead_of_a_few_values_the_mean_stays_near_the_median_or_the_history():
    for seed in range(20):
        y = R(seed).lognormal(4.6, 0.3, 4)
        last = fr.fit_forecaster(y, 300, rng=0).sample(500, y, rng=1)[-1]
        assert last.mean() < 100 * max(np.median(last), y.max())


@pytest.mark.parametrize(("length", "bound"), [(20, 1.35), (40, 1.2)])
def test_noise_about_a_fixed_mean_keeps_that_mean(length, bound):
    series = [R(seed).gamma(3, 30, length) for seed in range(30)]
    means = [fr.fit_forecaster(y, 12, rng=0).sample(1000, y, 0)[-1].mean() for y in series]
    assert 0.9 < np.median(means) / 90 < bound


def test_wide_scatter_in_a_few_values_is_taken_for_noise():
    series = [R(seed).lognormal(5, 0.8, 10) for seed in range(40)]
    ratios = [
        fr.fit_forecaster(y, 6, rng=0).sample(600, y, 0)[-1].mean() / y.mean() for y in series
    ]
    assert 0.9 < np.median(ratios) < 1.4


def test_variables_move_together_and_are_stored():
    table = (R(0).normal(size=(40, 2)) @ [[1, 0.9], [0, 0.4]]).cumsum(axis=0)
    forecaster = fr.fit_forecaster(table, 2, rng=0)
    paths = pickle.loads(pickle.dumps(forecaster)).sample(1000, table, rng=0)
    assert np.array_equal(paths, forecaster.sample(1000, table, rng=0))
    assert np.corrcoef(paths[0].T)[0, 1] > 0.65


@pytest.mark.parametrize("length", [1, 2, 5])
def test_a_new_series_in_a_panel_borrows_its_spread(length):
    sizes = np.exp(R(0).normal(4, 1, (60, 1)))
    panel = sizes * (1 + 0.05 * R(1).normal(size=(60, 40)))
    forecaster = fr.fit_forecaster(list(panel[:12]), 3, rng=0, steps=0)
    paths = forecaster.sample(300, dict(enumerate(panel[12:, :length])), rng=0)
    assert coverage_of(paths, panel[12:, length : length + 3]) > 0.8
    assert np.median(paths.std(axis=2) / sizes[12:]) < 0.2


def test_a_past_shutdown_leaves_a_sane_mean():
    activity = np.where((np.arange(100) > 60) & (np.arange(100) < 75), 0.03, 1)
    y = 1000 * activity * np.exp(0.03 * R(0).normal(size=100))
    np.testing.assert_allclose(fr.fit_forecaster(y, 12).forecast(y, 0).mean(), 1000, rtol=0.25)


def test_a_series_in_logs_may_later_touch_zero():
    y = np.exp(0.05 * np.arange(80) + 0.05 * R(0).normal(size=80))
    forecaster = fr.fit_forecaster(y[:60], 2)
    assert "in logs" in forecaster.summary()
    blip = np.where(np.arange(80) == 77, 0, y)
    np.testing.assert_allclose(forecaster.forecast(blip, 0).mean(), np.exp(4.025), rtol=0.15)
    assert np.median(forecaster.sample(200, np.append(y, np.zeros(10)), 0)) < 0.1


def test_every_gap_may_be_longer_than_the_horizon():
    y = np.where(np.arange(1401) % 7 == 0, R(0).normal(size=1401), np.nan)
    assert fr.fit_forecaster(y, 3).sample(2000, y, 0).std() == pytest.approx(1, rel=0.3)


def test_a_little_over_one_cycle_has_a_sane_mean():
    rates = 50 + 30 * np.sin(np.arange(14) * np.pi / 6)
    series = [R(seed).poisson(rates) for seed in range(10)]
    means = [fr.fit_forecaster(y, 12, 12).forecast(y, 0).mean().mean() for y in series]
    assert np.mean(means) == pytest.approx(50, rel=0.35)


def test_a_cycle_of_unknown_length_comes_back():
    y = np.exp(5 + lfilter([0.3], [1, -1.5, 0.85], R(0).normal(size=110)))
    assert fr.fit_forecaster(y, 12).forecast(y, 0).mean().max() < y.max()


@pytest.mark.parametrize("events", [0, 2])
def test_a_series_that_is_hardly_ever_above_zero_is_fitted_and_may_take_off(events):
    y = np.where(np.isin(np.arange(20), [2, 3][:events]), 4, 0)
    later = np.append(y, R(1).poisson(10, 40))
    assert fr.fit_forecaster(y, 6).sample(500, later, 0).mean() == pytest.approx(10, rel=0.3)


def test_a_new_product_that_has_not_sold_yet_may_sell():
    panel = [R(k).poisson(3 * (k + 1), 60) for k in range(6)]
    paths = fr.fit_forecaster(panel, 7, rng=0, steps=0).sample(1000, {0: [0, 0], 1: [500]}, 0)
    assert paths[0].mean() > 0.1
    assert paths[1].mean() == pytest.approx(500, rel=0.25)


@pytest.mark.parametrize("length", [60, 300])
def test_zeros_after_a_fit_in_logs_are_a_shutdown(length):
    y = np.exp(5 + np.cumsum(np.random.default_rng(0).normal(0, 0.08, length)))
    forecaster = fr.fit_forecaster(y, 4, rng=0, steps=0)
    assert "in logs" in forecaster.summary()

    def paths(*later):
        return forecaster.sample(10_000, np.concatenate([y, *later]), rng=0)

    closed, reopened = paths(np.zeros(20)), paths(np.zeros(20), y[-1:])
    assert 0.9 < np.mean(closed == 0) < 1
    assert reopened.min() > 0
    for level in (np.median(reopened), np.median(paths([0])), np.median(closed[closed > 0])):
        assert level == pytest.approx(y[-1], rel=0.3)
    assert np.mean(paths(np.tile([0, *y[-3:]], 20)) == 0) == pytest.approx(0.25, abs=0.08)
    assert forecaster.sample(100, np.zeros(28), rng=0).max() < 1e-9


def test_a_closing_day_that_starts_after_the_fit_keeps_its_place():
    rng = np.random.default_rng(0)
    y = np.exp(4 + 0.5 * np.sin(np.arange(170) * 2 * np.pi / 7) + rng.normal(0, 0.2, (2, 170))).T
    forecaster = fr.fit_forecaster(y[:100], 14, 7, rng=0)
    assert forecaster.summary().count("in logs") == 2
    y[105::7] = 0
    closed = forecaster.sample(500, y, rng=0) == 0
    np.testing.assert_allclose(closed[..., 0].mean(axis=1), np.arange(170, 184) % 7 == 0, atol=0.1)
    assert np.array_equal(closed[..., 0], closed[..., 1])


def test_a_wrong_reading_of_a_running_total_counts_as_missing():
    total = np.random.default_rng(0).gamma(2, 50, 100).cumsum()
    forecaster, misread, missing = fr.fit_forecaster(total, 7, rng=0), total.copy(), total.copy()
    misread[-3], missing[-3] = 0, np.nan
    np.testing.assert_allclose(*(forecaster.sample(9, own, rng=0) for own in (misread, missing)))


@pytest.mark.parametrize("gap", [100, 3000])
def test_a_long_gap_invents_no_trend(gap):
    counts = np.random.default_rng(1).poisson(30, 300).astype(float)
    steps = np.random.default_rng(0).poisson(3, 300).astype(float)
    for y, truth in ((counts, 30), (steps.cumsum(), steps.sum() + 3 * gap)):
        history = np.append(y, np.full(gap, np.nan))
        paths = fr.fit_forecaster(y, 4, rng=0, steps=0).sample(300, history, rng=0)[0]
        assert paths.mean() == pytest.approx(truth, rel=0.1)
        assert paths.min() < truth < paths.max()
