"""Time: reading it, and the steps in which it goes on. pandas does the arithmetic."""

from __future__ import annotations

import warnings
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._core import require, stored

MAX_STRETCH = 100  # filling gaps may lengthen a series so many times
WEEK = 7 * 86400


@stored("calendar", "frequency months week typical")
@dataclass(frozen=True)
class Calendar:
    """One of: a pandas frequency; a day of every few months; certain times of each week."""

    frequency: str | None = None
    months: tuple[int, ...] = ()  # how many, and the day
    week: tuple[float, ...] = ()  # seconds from Monday, by the clock on the wall
    typical: float | None = None  # seconds in a step
    offset: Any = field(default=None, compare=False)  # an index's own, which no file holds

    def times(self, first: Any, length: int, like: Any) -> Any:
        import pandas as pd

        if self.week:
            wall = first.tz_localize(None)
            monday = wall.normalize() - pd.Timedelta(days=wall.weekday())
            start = np.searchsorted(self.week, (wall - monday).total_seconds())
            weeks, slots = np.divmod(start + np.arange(length), len(self.week))
            times = monday + pd.to_timedelta(WEEK * weeks + np.take(self.week, slots), "s")
            times = times.as_unit(like.unit).rename(like.name)
            return times.tz_localize(like.tz, np.ones(length, bool), "shift_forward")
        step: Any = self.offset or self.frequency
        if self.months:
            step = pd.DateOffset(months=self.months[0], day=self.months[1])
        if isinstance(like, pd.PeriodIndex):
            return pd.period_range(first, periods=length, freq=step, name=like.name)
        options = {"periods": length, "freq": step, "name": like.name}
        if isinstance(like, pd.TimedeltaIndex):
            return pd.timedelta_range(first, unit=like.unit, **options)
        if isinstance(like, pd.DatetimeIndex):
            clocks = {"ambiguous": True, "nonexistent": "shift_forward"}
            return pd.date_range(first, unit=like.unit, **options, **clocks)
        return pd.RangeIndex(first, first + length * step, step, name=like.name)

    def _check_record(self) -> None:
        require(len(self.months) in (0, 2), all(0 < part <= 1200 for part in self.months))
        require((np.diff([-1e-9, *self.week, WEEK]) > 0).all(), 0 <= (self.typical or 0) < np.inf)


def as_times(argument: str, index: Any) -> Any:
    """A pandas index as dates, periods or durations, or None if it holds other labels."""
    import pandas as pd

    if isinstance(index, pd.CategoricalIndex):
        index = index.astype(index.categories.dtype)
    if isinstance(index.dtype, pd.ArrowDtype):
        index = pd.Index(index.tolist(), name=index.name)
    if index.inferred_type in ("date", "datetime"):
        index = pd.DatetimeIndex(index)
    elif index.inferred_type == "string":
        index = _parse(argument, index)
    if not isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        return None
    if index.hasnans:
        raise ValueError(f"{argument} has {index.isna().sum()} rows with no time; drop them")
    return index


def _parse(argument: str, text: Any) -> Any:
    """Only a year that comes first says whether the month or the day comes next."""
    import pandas as pd

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the very ambiguity that is settled below
        options = {"errors": "coerce", "utc": text.str.contains(r":\d\d(?:Z|[+-]\d)").any()}
        orders = [False] if text.str.match(r"\d{4}").all() else [False, True]
        readings = [pd.to_datetime(text, dayfirst=order, **options) for order in orders]
    whole = [times for times in readings if not times.hasnans]
    if len(whole) == 2 and not whole[0].equals(whole[1]):
        fault = "which can be read with the day first or the month first"
    elif whole or max(times.notna().mean() for times in readings) < 0.3:
        return whole[0] if whole and whole[0].year.min() > 1 else None
    else:
        fault = "and not all in that form"
    raise ValueError(
        f"{argument}'s times are ambiguous text such as {text[0]!r}, {fault}; "
        "convert them with pandas.to_datetime and a format"
    )


