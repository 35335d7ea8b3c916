"""Target transforms: one column to a continuous variable t on the real line, and back.

Each outcome is a point or an interval of t. That covers zeros, bounds, counts and rare values.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ..._core import Floats, checked_array, require, special, stored
from ..summary import atom_phrases, support_phrases
from .curve import Curve
from .warp import Warp


@stored("column", "warp lower upper whole rounded atoms positions widths closed_below closed_above")
@dataclass(frozen=True)
class ColumnTransform:
    """A warp, into which an interval is inserted for each point mass (atom).

    Any draw that lands in an atom's interval becomes the atom, and a whole number is its cell.
    """

    warp: Warp
    lower: float  # bounds, which draws may touch
    upper: float
    whole: bool  # whether the observations are whole numbers
    rounded: bool  # whether the draws are
    atoms: tuple[float, ...] = ()  # ascending
    positions: tuple[float, ...] = ()  # where each one's interval is inserted, on the warp's scale
    widths: tuple[float, ...] = ()
    # Whether the first atom is the least value and the last the greatest. Then all beyond are it.
    closed_below: bool = False
    closed_above: bool = False

    @property
    def column(self) -> ColumnTransform:
        """As `NormalScores` has it."""
        return self

    @cached_property
    def inserted(self) -> Floats:
        """The total width of the first j intervals, for j = 0..atoms."""
        return np.cumsum([0.0, *self.widths])

    def decode(self, t: Floats) -> Floats:
        if not self.atoms:
            return self.restrict(self.warp.inverse(t))
        starts = self.positions + self.inserted[:-1]
        passed = np.searchsorted(starts, t, "right")
        y, atom = self.warp.inverse(t - self.inserted[passed]), np.maximum(passed - 1, 0)
        inside = np.where(passed > 0, t <= (starts + self.widths)[atom], self.closed_below)
        if self.closed_above:
            inside |= passed == len(self.atoms)
        y[inside] = np.take(self.atoms, atom[inside])
        return self.restrict(y)

    def restrict(self, y: Floats) -> Floats:
        return restrict(y, self.lower, self.upper, self.rounded)

    def forward(self, y: Floats) -> Floats:
        """t for a y that is not rounded. An atom goes to its interval's upper end."""
        t = self.warp.forward(y)
        if self.atoms:
            passed = np.searchsorted(self.atoms, y, "right")
            t = self._clip(t) + self.inserted[passed]
            if self.closed_below:
                t[passed == 0] = -math.inf
            if self.closed_above:
                t[passed == len(self.atoms)] = math.inf
        return t

    def threshold(self, y: Floats) -> Floats:
        """The t at or below which a draw decodes to at most y."""
        t = self.forward(np.floor(y) + 0.5 if self.rounded else y)
        t[y < self.lower] = -math.inf
        t[y >= self.upper] = math.inf
        return t

    def slope(self, y: Floats) -> Floats:
        """dt / dy of the continuous part, and 0 where it has no support."""
        warp, slope = self.warp, np.zeros_like(y)
        inside = (y > warp.lower) & (y < min(warp.upper, self.upper))
        inside &= y > self.lower if self.atoms else y >= self.lower
        unclipped = warp.forward(y)
        inside &= unclipped == self._clip(unclipped)
        slope[inside] = warp.slope(y[inside])
        return slope

    def phrases(self) -> list[str]:
        return support_phrases(self.lower, self.upper, self.rounded) + atom_phrases(self.atoms)

    def _clip(self, t: Floats) -> Floats:
        least = self.positions[0] if self.closed_below else -math.inf
        return t.clip(least, self.positions[-1] if self.closed_above else math.inf)

    def _check_record(self) -> None:
        checked_array(np.array([self.atoms, self.positions, self.widths]), 3, len(self.atoms))
        require(self.lower < self.upper, (np.diff(self.atoms) > 0).all())
        require(
            min(self.widths, default=1) > 0, self.atoms or not self.closed_below | self.closed_above
        )


@stored("normal_scores", "column curve")
@dataclass(frozen=True, eq=False)
class NormalScores:
    """The transform under which a column is standard normal. `curve` leads to `column`'s t."""

    column: ColumnTransform
    curve: Curve

    def decode(self, z: Floats) -> Floats:
        return self.column.decode(self.curve.at(z))

    def threshold(self, y: Floats) -> Floats:
        return self.curve.inverse(self.column.threshold(y))

    def slope(self, y: Floats) -> Floats:
        return self.column.slope(y) / self.curve.slope(self.threshold(y))


TargetTransform: TypeAlias = ColumnTransform | NormalScores


def interval_of(transform: TargetTransform, y: Floats) -> tuple[Floats, Floats]:
    """The interval of t that decodes to y. Its ends are equal if y has no mass."""
    upper = transform.threshold(y)
    if transform.column.rounded:
        return np.where(y == np.floor(y), transform.threshold(y - 1), upper), upper
    lower, is_atom = upper.copy(), np.isin(y, transform.column.atoms)
    lower[is_atom] = transform.threshold(np.nextafter(y[is_atom], -math.inf))
    return lower, upper


def restrict(y: Floats, lower: float, upper: float, rounded: bool) -> Floats:
    """The nearest values within the bounds, which are whole if `rounded`."""
    if rounded:
        return np.clip(np.rint(y), np.ceil(lower), np.floor(upper)) + 0.0  # no negative zero
    return np.clip(y, lower, upper)


def rank_scores(y: Floats) -> Floats:
    """The normal scores of each row's mid-ranks, with 0 for a missing value."""
    scores = np.zeros(y.shape)
    for out, row in zip(scores, y, strict=True):
        present = ~np.isnan(row)
        _, codes, counts = np.unique(row[present], return_inverse=True, return_counts=True)
        out[present] = special.ndtri((counts.cumsum() - counts / 2) / len(codes))[codes]
    return scores
