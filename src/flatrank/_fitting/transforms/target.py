"""The target transforms among which a regression chooses, and where they put its outcomes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._core import Floats, robust_scale, special
from ..._distributions.transforms.column import (
    ColumnTransform,
    NormalScores,
    TargetTransform,
    interval_of,
)
from ..._distributions.transforms.warp import Warp
from ..robust import mid_levels, middle_of, weighted_quantiles
from .point_masses import Tally

SUMMARY = mid_levels(2000)
SOFTNESS = (0.03, 0.4, 2.0, 100.0)  # in spreads: how far from a bound the transform is logarithmic
TAIL_KNEES = ((math.inf, 2.0), (math.inf, 0.7), (2.0, 2.0), (0.7, 0.7))  # where its tails turn so
MARGIN = 0.3  # in spreads, from the outermost other value to an atom beyond it


class Outcomes(NamedTuple):
    """Each is a point of t, or is known only to lie in an interval."""

    lower: Floats  # infinite for all that lies beyond the transform's last value
    upper: Floats
    middles: Floats  # finite
    log_slopes: Floats  # of t in y; for an interval, its log width


def with_atoms(
    column: ColumnTransform, atoms: Floats, positions: Floats, widths: Floats, closed: Sequence[Any]
) -> ColumnTransform:
    """`closed` is whether the atoms include the least value, and the greatest."""
    parts = (tuple(part.tolist()) for part in (atoms, positions, widths))
    named: Any = dict(zip(("atoms", "positions", "widths"), parts, strict=True))
    return replace(column, **named, closed_below=bool(closed[0]), closed_above=bool(closed[1]))


def candidate_transforms(tally: Tally, bounds: tuple[float, float]) -> list[ColumnTransform]:
    """From linear to logarithmic. y's skew may come from x alone, so the fit has to choose."""
    is_atom = tally.is_atom
    if not tally.whole:  # a bound that is touched has mass, and no other has
        is_atom = is_atom | np.isin(tally.values, bounds)
        is_atom |= np.count_nonzero(~is_atom) == 1
    tally = tally._replace(is_atom=is_atom)
    if is_atom.all():
        return [_of_atoms_alone(tally, bounds)]
    rest = weighted_quantiles(tally.values[~is_atom], tally.weights[~is_atom], SUMMARY)
    spread, centre = robust_scale(np, rest[None]), middle_of(rest)
    # As in log(1 + y), so that the values between a touched bound and the next one have a place.
    nearest = np.abs(tally.values[~is_atom][[0, -1]] - bounds)
    steps = (
        1 if tally.whole else np.minimum(3 * nearest, spread / 30) * np.isin(bounds, tally.values)
    )
    edges, warps = (np.array(bounds) + np.array([-1, 1]) * steps).tolist(), []
    for softness in SOFTNESS if np.isfinite(bounds).any() else SOFTNESS[:1]:
        warp = Warp(centre, softness * spread, *edges)
        t = warp.forward(rest)
        warps.append(replace(warp, middle=float(np.median(t)), spread=robust_scale(np, t[None])))
    warps += [replace(warps[0], lower_knee=low, upper_knee=high) for low, high in TAIL_KNEES]
    return [_with_intervals(warp, tally, rest, bounds) for warp in warps]


def _of_atoms_alone(tally: Tally, bounds: tuple[float, float]) -> ColumnTransform:
    """Each has its interval of normal scores."""
    shares = tally.weights / tally.weights.sum()
    levels = np.array([shares[0] / 4, *shares.cumsum()[:-1], 1 - shares[-1] / 4])
    widths = np.diff(special.ndtri(levels.clip(1e-15, 1 - 1e-15))).clip(1e-9)
    support = ColumnTransform(Warp(), *bounds, tally.whole, tally.rounded)
    return with_atoms(support, tally.values, np.zeros(len(shares)), widths, (True, True))


def _with_intervals(
    warp: Warp, tally: Tally, rest: Floats, bounds: tuple[float, float]
) -> ColumnTransform:
    """Each atom gets an interval in which it is as dense as the values around it."""
    atoms, others = tally.values[tally.is_atom], tally.values[~tally.is_atom]
    shares = tally.weights / tally.weights.sum()
    reach = warp.forward(others[[0, -1]]) + np.array([-MARGIN, MARGIN])
    # An atom's width in normal scores, times the warp's slope in the other values' scores.
    through, mass = shares.cumsum()[tally.is_atom], shares[tally.is_atom]
    ends = np.array([np.maximum(through - mass, mass / 4), np.minimum(through, 1 - mass / 4)])
    scores = special.ndtri(np.searchsorted(rest, atoms) / len(rest)).clip(-2, 2)
    below, above = np.interp(
        special.ndtr([scores - 0.5, scores + 0.5]), SUMMARY, warp.forward(rest)
    )
    widths = (np.diff(special.ndtri(ends), axis=0)[0] * (above - below).clip(0.1, 3)).clip(1e-9)
    closed = (atoms < others[0]).any(), (atoms > others[-1]).any()
    support = ColumnTransform(warp, *bounds, tally.whole, tally.rounded)
    return with_atoms(support, atoms, warp.forward(atoms).clip(*reach), widths, closed)


def place_outcomes(transform: TargetTransform, y: Floats) -> Outcomes:
    if isinstance(transform, NormalScores):
        *places, log_slopes = place_outcomes(transform.column, y)
        lower, upper, middles = map(transform.curve.inverse, places)
        return Outcomes(lower, upper, middles, log_slopes - np.log(transform.curve.slope(middles)))
    (lower, upper), atoms, widths = interval_of(transform, y), transform.atoms, np.zeros(len(y))
    if atoms:
        nearest = np.searchsorted(atoms, y).clip(max=len(atoms) - 1)
        widths = np.where(np.take(atoms, nearest) == y, np.take(transform.widths, nearest), 0)
    plain = widths == 0
    widths[plain] = transform.warp.slope(y[plain])
    with np.errstate(invalid="ignore", divide="ignore"):
        middles = np.where(lower == -math.inf, upper - widths / 2, (lower + upper) / 2)
        middles = np.where(upper == math.inf, lower + widths / 2, middles)
        return Outcomes(lower, upper, np.nan_to_num(middles, posinf=0, neginf=0), np.log(widths))
