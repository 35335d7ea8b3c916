"""The observations, and reading a simulator's output in their form."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._backends import CPU
from .._core import Floats, Name, check_aligned, column_array, column_names, real_array, to_numpy
from .._data import describe_x, match_names, read_groups
from .._losses import Batch, Dataset, Form, read_weights, weight_unit

LEAST_ROWS = 10
COMMON_LEVELS = 30  # of a category, each with an indicator


@dataclass(frozen=True, eq=False)
class Observations:
    y: Floats  # (d, n)
    names: tuple[Name, ...] | None
    inputs: Floats | None  # x as numbers, (columns, n)
    weights: Floats | None  # at most 2
    weight_unit: float
    groups: NDArray[np.intp] | None
    is_series: bool

    @cached_property
    def dataset(self) -> Dataset:
        form = Form(weight_unit=self.weight_unit)
        return Dataset(CPU, Batch(self.y, weights=self.weights, form=form))

    @property
    def size(self) -> float:
        """The independent rows that they are worth, if they have no groups."""
        return self.dataset.size

    @property
    def has_fixed_rows(self) -> bool:
        """Whether a simulation gives these very rows, rather than any number of them."""
        return self.inputs is not None or self.is_series

    @cached_property
    def has_sampling_design(self) -> bool:
        """Whether groups, or weights that are no counts, make the rows' variance another."""
        counts = self.weights is None or not (self.weights * self.weight_unit % 1).any()
        return self.groups is not None or not counts

    @property
    def labels(self) -> list[str]:
        unnamed = ["y"] if len(self.y) == 1 else [f"column {c}" for c in range(len(self.y))]
        return list(map(str, self.names or unnamed))


def read_observations(y: Any, x: Any, weights: Any, groups: Any, is_series: bool) -> Observations:
    names, table = as_table("y", y)
    columns = np.array(to_numpy(column_array("y", table)), np.float64, order="C")
    n, unit, shares = columns.shape[1], 1.0, None
    if is_series and (weights is not None or groups is not None):
        raise ValueError("series=True takes one whole run, so it cannot go with weights or groups")
    if weights is not None:
        counts = read_weights(weights, y, n)
        unit = weight_unit(counts.max())
        shares = counts / unit
    check_aligned("y", y, x)
    inputs = None if x is None else _as_numbers(x)
    if inputs is not None and inputs.shape[1] != n:
        raise ValueError(f"x has {inputs.shape[1]} rows, but y has {n}")
    ids = None if groups is None else read_groups(groups, y, n)
    observations = Observations(columns, names, inputs, shares, unit, ids, is_series)
    if observations.dataset.is_table_of_shares:
        raise ValueError("weights are a table's shares, and standard errors need its counts")
    if observations.size < LEAST_ROWS:
        raise ValueError(
            f"y is worth {observations.size:.3g} rows, and standard errors need {LEAST_ROWS}; "
            "each observation should be a row"
        )
    if ids is not None and ids.max() < 4:
        raise ValueError(f"groups has {ids.max() + 1} labels, and standard errors need 5")
    return observations


def as_table(name: str, value: Any) -> tuple[tuple[Name, ...] | None, Any]:
    """Its columns' names, and itself; a dict of columns becomes an array."""
    if not isinstance(value, Mapping):
        return column_names(value), value
    return tuple(value), real_array(name, list(value.values())).T


def read_columns(name: str, value: Any, names: tuple[Name, ...] | None, width: int) -> Floats:
    """(width, rows) in float64, matched by name if both have names. It need not be finite."""
    found, table = (None, value) if type(value) is np.ndarray else as_table(name, value)
    array = to_numpy(real_array(name, table))
    columns = array[None] if array.ndim == 1 else array.T
    if found and names and (width > 1 or len(found) > 1):
        columns = columns[match_names(name, found, names, spare=True)]
    if array.ndim not in (1, 2) or len(columns) != width:
        wanted = "(rows,)" if width == 1 else f"(rows, {width})"
        raise ValueError(f"{name} must have shape {wanted}, not {array.shape}")
    return np.array(columns, np.float64, order="C")


def _as_numbers(x: Any) -> Floats:
    """Indicators stand for common levels and for missing values."""
    schema, rows = describe_x(x), []
    for values, levels in zip(schema.read(x), schema.sizes, strict=True):
        missing = np.isnan(values)
        if levels:
            rows += [values == level for level in range(min(levels, COMMON_LEVELS))]
        elif not missing.all():
            rows.append(np.where(missing, np.median(values[~missing]), values))
        rows += [missing] if missing.any() else []
    return np.array(rows, np.float64)
