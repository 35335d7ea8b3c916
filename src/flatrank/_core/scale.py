"""A measure of spread that outliers and ties leave usable."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from .arrays import Array, Floats, to_numpy

NORMAL_IQR = 1.349
QUARTILES = (0.25, 0.5, 0.75)


def column_scale(xp: Array, column: Array, to_host: Callable[[Array], Floats] = to_numpy) -> float:
    """The interquartile range over 1.349; if that is 0, the mean distance from the median."""
    values = column.astype("float64")
    low, median, high = to_host(xp.quantile(values, xp.asarray(QUARTILES))).tolist()
    if high > low:
        return (high - low) / NORMAL_IQR
    values -= median
    return float(xp.abs(values, out=values).mean())


def combine_scales(scales: list[float]) -> float:
    """Their root mean square, or 1 if that is 0."""
    return math.hypot(*scales) / math.sqrt(len(scales)) or 1.0


def robust_scale(xp: Array, columns: Array, to_host: Callable[[Array], Floats] = to_numpy) -> float:
    """Of columns (d, n) together."""
    return combine_scales([column_scale(xp, column, to_host) for column in columns])


def weighted_scale(
    columns: Floats, weights: Floats, unit: float, add: Callable[[Floats], Floats]
) -> float:
    """`robust_scale` with each row repeated `unit * weights` times.

    `add` sums over all who hold a share of the rows, so that nothing need be gathered.
    """
    total, rows = add(np.array([weights.sum(), np.count_nonzero(weights)]))
    # Weights that average under 1 cannot be counts. Past 2^52, positions would not be exact.
    factor = min(max(unit, rows / total), 2**52 / total)
    return combine_scales([_counted_scale(c.astype(float), factor * weights, add) for c in columns])


def _counted_scale(column: Floats, counts: Floats, add: Callable[[Floats], Floats]) -> float:
    order = column.argsort()
    ordered, below = column[order], np.append(0, counts[order].cumsum())
    total = add(below[-1:])[0]
    positions = np.array(QUARTILES) * max(total - 1, 0)
    neighbours = np.array([np.floor(positions), np.ceil(positions)])
    lower, upper = _order_statistics(
        lambda values: add(below[np.searchsorted(ordered, values)]),
        np.minimum(neighbours, total - 1) + 0.5,  # the middle of a row is safe from rounding
    )
    low, median, high = lower + (positions - neighbours[0]) * (upper - lower)
    if high > low:
        return float(high - low) / NORMAL_IQR
    return float(add((counts / total * np.abs(column - median)).sum(keepdims=True))[0])


def _order_statistics(count_below: Callable[[Floats], Floats], ranks: Floats) -> Floats:
    """Found a bit at a time, among the integers that sort as the floats do."""
    sign = np.uint64(2**63)

    def as_floats(codes: NDArray[np.uint64]) -> Floats:
        return np.where(codes & sign, codes ^ sign, ~codes).view(np.float64)

    codes = np.zeros(ranks.shape, np.uint64)
    for bit in reversed(range(64)):
        trial = codes | np.uint64(1 << bit)
        codes = np.where(count_below(as_floats(trial)) <= ranks, trial, codes)
    return as_floats(codes)
