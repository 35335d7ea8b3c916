"""What the columns of a user's y held: their values as numbers, and those as a frame again."""

from __future__ import annotations

import datetime
import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._core import Floats, require, stored
from .reader import Field, Labels, Table, Times

KINDS = ("number", "label", "time", "duration", "identifier")
TICKS = (86400.0, 3600.0, 60.0, 1.0, 1e-3, 1e-6)  # seconds
ROUNDING = 2e-6  # seconds, which a time loses as a float64 of days
PANDAS = "pandas"


@stored("form", "kind dtype levels detail ordered zone tick")
@dataclass(frozen=True)
class ColumnType:
    """A label's number is its place in `levels`, a time's or a duration's is in ticks.

    An identifier's is 0, so that only whether it is missing is learned.
    """

    kind: str = "number"
    dtype: str = "float64"  # as pandas names it; for other libraries, as narwhals does
    levels: tuple[Any, ...] = ()  # of a label, or of a category whose levels are numbers
    detail: str = ""  # the levels' dtype, a time's unit, Arrow's types, or what objects they are
    ordered: bool = False
    zone: str = ""
    tick: float = 1.0

    @property
    def is_label(self) -> bool:
        """Whether it can only take the values that were seen."""
        return bool(self.levels) or self.kind in ("label", "identifier")

    def read(self, table: Table, index: int) -> Floats:
        """With NaN if missing. A new label comes after the known ones."""
        field, label = table.field(index, self.zone), table.label(index)
        if self.kind == "identifier":
            return (
                np.where(field.codes < 0, np.nan, 0)
                if isinstance(field, Labels)
                else 0 * np.abs(_seconds(field))
            )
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
        return replace(form, kind="label", levels=levels)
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


def describe_identifier(table: Table, index: int) -> ColumnType:
    """It keeps a dtype that can hold any number of placeholders, and else becomes text."""
    series = table.series(index)
    form = ColumnType(dtype="") if series is None else _describe_dtype(series)
    if form.dtype.lower().startswith(("int32", "int64", "float64", "str", "large_str", "object")):
        return replace(form, kind="identifier")
    return ColumnType("identifier", "object" if library_of(table) == PANDAS else "String")


def refuse_collapse(table: Table, index: int, form: ColumnType, values: Floats) -> None:
    """Whole numbers past 2^53 and nanoseconds must not merge, or change, as float64."""
    series, present = table.series(index), values[~np.isnan(values)]
    is_large = (
        "int" in form.dtype.lower() and form.kind == "number" and (np.abs(present) >= 2**53).any()
    )
    is_fine = form.kind in ("time", "duration") and "ns" in form.dtype + form.detail
    if not (is_large or is_fine):
        return
    distinct, kept = series.drop_nulls().n_unique(), len(np.unique(present.round()))
    is_altered = is_large and any(float(v) != v for v in series.drop_nulls().to_list())
    if kept < 0.9 * distinct or (is_altered and distinct < 0.9 * len(present)):
        raise ValueError(
            f"{table.label(index)} has values too close together for float64; subtract the least "
            "from them, or make them a category, or if they are ids name it in identifiers="
        )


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
        if str(declared).startswith("dictionary"):
            return ColumnType(
                kind,
                "dictionary",
                detail=_arrow_dictionary(declared.pyarrow_dtype),
                ordered=declared.pyarrow_dtype.ordered,
            )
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
            detail = _arrow_dictionary(native.type)
            ordered = native.type.ordered
        elif dtype == nw.String:
            detail = str(native.type)
    levels = tuple(getattr(dtype, "categories", ()))
    return ColumnType(kind, type(dtype).__name__, levels, detail, ordered)


def _arrow_dictionary(dtype: Any) -> str:
    return f"{dtype.index_type} {dtype.value_type}"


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
