"""A measure of spread that outliers and ties leave usable."""

import math

from ._validation import Array

NORMAL_IQR = 1.349


def column_scale(xp: Array, column: Array) -> float:
    """The interquartile range over 1.349; if that is 0, the mean distance from the median."""
    values = column.astype("float64")
    low, median, high = xp.quantile(values, xp.asarray([0.25, 0.5, 0.75])).tolist()
    if high > low:
        return (high - low) / NORMAL_IQR
    values -= median
    return float(xp.abs(values, out=values).mean())


def combine_scales(scales: list[float]) -> float:
    """Their root mean square, or 1 if that is 0."""
    return math.hypot(*scales) / math.sqrt(len(scales)) or 1.0


def robust_scale(xp: Array, columns: Array) -> float:
    """Of columns (d, n) together."""
    return combine_scales([column_scale(xp, column) for column in columns])
