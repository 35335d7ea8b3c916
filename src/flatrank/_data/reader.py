"""The one reader of users' tables: arrays, and through narwhals pandas, polars and Arrow."""

from __future__ import annotations

import datetime
import numbers
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._core import Floats, Name, column_names, is_device_array, refuse_entries, to_numpy


class Labels(NamedTuple):
    codes: NDArray[np.intp]  # -1 if missing
    names: list[str]
    values: list[Any]  # that have those names
    is_declared: bool  # by a categorical dtype


class Times(NamedTuple):
    days: Floats  # since 1970, by the clock on the wall; NaN if missing
    zone: str  # "" if there is none


Field: TypeAlias = Floats | Labels | Times  # numbers have NaN if missing


class Table:
    """Columns are read only when asked for, so a spare one may hold anything."""

    def __init__(self, argument: str, table: Any) -> None:
        self.argument, self.names = argument, column_names(table)
        self.numbers: Floats | None = None  # (columns, rows), if it is one array of them
        self._columns: Any = _series_of(table)
        self.by_name = hasattr(table, "columns")
        if not self._columns:
            array = _as_array(argument, table)
            self._columns = columns = array[None] if array.ndim == 1 else array.T
            self.numbers = columns if array.dtype.kind == "f" else None
        self.width, self.rows = len(self._columns), len(self._columns[0])
        if self.rows == 0:
            raise ValueError(f"{argument} is empty: it has shape (0, {self.width})")

    def label(self, index: int) -> str:
        if self.names:
            return f"{self.argument} column {self.names[index]!r}"
        return self.argument if self.width == 1 else f"{self.argument} column {index}"

    def series(self, index: int) -> Any:
        """The column as narwhals has it, or None for an array's."""
        return None if isinstance(self._columns[index], np.ndarray) else self._columns[index]

    def labels(self, index: int) -> Labels:
        """Of a column of numbers."""
        return as_labels(self.label(index), np.asarray(self.field(index)))

    def field(self, index: int, zone: str = "") -> Field:
        """Times that have a zone are moved to `zone`, if that is given."""
        column, label = self._columns[index], self.label(index)
        if isinstance(column, np.ndarray):
            field = _read_array(label, column)
        else:
            field = _read_series(label, column, zone)
        if isinstance(field, np.ndarray):
            refuse_entries(label, np.isinf(field), "infinite")
        return field


def as_labels(label: str, values: Floats) -> Labels:
    """Numbers that stand for a category's levels."""
    return _read_values(label, values.tolist(), categorical=True)  # type: ignore[return-value]


def _series_of(table: Any) -> list[Any]:
    """The narwhals series of a frame or a series; none of anything else."""
    if isinstance(table, np.ndarray | list | tuple):
        return []
    import narwhals as nw

    if hasattr(table, "iloc") and hasattr(table, "columns"):  # whose names may repeat
        table = table.set_axis(range(table.shape[1]), axis=1)
    found = nw.from_native(table, allow_series=True, pass_through=True)
    if isinstance(found, nw.LazyFrame):
        found = found.collect()
    if isinstance(found, nw.DataFrame):
        return list(found.iter_columns())
    return [found] if isinstance(found, nw.Series) else []


def _as_array(argument: str, table: Any) -> NDArray[Any]:
    table = table.toarray() if hasattr(table, "toarray") else table
    if isinstance(table, Mapping):
        raise TypeError(f"{argument} must be an array or a data frame; make one of this dict")
    try:
        array = np.asarray(to_numpy(table) if is_device_array(table) else table)
    except ValueError as error:
        raise ValueError(f"{argument} is not a rectangular array of numbers: {error}") from None
    if array.size == 0:
        raise ValueError(f"{argument} is empty: it has shape {array.shape}")
    if array.dtype.kind in "cV":
        found = "complex numbers" if array.dtype.kind == "c" else f"dtype {array.dtype}"
        raise TypeError(f"{argument} must hold real numbers, not {found}")
    if array.ndim not in (1, 2):
        raise ValueError(
            f"{argument} must have shape (rows,) or (rows, columns), not {array.shape}"
        )
    if array.dtype.kind == "U" and isinstance(table, list | tuple):  # NumPy made numbers text
        array = np.array(table, object)
    if array.dtype.kind in "biuf":
        array = np.asarray(array, np.float64)
    if isinstance(table, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(table), np.nan if array.dtype == float else None, array)  # type: ignore[arg-type]
    return array


