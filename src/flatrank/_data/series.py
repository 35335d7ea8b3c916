"""Reading one time series, and the inputs that go with it."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core import MAX_TARGETS, Floats
from .calendar import Calendar, as_times, place_times
from .frames import as_pandas
from .inputs import Inputs
from .layout import Layout, check_range
from .reader import Table, check_columns
from .schema import Schema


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
        return self.index is not None and self.index.dtype.kind not in "iu"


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
    if hasattr(series, "iloc") and (times := _times_of(argument, series.index)) is not None:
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


def _times_of(argument: str, index: Any) -> Any:
    """Whole numbers are times if they rise. Otherwise they are the labels of shuffled rows."""
    if index.dtype.kind in "iu":
        if index.is_monotonic_increasing:
            return index if index.is_unique else None
        if index.name is not None or (index.is_monotonic_decreasing and index[-1] > 0):
            warnings.warn(  # unlike row numbers, these may be years
                f"{argument} is read in the order of its rows, although its index does not rise. "
                "If that holds times, call sort_index(), and if not, reset_index(drop=True)",
                stacklevel=2,
            )
        return None
    times = as_times(argument, index)
    if times is not None and not times.is_unique:
        raise ValueError(
            f"{argument} has repeated times, such as {times[times.duplicated()][0]}; merge them, "
            "or give id_col if they are of several series"
        )
    return times


def known_during(inputs: Inputs | Schema, x: Any, series: Series) -> Floats:
    """x as (inputs, length), with NaN where the series has no row."""
    needed = series.positions[~np.isnan(series.values[:, series.positions]).all(axis=0)]
    given = _by_date(x, series.index[needed]) if series.is_dated else None
    places, columns = (
        (series.positions, inputs.read(x)) if given is None else (needed, inputs.read(given))
    )
    if columns.shape[1] != len(places):
        raise ValueError(f"x has {columns.shape[1]} rows, but its series has {len(places)}")
    known = np.full((len(columns), series.values.shape[1]), np.nan)
    known[:, places] = columns
    return known


def known_ahead(inputs: Inputs | Schema, x: Any, series: Series, horizon: int) -> Floats:
    """x as (inputs, horizon)."""
    length, given = series.values.shape[1], None
    if series.is_dated:
        given = _by_date(x, series.times(length, length + horizon))
    known = inputs.read(x if given is None else given)
    if known.shape[1] != horizon:
        raise ValueError(
            f"x must have a row for each of the {horizon} steps ahead, not {known.shape[1]}"
        )
    return known


def _by_date(x: Any, needed: Any) -> Any:
    """x's rows for those times, or None if it has no times."""
    own = _times_of("x", x.index) if hasattr(x, "iloc") else None
    if own is None or own.dtype.kind in "iu":
        return None
    if hasattr(own, "to_timestamp") != hasattr(needed, "to_timestamp"):
        own, needed = (t.to_timestamp() if hasattr(t, "to_timestamp") else t for t in (own, needed))
    if (rows := own.get_indexer(needed)).min() < 0:
        raise ValueError(
            f"x must be for the steps from {needed[0]} to {needed[-1]}, "
            f"and lacks {(rows < 0).sum()} of them, the first being {needed[rows < 0][0]}"
        )
    return x.iloc[rows]
