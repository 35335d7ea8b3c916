"""The arguments that say which values each column may take: bounds and whole numbers."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._core import (
    Floats,
    flag,
    is_whole,
    plain_name,
)
from .layout import Layout


def _per_column(argument: str, value: Any, layout: Layout, is_single: bool) -> list[Any]:
    """One value for all columns, a sequence with one for each, or a dict by name."""
    if isinstance(value, Mapping):
        names = layout.names or range(layout.dimensions)
        given = {plain_name(name): entry for name, entry in value.items()}
        if unknown := [name for name in given if name not in names]:
            raise ValueError(f"{argument} names {unknown}, but the columns are {list(names)}")
        return [given.get(name) for name in names]
    if is_single:
        return [value] * layout.dimensions
    if len(value) != layout.dimensions:
        raise ValueError(f"{argument} has {len(value)} entries for {layout.dimensions} columns")
    return list(value)


def _is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def read_bounds(bounds: Any, y: Floats, layout: Layout) -> list[tuple[float, float]]:
    """Each column's (lower, upper). None means from 0 if nothing is negative, else unbounded."""
    single = not _is_sequence(bounds) or (len(bounds) == 2 and not any(map(_is_sequence, bounds)))
    result = []
    for index, pair in enumerate(_per_column("bounds", bounds, layout, single)):
        least, greatest = np.fmin.reduce(y[index]), np.fmax.reduce(y[index])
        if (kind := layout.form(index).kind) != "number":
            if pair is not None and (isinstance(bounds, Mapping) or not single):
                raise TypeError(f"bounds are for numbers, and {layout.label(index)} holds {kind}s")
            pair = (None, None) if kind == "time" else None
        if pair is None:
            pair = (0 if least >= 0 else None, None)
        if (
            not _is_sequence(pair)
            or len(pair) != 2
            or not all(end is None or isinstance(end, numbers.Real) for end in pair)
        ):
            raise TypeError(f"bounds must be (lower, upper), with None for no bound, not {pair!r}")
        try:
            lower = -math.inf if pair[0] is None else float(pair[0])
            upper = math.inf if pair[1] is None else float(pair[1])
        except OverflowError:
            raise ValueError("bounds are too large for float64; None is no bound") from None
        if not lower < upper:
            raise ValueError(f"bounds must have lower < upper, not {pair!r}")
        if least < lower or greatest > upper:
            outside = np.flatnonzero((y[index] < lower) | (y[index] > upper))
            raise ValueError(
                f"{layout.label(index)} has {len(outside)} values outside bounds={pair!r} "
                f"(first at row {outside[0]})"
            )
        result.append((lower, upper))
    return result


def read_whole_numbers(whole_numbers: Any, y: Floats, layout: Layout) -> list[bool | None]:
    choices = _per_column("whole_numbers", whole_numbers, layout, not _is_sequence(whole_numbers))
    for index, choice in enumerate(choices):
        if layout.form(index).kind != "number":
            choices[index] = True
        elif (
            choice is not None
            and flag("whole_numbers", choice)
            and not is_whole(np.nan_to_num(y[index]))
        ):
            raise ValueError(f"whole_numbers is True, but {layout.label(index)} has fractions")
    return [None if choice is None else bool(choice) for choice in choices]
