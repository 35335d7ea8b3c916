"""Each window's seasonal pattern. Windows are (origins, length), the latest last, NaN for a gap."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats

EDGE_WEIGHT = 0.3  # of values within half a cycle of an end, where the trend is a guess


class Pattern(NamedTuple):
    ahead: Floats  # (origins, season): from the first step ahead on
    behind: Floats  # (origins, length): each value's, from the other cycles


def cycles_of(windows: Floats, season: int, pad: float = np.nan) -> Floats:
    """(origins, cycles, season), which ends with the latest value."""
    padded = np.pad(windows, ((0, 0), (-windows.shape[1] % season, 0)), constant_values=pad)
    return padded.reshape(len(windows), -1, season)


def deviations(windows: Floats, season: int) -> tuple[Floats, Floats]:
    """From the centred mean over a cycle, and their weights, both as `cycles_of` gives them."""
    present, length = ~np.isnan(windows), windows.shape[1]
    values = np.where(present, windows, 0)
    sums, counts = (np.pad(own.cumsum(axis=1), ((0, 0), (1, 0))) for own in (values, present))
    first, trend = present.argmax(axis=1)[:, None], 0
    wanted = np.arange(length) - season // 2
    for start in (wanted, wanted + 1 - season % 2):
        start = np.minimum(np.maximum(start, first), max(length - season, 0))
        stop = np.minimum(start + season, length)
        total, count = (_between(own, start, stop) for own in (sums, counts))
        trend = trend + total / count.clip(1) / 2
    inside = (wanted >= first) & (wanted + season < length)
    weights = present * np.where(inside, 1, EDGE_WEIGHT)
    return cycles_of(values - trend, season, 0), cycles_of(weights, season, 0)


def _between(sums: Floats, start: NDArray[np.intp], stop: NDArray[np.intp]) -> Floats:
    return np.asarray(np.take_along_axis(sums, stop, 1) - np.take_along_axis(sums, start, 1))


def pattern_of(values: Floats, weights: Floats, memory: float, length: int) -> Pattern:
    """A mean over the cycles, each weighing `memory` times the next, shrunk as noise demands."""
    weights = weights * memory ** np.arange(values.shape[1])[::-1, None]
    weighted, mass = weights * values, weights.sum(axis=1, keepdims=True)
    total = weighted.sum(axis=1, keepdims=True)
    others = (total - weighted) / (mass - weights).clip(1e-9)
    means, repeats = total / mass.clip(1e-9), mass - weights > 1e-6 * mass
    misses = (weights * repeats * (values - means) * (values - others)).sum((1, 2), keepdims=True)
    noise = misses / (weights * repeats).sum((1, 2), keepdims=True).clip(1e-9)
    chance = noise * (weights**2).sum(axis=1, keepdims=True) / mass.clip(1e-9) ** 2
    # A place's prior variance is that of most places, or its own if it stands out, as a peak does.
    tamed = np.minimum(means**2, 20 * np.median(means**2, axis=2, keepdims=True))
    signal = np.maximum((tamed - chance).mean(axis=2, keepdims=True), means**2 - 9 * chance).clip(0)
    kept = signal / (signal + chance + 1e-300)
    ahead = (kept * means)[:, 0]
    centre = ahead.mean(axis=1, keepdims=True)
    behind = np.where(repeats, kept * others, ahead[:, None])
    return Pattern(ahead - centre, behind.reshape(len(values), -1)[:, -length:] - centre)
