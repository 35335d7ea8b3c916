"""Recalibration: uniform out-of-fold PIT values, and point masses as frequent as in the data."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..._core import Floats, special
from ..._distributions.base import quadrature
from ..._distributions.splines import QuantileSplines
from ..._distributions.transforms.column import ColumnTransform, interval_of
from ..._distributions.transforms.curve import IDENTITY, Curve
from ..robust import weighted_quantiles

ANCHORS = np.array([0, 1.1, 2.9, 4.6, 6.9])  # the logits of 0.5, 0.75, 0.95, 0.99 and 0.999
PRIOR_ROWS = 30  # between two anchors, at which their own slope gets half of the say
PINNED = np.array([0.02, 0.1, 0.5, 0.9, 0.98])  # levels at which the rest of y is held in place
MEAN_TOLERANCE = 0.03  # in mean absolute deviations
MOST_LIGHTENING = 0.5  # of the tail's slope in the logits
OPTIMISM = 5.0  # rows' worth, of out-of-fold errors that also chose the model and its shape
POOLED_POINTS = 2**19
TRUSTED_RANGES = 2.0  # of the data, past them, over which the target transform is followed


def calibrate(
    splines: QuantileSplines, y: Floats, weights: Floats, rng: np.random.Generator
) -> QuantileSplines:
    """Out-of-fold splines with their two curves. An interval's PIT value is randomised."""
    lower, upper = interval_of(splines.transform, y)
    low, high = (splines.logits_at(end[:, None])[0][:, 0] for end in (lower, upper))
    share, expit = rng.uniform(1e-9, 1, len(low)), special.expit
    below, above = (share * expit(s * high) + (1 - share) * expit(s * low) for s in (1, -1))
    pit = np.log(below.clip(1e-100)) - np.log(above.clip(1e-100))
    splines = replace(splines, recalibration=_recalibration(pit, weights))
    return replace(splines, correction=_match_atoms(splines, lower, upper, weights, rng))


def straighten_beyond(
    curve: Curve, column: ColumnTransform, least: float, greatest: float
) -> Curve:
    """Far past the data y goes on linearly: a logarithm would blow up what no row pins down."""
    for y, reach in ((least, least - greatest), (greatest, greatest - least)):
        with np.errstate(all="ignore"):
            far, warp = y + reach * TRUSTED_RANGES * np.geomspace(1, 1e6, 35), column.warp
            bent = column.threshold(far[:1]) + warp.forward(far) - warp.forward(far[:1])
            straight = bent[0] + (far - far[0]) * warp.slope(far[:1])
            if np.isfinite([bent, straight]).all() and np.ptp(straight) > 2 * np.ptp(bent):
                inner = curve.values[(curve.values - bent[0]) * np.sign(reach) < -1e-9]
                inner = np.append(inner, bent[0] - np.sign(reach)) if not len(inner) else inner
                inputs = curve.inverse(np.append(inner, straight))
                curve = Curve(np.sort(inputs), np.sort(np.append(inner, bent)))
    return curve


def match_mean(splines: QuantileSplines, y: Floats, weights: Floats, sign: int) -> Curve:
    """The recalibration, with that side's tail lighter if the rows' means are beyond the data's.

    Under a logarithm, a tail that is a little too heavy for the quantiles to show decides the mean.
    """
    curve, (logits, masses) = splines.recalibration, quadrature(48)
    mean = np.average(y, weights=weights)
    most = sign * mean + MEAN_TOLERANCE * np.average(np.abs(y - mean), weights=weights)
    excess = sign * (sign * (curve.values - curve.at(2 * sign * ANCHORS[1:2]))).clip(0)

    def lightened(share: float) -> Curve:
        return Curve(curve.inputs, curve.values - share * excess)

    def overshoot(share: float) -> float:
        means = replace(splines, recalibration=lightened(share)).quantile(logits[None]) @ masses
        return float(sign * np.average(means, weights=weights) - most)

    with np.errstate(all="ignore"):
        if not 0 < overshoot(0) < math.inf or overshoot(MOST_LIGHTENING) > 0.8 * overshoot(0):
            return curve
        if overshoot(MOST_LIGHTENING) >= 0:
            return lightened(MOST_LIGHTENING)
        from scipy.optimize import brentq

        return lightened(brentq(overshoot, 0, MOST_LIGHTENING, xtol=0.02))


