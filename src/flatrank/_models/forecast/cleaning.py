"""Setting aside what happened only once or twice, and was far wilder than all the rest."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats

RECURRING = 3  # what happens so often is a part of the series
WILD = 4.0  # times as large as that
LEAST_VALUES = 20
BESIDE = 8  # values on each side of a break, from which its size is measured


def clean(
    series: Floats, usual: Floats, flagged: NDArray[np.bool_] | None = None
) -> tuple[Floats, Floats]:
    """One variable without its lone spikes, and with what came before a break moved across it.

    Also gives the sizes of spike and of step that recur, which are at least `usual`.
    Flagged values have a known cause, and stay.
    """
    from scipy.ndimage import median_filter

    series, times = series.copy(), np.flatnonzero(~np.isnan(series))
    if len(times) < LEAST_VALUES:
        return series, usual
    values, free = series[times], np.ones(len(times), bool) if flagged is None else ~flagged[times]
    trend = times * np.median(np.diff(values) / np.diff(times))
    level = values - trend
    smooth = median_filter(level, 5, mode="mirror")
    spikes, spike = _wild(np.abs(level - smooth), usual[0], RECURRING)
    # At the series' end an ordinary step looks like a spike, so a spike must dwarf the steps too.
    _, step = _wild(np.abs(np.diff(np.where(spikes, smooth, level))), usual[1], RECURRING)
    spikes &= free & (np.abs(level - smooth) > WILD * step)
    level[spikes], values[spikes] = smooth[spikes], (smooth + trend)[spikes]
    # A spike that stayed has two steps.
    breaks, step = _wild(np.abs(np.diff(level)), usual[1], 2 * RECURRING - 1)
    edges = np.flatnonzero(breaks & free[1:] & free[:-1]) + 1
    parts = np.split(level, edges)
    for edge, before, after in zip(edges, parts, parts[1:], strict=False):
        values[:edge] += np.median(after[:BESIDE]) - np.median(before[-BESIDE:])
    series[times] = values
    return series, np.array([spike, step])


def _wild(sizes: Floats, usual: float, rank: int) -> tuple[NDArray[np.bool_], float]:
    usual = max(usual, np.partition(sizes, -rank)[-rank])
    return (sizes > WILD * usual) & (usual > 0), usual
