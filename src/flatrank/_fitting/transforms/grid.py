"""Finding the step of which all of a column's numbers are multiples."""

from __future__ import annotations

import math

import numpy as np

from ..._core import Floats, is_whole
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
        units = int(np.gcd.reduce(np.rint(y * per).astype(np.int64)))
        units = units if worth * math.log(max(units, 1)) > STEP_EVIDENCE else 1
        if units == per == 1:
            return None
        with np.errstate(over="ignore"):  # positive amounts do not round to a 0 that none was
            lower = max(
                np.ceil(bounds[0] * per / units - 1e-9),
                1 if bounds[0] == 0 < y.min() else -math.inf,
            )
            upper = np.floor(bounds[1] * per / units + 1e-9)
        ends = (float(end * units / per) for end in (lower, upper))
        return Grid(float(units), float(per), tolerance, *ends)
    return None


def _are_whole(values: Floats, tolerance: float) -> bool:
    return bool((np.abs(values - np.rint(values)) <= tolerance * np.abs(values)).all())
