"""A smooth increasing map that brings one column to unit scale and exponential tails."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._core import LARGEST, Floats, robust_scale

KNEES = (math.inf, 32.0, 16.0, 8.0, 4.0, 2.0, 1.0)  # lightest tail first


@dataclass(frozen=True)
class Warp:
    """y -> t in two steps, each of which is linear in the bulk.

    1. Edges, where the support ends: with v = (y - centre) / scale and a, b the edges in those
       units, w = v + log(1 - exp(a - v)) - log(1 - exp(v - b)).
    2. Knees, where a power-law tail begins: t = knee asinh((w - middle) / (spread knee)), with a
       knee for each side. An infinite edge or knee does nothing.
    """

    centre: float = 0.0
    scale: float = 1.0
    lower: float = -math.inf
    upper: float = math.inf
    middle: float = 0.0
    spread: float = 1.0
    lower_knee: float = math.inf
    upper_knee: float = math.inf

    def forward(self, y: Floats) -> Floats:
        """-inf and inf at and beyond the edges."""
        t = self._unbent(y)
        for side, knee in self._bent_sides(t):
            t[side] = knee * np.arcsinh(t[side] / knee)
        return t

    def inverse(self, t: Floats) -> Floats:
        w = t.copy()
        with np.errstate(over="ignore", invalid="ignore"):
            for side, knee in self._bent_sides(t):
                w[side] = knee * np.sinh(t[side] / knee)
            w = np.clip(self.middle + self.spread * w, -LARGEST, LARGEST)
            y = self.centre + self.scale * w
            if (self.lower, self.upper) != (-math.inf, math.inf):
                self._fold_into_edges(w, y)
        np.clip(y, -LARGEST, LARGEST, out=y)
        y[t == -math.inf], y[t == math.inf] = self.lower, self.upper
        return y

    def _fold_into_edges(self, w: Floats, y: Floats) -> None:
        a, b = ((edge - self.centre) / self.scale for edge in (self.lower, self.upper))
        y += self.scale * (_softplus(a - w) - _softplus(w - b))
        # Measured from the edge, values close to it keep their digits.
        low, high = w < a, w > b
        y[low] = self.lower + self.scale * (_softplus(w[low] - a) - _softplus(w[low] - b))
        y[high] = self.upper - self.scale * (_softplus(b - w[high]) - _softplus(a - w[high]))

    def slope(self, y: Floats) -> Floats:
        """dt / dy, between the edges."""
        with np.errstate(over="ignore", divide="ignore"):
            slope = 1 + sum(1 / np.expm1(gap) for gap in self._gaps(y)) + np.zeros_like(y)
            unbent = self._unbent(y)
            for side, knee in self._bent_sides(unbent):
                slope[side] /= np.hypot(1, unbent[side] / knee)
            return slope / (self.scale * self.spread)

    def _gaps(self, y: Floats) -> list[Floats]:
        """The scaled distances to the finite edges, the lower one first."""
        gaps = [y - self.lower] if self.lower > -math.inf else []
        gaps += [self.upper - y] if self.upper < math.inf else []
        return [np.maximum(gap, 0) / self.scale for gap in gaps]

    def _unbent(self, y: Floats) -> Floats:
        with np.errstate(over="ignore", divide="ignore"):
            w = np.clip((y - self.centre) / self.scale, -LARGEST, LARGEST)
            sign = 1 if self.lower > -math.inf else -1
            for gap in self._gaps(y):
                w += sign * np.log(-np.expm1(-gap))
                sign = -sign
            return (w - self.middle) / self.spread

    def _bent_sides(self, t: Floats) -> list[tuple[NDArray[np.bool_], float]]:
        knees = ((-1, self.lower_knee), (1, self.upper_knee))
        return [(sign * t > 0, knee) for sign, knee in knees if knee < math.inf]


def _softplus(x: Floats) -> Floats:
    return np.logaddexp(0, x)


def fit_warp(ordered: Floats, lower: float, upper: float, *, hard_edges: bool) -> Warp:
    """The warp for sorted values that lie strictly between two bounds."""
    lower_edge, upper_edge = -math.inf, math.inf
    if hard_edges:
        lower_edge, upper_edge = _hard_edge(ordered), -_hard_edge(-ordered[::-1])
    thinned = ordered[:: 1 + len(ordered) // 100_000]
    warp = Warp(
        float(np.median(thinned)),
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


def censored_count(tail: Floats) -> int:
    """How many of a tail's most extreme values to trust only as "at least the next one"."""
    return 1 + len(tail) // 50


def mean_excess(tail: Floats) -> float:
    """The exponential scale of tail[1:] - tail[0], for sorted values, unmoved by a few outliers."""
    kept = len(tail) - 1 - censored_count(tail)
    return float((np.minimum(tail[1:], tail[kept]) - tail[0]).sum() / kept)


def _knee(tail: Floats) -> float:
    """The knee under which a sorted upper tail is most likely exponential."""
    kept = len(tail) - 1 - censored_count(tail)

    def log_likelihood(knee: float) -> float:
        bend = Warp(upper_knee=knee)
        excess = mean_excess(bend.forward(tail))
        if not 0 < excess < math.inf:
            return -math.inf
        evidence = np.log(bend.slope(tail[1 : kept + 1])).sum() - kept * math.log(excess)
        return float(evidence) - (knee < math.inf) / 2  # a light tail wins a near tie

    return max(KNEES, key=log_likelihood)
