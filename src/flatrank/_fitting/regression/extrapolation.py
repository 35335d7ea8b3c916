"""How an input's effect goes on past its range, by Bayesian model averaging.

Each model is a curve plus a random walk, fitted to the partial residuals by generalised least
squares. The curve is a line on one scale of the target, in the input or in a bend of it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._core import Floats, special
from ..._distributions.transforms.curve import Curve
from ..robust import mid_levels

# The prior. Each of the bends is toward either end.
POLES = 2.0 ** np.arange(8)  # a logarithm's: the range, over its distance from the pole
RATES = 2.0 ** np.arange(1, 4)  # of an exponential's approach to a plateau, over the range
STRAIGHT, LOGARITHMS, PLATEAUS = 0.65, 0.25, 0.1
POWERS = {1: 0.57, 0.5: 0.2, 0: 0.2}  # of y, as Box and Cox's
OWN_SCALE = 0.03  # the levels' own, which was chosen for the noise and may have steep tails
WALKS = np.geomspace(1e-4, 10, 11)  # a walk's variance over the range, over that of the levels
SETTLING = 0.003, 0.5  # a line that meets a bound stops at such a share of the data's gap from it
ONSET = 0.1  # in ranges: the distance in which a curve takes over from the networks' last level
SIGNAL = 2.0  # the variance of the levels of an input that has an effect, over that of their noise
DRAWS = mid_levels(31)
_REACHES = np.concatenate([[0.02, 0.05], np.geomspace(0.1, 4, 17), [8, 16, 128]])
DISTANCES = np.concatenate([-_REACHES[::-1], [0], _REACHES])  # in ranges, from the nearer end
_SIDES = (DISTANCES > 0).astype(np.intp)


class PartialResiduals(NamedTuple):
    """Their means in some stretches of the input's range."""

    places: Floats  # from 0 to 1
    widths: Floats  # over which their rows are spread
    levels: Floats
    variances: Floats  # of those means


class _Scale(NamedTuple):
    prior: float
    forward: Callable[[Floats], Floats]  # from levels
    inverse: Callable[[Floats], Floats]


class _Posterior(NamedTuple):
    """Equally likely models. Each array has a row for each."""

    curves: Floats  # on the levels' scale: at the two ends, and then at `DISTANCES`
    walked: Floats  # how far the walk has gone at the upper end
    walks: Floats  # its variance over the range
    rises: Floats  # of a straight line beside that walk
    doubts: Floats  # their variances


def extrapolate(
    seen: PartialResiduals, ends: Floats, to_y: Curve | None, inputs: int
) -> tuple[Floats, Floats]:
    """The median and the variance of the level's move from those two ends, at `DISTANCES`."""
    models, reaches = _draw_models(seen, _scales(seen.levels, to_y)), np.abs(DISTANCES)
    span = np.ptp(seen.levels)  # limits the moves, since levels near a bound are steep in y
    edges = models.curves[:, :2].clip(ends - span, ends + span)[:, _SIDES]
    moves = (models.curves[:, 2:] - edges).clip(-3 * span * reaches, 3 * span * reaches)
    # The curves correct the networks' ends, as far as the walk lets the last stretches tell them.
    noises, gaps = seen.variances[[0, -1]], np.abs(seen.places[[0, -1]] - [0, 1])
    trust = (noises / (noises + np.outer(models.walks, gaps)))[:, _SIDES]
    offsets = edges + np.outer(models.walked, _SIDES) - ends[_SIDES]
    moves += trust * offsets * (reaches / ONSET).clip(0, 1)
    # Neither a random walk's own wandering nor the rows' noise is a drift (James and Stein).
    doubt = models.doubts.mean()
    drifts = np.median(moves, axis=0) * max(0, 1 - doubt / (models.rises.mean() ** 2 + 1e-100))
    wandering = models.walks.mean() * reaches + doubt * reaches**2
    variances = wandering + np.mean((moves - drifts) ** 2, axis=0)
    # An effect that is no likelier than none leaves the mixture's middle where it is.
    share = max(0, 2 * _chance_of_an_effect(seen, inputs) - 1)
    return share * drifts, share**2 * variances


def _chance_of_an_effect(seen: PartialResiduals, inputs: int) -> float:
    """From odds of 1 to so many inputs, and the Bayes factor of a normal prior on the levels."""
    precisions, freedom = 1 / seen.variances, len(seen.levels) - 1
    squares = precisions @ (seen.levels - np.average(seen.levels, weights=precisions)) ** 2
    evidence = (squares * SIGNAL / (1 + SIGNAL) - freedom * np.log1p(SIGNAL)) / 2
    return float(special.expit(evidence - np.log(inputs)))


