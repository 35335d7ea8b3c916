"""Forecast combination: weights on the base forecasts and on past errors, for each step ahead.

Neighbouring origins share their future, so a far step has little evidence of its own. Each step's
weights therefore start from the nearer step's, and move only as far as blocks of time bear out.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, Indices
from ..._distributions.forecast.predictive import StepWeights, hat_basis
from ..ridge import Ridge, solve_ridge
from ..rows import FOLDS

ROW_PENALTIES = np.array([np.inf, *np.geomspace(10, 1e-4, 11)])
HUBER = 1.5  # spreads, beyond which an error counts by its size and not its square
FARTHEST_ERROR = 30.0  # spreads, that an error counts for in fitting them
PRIOR_ORIGINS = 30.0  # independent ones, at which a step's own spread gets half of the say
NEAR = 0.5  # standard errors, within which a penalty is as good as the best


def _hats(steps: Indices) -> Floats:
    return hat_basis(steps, 1 + round(np.log2(steps.max())))


def fit_centre(terms: Floats, misses: Floats, steps: Indices, blocks: Indices) -> StepWeights:
    """Both are in spreads. A robust ridge regression at each knot."""
    weights, by_knot = np.zeros(len(terms)), []
    for hat in _hats(steps):
        rows = np.flatnonzero(hat)
        if len(np.unique(blocks[rows] % FOLDS)) > 1:
            left = misses[rows] - weights @ terms[:, rows]
            weights = weights + _change(terms[:, rows], left, hat[rows], blocks[rows])
        by_knot.append(weights)
    return StepWeights(np.array(by_knot))


def _change(terms: Floats, misses: Floats, hat: Floats, blocks: Indices) -> Floats:
    """With the largest penalty whose held-out error is near the least, given the blocks' spread."""
    left, folds = misses, blocks % FOLDS
    for _ in range(4):  # Huber's weights
        shares = hat / np.maximum(np.abs(left) / (HUBER * np.abs(left).mean() + 1e-300), 1)
        shares /= shares.sum()
        gram, moment = terms * shares @ terms.T, terms @ (shares * misses)
        left = misses - solve_ridge(gram, moment, ROW_PENALTIES[-2]) @ terms
    losses = np.empty((len(ROW_PENALTIES), len(misses)))
    for held in (folds == fold for fold in np.unique(folds)):
        design, weighted = terms[:, held], terms[:, held] * shares[held]
        path = Ridge(gram - weighted @ design.T, ROW_PENALTIES).solve(
            moment - weighted @ misses[held]
        )
        losses[:, held] = hat[held] * np.abs(misses[held] - path @ design)
    codes = np.unique(blocks, return_inverse=True)[1]
    by_block = np.array([np.bincount(codes, row) for row in losses])
    best = by_block[by_block.sum(axis=1).argmin()]
    excess = (by_block - best).sum(axis=1)
    # A gain in a few blocks is no luck if it dwarfs how much blocks otherwise differ.
    usual = 2 * np.median(np.abs(best - np.median(best)))
    errors = (by_block - best).std(axis=1, ddof=1).clip(max=usual) * np.sqrt(len(best))
    if excess[0] <= errors[0]:
        return np.zeros(len(terms))
    shrinkage = 1 - (errors[0] / excess[0]) ** 2  # James and Stein's
    return shrinkage * Ridge(gram, ROW_PENALTIES).solve(moment)[np.argmax(excess <= NEAR * errors)]


def fit_mixture(chances: Floats, happened: NDArray[np.bool_], steps: Indices) -> StepWeights:
    """The likeliest linear pool of some estimates (count, rows) of an event's chance, by EM."""
    likelihoods, by_knot = np.where(happened, chances, 1 - chances) + 1e-9, []
    for hat in _hats(steps):
        weights = np.full(len(chances), 1 / len(chances))
        near, shares = likelihoods[:, hat > 0], hat[hat > 0]
        for _ in range(50):
            weights = weights * (near @ (shares / (weights @ near))) + 0.1  # and a little prior
            weights /= weights.sum()
        by_knot.append(weights)
    return StepWeights(np.array(by_knot))


def fit_spread(terms: Floats, misses: Floats, steps: Indices, origins: int) -> StepWeights:
    """A regression for the log of the errors' mean size. The first term is 1."""
    weights, by_knot = np.zeros(len(terms)), []
    weights[0] = np.log(np.abs(misses[steps == steps.min()]).mean() + 1e-9)
    for knot, hat in enumerate(_hats(steps)):
        rows, start = np.flatnonzero(hat), weights
        design, shares = terms[:, rows], hat[rows] / max(hat.sum(), 1e-9)
        penalty = np.full(len(terms), PRIOR_ORIGINS / min(origins / 2**knot, max(hat.sum(), 1e-9)))
        penalty[1:] *= 0.2  # these terms vary by much less than 1
        for _ in range(8):  # Fisher scoring, for Laplace errors
            sizes = np.minimum(np.abs(misses[rows]) * np.exp(-weights @ design), FARTHEST_ERROR)
            slope = design @ (shares * (sizes - 1)) - penalty * (weights - start)
            move = solve_ridge(design * shares @ design.T, slope, penalty)
            weights = weights + move / max(1, np.abs(move).max())
        by_knot.append(weights)
    return StepWeights(np.array(by_knot))
