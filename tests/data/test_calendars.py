"""A forecast's times go on as the series' did."""

from datetime import datetime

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


@pytest.mark.slow
@pytest.mark.parametrize("dropped", [[], [5, 100, 101, 270]], ids=["whole", "with gaps"])
@pytest.mark.parametrize("name", CALENDARS)
def test_a_calendar_goes_on_as_it_ran_also_after_loading(name, dropped, tmp_path):
    times = pd.Index(list(CALENDARS[name]()[:300]))  # which forgets its frequency
    series = pd.Series(VALUES[:276], times[:276]).drop(times[dropped])
    forecaster = fr.fit_forecaster(series, 24, **QUICK)
    forecaster.save(tmp_path / "model")
    for own in (forecaster, fr.load(tmp_path / "model")):
        assert list(own.forecast(series, size=2).index) == list(times[276:])


@pytest.mark.slow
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
    origins = forecaster.backtest(series + 1, "2024-09-01", x=x).origins
    assert origins[0] == pd.Timestamp("2024-09-01")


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


def test_whole_numbers_that_may_be_times_out_of_order_are_not_passed_over():
    with pytest.raises(ValueError, match="sort_index"):
        fr.fit_forecaster(pd.Series(VALUES, np.arange(2020, 1620, -1)), 3, **QUICK)
    with pytest.warns(UserWarning, match="sort_index"):
        fr.fit_forecaster(pd.Series(VALUES, np.arange(420, 20, -1)), 3, **QUICK)


@pytest.mark.filterwarnings("error")
def test_the_row_numbers_of_a_reversed_table_are_not_times():
    series = pd.Series(VALUES[::-1])[::-1]
    forecaster = fr.fit_forecaster(series, 3, **QUICK)
    assert np.array_equal(*(forecaster.sample(9, own, rng=0) for own in (series, VALUES)))


MONTHS = pd.date_range("2015-01-01", periods=63, freq="MS")


@pytest.mark.parametrize(
    ("times", "ahead"),
    [
        (DAYS[:60].strftime("%Y%m%d").astype(int), DAYS[60:63]),
        (DAYS[:60].strftime("%Y%m%d").astype(float), DAYS[60:63]),
        (MONTHS[:60].strftime("%Y%m").astype(int), MONTHS[60:]),
        (MONTHS[:60].strftime("%Y%m"), MONTHS[60:]),
        (MONTHS[:60].strftime("%b %Y"), MONTHS[60:]),
        (1960.0 + np.arange(60), [2020, 2021, 2022]),
        (pd.Index(np.arange(1960, 2020), name="year"), [2020, 2021, 2022]),
        ((2015 + np.arange(60) / 12).round(3), pytest.approx([2020, 2020.083, 2020.167], abs=0.01)),
    ],
)
def test_times_as_numbers_or_names_are_read_in_order_and_with_their_gaps(times, ahead):
    series = pd.Series(np.arange(-9.0, 51) + VALUES[:60] / 99, times).drop(times[[30, 57]])[::-1]
    mean = fr.fit_forecaster(series, 3, rng=0).forecast(series, rng=0).mean()
    np.testing.assert_allclose(mean, [51, 52, 53], atol=0.2)
    assert list(mean.index) == (list(ahead) if isinstance(ahead, pd.Index) else ahead)


@pytest.mark.parametrize(
    "times",
    [
        [f"Q{4 - k % 4} {2020 - k // 4}" for k in range(60)],
        [round(2000.01 + k // 12 + k % 12 / 100, 2) for k in range(60)],
        [20001 + 10 * (k // 4) + k % 4 for k in range(60)],
        [200001 + 100 * (k // 52) + k % 52 for k in range(60)],
    ],
)
def test_times_in_a_code_of_their_own_are_refused(times):
    frame = pd.DataFrame({"t": times, "y": VALUES[:60]})
    for series, names in ((frame.set_index("t")["y"], {}), (frame, {"time_col": "t"})):
        with pytest.raises((TypeError, ValueError), match="to_datetime"):
            fr.fit_forecaster(series, 3, **names)


@pytest.mark.slow
@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2020", periods=63, freq="SMS"),
        pd.date_range("2020", periods=63, freq="SME"),
        pd.date_range("1700", periods=323, freq="YS"),
        pd.date_range("1700", periods=3843, freq="MS"),
        pd.date_range("2024-07-01", periods=103).tz_localize(
            "America/Santiago", nonexistent="shift_forward"
        ),
        pd.date_range("2024-07-01", periods=73).tz_localize(  # whose last day starts at 01:00
            "America/Santiago", nonexistent="shift_forward"
        ),
    ],
    ids=["1st and 15th", "15th and last", "years", "months", "no midnight", "none lately"],
)
@pytest.mark.parametrize("dropped", [[], [5, 20]])
def test_an_unusual_calendar_goes_on_as_it_ran(times, dropped):
    series = pd.Series(np.resize(VALUES, len(times) - 3), list(times[:-3])).drop(times[dropped])
    assert list(fr.fit_forecaster(series, 3, **QUICK).forecast(series).index) == list(times[-3:])


@pytest.mark.parametrize("write", [str, lambda time: datetime.fromisoformat(str(time))])
def test_days_with_changing_offsets_follow_the_clock_on_the_wall(write):
    days = pd.date_range("2024-03-01", periods=63, tz="Europe/Berlin")
    series = pd.Series(VALUES[:60], pd.Index(list(map(write, days[:60])), object))
    ahead = fr.fit_forecaster(series, 3, **QUICK).forecast(series).index
    assert list(ahead) == list(days[60:].tz_localize(None))


def test_freq_gives_a_step_that_the_times_do_not_show():
    times = pd.date_range("2020", periods=63, freq="SMS-10")
    series = pd.Series(VALUES[:60], list(times[:60]))
    forecaster = fr.fit_forecaster(series, 3, freq="SMS-10", **QUICK)
    assert list(forecaster.forecast(series).index) == list(times[60:])
    with pytest.raises(ValueError, match="MS"):
        fr.fit_forecaster(series, 3, freq="MS")
    with pytest.raises(ValueError, match="ME"):
        fr.fit_forecaster(pd.Series(VALUES[:63], MONTHS), 3, freq="ME")


def test_blank_rows_are_passed_over():
    frame = pd.DataFrame({"t": DAYS[:60].astype(str), "y": VALUES[:60]})
    blank, indexed = frame.reindex(range(63)), frame.reindex(range(63)).set_index("t")
    for series, names in ((frame, {"time_col": "t"}), (blank, {"time_col": "t"}), (indexed, {})):
        forecast = fr.fit_forecaster(series, 3, **names, **QUICK).forecast(series)
        assert list(forecast.index) == list(DAYS[60:63])


@pytest.mark.parametrize(
    ("frequency", "length", "seasons"),
    [
        ("MS", 40, "12"),
        ("QE", 40, "4"),
        ("W", 110, "52.1786"),
        ("B", 40, "5"),
        ("D", 40, "7"),
        ("h", 100, "24"),
    ],
)
def test_dates_give_the_seasons_unless_those_are_given(frequency, length, seasons):
    series = pd.Series(VALUES[:length], pd.date_range("2020", periods=length, freq=frequency))
    assert f"seasons of {seasons} steps" in fr.fit_forecaster(series, 3).summary()
    assert "seasons" not in fr.fit_forecaster(series, 3, 1).summary()
