"""Samples and statistics that outliers do not move. Columns are (d, n)."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .._core import Floats

SAMPLE_ROWS = 50_000


def some_rows(columns: Floats, rng: np.random.Generator, most: int = SAMPLE_ROWS) -> Floats:
    n = columns.shape[1]
    return columns if n <= most else columns[:, rng.choice(n, most, replace=False)]


def bulk_rows(columns: Floats) -> NDArray[np.bool_]:
    """All rows but those that lie several times further out than nearly all the others."""
    distances = np.abs(columns - np.median(columns, axis=1, keepdims=True)).max(axis=0)
    nearly_all = max(0, min(int(0.99 * len(distances)), len(distances) - 2))
    return distances <= 5 * np.partition(distances, nearly_all)[nearly_all]


def without_outliers(columns: Floats) -> Floats:
    return columns[:, bulk_rows(columns)]


def winsorised(values: Floats) -> Floats:
    """With outliers along the last axis brought near, since least squares would follow them."""
    low, high = np.quantile(values, [0.01, 0.99], axis=-1, keepdims=True, method="nearest")
    reach = np.where(high > low, 5 * (high - low), np.inf)
    return values.clip(low - reach, high + reach)


def weighted_quantiles(values: Floats, weights: Floats, levels: Floats) -> Floats:
    """Of ascending values, with no interpolation."""
    passed = weights.cumsum()
    return values[np.searchsorted(passed, levels * passed[-1]).clip(max=len(values) - 1)]


def mid_levels(count: int) -> Floats:
    """The middles of so many equal cells of (0, 1)."""
    return (np.arange(count) + 0.5) / count


def middle_of(values: Floats) -> float:
    """Near the median, which is one person's own value and so is not to be stored."""
    return float(np.sum(np.quantile(values, [0.45, 0.5, 0.55]) / 3))
