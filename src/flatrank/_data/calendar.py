"""The steps in which time goes on. pandas does the arithmetic."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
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
            if like.tz is None or not _is_daily(self.typical):
                return pd.date_range(first, unit=like.unit, **options)
            # Days follow the clock on the wall, on which a midnight may be skipped.
            wall = pd.date_range(
                _on_the_wall(like[:0].insert(0, first))[0], unit=like.unit, **options
            )
            return wall.tz_localize(like.tz, np.ones(length, bool), "shift_forward")
        if like.dtype.kind == "f":
            return pd.Index(first + step * np.arange(length), name=like.name)
        return pd.RangeIndex(first, first + length * step, step, name=like.name)

    def _check_record(self) -> None:
        require(len(self.months) in (0, 2), all(0 < part <= 1200 for part in self.months))
        require((np.diff([-1e-9, *self.week, WEEK]) > 0).all(), 0 <= (self.typical or 0) < np.inf)


def _is_daily(typical: float | None) -> bool:
    """Or slower."""
    return (typical or 0) > 0.9 * 86400


def _on_the_wall(times: Any) -> Any:
    """Without their zone. The first moment of a day counts as its midnight."""
    wall = times.tz_localize(None)
    if times.tz is None:
        return wall
    dawn = wall.normalize().tz_localize(times.tz, np.ones(len(wall), bool), "shift_forward")
    return wall.where(times != dawn, wall.normalize())


def read_frequency(freq: Any) -> Calendar | None:
    if freq is None:
        return None
    import pandas as pd

    try:
        offset = pd.tseries.frequencies.to_offset(freq)
        times = pd.date_range("2001-01-01", periods=6, freq=offset)
    except (ValueError, TypeError) as error:
        raise ValueError(f'freq must be a pandas frequency, such as "D" or "MS": {error}') from None
    return _of_offset(offset, _typical(times))


def _typical(times: Any) -> float | None:
    """Seconds in a step."""
    if hasattr(times, "start_time"):
        return float(((times[0] + 1).start_time - times[0].start_time).total_seconds())
    return (times[1:] - times[:-1]).median().total_seconds() if len(times) > 1 else None


def place_times(
    argument: str, index: Any, trained: Calendar | None
) -> tuple[Calendar | None, Any, Any]:
    """For rising times: their calendar, the index with missing times put in, and their places."""
    if index.dtype.kind == "f":
        return _place_fractions(index)
    if index.dtype.kind in "iu":
        candidates = [Calendar(offset=int(np.gcd.reduce(np.diff(index))) or 1)]
    else:
        candidates = _candidates(index, trained)
    for calendar in candidates:
        full = _spanning(calendar, index)
        places = full.get_indexer(index) if full is not None and full.is_unique else np.array([-1])
        # Times that all skip alike have another step, and no gaps.
        if places.min() >= 0 and (len(places) < 4 or np.gcd.reduce(places) == 1):
            full = full[: places[-1] + 1]
            if calendar.typical and len(full) > len(index):
                calendar = replace(calendar, typical=_typical(full))
            return calendar, full, places
    spacing = "evenly spaced"
    if trained is not None:
        spacing = "spaced as in training" + f", or as freq= says ({trained.frequency})" * bool(
            trained.frequency
        )
    advice = (
        "resample it"
        + ", or give freq=" * (trained is None)
        + ", in their own time zone" * (str(getattr(index, "tz", "")) == "UTC")
    )
    raise ValueError(f"{argument}'s times are not {spacing}, gaps aside; {advice}")


def _spanning(calendar: Calendar, index: Any) -> Any:
    """The calendar's times from the index's first to its last or later, or None."""
    length = len(index)
    while length <= MAX_STRETCH * len(index):
        try:
            full = calendar.times(index[0], length, index)
        except (ValueError, TypeError, OverflowError):  # as past the last date that pandas has
            return None
        if full[-1] >= index[-1]:
            return full
        length += max(1, length * int((index > full[-1]).sum()) // len(index))
    return None


def _place_fractions(index: Any) -> tuple[Calendar | None, Any, Any]:
    """Such as 2000.083. If they are not evenly spaced but for rounding, only their order counts."""
    gaps = np.diff(index)
    steps = np.rint(gaps / np.median(gaps[gaps < 1.5 * gaps.min()])) if len(gaps) else gaps
    if len(gaps) and steps.sum() < MAX_STRETCH * len(index):
        step, places = (index[-1] - index[0]) / steps.sum(), np.append(0, steps.cumsum())
        if np.abs(index - index[0] - step * places).max() < step / 4:
            calendar = Calendar(offset=step)
            return calendar, calendar.times(index[0], int(places[-1]) + 1, index), places
    return None, None, np.arange(len(index))


def _candidates(index: Any, trained: Calendar | None) -> Any:
    """Likeliest first."""
    import pandas as pd

    typical = _typical(index)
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

    if isinstance(index, pd.DatetimeIndex) and _is_daily(typical):
        index = _on_the_wall(index)
    least = (index[1:] - index[:-1]).min()
    if isinstance(index, pd.DatetimeIndex):
        if week := _times_of_week(index.tz_localize(None), least.total_seconds()):
            yield Calendar(week=week, typical=typical)
        for length in (len(index), 12, 3):  # a stretch without gaps shows the frequency
            starts = np.unique(np.linspace(0, max(0, len(index) - length), 25).astype(int))
            parts = (index[start : start + length] for start in starts)
            votes = Counter(pd.DatetimeIndex(p, freq="infer").freq for p in parts if len(p) > 2)
            yield from (_of_offset(step, typical) for step, _ in votes.most_common() if step)
        if 13 <= least.days <= 16:  # twice a month, which pandas does not infer
            yield from (Calendar(name, typical=typical) for name in ("SMS", "SME", "SMS-16"))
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
    slots, weeks = np.unique(seconds), (wall[-1].timestamp() - wall[0].timestamp()) / WEEK
    keeps = (
        weeks >= 1.5 and len(slots) < 0.9 * WEEK / least and len(wall) > 0.7 * weeks * len(slots)
    )
    return tuple(slots.tolist()) if keeps and least <= 86400 * 3 and len(slots) > 1 else ()
