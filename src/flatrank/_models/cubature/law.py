"""The law of one column, for some rows of x, as values with their probabilities."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ..._core import Floats
from ..law import NO_DENSITY, NUDGE, search_rows

# The noise as normal scores (columns, rows or 1, points) -> the outputs (d, rows, points).
Run: TypeAlias = Callable[[Floats], Floats]
REACH = 6.337  # the normal score of 2^-33, which no draw's noise goes past


@dataclass(frozen=True, eq=False)
class WeightedLaws:
    """Nothing is interpolated, so point masses and whole numbers stay what they are.

    Each tail is summed from its own end, which keeps its digits.
    """

    values: Floats  # (rows, points), sorted
    masses: Floats  # likewise; each row sums to 1

    @classmethod
    def of(cls, values: Floats, masses: Floats) -> WeightedLaws:
        """From values in any order, and masses (rows or 1, points)."""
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
        from scipy.special import expit

        logits = logits - NUDGE
        least = search_rows(self._below[:, 1:-1], expit(logits), "left")
        greatest = search_rows(self._above[:, 1:-1], expit(-logits), "right")
        return np.take_along_axis(self.values, np.where(logits < 0, least, -1 - greatest), 1)

    def cdf(self, y: Floats) -> Floats:
        return np.take_along_axis(self._below, search_rows(self.values, y, "right"), 1)

    def sf(self, y: Floats) -> Floats:
        return np.take_along_axis(self._above, -1 - search_rows(self.values, y, "right"), 1)

    def logpdf(self, y: Floats, *, atoms: bool = True) -> Floats:
        raise ValueError(NO_DENSITY)

    def support(self) -> tuple[Floats, Floats]:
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
