"""Array types, and checks on users' arrays. Every error names the argument and the cause."""

import numbers
import sys
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .cupy import load_cupy

Array: TypeAlias = Any  # a NumPy or a CuPy array
Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Name: TypeAlias = str | int  # of a column

LARGEST = sys.float_info.max
_LARGEST: dict[DTypeLike | None, float] = {
    key: float(np.finfo(dtype).max)
    for dtype in map(np.dtype, ("float32", "float64"))
    for key in (dtype, dtype.name)
} | {None: LARGEST}
_SHORT = 8192  # entries that BLAS adds up without starting threads


def is_device_array(value: object) -> bool:
    return not isinstance(value, np.ndarray) and hasattr(value, "__cuda_array_interface__")


def as_cupy_array(value: Array) -> Array:
    """Any library's device array as CuPy's, in the same memory."""
    cupy = load_cupy()
    if isinstance(value, cupy.ndarray):
        return value
    if hasattr(value, "__dlpack__"):  # which, unlike the interface below, orders the streams
        with cupy.cuda.Device(value.__dlpack_device__()[1]):
            return cupy.from_dlpack(value)
    runtime, (address, _) = cupy.cuda.runtime, value.__cuda_array_interface__["data"]
    number = runtime.pointerGetAttributes(address).device if address else runtime.getDevice()
    with cupy.cuda.Device(number):  # asarray copies to the current device
        return cupy.asarray(value)


def to_numpy(array: Array) -> Array:
    return as_cupy_array(array).get() if is_device_array(array) else array


def real_array(name: str, value: object) -> Array:
    """value as a non-empty array of real numbers, in its own dtype and on its own device."""
    if type(value) is np.ndarray and value.dtype.kind == "f" and value.size:
        return value
    if isinstance(value, np.ma.MaskedArray):
        refuse_entries(name, np.ma.getmaskarray(value), "masked")
    if is_device_array(value):
        array = as_cupy_array(value)
    else:
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from None
    if array.size == 0:
        raise ValueError(f"{name} is empty: it has shape {array.shape}")
    if array.dtype.kind == "O":
        return _unbox(name, array)
    if array.dtype.kind not in "biuf":
        found = {"c": "complex numbers", "U": "text", "S": "text", "T": "text"}
        what = found.get(array.dtype.kind, f"dtype {array.dtype}")
        raise TypeError(f"{name} must hold real numbers, not {what}")
    return array


def _is_short_and_small(array: Array, dtype: DTypeLike | None) -> bool:
    """A sum of squares is the quickest sign that a short array is finite, and this never warns."""
    return (
        0 < array.size <= _SHORT
        and array.dtype.char in "fd"
        and float(np.vdot(array, array)) < _LARGEST[dtype]
    )


def is_finite(array: Array, dtype: DTypeLike | None = None) -> bool:
    """Whether a real array's entries are finite, also once converted to dtype (float64)."""
    if (type(array) is np.ndarray and _is_short_and_small(array, dtype)) or array.dtype.kind != "f":
        return True
    limit = _LARGEST[dtype]
    if is_device_array(array):  # in one wait
        with array.device:
            return float(abs(array).max()) <= limit
    return -limit <= float(array.min()) and float(array.max()) <= limit


def finite_array(name: str, value: object, dtype: DTypeLike | None = None) -> Array:
    """real_array, with every entry finite, also once converted to dtype. Does not convert."""
    if type(value) is np.ndarray and _is_short_and_small(value, dtype):
        return value
    array = real_array(name, value)
    if not is_finite(array, dtype):
        host = to_numpy(array)
        refuse_entries(name, np.isnan(host), "NaN")
        refuse_entries(name, np.isinf(host), "infinite")
        raise ValueError(f"{name} has values too large for {np.dtype(dtype)}; rescale it")
    return array


def column_array(name: str, value: object, dtype: DTypeLike | None = None) -> Array:
    """A finite (rows,) or (rows, columns) array, viewed as (columns, rows)."""
    return as_columns(name, finite_array(name, value, dtype))


def as_columns(name: str, array: Array) -> Array:
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have shape (rows,) or (rows, columns), not {array.shape}")
    return array[None] if array.ndim == 1 else array.T


def check_length(name: str, vector: Array, n_params: int) -> Array:
    if vector.shape != (n_params,):
        raise ValueError(
            f"{name} must have shape ({n_params},), an entry for each parameter, not {vector.shape}"
        )
    return vector


def is_whole(y: Floats) -> bool:
    return bool((y == np.floor(y)).all())


def plain_name(label: object) -> Name:
    """A column's label as a saved file can hold it."""
    return int(label) if isinstance(label, numbers.Integral) else str(label)


def _names_of(table: Any) -> Any:
    return table.column_names if hasattr(table, "column_names") else table.columns  # Arrow's


def column_names(table: Any) -> tuple[Name, ...] | None:
    if hasattr(table, "columns"):
        return tuple(map(plain_name, table.columns if hasattr(table, "iloc") else _names_of(table)))
    name = getattr(table, "name", None)
    return None if name is None or name == "" else (plain_name(name),)


def check_aligned(argument: str, y: Any, x: Any, other: str = "x") -> None:
    """Rows are paired by position, so pandas objects in different orders are refused."""
    if not (hasattr(y, "iloc") and hasattr(x, "iloc")) or len(y) != len(x):
        return
    if y.index.dtype.kind != x.index.dtype.kind or y.index.equals(x.index):
        return
    if y.index.isin(x.index).all():
        raise ValueError(
            f"{other} and {argument} have the same index in different orders; "
            f"use {other}.loc[{argument}.index]"
        )


def _unbox(name: str, array: Array) -> Array:
    kinds = set(map(type, array.flat))
    foreign = {kind for kind in kinds if not issubclass(kind, numbers.Real | np.bool_ | Decimal)}
    missing = {kind for kind in foreign if kind.__name__ in ("NoneType", "NAType", "NaTType")}
    if foreign - missing:
        first = next(item for item in array.flat if type(item) in foreign - missing)
        what = "text" if isinstance(first, str | bytes) else type(first).__name__
        raise TypeError(f"{name} must hold real numbers, not {what} such as {first!r:.40}")
    if missing:
        found = np.array([type(item) in missing for item in array.flat]).reshape(array.shape)
        refuse_entries(name, found, "missing")
    try:
        return array.astype(np.float64)
    except OverflowError:
        raise ValueError(f"{name} has values too large for float64; rescale it") from None


def refuse_entries(name: str, found: Array, what: str) -> None:
    count = int(np.count_nonzero(found))
    if count:
        row = np.unravel_index(np.argmax(found), found.shape or (1,))[0]
        values, them = ("value", "it") if count == 1 else ("values", "them")
        raise ValueError(
            f"{name} has {count} {what} {values} (first at row {row}); drop or fill {them}"
        )
