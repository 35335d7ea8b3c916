"""Draws as a data frame, in the library and the dtypes that the data came in."""

from __future__ import annotations

import re
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import Floats
from .column_types import PANDAS, ColumnType

LIBRARIES = (PANDAS, "polars", "pyarrow")
YEARS = -6.21e16, 2.534e17  # the microseconds of the years 3 to 9999, which Python has dates for
LONGEST = 9.2e15  # microseconds, which still fit in an int64 of nanoseconds


def build_frame(library: str, names: Sequence[Any], forms: Sequence[ColumnType], y: Floats) -> Any:
    """y is (d, n), as `ColumnType.read` gives it."""
    module, pairs = import_module(library), zip(forms, y, strict=True)
    if library == PANDAS:
        frame = module.concat([_pandas_column(module, *pair) for pair in pairs], axis=1)
        return frame.set_axis(module.Index(list(names)), axis=1)
    columns = dict(zip(names, (_column(module, *pair) for pair in pairs), strict=True))
    return module.DataFrame(columns) if library == "polars" else module.table(columns)


def as_pandas(table: Any) -> Any:
    """Any library's frame, a column at a time, since their own conversions need Arrow."""
    import narwhals as nw
    import pandas as pd

    def column(series: Any) -> Any:
        if zone := getattr(series.dtype, "time_zone", None):
            plain = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
            return pd.DatetimeIndex(plain, tz="UTC").tz_convert(zone)
        is_plain = series.dtype.is_numeric() or series.dtype.is_temporal()
        return series.to_numpy() if is_plain else series.to_list()

    if hasattr(table, "iloc"):
        return table
    frame = nw.from_native(table).lazy().collect()
    return pd.DataFrame({series.name: column(series) for series in frame.iter_columns()})


def from_pandas(table: Any, like: Any) -> Any:
    """In the library of the frame `like`, with its dtypes for times."""
    import narwhals as nw

    if like is None or hasattr(like, "iloc"):
        return table
    model, columns = nw.from_native(like).lazy().head(0).collect(), {}
    for name, column in table.items():
        zone = getattr(column.dtype, "tz", None)
        values = column.dt.tz_convert(None).to_numpy() if zone else column.to_numpy()
        values = values.astype("M8[ms]") if values.dtype == "M8[s]" else values  # polars has no s
        values = values.tolist() if values.dtype == object else values
        series = nw.new_series(name, values, backend=model.implementation)
        series = series.dt.replace_time_zone("UTC") if zone else series
        is_time = name in model.columns and model.schema[name].is_temporal()
        columns[name] = series.cast(model.schema[name]) if is_time else series
    return nw.from_dict(columns, backend=model.implementation).to_native()


def _values(form: ColumnType, y: Floats) -> NDArray[Any]:
    """Anything at all where they are missing."""
    y, dtype = np.nan_to_num(y), form.dtype.lower().partition("[")[0]
    if form.kind == "identifier":  # real ids are seldom negative
        serials = y.astype(np.int64)
        is_number = dtype.startswith(("int", "float"))
        return -serials if is_number else np.array([f"synthetic-{k}" for k in serials], object)
    if form.kind in ("time", "duration"):
        micro = (y.clip(-1e19, 1e19) * round(1e6 * form.tick)).round().clip(*YEARS)
        micro = micro.clip(-LONGEST, LONGEST) if "ns" in form.dtype + form.detail else micro
        return micro.astype(np.int64).view("M8[us]" if form.kind == "time" else "m8[us]")
    if form.levels:
        return np.fromiter(form.levels, object)[_codes(form, y)]
    if "bool" in (dtype[:4], form.detail):
        return y > 0.5
    if dtype.startswith(("int", "uint")) or form.detail == "int":
        limits = np.iinfo(dtype if dtype in np.sctypeDict else "int64")
        return y.round().clip(limits.min, np.nextafter(limits.max + 1.0, 0)).astype(limits.dtype)
    return y