def _match_atoms(
    splines: QuantileSplines,
    lower: Floats,
    upper: Floats,
    weights: Floats,
    rng: np.random.Generator,
) -> Curve:
    """Moves the atoms' edges to where the rows' mean cdf is the data's. Knots are too coarse."""
    column = splines.transform.column
    bounds = np.array([np.ceil(column.lower), np.floor(column.upper)])
    # A whole number at a bound takes all of the tail beyond it.
    atoms = np.append(column.atoms, bounds[np.isfinite(bounds) & column.rounded])
    if not len(atoms):
        return IDENTITY
    order, points = upper.argsort(), min(1000, POOLED_POINTS // len(upper))
    ordered, passed = upper[order], np.append(0, weights[order].cumsum()) / weights.sum()
    pins = weighted_quantiles(
        ordered, weights[order], PINNED[PINNED * PINNED[::-1] * len(upper) > 10]
    )
    edges = np.unique(np.concatenate([*interval_of(splines.transform, atoms), pins]))
    # An interval lies below its upper end. Of points that tie, as rounded ones do, half lie below.
    before, through = (np.searchsorted(ordered, edges, side) for side in ("left", "right"))
    ties = np.append(0, (weights * (lower == upper))[order].cumsum()) / weights.sum()
    levels, firsts = np.unique(
        passed[through] - (ties[through] - ties[before]) / 2, return_index=True
    )
    inside = (levels > 0) & (levels < 1 - 1e-12) & np.isfinite(edges[firsts])
    if not inside.any():
        return IDENTITY
    strata = (np.arange(points) + rng.uniform(1e-9, 1, (len(upper), 1))) / points
    pooled = splines.spline(special.logit(strata)).ravel()
    order = pooled.argsort()
    quantiles = weighted_quantiles(pooled[order], weights[order // points], levels[inside])
    quantiles, distinct = np.unique(quantiles, return_index=True)
    edges = edges[firsts][inside][distinct]
    return Curve(*(np.concatenate([v[:1] - 1, v, v[-1:] + 1]) for v in (quantiles, edges)))


def _recalibration(pit: Floats, weights: Floats) -> Curve:
    """Through the quantiles of the PIT values' logits, and smoothed where few rows lie."""
    n = weights.sum() ** 2 / (weights @ weights)
    upper = ANCHORS[max(math.log(n / 3), ANCHORS[1]) >= ANCHORS]
    anchors, order = np.append(-upper[:0:-1], upper), pit.argsort()
    quantiles = weighted_quantiles(pit[order], weights[order], special.expit(anchors))
    slopes = np.log((np.diff(quantiles) / np.diff(anchors)).clip(0.1, 20))
    rows = n * np.diff(special.expit(anchors))
    overall = rows @ slopes / rows.sum()
    slopes = np.exp(
        (rows * slopes + PRIOR_ROWS * overall) / (rows + PRIOR_ROWS) + OPTIMISM / (n + 5)
    )
    # Past the data a tail is a normal one, so that a mean exists under a logarithm too.
    last = max(math.log(n), upper[-1] + 1)
    far = last * np.geomspace(1, 40, 30)
    rises = np.diff([upper[-1], *(2 * np.sqrt(far * last) - last)])
    steps = np.concatenate([slopes[0] * rises[::-1], slopes * np.diff(anchors), slopes[-1] * rises])
    values, middle = np.append(0, steps.cumsum()), len(steps) // 2
    values += quantiles[len(quantiles) // 2] * n / (n + PRIOR_ROWS) - values[middle]
    return Curve(np.concatenate([-far[::-1], anchors, far]), values)
