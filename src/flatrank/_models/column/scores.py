"""One column's law as an axis of normal scores, small and quick enough for a thousand columns."""

from __future__ import annotations

import numpy as np

from ..._core import Floats
from ..._transforms import FARTHEST, Curve, Scores, Values, Warp, candidate_axes
from ..unconditional.marginal import fit_tails
from ..unconditional.rising import rising_start
from .fitting import fit_rest
from .law import quantile_curve

GRID_POINTS = 4096
BEND = 0.05  # the change in the log of the slope between two points that are kept
# Where normal scores bend, although logits run straight.
OUTER_LOGITS = np.append(np.arange(3.0, 12, 0.5), np.arange(12, 40, 2))


def fit_scores(found: Values, bounds: tuple[float, float], rng: np.random.Generator) -> Scores:
    """The one-column model as it is before its last polish."""
    from scipy.special import expit, ndtri

    shares = found.weights / found.weights.sum()
    if found.is_atom.all():
        axis, ends = candidate_axes(found, bounds)[0], np.array([0.0, 1])
        return Scores(axis, Curve(ends + ndtri(shares[0]) - axis.widths[0], ends))
    column, sample = fit_rest(found, bounds, rng)
    rest = _fit_quantiles(column.warp.forward(sample).clip(-FARTHEST, FARTHEST))
    rest = _reined_in(rest, column.warp, sample)
    atoms, masses = found.values[found.is_atom], shares[found.is_atom]
    positions = column.warp.forward(atoms).clip(*rest.at(np.array([-12.0, 12])))
    # Each atom has a gap of width 1, whose two ends are points of the curve.
    logits, places, count = rest.inputs, rest.values, np.arange(len(atoms))
    passed = np.concatenate([np.searchsorted(positions, places), count, count + 1])
    logits = np.concatenate([logits, *[rest.inverse(positions)] * 2])
    t = np.concatenate([places, positions, positions]) + passed
    below = np.append(0, masses.cumsum())[passed] + (1 - masses.sum()) * expit(logits)
    above = np.append(masses[::-1].cumsum()[::-1], 0)[passed] + (1 - masses.sum()) * expit(-logits)
    order = t.argsort()
    z, t = np.where(below < above, ndtri(below), -ndtri(above))[order], t[order]
    rises = np.append(True, (z[1:] > np.maximum.accumulate(z)[:-1] + 1e-9) & (np.diff(t) > 0))
    column = column.with_gaps(
        atoms, positions, np.ones(len(atoms)), *found.is_atom[[0, -1]].tolist()
    )
    return Scores(column, Curve(z[rises], t[rises]))


def _reined_in(curve: Curve, warp: Warp, sample: Floats) -> Curve:
    """Past the data it is at most exponential, as the columns after it go on from where it ends."""
    logits = np.union1d(curve.inputs, np.append(-OUTER_LOGITS, OUTER_LOGITS))
    reach = (sample[-1] - sample[0]) / 3 * np.logaddexp(0, [-logits, logits] - np.log(len(sample)))
    least, most = warp.forward(sample[0] - reach[0]), warp.forward(sample[-1] + reach[1])
    return Curve(logits, curve.at(logits).clip(least, most) + 1e-9 * logits)


def _fit_quantiles(ordered: Floats) -> Curve:
    """From logits."""
    from scipy.special import ndtri

    tails = fit_tails(ordered)
    net, theta = rising_start(ordered, min(tail.share for tail in tails), None)
    noise = ndtri((np.arange(GRID_POINTS) + 0.5) / GRID_POINTS)
    curve = quantile_curve(np.sort(net(theta, noise[:, None], backend="cpu")[:, 0]), tails, 1)
    slopes = np.log((np.diff(curve.values) / np.diff(curve.inputs)).clip(1e-300))
    turned = (np.abs(np.diff(slopes)) + np.diff(curve.inputs)[1:] / 4).cumsum() // BEND
    kept = np.concatenate([[True], np.diff(turned, prepend=0) > 0, [True]])
    return Curve(curve.inputs[kept], curve.values[kept] + 1e-9 * curve.inputs[kept])
