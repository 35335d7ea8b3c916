"""Numbers that come in steps, such as cents or hundreds."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .._core import Floats, require, stored
from .base import Univariate


@stored("grid", "units offset per tolerance lower upper")
@dataclass(frozen=True)
class Grid:
    """The points (k units + offset) / per. All are whole, so that a point has the usual digits."""

    units: float
    offset: float  # 99 where prices end in .99
    per: float
    tolerance: float  # relative; a value so near to a point is one, and keeps its last bits
    lower: float  # the least and the greatest point that may be drawn
    upper: float

    @property
    def step(self) -> float:
        return self.units / self.per

    def point(self, k: Floats) -> Floats:
        return (k * self.units + self.offset) / self.per

    def place(self, y: Floats) -> Floats:
        """The inverse of `point`."""
        return y / self.step - self.offset / self.units

    def snap(self, y: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            nearest = self.point(np.rint(self.place(y))).clip(self.lower, self.upper)
            stays = ~np.isfinite(nearest) | (np.abs(nearest - y) <= self.tolerance * np.abs(y))
            stays |= (y == 0) & (self.offset > 0)  # what is free is no price
        return np.where(stays & np.isfinite(y), y, nearest) + 0.0

    def threshold(self, y: Floats) -> Floats:
        """The value below which a draw snaps to at most y."""
        with np.errstate(over="ignore", invalid="ignore"):
            y = np.where(np.isfinite(y), y + 2 * self.tolerance * np.abs(y), y)
            edges = self.point(np.floor(self.place(y)) + 0.5)
        below = np.where((y >= 0) & (self.offset > 0), 0, -math.inf)
        return np.where(y < self.lower, below, np.where(y >= self.upper, math.inf, edges))

    def phrases(self) -> list[str]:
        return [
            f"in steps of {self.step:g}" + f" from {self.offset / self.per:g}" * bool(self.offset)
        ]

    def _check_record(self) -> None:
        require(1 <= self.units < 1e16, 1 <= self.per < 1e16, 0 <= self.tolerance < 1e-3)
        require(self.lower <= self.upper, 0 <= self.offset < self.units)


@dataclass(frozen=True, eq=False)
class Snapped:
    """A `Univariate` rounded to a grid. Its density stays that of the numbers before rounding."""

    smooth: Univariate
    grid: Grid

    def quantile(self, logits: Floats) -> Floats:
        return self.grid.snap(self.smooth.quantile(logits))

    def cdf(self, y: Floats) -> Floats:
        return self.smooth.cdf(self.grid.threshold(y))

    def sf(self, y: Floats) -> Floats:
        return self.smooth.sf(self.grid.threshold(y))

    def logpdf(self, y: Floats) -> Floats:
        return self.smooth.logpdf(y)

    def nodes(self) -> tuple[Floats, Floats]:
        values, masses = self.smooth.nodes()
        return self.grid.snap(values), masses
