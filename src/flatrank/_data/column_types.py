"""What the columns of a user's y held: their values as numbers, and those as a frame again."""

from __future__ import annotations

import datetime
import numbers
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._core import Floats, require, stored
from .reader import Field, Labels, Table, Times
from .text import refuse_unconverted

KINDS = ("number", "label", "time", "duration")
TICKS = (86400.0, 3600.0, 60.0, 1.0, 1e-3, 1e-6)  # seconds
ROUNDING = 2e-6  # seconds, which a time loses as a float64 of days
PANDAS = "pandas"


@stored("form", "kind dtype levels detail ordered zone tick")
@dataclass(frozen=True)
class ColumnType:
    """A label's number is its place in `levels`, a time's or a duration's is in ticks."""

    kind: str = "number"
    dtype: str = "float64"  # as pandas names it; for other libraries, as narwhals does
    levels: tuple[Any, ...] = ()  # of a label, or of a category whose levels are numbers
    detail: str = ""  # the levels' dtype, a time's unit, Arrow's types, or what objects they are
    ordered: bool = False
    zone: str = ""
    tick: float = 1.0

    def read(self, table: Table, index: int) -> Floats:
        """With NaN if missing. A new label comes after the known ones."""
        field, label = table.field(index, self.zone), table.label(index)
        if isinstance(field, Labels) and (self.kind == "number" or not field.names):
            field = _level_numbers(field)
        if isinstance(field, np.ndarray) and np.isnan(field).all():
            return field
        if self.kind == "label" and not isinstance(field, Times):
            field = field if isinstance(field, Labels) else table.labels(index)
            places = {level: place for place, level in enumerate(self.levels)}
            known = [places.get(_plain(value), len(places)) for value in field.values]
            return np.array([*known, np.nan])[field.codes]
        if isinstance(field, Labels) or isinstance(field, Times) != (self.kind == "time"):
            held = {Labels: "text", Times: "datetimes"}.get(type(field), "numbers")
            wanted = "real numbers" if self.kind == "number" else f"{self.kind}s, as in the fit"
            raise TypeError(f"{label} must hold {wanted}, not {held}")
        if self.kind == "number":
            return np.asarray(field)
        ticks = _seconds(field) / self.tick
        return np.where(np.abs(ticks - ticks.round()) * self.tick < ROUNDING, ticks.round(), ticks)

    def _check_record(self) -> None:
        require(self.kind in KINDS, self.tick in TICKS, len(set(self.levels)) == len(self.levels))


def describe_column(table: Table, index: int) -> ColumnType:
    field, series = table.field(index), table.series(index)
    form = ColumnType(dtype="") if series is None else _describe_dtype(series)
    if isinstance(field, Labels):
        levels = form.levels or tuple(dict.fromkeys(map(_plain, field.values)))
        if all(isinstance(level, int | float) and float(level) == level for level in levels):
            return replace(form, levels=levels)
        refuse_unconverted(table.label(index), field)
        return replace(form, kind="label", levels=levels)
    if "int" in form.dtype.lower() and (np.abs(np.asarray(field)) > 2**53).any():
        warnings.warn(
            f"{table.label(index)} has whole numbers too large for float64 to tell apart; "
            "if they are ids, make them text or a category",
            stacklevel=2,
        )
    if form.dtype in ("object", "Object"):
        first = next((v for v in series.to_list() if isinstance(v, _OBJECTS)), 0.0)
        form = replace(form, detail=type(first).__name__.rstrip("_"))
    if isinstance(field, Times) or form.kind == "duration":
        seconds = _seconds(field)
        exact = (
            t for t in TICKS if not (np.abs(seconds - (seconds / t).round() * t) > ROUNDING).any()
        )
        form = replace(form, tick=next(exact, TICKS[-1]))
    return replace(form, kind="time", zone=field.zone) if isinstance(field, Times) else form


_OBJECTS = (numbers.Integral, np.bool_, datetime.date)


def library_of(table: Table) -> str:
    series = table.series(0)
    return PANDAS if series is None else str(series.implementation.value)


def _describe_dtype(series: Any) -> ColumnType:
    import narwhals as nw

    native, dtype = series.to_native(), series.dtype
    kind = "duration" if dtype == nw.Duration else "number"
    if hasattr(native, "iloc"):
        declared = native.dtype.subtype if hasattr(native, "sparse") else native.dtype
        if declared.name != "category":
            storage = f"[{declared.storage}]" if declared.name == "string" else ""
            return ColumnType(kind, f"{declared}{storage}")
        levels = tuple(map(_plain, declared.categories.tolist()))
        return ColumnType(
            kind, "category", levels, str(declared.categories.dtype), bool(declared.ordered)
        )
    detail, ordered = getattr(dtype, "time_unit", ""), False
    if series.implementation.is_pyarrow():
        if dtype == nw.Categorical:
            detail = f"{native.type.index_type} {native.type.value_type}"
            ordered = native.type.ordered
        elif dtype == nw.String:
            detail = str(native.type)
    levels = tuple(getattr(dtype, "categories", ()))
    return ColumnType(kind, type(dtype).__name__, levels, detail, ordered)


def _plain(value: Any) -> Any:
    """As a file can hold it."""
    value = value.item() if isinstance(value, np.generic) else value
    if hasattr(value, "left"):  # one of pandas' intervals
        return _plain(value.left), _plain(value.right)
    return value if isinstance(value, str | int | float) else str(value)


def _level_numbers(field: Labels) -> Field:
    if not all(isinstance(value, numbers.Real | np.bool_) for value in field.values):
        return field
    return np.array([*field.values, np.nan], np.float64)[field.codes]


def _seconds(field: Any) -> Floats:
    return np.asarray(86400 * field.days if isinstance(field, Times) else field)
