"""A forecast's centre and spread: weights on the guesses and on past errors, for each step ahead.

Neighbouring origins share their future, so a far step has little evidence of its own. Each step's
weights therefore start from the nearer step's, and move only as far as blocks of time bear out.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, Record, checked_array, require

PENALTIES = np.array([np.inf, *np.geomspace(10, 1e-4, 11)])  # for each row
HUBER = 1.5  # spreads, beyond which a miss counts by its size and not its square
FARTHEST = 30.0  # spreads, that a miss counts for in fitting them
PRIOR_ROWS = 30.0  # independent ones, at which a step's own spread gets half of the say
NEAR = 0.5  # standard errors, within which a penalty is as good as the best
Index = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class ByStep:
    """Weights at the steps 1, 2, 4, ..., which are linear in the step's log between those."""

    weights: Floats  # (knots, terms)

    def __call__(self, terms: Floats, steps: Index) -> Floats:
        return np.asarray((self.weights @ terms * _hats(steps, len(self.weights))).sum(axis=0))

    @classmethod
    def from_record(cls, record: Record, terms: int) -> ByStep:
        require(len(record["weights"]))
        return cls(checked_array(record["weights"], len(record["weights"]), terms))


def _hats(steps: Index, knots: int) -> Floats:
    places = np.log2(steps).clip(max=knots - 1)
    return np.asarray((1 - np.abs(places - np.arange(knots)[:, None])).clip(0))


def _knots(steps: Index) -> Floats:
    return _hats(steps, 1 + round(np.log2(steps.max())))


def fit_centre(terms: Floats, misses: Floats, steps: Index, blocks: Index, folds: Index) -> ByStep:
    """Both are in spreads. A robust ridge regression at each knot."""
    weights, found = np.zeros(len(terms)), []
    for hat in _knots(steps):
        rows = np.flatnonzero(hat)
        own, left = terms[:, rows], misses[rows] - weights @ terms[:, rows]
        if len(np.unique(folds[rows])) > 1:
            weights = weights + _move(own, left, hat[rows], blocks[rows], folds[rows])
        found.append(weights)
    return ByStep(np.array(found))


def _move(terms: Floats, misses: Floats, hat: Floats, blocks: Index, folds: Index) -> Floats:
    """With the largest penalty whose held-out error is near the least, given the blocks' spread."""
    eye, left = np.eye(len(terms)), misses
    for _ in range(4):  # Huber's weights
        shares = hat / np.maximum(np.abs(left) / (HUBER * np.abs(left).mean() + 1e-300), 1)
        shares /= shares.sum()
        gram, moment = terms * shares @ terms.T, terms @ (shares * misses)
        left = misses - np.linalg.solve(gram + PENALTIES[-2] * eye, moment) @ terms

    def solve(gram: Floats, moment: Floats) -> Floats:
        values, vectors = np.linalg.eigh(gram)
        return np.asarray(moment @ vectors / (values.clip(0) + PENALTIES[:, None]) @ vectors.T)

    losses = np.empty((len(PENALTIES), len(misses)))
    for held in (folds == fold for fold in np.unique(folds)):
        own, weighted = terms[:, held], terms[:, held] * shares[held]
        moves = solve(gram - weighted @ own.T, moment - weighted @ misses[held])
        losses[:, held] = hat[held] * np.abs(misses[held] - moves @ own)
    codes = np.unique(blocks, return_inverse=True)[1]
    by_block = np.array([np.bincount(codes, own) for own in losses])
    best = by_block[by_block.sum(axis=1).argmin()]
    excess = (by_block - best).sum(axis=1)
    # A gain in a few blocks is no luck if it dwarfs how much blocks otherwise differ.
    usual = 2 * np.median(np.abs(best - np.median(best)))
    errors = (by_block - best).std(axis=1, ddof=1).clip(max=usual) * np.sqrt(len(best))
    if excess[0] <= errors[0]:
        return np.zeros(len(terms))
    kept = 1 - (errors[0] / excess[0]) ** 2  # as James and Stein shrink
    return np.asarray(kept * solve(gram, moment)[np.argmax(excess <= NEAR * errors)])


def fit_mixture(chances: Floats, happened: NDArray[np.bool_], steps: Index) -> ByStep:
    """The likeliest weighted mean of some guesses at an event's chance, by EM."""
    likelihoods, found = np.where(happened, chances, 1 - chances) + 1e-9, []
    for hat in _knots(steps):
        weights = np.full(len(chances), 1 / len(chances))
        own, shares = likelihoods[:, hat > 0], hat[hat > 0]
        for _ in range(50):
            weights = weights * (own @ (shares / (weights @ own))) + 0.1  # and a little prior
            weights /= weights.sum()
        found.append(weights)
    return ByStep(np.array(found))


def fit_spread(terms: Floats, misses: Floats, steps: Index, length: int) -> ByStep:
    """For the log of the misses' mean size, from `length` values. The first term is 1."""
    weights, found = np.zeros(len(terms)), []
    weights[0] = np.log(np.abs(misses[steps == steps.min()]).mean() + 1e-9)
    for knot, hat in enumerate(_knots(steps)):
        rows, start = np.flatnonzero(hat), weights
        own, shares = terms[:, rows], hat[rows] / max(hat.sum(), 1e-9)
        penalty = np.full(len(terms), PRIOR_ROWS / min(length / 2**knot, max(hat.sum(), 1e-9)))
        penalty[1:] *= 0.2  # these terms vary by much less than 1
        for _ in range(8):  # Fisher's scoring, for Laplace's law
            sizes = np.minimum(np.abs(misses[rows]) * np.exp(-weights @ own), FARTHEST)
            slope = own @ (shares * (sizes - 1)) - penalty * (weights - start)
            move = np.linalg.solve(own * shares @ own.T + np.diag(penalty), slope)
            weights = weights + move / max(1, np.abs(move).max())
        found.append(weights)
    return ByStep(np.array(found))
