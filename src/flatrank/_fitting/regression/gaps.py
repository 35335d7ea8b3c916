"""Finding separate branches of y, from the gaps in a regression's out-of-fold quantiles."""

from __future__ import annotations

import numpy as np

from ..._backends import LEVEL_WEIGHTS, LEVELS
from ..._core import Floats
from ..robust import mid_levels
from ..rows import FEW_ROWS

DEPTH = 4.0  # how many times denser both sides of a gap are, at their densest
LEAST_SHARE = 0.02  # of the rows, that a cut must find in a gap
STRAYS = 0.01  # the most rows in the inner halves of their own gaps, as a share
SIDE = 3  # knots at each end, which are too far out to bound a branch


def find_cut(knots: Floats, t: Floats, lines: Floats, cells: Floats) -> tuple[float, float] | None:
    """The offset and slope of a cut, t = offset + slope * line, that runs through many rows' gaps.

    `lines` is a linear model's prediction for each row, which parallel branches need. A gap is
    wider than two `cells` of whole numbers.
    """
    ends = _gap_in(np.sort(t))  # where x nearly decides the branch, the knots smear across it
    is_inside = np.abs(knots - ends.mean()) < np.ptp(ends) / 3
    if np.ptp(ends) > 2 * cells.max() and (LEVEL_WEIGHTS @ is_inside).mean() > STRAYS:
        return float(ends.mean()), 0.0
    low, high = _gaps_between_knots(knots)
    medians, least = knots[len(knots) // 2], LEAST_SHARE * len(t)
    inside = np.count_nonzero(np.abs(t - (low + high) / 2) < (high - low) / 4)
    if np.count_nonzero(high > low) < max(least, inside / STRAYS):
        low, high = medians + _gap_in(np.sort(t - medians))[:, None]  # a rare branch has no knots
    rows = np.flatnonzero(high - low > 2 * cells)
    if len(rows) < max(least, FEW_ROWS):
        return None
    middles, halves, lines, best = (low + high)[rows] / 2, (high - low)[rows] / 2, lines[rows], None
    for slope in (0.0, float(np.cov(middles, lines, ddof=0)[0, 1] / (lines.var() or 1)), 1.0):
        offsets = np.quantile(middles - slope * lines, mid_levels(25))[:, None]
        nearness = (1 - ((offsets + slope * lines - middles) / halves) ** 2).clip(0).sum(axis=1)
        if nearness.max() > least:
            best, least = (float(offsets[nearness.argmax(), 0]), slope), 1.1 * nearness.max()
    return best


def _gaps_between_knots(knots: Floats) -> Floats:
    """(2, rows): each row's deepest, or equal ends where it has none."""
    knots, rows = knots[SIDE:-SIDE], np.arange(knots.shape[1])
    sparsity = np.diff(knots, axis=0) / np.diff(LEVELS[SIDE:-SIDE])[:, None]
    left = np.minimum.accumulate(sparsity)[:-2]
    right = np.minimum.accumulate(sparsity[::-1])[::-1][2:]
    depths = sparsity[1:-1] / np.maximum(left, right).clip(1e-300)
    place = 1 + depths.argmax(axis=0)
    return knots[[place, place + (depths.max(axis=0) > DEPTH)], rows]


def _gap_in(residuals: Floats) -> Floats:
    """The widest between ascending values, if it is large beside the spread of both sides."""
    if len(residuals) <= 2 * FEW_ROWS:
        return np.zeros(2)
    place = FEW_ROWS + int(np.diff(residuals)[FEW_ROWS - 1 : 1 - FEW_ROWS].argmax())
    spread = sum(np.ptp(np.quantile(side, [0.1, 0.9])) for side in np.split(residuals, [place]))
    ends = residuals[place - 1 : place + 1]
    return np.asarray(ends * (np.ptp(ends) > spread / 2))