def _read_array(label: str, column: NDArray[Any]) -> Field:
    if column.dtype.kind == "M":
        return Times(_days(column), "")
    if column.dtype.kind == "m":
        return column / np.timedelta64(1, "s")
    return column if column.dtype.kind == "f" else _read_values(label, column.tolist())


def _days(times: NDArray[Any]) -> Floats:
    return np.asarray((times - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"))


def _read_series(label: str, series: Any, zone: str) -> Field:
    import narwhals as nw

    dtype, native = series.dtype, series.to_native()
    if "tzfile" in str(getattr(native, "dtype", "")):  # a zone of dateutil's, which narwhals lacks
        stated = re.sub(r"tzfile\('(.*zoneinfo/)?(.*)'\)", r"dateutil/\2", str(native.dtype.tz))
        wall = native.dt.tz_convert(zone or stated).dt.tz_localize(None).to_numpy()
        return Times(_days(wall), stated)
    if dtype.is_numeric() or dtype == nw.Boolean:
        values = series.to_numpy()
        if values.dtype.kind in "biuf":
            return np.asarray(values, np.float64)
    elif dtype.is_temporal() and dtype != nw.Time:
        stated = getattr(dtype, "time_zone", None) or ""
        if stated:
            series = series.dt.convert_time_zone(zone or stated).dt.replace_time_zone(None)
        field = _read_array(label, series.to_numpy())
        return field._replace(zone=stated) if isinstance(field, Times) else field
    return _read_values(label, series.to_list(), dtype in (nw.Categorical, nw.Enum))


def _read_values(label: str, values: list[Any], categorical: bool = False) -> Field:
    """Python objects are what they all are: numbers, times, or else labels."""
    try:
        present = [value for value in dict.fromkeys(values) if not _is_missing(value)]
    except TypeError as error:
        raise TypeError(f"{label} must hold numbers or labels: {error}") from None
    places = {value: place for place, value in enumerate(present)}
    codes = np.array([places.get(value, -1) for value in values], np.intp)
    if any(isinstance(value, complex) for value in present):
        raise TypeError(f"{label} must hold real numbers, not complex numbers")
    if not categorical:
        if all(isinstance(value, numbers.Real | np.bool_ | Decimal) for value in present):
            try:
                return np.array([*present, np.nan], np.float64)[codes]
            except OverflowError:
                raise ValueError(f"{label} has values too large for float64; rescale it") from None
        if all(isinstance(value, datetime.date) for value in present):
            return _read_array(
                label, np.array([*map(_on_the_wall, present), None], "M8[us]")[codes]
            )
        if any(isinstance(value, float) for value in present):
            text = next(value for value in present if not isinstance(value, numbers.Real))
            raise TypeError(f"{label} mixes numbers with text such as {text!r:.40}")
    # 2.0 is the level 2: pandas turns whole numbers into floats on many occasions.
    whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in present)
    return Labels(codes, list(map(str, whole)), present, categorical)


def _on_the_wall(time: datetime.date) -> datetime.date:
    return time.replace(tzinfo=None) if isinstance(time, datetime.datetime) else time


def _is_missing(value: object) -> bool:
    return value is None or type(value).__name__ == "NAType" or value != value


def check_columns(argument: str, count: int, most: int) -> None:
    if count > most:
        raise ValueError(
            f"{argument} gives {count} columns, and the limit is {most}; "
            "each observation should be a row"
        )


def match_names(
    argument: str, found: Sequence[Name], expected: Sequence[Name], *, spare: bool = False
) -> list[int]:
    """Where in found each expected name is. With `spare`, found may have others."""
    if list(found) == list(expected):
        return list(range(len(found)))
    wanted = set(expected)
    used = [name for name in found if name in wanted or not spare]
    if len(set(used)) < len(used) or sorted(used, key=repr) != sorted(expected, key=repr):
        raise ValueError(
            f"{argument} has the columns {list(found)}, but the model has {list(expected)}"
        )
    places = {name: place for place, name in enumerate(found)}
    return [places[name] for name in expected]
