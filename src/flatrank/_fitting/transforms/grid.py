"""Finding the step by which all of a column's numbers differ."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..._core import Floats, Indices, is_whole
from ..._distributions.grid import Grid

MOST_DECIMALS = 6
LEAST_VALUES = 10  # distinct ones, that show a step
REPEATED = 2.5  # what a value counts for, if new ones have stopped coming
STEP_EVIDENCE = 15.0  # against a common factor's being chance, as minus the log of that chance


def find_grid(y: Floats, bounds: tuple[float, float], rounded: bool | None) -> Grid | None:
    """None for a step of 1, since whole numbers are modelled as such, or if `rounded` is False."""
    y = y[~np.isnan(y)]
    values = np.unique(y[:100_000])
    worth = len(values) * (REPEATED if len(y) > 10 * len(values) else 1)
    if rounded is False or worth < LEAST_VALUES:
        return None
    with np.errstate(over="ignore"):
        is_single = not is_whole(values) and (values.astype(np.float32) == values).all()
    tolerance, largest = 2.0 ** (-23 if is_single else -50), float(np.abs(y).max())
    for per in 10.0 ** np.arange(MOST_DECIMALS + 1):
        if tolerance * largest * per > 0.1:
            break
        if not all(_are_whole(part * per, tolerance) for part in (values, y)):
            continue
        units, offset = _step_and_offset(np.rint(y * per).astype(np.int64), worth, bounds[0] == 0)
        if units == per == 1:
            return None
        grid = Grid(float(units), float(offset), float(per), tolerance, -math.inf, math.inf)
        with np.errstate(over="ignore"):
            places = grid.place(np.array(bounds, np.float64))
            ends = np.array([np.ceil(places[0] - 1e-9), np.floor(places[1] + 1e-9)])
            if bounds[0] == offset == 0 < y.min():  # positive amounts do not round to 0
                ends[0] = 1
            lower, upper = grid.point(ends).tolist()
        return replace(grid, lower=lower, upper=upper)
    return None


def _step_and_offset(counts: Indices, worth: float, has_free: bool) -> tuple[int, int]:
    """The coarsest that is no chance. An offset takes one value to fix, which is no evidence.

    With `has_free`, zeros are apart from the prices.
    """
    counts = counts[counts > 0] if has_free and counts.any() else counts
    plain, shifted = (int(np.gcd.reduce(counts - origin)) for origin in (0, counts[0]))
    plain = plain if worth * math.log(max(plain, 1)) > STEP_EVIDENCE else 1
    if (worth - REPEATED) * math.log(max(shifted, plain) / plain) > STEP_EVIDENCE:
        return shifted, int(counts[0] % shifted)
    return plain, 0


def _are_whole(values: Floats, tolerance: float) -> bool:
    return bool((np.abs(values - np.rint(values)) <= tolerance * np.abs(values)).all())
