"""What belongs to a table's rows as a whole."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import check_aligned, to_numpy
from .reader import Labels, Table, Times


def read_groups(groups: Any, y: Any, n: int) -> NDArray[np.intp]:
    """Labels of any kind as numbers. A row with none is a group of its own."""
    check_aligned("y", y, groups, "groups")
    table = Table("groups", groups)
    if (table.width, table.rows) != (1, n):
        raise ValueError(f"groups must have shape ({n},), not {(table.rows, table.width)}")
    ids = np.asarray(to_numpy(groups))
    if ids.dtype.kind in "iu":  # which float64 may not tell apart
        return np.unique(ids.ravel(), return_inverse=True)[1]
    return group_numbers(table, 0)


def group_numbers(table: Table, index: int) -> NDArray[np.intp]:
    field, series = table.field(index), table.series(index)
    if isinstance(field, Labels):
        field = np.where(field.codes < 0, np.nan, field.codes)
    values = field.days if isinstance(field, Times) else field
    if series is not None and series.dtype.is_integer() and not np.isnan(values).any():
        values = series.to_numpy()
    return np.unique(values, return_inverse=True, equal_nan=False)[1]


def repeat_rows(table: Any, times: int) -> Any:
    """The table so many times over, in its own library."""
    import narwhals as nw

    found = nw.from_native(table, allow_series=True, eager_only=True, pass_through=True)
    rows = np.tile(np.arange(len(table)), times)
    if isinstance(found, nw.DataFrame | nw.Series):
        return nw.maybe_reset_index(found[rows]).to_native()
    return np.asarray(table)[rows]