def _codes(form: ColumnType, y: Floats) -> NDArray[np.intp]:
    if form.kind == "label":
        return y.astype(np.intp)
    order = np.argsort(form.levels)
    ordered = np.array(form.levels, float)[order]
    return order[np.searchsorted((ordered[1:] + ordered[:-1]) / 2, y)]


def _pandas_column(pd: Any, form: ColumnType, y: Floats) -> Any:
    missing = np.isnan(y)
    if form.dtype == "category":
        if form.detail.startswith("interval"):
            levels = pd.IntervalIndex.from_tuples(form.levels, dtype=form.detail)
        else:
            levels = pd.Index(form.levels, dtype=form.detail)
        codes = np.where(missing, -1, _codes(form, np.nan_to_num(y)) if form.levels else -1)
        return pd.Series(pd.Categorical.from_codes(codes, levels, form.ordered))
    column = pd.Series(_values(form, y))
    if form.zone:
        column = column.dt.tz_localize(form.zone, np.ones(len(y), bool), "shift_forward")
    if form.detail == "date" or form.dtype.startswith("date32"):
        column = column.dt.date
    if form.dtype.startswith(("decimal", "dictionary")):
        return pd.Series(pd.arrays.ArrowExtensionArray(_arrow_array(form, column, missing)))
    if not form.zone or form.dtype.endswith("[pyarrow]"):
        column = column.astype(form.dtype or column.dtype)
    else:  # not every zone's name can be read back from a dtype's
        column = column.dt.as_unit(form.dtype.partition("[")[2].partition(",")[0])
    return column.mask(missing) if missing.any() else column


def _arrow_array(form: ColumnType, values: Any, missing: NDArray[np.bool_]) -> Any:
    pa = import_module("pyarrow")
    array = pa.array(np.asarray(values), mask=missing)
    if form.dtype.startswith("decimal"):
        kind, digits, decimals = re.findall(r"\w+", form.dtype)[:3]
        most = 10.0 ** (int(digits) - int(decimals)) * (1 - 1e-15) - 10.0 ** -int(decimals)
        array = pa.array(np.asarray(values, float).clip(-most, most), mask=missing)
        return array.cast(getattr(pa, kind)(int(digits), int(decimals)))
    index, text = map(pa.type_for_alias, form.detail.split())
    return array.cast(text).dictionary_encode().cast(pa.dictionary(index, text, form.ordered))


def _column(module: Any, form: ColumnType, y: Floats) -> Any:
    import narwhals as nw

    values, missing = _values(form, y), np.isnan(y)
    given = values.tolist() if values.dtype == object else values
    series = nw.new_series(
        "y",
        given,
        nw.String if values.dtype == object and form.kind != "number" else None,
        backend=module,
    )
    if form.zone:
        series = _in_zone(series, form.zone)
    if missing.any():
        present = nw.new_series("present", ~missing, backend=module)
        series = series.to_frame().with_columns(present).select(nw.when("present").then("y"))["y"]
    if module.__name__ == "pyarrow" and (form.kind == "label" or form.levels) and form.detail:
        *index, text = map(module.type_for_alias, form.detail.split())
        column = series.to_native().cast(text)
        if index:
            return column.dictionary_encode().cast(module.dictionary(*index, text, form.ordered))
        return column
    arguments = {
        "Datetime": (form.detail, form.zone or None),
        "Duration": (form.detail,),
        "Enum": (form.levels,),
    }
    if form.dtype in arguments or form.dtype.startswith(("Int", "UInt", "Float", "Date", "Cat")):
        series = series.cast(getattr(nw, form.dtype)(*arguments.get(form.dtype, ())))
    return series.to_native()


def _in_zone(wall: Any, zone: str) -> Any:
    """By the zone's offset near each time, so that an hour skipped or repeated is no error."""
    zoned = wall.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    for _ in range(2):
        zoned = zoned + (wall - zoned.dt.replace_time_zone(None))
    return zoned
