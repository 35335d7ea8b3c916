"""Setting aside additive outliers and level shifts that happened only once or twice."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, require, stored


@stored("outlier_filter", "recurring ratio least_values beside")
@dataclass(frozen=True)
class OutlierFilter:
    recurring: int  # what happens so often is a part of the series
    ratio: float  # an outlier is so many times as large as that
    least_values: int  # in a series that is cleaned
    beside: int  # values on each side of a level shift, from which its size is measured

    def clean(
        self, series: Floats, scales: Floats, flagged: NDArray[np.bool_] | None
    ) -> tuple[Floats, Floats]:
        """One variable without its lone spikes, and with what came before a shift moved across it.

        Also gives the sizes of spike and of step that recur, which are at least `scales`.
        Flagged values have a known cause, and stay.
        """
        from scipy.ndimage import median_filter

        series, times = series.copy(), np.flatnonzero(~np.isnan(series))
        if len(times) < self.least_values:
            return series, scales
        values, free = (
            series[times],
            np.ones(len(times), bool) if flagged is None else ~flagged[times],
        )
        trend = times * np.median(np.diff(values) / np.diff(times))
        level = values - trend
        smooth, count = median_filter(level, 5, mode="mirror"), self.recurring
        spikes, spike = self._outlying(level - smooth, scales[0], count)
        # At the series' end an ordinary step looks like a spike, so a spike must dwarf steps too.
        _, step = self._outlying(np.diff(np.where(spikes, smooth, level)), scales[1], count)
        spikes &= free & (np.abs(level - smooth) > self.ratio * step)
        level[spikes], values[spikes] = smooth[spikes], (smooth + trend)[spikes]
        # A spike that stayed has two steps.
        shifts, step = self._outlying(np.diff(level), scales[1], 2 * count - 1)
        edges = np.flatnonzero(shifts & free[1:] & free[:-1]) + 1
        for edge, (before, after) in zip(edges, pairwise(np.split(level, edges)), strict=True):
            values[:edge] += np.median(after[: self.beside]) - np.median(before[-self.beside :])
        series[times] = values
        return series, np.array([spike, step])

    def _outlying(self, changes: Floats, scale: float, rank: int) -> tuple[Any, float]:
        """Which are outliers, and the size of the one of that rank, or `scale` if that is more."""
        sizes = np.abs(changes)
        scale = max(scale, np.partition(sizes, -rank)[-rank])
        return (sizes > self.ratio * scale) & (scale > 0), scale

    def _check_record(self) -> None:
        require(0 < 2 * self.recurring < self.least_values, self.ratio > 0, self.beside > 0)
