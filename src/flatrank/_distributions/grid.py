"""Numbers that come in steps, such as cents or hundreds."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .._core import Floats, require, stored
from .base import Univariate


@stored("grid", "units per tolerance lower upper")
@dataclass(frozen=True)
class Grid:
    """The multiples of units / per, which are whole so that a multiple has the usual digits."""

    units: float
    per: float
    tolerance: float  # relative; a value so near to a multiple is one, and keeps its last bits
    lower: float  # the least and the greatest multiple that may be drawn
    upper: float

    @property
    def step(self) -> float:
        return self.units / self.per

    def snap(self, y: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            nearest = (np.rint(y / self.step) * self.units / self.per).clip(self.lower, self.upper)
            stays = ~np.isfinite(nearest) | (np.abs(nearest - y) <= self.tolerance * np.abs(y))
        return np.where(stays & np.isfinite(y), y, nearest) + 0.0

    def threshold(self, y: Floats) -> Floats:
        """The value below which a draw snaps to at most y."""
        with np.errstate(over="ignore", invalid="ignore"):
            y = np.where(np.isfinite(y), y + 2 * self.tolerance * np.abs(y), y)
            edges = (np.floor(y / self.step) + 0.5) * self.step
        return np.where(y < self.lower, -math.inf, np.where(y >= self.upper, math.inf, edges))

    def phrases(self) -> list[str]:
        return [f"in steps of {self.step:g}"]

    def _check_record(self) -> None:
        require(1 <= self.units < 1e16, 1 <= self.per < 1e16, 0 <= self.tolerance < 1e-3)
        require(self.lower <= self.upper)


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