def place_times(argument: str, index: Any, trained: Calendar | None) -> tuple[Calendar, Any, Any]:
    """For rising times: their calendar, the index with missing times put in, and their places."""
    import pandas as pd

    if pd.api.types.is_integer_dtype(index):
        candidates = [Calendar(offset=int(np.gcd.reduce(np.diff(index))) or 1)]
    else:
        candidates = _candidates(index, trained)
    for calendar in candidates:
        for length in (len(index), 2 * len(index), MAX_STRETCH * len(index)):
            try:
                full = calendar.times(index[0], length, index)
            except (ValueError, TypeError, OverflowError):  # as past the last date that pandas has
                break
            if full[-1] >= index[-1]:
                places = full.get_indexer(index) if full.is_unique else np.array([-1])
                # Times that all skip alike have another step, and no gaps.
                if places.min() >= 0 and (len(places) < 4 or np.gcd.reduce(places) == 1):
                    return calendar, full[: places[-1] + 1], places
                break
    spacing = "evenly spaced"
    if trained is not None:
        spacing = "spaced as in training" + f" ({trained.frequency})" * bool(trained.frequency)
    raise ValueError(f"{argument}'s times are not {spacing}, gaps aside; resample it")


def _candidates(index: Any, trained: Calendar | None) -> Any:
    """Likeliest first."""
    import pandas as pd

    if isinstance(index, pd.PeriodIndex):
        typical = ((index[0] + 1).start_time - index[0].start_time).total_seconds()
    else:
        typical = (index[1:] - index[:-1]).median().total_seconds() if len(index) > 1 else None
    if trained and not isinstance(index, pd.PeriodIndex) and not (index.freq and trained.typical):
        yield trained
    if trained and not isinstance(index, pd.PeriodIndex) and not trained.typical:
        return
    if trained and trained.typical and not 0.8 < (typical or 0) / trained.typical < 1.25:
        yield from [trained] * (typical is None or typical > trained.typical)
    elif index.freq:
        yield _of_offset(index.freq, typical)
    elif typical:
        yield from _inferred(index, typical)


def _inferred(index: Any, typical: float) -> Any:
    import pandas as pd

    least = (index[1:] - index[:-1]).min()
    if isinstance(index, pd.DatetimeIndex):
        if week := _times_of_week(index.tz_localize(None), least.total_seconds()):
            yield Calendar(week=week, typical=typical)
        for length in (len(index), 12, 3):  # a stretch without gaps shows the frequency
            starts = np.unique(np.linspace(0, max(0, len(index) - length), 25).astype(int))
            parts = (index[start : start + length] for start in starts)
            votes = Counter(pd.DatetimeIndex(p, freq="infer").freq for p in parts if len(p) > 2)
            yield from (_of_offset(step, typical) for step, _ in votes.most_common() if step)
        if least.days >= 27:
            yield Calendar(months=(round(least.days / 30.4), int(index.day.max())), typical=typical)
    yield _of_offset(pd.tseries.frequencies.to_offset(least), typical)


def _of_offset(offset: Any, typical: float | None) -> Calendar:
    """With its name if that is all there is to it, which it is not with holidays of its own."""
    import pandas as pd

    name = offset.freqstr
    named = not name.startswith("<") and pd.tseries.frequencies.to_offset(name) == offset
    return Calendar(name if named else None, typical=typical, offset=offset)


def _times_of_week(wall: Any, least: float) -> tuple[float, ...]:
    """If the series keeps to them, fills most of them, and leaves much of the week out."""
    seconds = np.asarray(wall.day_of_week * 86400 + (wall - wall.normalize()).total_seconds())
    slots, weeks = np.unique(seconds), (wall[-1] - wall[0]).total_seconds() / WEEK
    keeps = (
        weeks >= 1.5 and len(slots) < 0.9 * WEEK / least and len(wall) > 0.7 * weeks * len(slots)
    )
    return tuple(slots.tolist()) if keeps and least <= 86400 * 3 and len(slots) > 1 else ()
