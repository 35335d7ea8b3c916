"""Reading an objective's y, x, weights and noise array into a batch."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._backends import Backend
from .._core import Array, Floats, Name, column_array, column_names, real_array
from .._losses import Batch, weight_unit
from .base_objective import keep
from .generator import Generator
from .noise import as_noise_array
from .shards import Shards


def read_rows(
    backend: Backend, generator: Generator, y: ArrayLike | None, x: ArrayLike | None, old: Batch
) -> Batch:
    """y and x, checked and on the backend; what is not given comes from old."""
    rows, dtype = old, generator.dtype
    if y is not None or old.y is None:
        rows = rows._replace(y=keep(backend, _resolved("y", y, dtype), dtype))
    if x is not None:
        rows = rows._replace(x=keep(backend, _resolved("x", x, dtype), dtype))
    if len(rows.y) != generator.n_outputs:
        raise ValueError(f"y has {len(rows.y)} columns, but net has {generator.n_outputs} outputs")
    if rows.x is not None and rows.x.shape[1] != rows.y.shape[1]:
        raise ValueError(f"x has {rows.x.shape[1]} rows, but y has {rows.y.shape[1]}")
    if rows.x is not None and len(rows.x) >= generator.n_inputs:
        raise ValueError(
            f"x has {len(rows.x)} columns, so net needs at least {len(rows.x) + 1} inputs "
            f"to have one for noise; it has {generator.n_inputs}"
        )
    return rows


def _resolved(name: str, value: ArrayLike | None, dtype: np.dtype[Any]) -> Array:
    """(columns, rows), unless the dtype would round a column's spread away."""
    columns = column_array(name, value, dtype)
    if isinstance(columns, np.ndarray) and columns.itemsize > dtype.itemsize:
        some = columns[:, :: 1 + columns.shape[1] // 256].astype(np.float64)
        spreads, steps = some.std(axis=1), np.finfo(dtype).eps * np.abs(some[:, 0])
        if ((np.ptp(some, axis=1) > 1e-6 * steps) & (spreads < 8 * steps)).any():
            raise ValueError(
                f"{name} varies too little beside its size for {dtype} to hold it; "
                f"use a float64 network, or subtract a typical value from {name}"
            )
    return columns


def with_weights(backend: Backend, rows: Batch, weights: Floats | None, shards: Shards) -> Batch:
    if weights is None:
        return rows
    unit = weight_unit(shards.largest(float(weights.max())))
    shares = backend.asarray(weights / unit, rows.y.dtype)
    return rows._replace(weights=shares, form=rows.form._replace(weight_unit=unit))


def is_by_row(noise: Any, rows: Batch, generator: Generator) -> bool:
    """Whether a noise array has draws for each row, for a loss that would take a pool too."""
    shape = real_array("noise", noise).shape
    by_row = len(shape) == 3 or (len(shape) == 2 and generator.n_inputs == 1)
    return by_row and shape[0] == rows.y.shape[1]


def read_noise_array(
    backend: Backend, generator: Generator, rows: Batch, noise: Any, pooled: bool, draws: int | None
) -> Array:
    """(columns, K, n), or a pool's (columns, m)."""
    columns = generator.n_inputs - (0 if rows.x is None else len(rows.x))
    count = None if pooled else rows.y.shape[1]
    array = as_noise_array(noise, generator.dtype.name, count, columns, draws)
    return keep(backend, array.T, generator.dtype)


def check_same_order(name: str, table: object, expected: tuple[Name, ...] | None) -> None:
    found = column_names(table)
    if found and expected and found != expected and set(found) == set(expected):
        raise ValueError(f"{name} has its columns in another order than {list(expected)}")
