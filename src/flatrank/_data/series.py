"""Reading one time series."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import MAX_TARGETS, Floats
from .calendar import Calendar, place_times
from .frames import as_pandas
from .layout import Layout, check_range
from .reader import Table, check_columns
from .times import times_of


@dataclass(frozen=True, eq=False)
class Series:
    """Evenly spaced values in the order of time, with NaN where they are missing."""

    values: Floats  # (d, length)
    layout: Layout
    positions: Any  # where each of the given rows is
    index: Any  # the filled pandas index, or None
    calendar: Calendar | None

    def times(self, start: int, stop: int) -> Any:
        """The index from start to stop, which may lie past the end."""
        if self.calendar is None:
            return np.arange(start, stop)
        first = min(start, len(self.index) - 1)
        return self.calendar.times(self.index[first], stop - first, self.index)[start - first :]

    @property
    def is_dated(self) -> bool:
        return self.index is not None and self.index.dtype.kind not in "iuf"

    def days(self, length: int) -> Floats:
        """The dates of so many steps, counted from 1970 by the clock on the wall; or NaN."""
        if not hasattr(self.index, "day_of_week"):
            return np.full(length, np.nan)
        times = self.index.append(self.times(len(self.index), max(length, len(self.index))))
        times = times.to_timestamp() if hasattr(times, "to_timestamp") else times.tz_localize(None)
        return np.asarray(times.to_numpy().astype("M8[D]").view(np.int64)[:length], np.float64)

    def first(self, length: int) -> Series:
        index = None if self.index is None else self.index[:length]
        return replace(self, values=self.values[:, :length], index=index)

    @property
    def left_out(self) -> NDArray[np.bool_]:
        """Whether each time had no row."""
        return np.isin(np.arange(self.values.shape[1]), self.positions, invert=True)

    def with_zeros(self, last: Any) -> Series:
        """With 0 at each time that was left out, up to the time `last`."""
        if self.calendar is None:
            return self
        index = self.index
        while index[-1] < last:
            index = self.times(0, 2 * len(index))
        index = index[index <= last]
        values = np.zeros((len(self.values), len(index)))
        values[:, self.positions] = self.values[:, self.positions]
        return replace(self, values=values, index=index)


def read_series(
    argument: str, series: Any, layout: Layout | None = None, trained: Calendar | None = None
) -> Series:
    """With a layout, columns are matched to it. With a calendar, times must keep to that."""
    if hasattr(series, "columns") and not hasattr(series, "iloc"):
        series = as_pandas(series)
    table = Table(argument, series)
    if layout is None:
        check_columns(argument, table.width, MAX_TARGETS)
        layout = Layout(table.width, np.ndim(series) == 1, table.names)
        _refuse_keys(table)
    values = layout.read_table(table)
    check_range(argument, values)
    calendar, index, positions = None, None, np.arange(values.shape[1])
    if hasattr(series, "iloc") and (times := times_of(argument, series.index)) is not None:
        order = times.argsort()
        rising = times if times.is_monotonic_increasing else times[order]
        calendar, index, positions[order] = place_times(argument, rising, trained)
    spread = np.full((len(values), positions.max() + 1), np.nan)
    spread[:, positions] = values
    return Series(spread, layout, positions, index, calendar)


def _refuse_keys(table: Table) -> None:
    """Columns of times or text, which were probably meant as the index or the ids."""
    for index in range(table.width if table.by_name else 0):
        if not isinstance(table.field(index), np.ndarray):
            raise TypeError(
                f"{table.label(index)} must hold real numbers, not text or times; "
                "name it as time_col or id_col, or choose the columns with target_col"
            )
