"""One column's distribution, for some rows of x, as values with their probabilities."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, special
from ..base import NUDGE

# The noise as normal scores (columns, rows or 1, points) -> the outputs (d, rows, points).
Run: TypeAlias = Callable[[Floats], Floats]
REACH = 6.337  # the normal score of 2^-33, which no draw's noise goes past
LEAST_TAIL = 1e-7  # in probability: further out, a point counts as if it were here


@dataclass(frozen=True, eq=False)
class WeightedPoints:
    """A `Univariate`. Nothing is interpolated, so point masses and whole numbers stay as they are.

    Each tail is summed from its own end, which keeps its digits.
    """

    values: Floats  # (rows, points), sorted
    masses: Floats  # likewise; each row sums to 1

    @classmethod
    def of(cls, values: Floats, masses: Floats | None = None) -> WeightedPoints:
        """From values in any order, and masses (rows or 1, points), which by default are equal."""
        if masses is None:
            return cls(np.sort(values), np.broadcast_to(1 / values.shape[1], values.shape))
        order = values.argsort()
        return cls(np.take_along_axis(values, order, 1), np.take_along_axis(masses, order, 1))

    @cached_property
    def _below(self) -> Floats:
        """The probability of the least j values, for j = 0..points."""
        return _running_sums(self.masses)

    @cached_property
    def _above(self) -> Floats:
        """That of the greatest j."""
        return _running_sums(self.masses[:, ::-1])

    def quantile(self, logits: Floats) -> Floats:
        logits = logits - NUDGE
        least = _search_rows(self._below[:, 1:-1], special.expit(logits), "left")
        greatest = _search_rows(self._above[:, 1:-1], special.expit(-logits), "right")
        return np.take_along_axis(self.values, np.where(logits < 0, least, -1 - greatest), 1)

    def cdf(self, y: Floats) -> Floats:
        return np.take_along_axis(self._below, _search_rows(self.values, y, "right"), 1)

    def sf(self, y: Floats) -> Floats:
        return np.take_along_axis(self._above, -1 - _search_rows(self.values, y, "right"), 1)

    def logpdf(self, y: Floats) -> Floats:
        raise ValueError(
            "a generator model is known only by its draws, so it has no density; for one, call "
            "fit, and leave out net, loss, noise and draws if there is an x or several columns"
        )

    def nodes(self) -> tuple[Floats, Floats]:
        return self.values, self.masses


def tail_shares(values: Floats, masses: Floats) -> Floats:
    """(2, d, rows, points): the probability at or below each point, and at or above it."""
    order, shares = values.argsort(), np.empty((2, *values.shape))
    ordered = np.take_along_axis(masses[None], order, 2)
    np.put_along_axis(shares[0], order, ordered.cumsum(axis=2), 2)
    np.put_along_axis(shares[1], order[..., ::-1], ordered[..., ::-1].cumsum(axis=2), 2)
    return shares


def _running_sums(masses: Floats) -> Floats:
    sums = np.pad(masses, ((0, 0), (1, 0))).cumsum(axis=1)
    return sums / sums[:, -1:]  # so that they end at exactly 1


def _search_rows(rows: Floats, points: Floats, side: Literal["left", "right"]) -> NDArray[np.intp]:
    """`searchsorted` in each sorted row, of that row's points or of one row of them."""
    pairs = zip(rows, np.broadcast_to(points, (len(rows), points.shape[1])), strict=True)
    return np.array([row.searchsorted(wanted, side) for row, wanted in pairs])
