"""Several series: in a dict, a list, a long frame or under a MultiIndex."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._core import Name, plain_name, stored
from .calendar import Calendar
from .frames import as_pandas
from .layout import Layout
from .series import Series, read_series
from .times import as_times


@stored("long_columns", "id time target")
@dataclass(frozen=True)
class LongColumns:
    """The names of a long frame's columns."""

    id: Name | None = None
    time: Name | None = None
    target: Name | tuple[Name, ...] | None = None

    @classmethod
    def of(cls, id_col: Any, time_col: Any, target_col: Any) -> LongColumns:
        def read(name: Any) -> Any:
            several = isinstance(name, list | tuple)
            return name if name is None else tuple(map(read, name)) if several else plain_name(name)

        if isinstance(id_col, list | tuple) or isinstance(time_col, list | tuple):
            raise TypeError("id_col and time_col are one name each; for more, use a MultiIndex")
        return cls(read(id_col), read(time_col), read(target_col))


class Panel(NamedTuple):
    """Series as the user gave them. One that came alone has the id None."""

    argument: str
    parts: dict[Any, Any]
    id_names: tuple[Any, ...] = ("id",)
    source: Any = None  # the long frame

    @property
    def is_lone(self) -> bool:
        return list(self.parts) == [None]

    def name(self, key: Any) -> str:
        return self.argument if key is None else f"{self.argument}[{key!r}]"


def split_series(argument: str, series: Any, columns: LongColumns, width: int = 0) -> Panel:
    """A list of arrays that are each `width` long is one series' rows."""
    if isinstance(series, Mapping):
        panel = Panel(argument, dict(series))
    elif isinstance(series, list | tuple) and _lists_series(series, width):
        panel = Panel(argument, dict(enumerate(series)))
    elif hasattr(series, "columns") and columns != LongColumns():
        panel = _split_frame(argument, _indexed(argument, series, columns, columns.target))
        panel = panel._replace(source=series)
    else:
        panel = _split_frame(argument, _without_blank_rows(series, columns))
    if not panel.parts:
        raise ValueError(f"{argument} is empty")
    return panel


def read_panel(
    panel: Panel, layout: Layout | None, calendar: Calendar | None, missing: str | None
) -> list[Series]:
    """The longest one's calendar serves any that are too short or sparse to show their own."""
    dated = {key: part for key, part in panel.parts.items() if hasattr(part, "iloc")}
    if layout is None:
        first = next(iter(panel.parts))
        layout = (
            None
            if panel.is_lone
            else read_series(panel.name(first), panel.parts[first], None, calendar).layout
        )
    if calendar is None and len(dated) > 1 and (panel.source is not None or missing == "zero"):
        key = max(dated, key=lambda key: len(dated[key]))
        longest = read_series(panel.name(key), dated[key])
        calendar = longest.calendar if longest.is_dated else None
    parts = [read_series(panel.name(k), part, layout, calendar) for k, part in panel.parts.items()]
    if missing == "zero":
        last = max((part.index[-1] for part in parts if part.calendar), default=None)
        parts = [part.with_zeros(last) for part in parts]
    return parts


def names_in(series: Any, x: Any, *, every: bool = False) -> bool:
    """Whether x is a list of names of the frame's columns, and not of values."""
    if not (hasattr(series, "columns") and isinstance(x, list | tuple) and x):
        return False
    columns = set(getattr(series, "column_names", series.columns))
    return all(isinstance(name, str) for name in x) and (all if every else any)(
        name in columns for name in x
    )


def named_columns(series: Any, x: Any, columns: LongColumns) -> Any:
    """x, or if it names some of the frame's columns, those with their ids and times."""
    if not names_in(series, x):
        return x
    frame = _without_blank_rows(as_pandas(series), columns)
    if lacking := [name for name in x if name not in frame.columns]:
        raise ValueError(f"x names {lacking[0]!r}, but the columns are {list(frame.columns)}")
    return frame[[*(key for key in (columns.id, columns.time) if key in frame.columns), *x]]


def _without_blank_rows(series: Any, columns: LongColumns) -> Any:
    """Those with no id, no time and no value, as a spreadsheet leaves them."""
    if not hasattr(series, "iloc") or not series.size:
        return series
    is_blank = series.isna().to_numpy().reshape(len(series), -1).all(axis=1)
    if is_blank.any() and not {columns.id, columns.time} & set(getattr(series, "columns", ())):
        is_blank = is_blank & series.index.to_frame().isna().any(axis=1).to_numpy()
    return series[~is_blank] if is_blank.any() else series


