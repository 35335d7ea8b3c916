"""A smooth increasing map that brings one column to unit scale and exponential tails."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._core import LARGEST, Floats, require, stored


@stored("warp", "centre scale lower upper middle spread lower_knee upper_knee")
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
            slope = (
                1 + sum(1 / np.expm1(distance) for distance in self._to_edges(y)) + np.zeros_like(y)
            )
            unbent = self._unbent(y)
            for side, knee in self._bent_sides(unbent):
                slope[side] /= np.hypot(1, unbent[side] / knee)
            return slope / (self.scale * self.spread)

    def _to_edges(self, y: Floats) -> list[Floats]:
        """The scaled distances to the finite edges, the lower one first."""
        distances = [y - self.lower] if self.lower > -math.inf else []
        distances += [self.upper - y] if self.upper < math.inf else []
        return [np.maximum(distance, 0) / self.scale for distance in distances]

    def _unbent(self, y: Floats) -> Floats:
        with np.errstate(over="ignore", divide="ignore"):
            w = np.clip((y - self.centre) / self.scale, -LARGEST, LARGEST)
            sign = 1 if self.lower > -math.inf else -1
            for distance in self._to_edges(y):
                w += sign * np.log(-np.expm1(-distance))
                sign = -sign
            return (w - self.middle) / self.spread

    def _bent_sides(self, t: Floats) -> list[tuple[NDArray[np.bool_], float]]:
        knees = ((-1, self.lower_knee), (1, self.upper_knee))
        return [(sign * t > 0, knee) for sign, knee in knees if knee < math.inf]

    def _check_record(self) -> None:
        require(np.isfinite([self.centre, self.scale, self.middle, self.spread]).all())
        require(min(self.scale, self.spread, self.lower_knee, self.upper_knee) > 0)
        require(self.lower < self.upper)


def _softplus(x: Floats) -> Floats:
    return np.logaddexp(0, x)
