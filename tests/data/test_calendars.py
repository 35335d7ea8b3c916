"""A forecast's times go on as the series' did."""

import numpy as np
import pandas as pd
import pytest
from pandas.tseries.holiday import USFederalHolidayCalendar

import flatrank as fr

VALUES = np.random.default_rng(0).standard_normal(400).cumsum()
QUICK = {"rng": 0, "steps": 0, "lags": 4}


def weekday_hours():
    hours = pd.date_range("2024-01-01", periods=3000, freq="h")
    return hours[(hours.day_of_week < 5) & (hours.hour >= 9) & (hours.hour < 17)]


CALENDARS = {
    "weekdays": lambda: pd.bdate_range("2024-01-01", periods=300),
    "weekday hours": weekday_hours,
    "the 30th": lambda: pd.DatetimeIndex(
        [pd.Timestamp("2000-01-30") + pd.DateOffset(months=k) for k in range(300)]
    ),
    "month ends": lambda: pd.date_range("2000", periods=300, freq="ME"),
    "minute periods": lambda: pd.period_range("2024-01-01", periods=300, freq="min"),
    "quarters": lambda: pd.period_range("1950", periods=300, freq="Q"),
    "days across a clock change": lambda: pd.date_range(
        end="2024-04-10", periods=300, freq="D", tz="Europe/Paris"
    ),
    "hours across one": lambda: pd.date_range(
        end="2024-10-27 12:00", periods=300, freq="h", tz="Europe/Paris"
    ),
    "durations": lambda: pd.timedelta_range(0, periods=300, freq="250ms"),
}


@pytest.mark.parametrize("dropped", [[], [5, 100, 101, 270]], ids=["whole", "with gaps"])
@pytest.mark.parametrize("name", CALENDARS)
def test_a_calendar_goes_on_as_it_ran_also_after_loading(name, dropped, tmp_path):
    times = pd.Index(list(CALENDARS[name]()[:300]))  # which forgets its frequency
    series = pd.Series(VALUES[:276], times[:276]).drop(times[dropped])
    forecaster = fr.fit_forecaster(series, 24, **QUICK)
    forecaster.save(tmp_path / "model")
    for own in (forecaster, fr.load(tmp_path / "model")):
        assert list(own.forecast(series, size=2).index) == list(times[276:])


def test_trading_days_skip_weekends_and_their_own_holidays(tmp_path):
    days = pd.offsets.CustomBusinessDay(calendar=USFederalHolidayCalendar())
    times = pd.date_range(end="2024-12-31", periods=306, freq=days)
    series = pd.Series(VALUES[:300], times[:300])
    fr.fit_forecaster(series, 6, **QUICK).save(tmp_path / "model")
    forecaster = fr.load(tmp_path / "model")
    assert list(forecaster.forecast(series, size=2).index) == list(times[300:])
    bare = series.set_axis(list(series.index))  # no one can know the holidays ahead
    ahead = fr.fit_forecaster(bare, 6, **QUICK).forecast(bare, size=2).index
    assert list(ahead) == list(pd.bdate_range(times[300], periods=6))


DAYS = pd.date_range("2024-01-01", periods=103)


@pytest.mark.parametrize(
    "written",
    [
        lambda days: days.strftime("%Y-%m-%d"),
        lambda days: days.strftime("%d/%m/%Y"),
        lambda days: days.strftime("%m/%d/%Y"),
        lambda days: pd.Index(days.date),
        lambda days: days.astype("timestamp[us][pyarrow]"),
    ],
)
def test_times_in_any_form_and_newest_first_give_the_same_forecast(written):
    plain = pd.Series(VALUES[:100], DAYS[:100])
    given = plain.set_axis(written(plain.index))[::-1]
    expected, found = (
        fr.fit_forecaster(own, 3, **QUICK).forecast(own, 0, size=5) for own in (plain, given)
    )
    assert list(found.index) == list(DAYS[100:])
    assert np.array_equal(found.paths, expected.paths)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (pd.date_range("2000", periods=60, freq="MS").strftime("%d/%m/%Y"), "day first or"),
        (DAYS[:30].repeat(2), "repeated times"),
        (DAYS[:60].where(DAYS[:60] != DAYS[7]), "1 rows with no time"),
        (DAYS[0] + pd.to_timedelta(np.abs(VALUES[:60]).cumsum(), "h"), "not evenly spaced"),
    ],
)
def test_times_that_cannot_be_placed_are_refused(times, message):
    with pytest.raises(ValueError, match=message):
        fr.fit_forecaster(pd.Series(VALUES[:60], times), 3, **QUICK)


def test_a_dated_x_is_joined_by_date():
    days = pd.date_range("2023-12-01", periods=400)
    x = pd.Series(np.random.default_rng(1).integers(2, size=400), days)
    series = (10 * x + np.diff(VALUES, prepend=0))[31:331]
    forecaster = fr.fit_forecaster(series, 7, x=x[::-1], **QUICK)
    means = forecaster.forecast(series, 0, x=x).mean()
    np.testing.assert_allclose(means, 10 * x[means.index], atol=1)
    with pytest.raises(ValueError, match="lacks 1 of them, the first being 2024-10-28"):
        forecaster.forecast(series, x=x.drop(days[332]))
    assert forecaster.backtest(series, "2024-09-01", x=x).origins[0] == pd.Timestamp("2024-09-01")


def test_days_go_on_across_a_change_of_the_clocks_at_midnight():
    days = pd.date_range(end="2024-09-06", periods=100, tz="America/Santiago")
    series = pd.Series(np.sin(np.arange(100)), days)
    assert fr.fit_forecaster(series, 4, steps=0).forecast(series).index.day.tolist() == [
        7,
        8,
        9,
        10,
    ]


def test_weeks_are_not_taken_for_days_with_gaps():
    daily = pd.Series(np.sin(np.arange(700)), pd.date_range("2024-01-01", periods=700))
    with pytest.raises(ValueError, match="not spaced as in training"):
        fr.fit_forecaster(daily, 4, lags=5, steps=0).forecast(daily[::7])


def test_a_polars_date_column_comes_back_as_dates():
    pl = pytest.importorskip("polars")
    days = pd.date_range("2024-01-01", periods=100).date.tolist()
    table = pl.DataFrame({"day": days[:98], "y": np.sin(np.arange(98))})
    found = fr.fit_forecaster(table, 2, time_col="day", steps=0).forecast(table).to_frame()
    assert found["day"].to_list() == days[98:]


@pytest.mark.parametrize(
    "index",
    [pd.Index(np.arange(2020, 1620, -1)), pd.Index(np.argsort(VALUES), name="year")],
    ids=["falling", "named"],
)
def test_whole_numbers_that_may_be_times_out_of_order_are_not_passed_over(index):
    with pytest.warns(UserWarning, match="sort_index"):
        fr.fit_forecaster(pd.Series(VALUES, index), 3, **QUICK)


@pytest.mark.filterwarnings("error")
def test_the_row_numbers_of_a_reversed_table_are_not_times():
    series = pd.Series(VALUES[::-1])[::-1]
    forecaster = fr.fit_forecaster(series, 3, **QUICK)
    assert np.array_equal(*(forecaster.sample(9, own, rng=0) for own in (series, VALUES)))
