"""The axes on which a conditional model may place y, where each outcome is a point or an interval.

That one idea covers zeros, bounds, counts, classes and rare values.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from .._core import Floats, Record, robust_scale
from .atoms import Values, weighted_quantiles
from .column import Column
from .curve import Curve
from .warp import Warp

SUMMARY = (np.arange(2000) + 0.5) / 2000
SOFTNESS = (0.03, 0.4, 2.0, 100.0)  # in spreads: how far from a bound the axis is logarithmic
KNEES = ((math.inf, 2.0), (math.inf, 0.7), (2.0, 2.0), (0.7, 0.7))  # where its tails turn so
MARGIN = 0.3  # in spreads, from the outermost other value to an atom beyond it


@dataclass(frozen=True, eq=False)
class Scores:
    """The axis on which a column is standard normal. `curve` leads from there to `column`'s."""

    column: Column
    curve: Curve

    def decode(self, z: Floats) -> Floats:
        return self.column.decode(self.curve.at(z))

    def threshold(self, y: Floats) -> Floats:
        return self.curve.inverse(self.column.threshold(y))

    def slope(self, y: Floats) -> Floats:
        return self.column.slope(y) / self.curve.slope(self.threshold(y))

    @classmethod
    def from_record(cls, record: Record) -> Scores:
        return cls(Column.from_record(record["column"]), Curve.from_record(record["curve"]))


Axis: TypeAlias = Column | Scores


def column_of(axis: Axis) -> Column:
    """Which knows the atoms, the bounds and the rounding."""
    return axis.column if isinstance(axis, Scores) else axis


def read_axis(record: Record) -> Axis:
    return (Scores if "curve" in record else Column).from_record(record)


class Outcomes(NamedTuple):
    lower: Floats  # infinite for all that lies beyond the axis's last value
    upper: Floats
    middles: Floats  # finite
    log_slopes: Floats  # of the axis in y; for an interval, its log width


def candidate_axes(found: Values, bounds: tuple[float, float]) -> list[Column]:
    """From straight to logarithmic. y's skew may come from x alone, so the fit has to choose."""
    is_atom = found.is_atom
    if not found.whole:  # a bound that is touched has mass, and no other has
        is_atom = is_atom | np.isin(found.values, bounds)
        is_atom |= np.count_nonzero(~is_atom) == 1
    found = found._replace(is_atom=is_atom)
    if is_atom.all():
        return [_closed_axis(found, bounds)]
    rest = weighted_quantiles(found.values[~is_atom], found.weights[~is_atom], SUMMARY)
    spread, centre = robust_scale(np, rest[None]), float(np.median(rest))
    # As in log(1 + y), so that the values between a touched bound and the next one have a place.
    gaps = np.abs(found.values[~is_atom][[0, -1]] - bounds)
    steps = 1 if found.whole else np.minimum(3 * gaps, spread / 30) * np.isin(bounds, found.values)
    edges = (np.array(bounds) + np.array([-1, 1]) * steps).tolist()
    warps = []
    for softness in SOFTNESS if np.isfinite(bounds).any() else SOFTNESS[:1]:
        warp = Warp(centre, softness * spread, *edges)
        t = warp.forward(rest)
        warps.append(replace(warp, middle=float(np.median(t)), spread=robust_scale(np, t[None])))
    warps += [replace(warps[0], lower_knee=low, upper_knee=high) for low, high in KNEES]
    return [_open_gaps(warp, found, rest, bounds) for warp in warps]


def _closed_axis(found: Values, bounds: tuple[float, float]) -> Column:
    """Normal scores."""
    from scipy.special import ndtri

    shares = found.weights / found.weights.sum()
    levels = np.array([shares[0] / 4, *shares.cumsum()[:-1], 1 - shares[-1] / 4])
    widths = np.diff(ndtri(levels.clip(1e-15, 1 - 1e-15))).clip(1e-9)
    support = Column(Warp(), *bounds, found.whole, found.rounded)
    return support.with_gaps(found.values, np.zeros(len(shares)), widths, True, True)


def _open_gaps(warp: Warp, found: Values, rest: Floats, bounds: tuple[float, float]) -> Column:
    """Each atom gets a gap in which it is as dense as the values around it."""
    from scipy.special import ndtr, ndtri

    atoms, others = found.values[found.is_atom], found.values[~found.is_atom]
    shares = found.weights / found.weights.sum()
    reach = warp.forward(others[[0, -1]]) + np.array([-MARGIN, MARGIN])
    positions = warp.forward(atoms).clip(*reach)
    # An atom's width in normal scores, times the axis's slope in the other values' scores.
    through, mass = shares.cumsum()[found.is_atom], shares[found.is_atom]
    ends = np.array([np.maximum(through - mass, mass / 4), np.minimum(through, 1 - mass / 4)])
    scores = ndtri(np.searchsorted(rest, atoms) / len(rest)).clip(-2, 2)
    below, above = (np.interp(ndtr(scores + h), SUMMARY, warp.forward(rest)) for h in (-0.5, 0.5))
    widths = (np.diff(ndtri(ends), axis=0)[0] * (above - below).clip(0.1, 3)).clip(1e-9)
    closed = bool((atoms < others[0]).any()), bool((atoms > others[-1]).any())
    support = Column(warp, *bounds, found.whole, found.rounded)
    return support.with_gaps(atoms, positions, widths, *closed)


def interval_of(axis: Axis, y: Floats) -> tuple[Floats, Floats]:
    """The stretch of the axis that decodes to y. Its ends are equal if y has no mass."""
    upper = axis.threshold(y)
    if column_of(axis).rounded:
        return np.where(y == np.floor(y), axis.threshold(y - 1), upper), upper
    lower, at = upper.copy(), np.isin(y, column_of(axis).atoms)
    lower[at] = axis.threshold(np.nextafter(y[at], -math.inf))
    return lower, upper


def place_outcomes(axis: Axis, y: Floats) -> Outcomes:
    if isinstance(axis, Scores):
        *places, log_slopes = place_outcomes(axis.column, y)
        lower, upper, middles = map(axis.curve.inverse, places)
        return Outcomes(lower, upper, middles, log_slopes - np.log(axis.curve.slope(middles)))
    lower, upper = interval_of(axis, y)
    widths = np.zeros(len(y))
    if axis.atoms:
        nearest = np.searchsorted(axis.atoms, y).clip(max=len(axis.atoms) - 1)
        widths = np.where(np.take(axis.atoms, nearest) == y, np.take(axis.widths, nearest), 0)
    plain = widths == 0
    widths[plain] = axis.warp.slope(y[plain])
    with np.errstate(invalid="ignore", divide="ignore"):
        middles = np.where(lower == -math.inf, upper - widths / 2, (lower + upper) / 2)
        middles = np.where(upper == math.inf, lower + widths / 2, middles)
        return Outcomes(lower, upper, np.nan_to_num(middles, posinf=0, neginf=0), np.log(widths))