def split_x(x: Any, panel: Panel, columns: LongColumns) -> list[Any]:
    """A table for each series. One with times and no ids serves them all."""
    if isinstance(x, Mapping):
        if panel.is_lone or x.keys() != panel.parts.keys():
            raise ValueError("x must be a dict with the same keys as series")
        return [x[key] for key in panel.parts]
    if hasattr(x, "columns") and columns != LongColumns():
        names = set(as_pandas(x).columns)
        own = LongColumns(*(name if name in names else None for name in (columns.id, columns.time)))
        targets = columns.target if isinstance(columns.target, tuple) else [columns.target]
        x = _indexed("x", x, own, None).drop(columns=list(targets), errors="ignore")
    if hasattr(x, "iloc") and not (split := _split_frame("x", x)).is_lone:
        if lacking := [key for key in panel.parts if key not in split.parts]:
            raise ValueError(f"x has no rows for the series {lacking[0]!r}")
        return [split.parts[key] for key in panel.parts]
    if panel.is_lone or (
        hasattr(x, "iloc") and (x.index.name or as_times("x", x.index) is not None)
    ):
        return [x] * len(panel.parts)
    if not isinstance(x, list | tuple | np.ndarray):
        raise TypeError(
            f"x must be a list with a table for each series, or have their times, "
            f"not {type(x).__name__}"
        )
    if len(x) != len(panel.parts):
        raise ValueError(f"x has {len(x)} tables for {len(panel.parts)} series")
    return list(x)


def _lists_series(series: Any, width: int) -> bool:
    if width and all(np.ndim(part) and len(part) == width == np.size(part) for part in series[:9]):
        return False
    lengths = {len(part) for part in series if isinstance(part, list | tuple)}
    return any(getattr(part, "ndim", 0) for part in series) or len(lengths) > 1


def _indexed(argument: str, table: Any, columns: LongColumns, target: Any) -> Any:
    """A pandas frame or series, with the id and the time as its index."""
    frame = _without_blank_rows(as_pandas(table), columns)
    keys = [name for name in (columns.id, columns.time) if name is not None]
    targets = list(target) if isinstance(target, tuple) else [target] * (target is not None)
    frame = frame.reset_index([name for name in keys if name in frame.index.names] or [])
    if lacking := [name for name in keys + targets if name not in frame.columns]:
        raise ValueError(f"{argument} has no column {lacking[0]!r}; it has {list(frame.columns)}")
    if columns.time is not None:
        frame = frame.set_index(columns.time)
        if (times := as_times(argument, frame.index)) is not None:
            frame = frame.set_axis(times)
        elif frame.index.dtype.kind not in "iuf":
            raise TypeError(
                f"{argument} column {columns.time!r} must hold times or numbers; "
                "convert it with pandas.to_datetime"
            )
    elif keys and as_times(argument, frame.index) is None:  # each series' rows are in order
        frame = frame.set_axis(frame.groupby(columns.id, observed=True).cumcount())
    if columns.id is not None:
        frame = frame.set_index(columns.id, append=True).swaplevel()
    elif frame.index.dtype.kind in "iuf" and columns.time is not None:
        frame = _in_order(argument, frame)
    return frame if target is None else frame[targets if isinstance(target, tuple) else target]


def _split_frame(argument: str, series: Any) -> Panel:
    """The time is the last level that holds times, or else the last."""
    if getattr(getattr(series, "index", None), "nlevels", 1) == 1:
        return Panel(argument, {None: series})
    index, levels = series.index, list(range(series.index.nlevels))
    read = (index.get_level_values(level) for level in reversed(levels))
    found = (  # numbers in another level are ids, whatever they look like
        (-1 - back, as_times(argument, own))
        for back, own in enumerate(read)
        if not (back and own.dtype.kind in "iuf")
    )
    last = -1, index.get_level_values(-1)
    level, times = next((pair for pair in found if pair[1] is not None), last)
    del levels[level]
    ids, series = index.droplevel(level % index.nlevels), series.set_axis(times)
    if ids.to_frame().isna().any(axis=None):
        raise ValueError(f"{argument} has rows with no id; drop them, or give them one")
    codes, keys = ids.factorize(sort=True)
    rows = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
    parts = {key: series.iloc[own] for key, own in zip(keys.tolist(), rows, strict=False)}
    if times.dtype.kind in "iuf":
        parts = {key: _in_order(f"{argument}[{key!r}]", own) for key, own in parts.items()}
    return Panel(argument, parts, tuple(index.names[k] or f"id{k or ''}" for k in levels))


def _in_order(argument: str, series: Any) -> Any:
    if not series.index.is_unique:
        twice = series.index[series.index.duplicated()][0]
        raise ValueError(f"{argument} has repeated times, such as {twice}; merge them")
    return series.sort_index()
