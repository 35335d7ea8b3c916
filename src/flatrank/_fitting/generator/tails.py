"""Peaks over a threshold: an exponential tail for each side of a warped column."""

from __future__ import annotations

import math

import numpy as np

from ..._core import Floats
from ..robust import mid_levels
from ..transforms.warp import mean_excess


def fit_tails(ordered: Floats) -> Floats:
    """(2 sides, 2): each tail's probability, or 0 to leave it to the network, and mean excess."""
    n = len(ordered)
    count = min(n // 4, math.isqrt(n))
    return np.array([_fit_tail(-ordered[count::-1], n), _fit_tail(ordered[n - 1 - count :], n)])


def _fit_tail(tail: Floats, n: int) -> tuple[float, float]:
    """From the sorted tail's outer part, halved until it passes a Kolmogorov-Smirnov test."""
    while len(tail) > 2:
        count, scale = len(tail) - 1, mean_excess(tail)
        if scale > 0:
            distance = np.abs(-np.expm1((tail[0] - tail[1:]) / scale) - mid_levels(count)).max()
            if distance < 1.2 / math.sqrt(count) or count < 8:
                return count / n, scale
        tail = tail[len(tail) // 2 :]
    return 0.0, 1.0
