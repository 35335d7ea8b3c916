"""Making a model's held-out ranks flat, and its point masses as frequent as in the data."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..._core import Floats
from ..._transforms import Axis, Column, Curve, column_of, interval_of, weighted_quantiles
from .laws import UNCHANGED, Laws

ANCHORS = np.array([0, 1.1, 2.9, 4.6, 6.9])  # the logits of 0.5, 0.75, 0.95, 0.99 and 0.999
PRIOR_ROWS = 30  # between two anchors, at which their own slope gets half of the say
PINNED = np.array([0.02, 0.1, 0.5, 0.9, 0.98])  # levels at which the rest of y is held in place
POOLED_POINTS = 2**19
TRUSTED_RANGES = 2.0  # of the data, past them, over which the axis is followed


def calibrate(
    knots: Floats, axis: Axis, y: Floats, weights: Floats, rng: np.random.Generator
) -> tuple[Curve, Curve]:
    """The `Laws`' two curves, from the knots and the outcomes of held-out rows."""
    from scipy.special import expit

    laws, (lower, upper) = Laws(knots, axis, UNCHANGED, UNCHANGED), interval_of(axis, y)
    low, high = (laws.logits_at(end[:, None])[0][:, 0] for end in (lower, upper))
    share = rng.uniform(1e-9, 1, len(low))  # of the way through an interval
    below, above = (share * expit(s * high) + (1 - share) * expit(s * low) for s in (1, -1))
    ranks = _flatten_ranks(np.log(below.clip(1e-100)) - np.log(above.clip(1e-100)), weights)
    return ranks, _match_atoms(replace(laws, ranks=ranks), lower, upper, weights, rng)


def straighten_beyond(edges: Curve, axis: Column, least: float, greatest: float) -> Curve:
    """Far past the data y goes on linearly: a logarithmic axis would blow up what no row pins."""
    for y, reach in ((least, least - greatest), (greatest, greatest - least)):
        with np.errstate(all="ignore"):
            far = y + reach * TRUSTED_RANGES * np.geomspace(1, 1e6, 35)
            bent = axis.threshold(far[:1]) + axis.warp.forward(far) - axis.warp.forward(far[:1])
            straight = bent[0] + (far - far[0]) * axis.warp.slope(far[:1])
            if np.isfinite([bent, straight]).all() and np.ptp(straight) > 2 * np.ptp(bent):
                inner = edges.values[(edges.values - bent[0]) * np.sign(reach) < -1e-9]
                inner = np.append(inner, bent[0] - np.sign(reach)) if not len(inner) else inner
                inputs = edges.inverse(np.append(inner, straight))
                edges = Curve(np.sort(inputs), np.sort(np.append(inner, bent)))
    return edges


def _match_atoms(
    laws: Laws, lower: Floats, upper: Floats, weights: Floats, rng: np.random.Generator
) -> Curve:
    """Moves the atoms' edges to where the rows' mean cdf is the data's. Knots are too coarse."""
    from scipy.special import logit

    axis, column = laws.axis, column_of(laws.axis)
    bounds = np.array([np.ceil(column.lower), np.floor(column.upper)])
    # A whole number at a bound takes all of the tail beyond it.
    atoms = np.append(column.atoms, bounds[np.isfinite(bounds) & column.rounded])
    if not len(atoms):
        return UNCHANGED
    order, points = upper.argsort(), min(1000, POOLED_POINTS // len(upper))
    ordered, passed = upper[order], np.append(0, weights[order].cumsum()) / weights.sum()
    pins = weighted_quantiles(
        ordered, weights[order], PINNED[PINNED * PINNED[::-1] * len(upper) > 10]
    )
    edges = np.unique(np.concatenate([*interval_of(axis, atoms), pins]))
    # An interval lies below its upper end. Of points that tie, as rounded ones do, half lie below.
    before, through = (np.searchsorted(ordered, edges, side) for side in ("left", "right"))
    ties = np.append(0, (weights * (lower == upper))[order].cumsum()) / weights.sum()
    levels = passed[through] - (ties[through] - ties[before]) / 2
    levels, firsts = np.unique(levels, return_index=True)
    inside = (levels > 0) & (levels < 1 - 1e-12) & np.isfinite(edges[firsts])
    if not inside.any():
        return UNCHANGED
    strata = (np.arange(points) + rng.uniform(1e-9, 1, (len(upper), 1))) / points
    pooled = laws.head_values(logit(strata)).ravel()
    order = pooled.argsort()
    found = weighted_quantiles(pooled[order], weights[order // points], levels[inside])
    found, distinct = np.unique(found, return_index=True)
    edges = edges[firsts][inside][distinct]
    return Curve(*(np.concatenate([own[:1] - 1, own, own[-1:] + 1]) for own in (found, edges)))


def _flatten_ranks(ranks: Floats, weights: Floats) -> Curve:
    """The ranks are logits. The curve goes through their quantiles, smoothed where few rows lie."""
    from scipy.special import expit

    n = weights.sum() ** 2 / (weights @ weights)
    reach = max(math.log(n / 3), ANCHORS[1])
    upper = ANCHORS[reach >= ANCHORS]
    anchors, order = np.append(-upper[:0:-1], upper), ranks.argsort()
    found = weighted_quantiles(ranks[order], weights[order], expit(anchors))
    slopes = np.log((np.diff(found) / np.diff(anchors)).clip(0.1, 20))
    rows = n * np.diff(expit(anchors))
    overall = rows @ slopes / rows.sum()
    slopes = np.exp((rows * slopes + PRIOR_ROWS * overall) / (rows + PRIOR_ROWS))
    # Past the data a tail is a normal one, so that a mean exists on a logarithmic axis too.
    last = max(math.log(n), upper[-1] + 1)
    far = last * np.geomspace(1, 40, 30)
    rises = np.diff([upper[-1], *(2 * np.sqrt(far * last) - last)])
    steps = np.concatenate([slopes[0] * rises[::-1], slopes * np.diff(anchors), slopes[-1] * rises])
    values, middle = np.append(0, steps.cumsum()), len(steps) // 2
    values += found[len(found) // 2] * n / (n + PRIOR_ROWS) - values[middle]
    return Curve(np.concatenate([-far[::-1], anchors, far]), values)