def _draw_models(seen: PartialResiduals, scales: list[_Scale]) -> _Posterior:
    """Fits start + rise * shape on each scale beside each walk, and draws by their likelihoods."""
    places, levels, errors = seen.places, seen.levels, np.sqrt(seen.variances)
    # One basis makes the covariance, diag(variances) + walk * brownian, diagonal for every walk.
    brownian = np.minimum.outer(places, places) - np.diag(seen.widths / 6)  # of its local means
    roots, basis = np.linalg.eigh(brownian / np.outer(errors, errors))
    basis, walks = basis / errors[:, None], WALKS * (levels.var() + seen.variances.min())
    precisions = 1 / (1 + np.outer(walks, roots.clip(0)))  # (walks, stretches)
    # Dividing by a scale's slope brings its residuals back to the levels' (the delta method).
    below, targets, above = (
        np.array([[scale.forward(levels + side * errors)] for scale in scales])
        for side in (-1, 0, 1)
    )
    slopes = ((above - below) / (2 * errors)).clip(1e-30)
    middles = np.take_along_axis(targets, slopes.argmin(axis=2, keepdims=True), 2)
    ones, shapes, targets = (v / slopes @ basis for v in (1, _shapes(places), targets - middles))

    def dot(a: Floats, b: Floats) -> Floats:  # (scales, shapes, walks)
        return np.asarray((a * b) @ precisions.T)

    total = dot(ones, ones)
    mean_shape, mean_target = dot(ones, shapes) / total, dot(ones, targets) / total
    information = (dot(shapes, shapes) - total * mean_shape**2).clip(1e-12 * total)
    rises = (dot(shapes, targets) - total * mean_shape * mean_target) / information
    misfits = dot(targets, targets) - total * mean_target**2 - information * rises**2
    # The restricted likelihood, with the straight line's determinant for every curve.
    volumes = np.log(precisions).sum(axis=1) - np.log(total[0, 0] * information[0, 0])
    priors = np.log(np.outer([scale.prior for scale in scales], _SHAPE_PRIOR))[..., None]
    weights = special.softmax((priors + (volumes - misfits) / 2).ravel(), 0)

    drawn = np.unravel_index(np.searchsorted(weights.cumsum(), DRAWS), misfits.shape)
    start, rise = (mean_target - rises * mean_shape)[drawn][:, None], rises[drawn][:, None]
    scale, shape, walk = drawn
    curves = middles[scale, 0] + start + rise * _SHAPES_OUTSIDE[shape]
    for k in np.unique(scale):
        curves[scale == k] = scales[k].inverse(curves[scale == k])
    left = targets[scale, 0] - start * ones[scale, 0] - rise * shapes[scale, shape]
    walked = walks[walk] * ((left * precisions[walk]) @ (places @ basis))
    return _Posterior(curves, walked, walks[walk], rises[0, 0, walk], 1 / information[0, 0, walk])


def added_variance(widths: Floats, error: float) -> Floats:
    """At `DISTANCES`: a row's standard deviation that grows with the input goes on growing."""
    changes, edges = np.diff(widths), widths[[0, -1]][_SIDES]
    rise, variance = changes.sum(), len(changes) * changes.var(ddof=1) + error**2
    growth = rise * max(0, 1 - variance / (rise**2 + 1e-300)) * DISTANCES
    return np.asarray((edges + growth.clip(0)) ** 2 - edges**2)


def _scales(levels: Floats, to_y: Curve | None) -> list[_Scale]:
    """The levels' own comes first. Roots and logarithms need a y that is positive throughout."""
    scales = [_Scale(OWN_SCALE, np.positive, np.positive)]
    if to_y is None:
        return scales
    y = to_y.at(levels)
    unit, (low, high) = np.abs(y).max() or 1, to_y.values[[0, -1]]
    gaps = y.min() - low, high - y.max()

    def box_cox(power: float) -> _Scale:
        def forward(levels: Floats) -> Floats:
            y = to_y.at(levels) / unit
            return y if power == 1 else y.clip(1e-300) ** power if power else np.log(y.clip(1e-300))

        def inverse(v: Floats) -> Floats:
            y = v if power == 1 else v.clip(0) ** (1 / power) if power else np.exp(v.clip(max=50))
            left = np.geomspace(*SETTLING, len(v) + 2)[1:-1, None] * bool(power)
            with np.errstate(over="ignore"):
                return to_y.inverse((y * unit).clip(low + left * gaps[0], high - left * gaps[1]))

        return _Scale(POWERS[power], forward, inverse)

    return scales + [box_cox(power) for power in POWERS if power == 1 or y.min() > 0]


def _shapes(places: Floats) -> Floats:
    """(shapes, places): each goes from 0 to 1. Past its steep end, a bend goes on straight."""

    def bends(u: Floats) -> Floats:
        return np.vstack([np.log1p(np.outer(POLES, u)), -np.expm1(-np.outer(RATES, u))])

    def bent(u: Floats) -> Floats:
        firsts, rises = bends(np.array([0.1, 1])).T[..., None]
        return np.asarray((bends(u.clip(0)) + firsts / 0.1 * u.clip(max=0)) / rises)

    return np.vstack([places, bent(places), 1 - bent(1 - places)])


_SHAPES_OUTSIDE = _shapes(np.append([0, 1], DISTANCES + _SIDES))
_BEND_PRIOR = np.repeat([LOGARITHMS / len(POLES), PLATEAUS / len(RATES)], [len(POLES), len(RATES)])
_SHAPE_PRIOR = np.concatenate([[STRAIGHT], _BEND_PRIOR / 2, _BEND_PRIOR / 2])
