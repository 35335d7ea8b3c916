"""Fitting a warp: where a column's support ends, and how heavy its tails are."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..._core import LARGEST, Floats, robust_scale
from ..._distributions.transforms.column import ColumnTransform
from ..._distributions.transforms.warp import Warp
from ..robust import middle_of

KNEES = (math.inf, 32.0, 16.0, 8.0, 4.0, 2.0, 1.0)  # lightest tail first


def fit_plain_column(
    ordered: Floats, support: ColumnTransform, rng: np.random.Generator, *, hard_edges: bool
) -> tuple[ColumnTransform, Floats]:
    """`support` with a warp for sorted values, and those values, dequantised if they are whole.

    With `hard_edges`, the support may end where the values do.
    """
    edges = support.lower, support.upper
    if support.whole:
        ordered = np.sort(ordered + rng.uniform(-0.5, 0.5, len(ordered)))
        edges = np.ceil(edges[0]) - 0.5, np.floor(edges[1]) + 0.5
    warp = _fit_warp(ordered, *_outside(ordered, *edges), hard_edges=hard_edges)
    return replace(support, warp=warp), ordered


def _outside(ordered: Floats, lower: float, upper: float) -> tuple[float, float]:
    """The bounds, each moved out a little if a value touches it and would be warped to infinity."""
    least, greatest = ordered[0], ordered[-1]
    if least <= lower:
        step = ordered[np.searchsorted(ordered, least, "right")] - least
        lower = min(least - step / 2, np.nextafter(least, -LARGEST))
    if greatest >= upper:
        step = greatest - ordered[np.searchsorted(ordered, greatest) - 1]
        upper = max(greatest + step / 2, np.nextafter(greatest, LARGEST))
    return float(lower), float(upper)


def _fit_warp(ordered: Floats, lower: float, upper: float, *, hard_edges: bool) -> Warp:
    """The warp for sorted values that lie strictly between two bounds."""
    lower_edge, upper_edge = -math.inf, math.inf
    if hard_edges:
        lower_edge, upper_edge = _hard_edge(ordered), -_hard_edge(-ordered[::-1])
    thinned = ordered[:: 1 + len(ordered) // 100_000]
    warp = Warp(
        middle_of(thinned),
        robust_scale(np, thinned[None]),
        max(lower, lower_edge),
        min(upper, upper_edge),
    )
    w = warp.forward(thinned)
    warp = replace(warp, middle=float(np.median(w)), spread=robust_scale(np, w[None]))
    count = min(len(ordered) // 5, int(3 * math.sqrt(len(ordered))))
    if count < 8:
        return warp
    lowest, highest = warp.forward(ordered[: count + 1]), warp.forward(ordered[-count - 1 :])
    return replace(
        warp,
        lower_knee=_knee(-lowest[::-1]) if lower_edge == -math.inf else math.inf,
        upper_knee=_knee(highest) if upper_edge == math.inf else math.inf,
    )


def _hard_edge(ordered: Floats) -> float:
    """Just under the least value if the density does not fade toward it, else -inf.

    Then the lowest `count` values span no more than the next `count` do; in a normal's tail
    they span about four times as much. The margin allows for three standard errors.
    """
    count = min(len(ordered) // 5, int(4 * math.sqrt(len(ordered))))
    if count < 10:
        return -math.inf
    outer, inner = ordered[count] - ordered[0], ordered[2 * count] - ordered[count]
    if outer == 0 or inner < outer * (0.3 + 4 / math.sqrt(count)) or inner == 0:
        return -math.inf
    lowest = np.unique(ordered[: count + 1])[:4]
    edge = lowest[0] - 2 * (lowest[-1] - lowest[0]) / (len(lowest) - 1)
    return float(min(edge, np.nextafter(ordered[0], -math.inf)))


def _censored_count(tail: Floats) -> int:
    """How many of a tail's most extreme values to trust only as "at least the next one"."""
    return 1 + len(tail) // 50


def mean_excess(tail: Floats) -> float:
    """The exponential scale of tail[1:] - tail[0], for sorted values, unmoved by a few outliers."""
    kept = len(tail) - 1 - _censored_count(tail)
    return float((np.minimum(tail[1:], tail[kept]) - tail[0]).sum() / kept)


def _knee(tail: Floats) -> float:
    """The knee under which a sorted upper tail is most likely exponential."""
    kept = len(tail) - 1 - _censored_count(tail)

    def log_likelihood(knee: float) -> float:
        bend = Warp(upper_knee=knee)
        excess = mean_excess(bend.forward(tail))
        if not 0 < excess < math.inf:
            return -math.inf
        evidence = np.log(bend.slope(tail[1 : kept + 1])).sum() - kept * math.log(excess)
        return float(evidence) - (knee < math.inf) / 2  # a light tail wins a near tie

    return max(KNEES, key=log_likelihood)
