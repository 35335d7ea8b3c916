"""Which of a column's values are point masses (atoms)."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, Indices, is_whole, special
from ..._data import FEW_GROUPS, groups_by_value

SHORT_TABLE = 200  # rows; up to so many, whole weights are a frequency table's counts
FEW_WEIGHTED = (
    20  # uneven weights that are worth fewer show no smooth shape: they are probabilities
)


class Tally(NamedTuple):
    """A column's distinct values, ascending."""

    values: Floats
    weights: Floats
    counts: Indices  # how often each has been seen
    is_atom: NDArray[np.bool_]
    rows: float  # the effective sample size
    whole: bool  # whether the observations are whole numbers
    rounded: bool  # whether the draws are to be

    def without(self, dropped: NDArray[np.bool_]) -> Tally:
        values, weights = self.values[~dropped], self.weights[~dropped]
        counts, is_atom = self.counts[~dropped], self.is_atom[~dropped]
        rows = self.rows * weights.sum() / self.weights.sum()
        return Tally(values, weights, counts, is_atom, rows, self.whole, self.rounded)


def tally_values(
    y: Floats, weights: Floats | None, groupings: Iterable[Indices], rounded: bool | None
) -> Tally:
    """rounded=None rounds the draws if y holds whole numbers. False leaves them free to vary.

    A value counts as repeated only across the groups of each of the groupings.
    """
    totals: Any
    if weights is None:
        values, counts = np.unique(y, return_counts=True)
        totals, rows = counts, float(len(y))
    else:
        values, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        totals = np.bincount(codes, weights)
        rows = float(weights.sum() / weights.max()) ** 2 / ((weights / weights.max()) ** 2).sum()
        if len(y) <= SHORT_TABLE and is_whole(weights):
            counts, rows = totals, totals.sum()
        elif rows < min(FEW_WEIGHTED, len(y) - 1e-6):
            counts = np.full(len(values), SHORT_TABLE)
    for groups in groupings:
        across = groups_by_value(values.searchsorted(y), groups)
        counts = np.minimum(
            counts, np.where((across > 1) & (groups.max() < FEW_GROUPS), counts, across)
        )
        rows = min(rows, float(counts.sum())) if across.mean() < 1.5 else rows
    # From 2^52 on, every float is whole.
    middle = values[[len(values) // 4, 3 * len(values) // 4]]
    whole = is_whole(values) and bool(np.abs(middle).max() < 2**52)
    if len(values) == 1 or (rounded is not False and _is_closed(counts, whole)):
        is_atom = np.ones(len(values), bool)
    elif whole and rounded is False:
        is_atom = np.zeros(len(values), bool)
    else:
        is_atom = _stands_out(values, counts)
        is_atom |= not whole and np.count_nonzero(~is_atom) == 1  # which has no spread to learn
    return Tally(
        values, totals, counts, is_atom, rows, whole, whole if rounded is None else rounded
    )


def _is_closed(counts: Indices, whole: bool) -> bool:
    """Whether a new value is unlikely. By Good and Turing, its chance is the share seen once.

    Rounded measurements thin out toward their ends, which a list of prices or codes does not.
    """
    if counts.mean() < 5 or len(counts) == 2:
        return bool(len(counts) == 2 and counts.sum() > 2)
    once = np.count_nonzero(counts == 1)
    return bool(min(counts[0], counts[-1]) >= 3 and once <= (0 if whole else 0.01 * counts.sum()))


def _stands_out(values: Floats, counts: Indices) -> NDArray[np.bool_]:
    """The values that repeat more often than rounding and copied rows explain."""
    is_atom, unit = np.zeros(len(values), bool), counts.min()
    tested = np.flatnonzero(counts > 2 * unit)
    if not len(tested):
        return is_atom
    # Copies: if a count is Poisson, this is its rate.
    copies = 2 * (np.count_nonzero(counts == 2 * unit) + 0.25) / np.count_nonzero(counts == unit)
    # Rounding: the neighbours' counts, spread over the places that the finest spacing allows.
    spacings = np.diff(values)
    sides = np.clip(tested + np.array([[-1], [0]]), 0, len(spacings) - 1)
    neighbours = counts[sides + (sides >= tested)] / unit
    rounding = (neighbours * (spacings.min() / spacings[sides])).max(axis=0)
    chance = special.gammainc(counts[tested] / unit - 1, np.maximum(min(copies, 2), rounding))
    is_atom[tested] = chance < 0.05 / len(values)
    return is_atom
