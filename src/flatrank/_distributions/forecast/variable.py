"""The scale on which one variable is forecast."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._core import Floats, require, stored
from ..transforms.column import restrict


@stored("variable", "lower upper rounded logged point_mass unit outlier_scales level is_total bend")
@dataclass(frozen=True, eq=False)
class Variable:
    """Of a running total, all that it says is of the total's steps."""

    lower: float
    upper: float
    rounded: bool
    logged: bool
    point_mass: float | None  # a value that it often has, such as 0
    unit: float  # the size of a step; in a panel, that of a typical series
    outlier_scales: Floats  # the sizes of spike and of step that recurred in training
    level: float | None  # in format 2: where it is whenever the known inputs are at their means
    is_total: bool
    bend: float  # in logs: how far above the history and the forecast's centre exp goes straight

    def amounts(self, values: Floats) -> Floats:
        """A total's steps, of which a fall, and the rise that undoes it, count as missing."""
        if not self.is_total:
            return values
        steps = np.diff(values, prepend=np.nan)
        peaks = np.append(np.nan, np.fmax.accumulate(values)[:-1])
        is_undone = (np.append(np.nan, values[:-1]) < peaks) & (values >= peaks)
        return np.where((steps < 0) | is_undone, np.nan, steps)

    def levels(self, amounts: Floats) -> Floats:
        """In logs, a value that is not positive is a shutdown, and says nothing of the level."""
        if not self.logged:
            return amounts
        is_never_open = not (amounts > 0).any()
        amounts = np.where((amounts == 0) & is_never_open, np.finfo(np.float64).tiny, amounts)
        return np.log(np.where(amounts > 0, amounts, np.nan))

    def from_levels(self, levels: Floats, highest: Floats) -> Floats:
        """Heavy tails in logs have no mean, so far above `highest` the inverse is a line."""
        if self.logged:
            below = np.minimum(levels, highest + self.bend)
            levels = np.exp(below.clip(-700, 700)) * (1 + (levels - below))
        return restrict(levels, self.lower, self.upper, self.rounded)

    def _check_record(self) -> None:
        require(self.lower < self.upper, 0 < self.unit < np.inf, self.outlier_scales.shape == (2,))
        require(np.isfinite([self.point_mass or 0, self.level or 0]).all(), self.bend >= 0)
