"""Classical seasonal decomposition of windows (origins, length), the latest value last."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._core import Floats, Indices


class SeasonalProfile(NamedTuple):
    ahead: Floats  # (origins, season): from the first step ahead on
    behind: Floats  # (origins, length): each value's, from the other cycles


def cycles_of(windows: Floats, season: int, pad: float = np.nan) -> Floats:
    """(origins, cycles, season), which ends with the latest value."""
    padded = np.pad(windows, ((0, 0), (-windows.shape[1] % season, 0)), constant_values=pad)
    return padded.reshape(len(windows), -1, season)


def profiles_of(
    windows: Floats, seasons: tuple[int, ...], memory: float, edge_weight: float
) -> list[SeasonalProfile]:
    """One for each season, shortest first, fitted to the windows less the profiles before it."""
    profiles: list[SeasonalProfile] = []
    for season in seasons:
        adjusted = windows - sum(profile.behind for profile in profiles)
        deviations, weights = _deviations(adjusted, season, edge_weight)
        profiles.append(_profile(deviations, weights, memory, windows.shape[1]))
    return profiles


def _deviations(windows: Floats, season: int, edge_weight: float) -> tuple[Floats, Floats]:
    """From the centred moving average over a cycle, and their weights, both by `cycles_of`."""
    present, length = ~np.isnan(windows), windows.shape[1]
    values = np.where(present, windows, 0)
    sums, counts = (np.pad(part.cumsum(axis=1), ((0, 0), (1, 0))) for part in (values, present))
    first, trend = present.argmax(axis=1)[:, None], 0
    wanted = np.arange(length) - season // 2
    for start in (wanted, wanted + 1 - season % 2):
        start = np.minimum(np.maximum(start, first), max(length - season, 0))
        stop = np.minimum(start + season, length)
        trend = trend + _between(sums, start, stop) / _between(counts, start, stop).clip(1) / 2
    inside = (wanted >= first) & (wanted + season < length)
    weights = present * np.where(inside, 1, edge_weight)
    return cycles_of(values - trend, season, 0), cycles_of(weights, season, 0)


def _between(sums: Floats, start: Indices, stop: Indices) -> Floats:
    return np.asarray(np.take_along_axis(sums, stop, 1) - np.take_along_axis(sums, start, 1))


def _profile(values: Floats, weights: Floats, memory: float, length: int) -> SeasonalProfile:
    """A mean over the cycles, each weighing `memory` times the next, shrunk by empirical Bayes."""
    weights = weights * memory ** np.arange(values.shape[1])[::-1, None]
    weighted, mass = weights * values, weights.sum(axis=1, keepdims=True)
    total = weighted.sum(axis=1, keepdims=True)
    others = (total - weighted) / (mass - weights).clip(1e-9)
    means, repeats = total / mass.clip(1e-9), mass - weights > 1e-6 * mass
    misses = (weights * repeats * (values - means) * (values - others)).sum((1, 2), keepdims=True)
    noise = misses / (weights * repeats).sum((1, 2), keepdims=True).clip(1e-9)
    error = noise * (weights**2).sum(axis=1, keepdims=True) / mass.clip(1e-9) ** 2
    # A place's prior variance is that of most places, or its own if it stands out, as a peak does.
    squares = np.minimum(means**2, 20 * np.median(means**2, axis=2, keepdims=True))
    prior = np.maximum((squares - error).mean(axis=2, keepdims=True), means**2 - 9 * error).clip(0)
    shrinkage = prior / (prior + error + 1e-300)
    ahead = (shrinkage * means)[:, 0]
    centre = ahead.mean(axis=1, keepdims=True)
    behind = np.where(repeats, shrinkage * others, ahead[:, None])
    return SeasonalProfile(ahead - centre, behind.reshape(len(values), -1)[:, -length:] - centre)
