"""Cross-validation of an objective's rows, and the coverage of those that are held out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._core import Floats, Indices
from .misfit import fresh_draws, round_to_ties
from .problem import Problem, derive_key

FOLDS = 5
ENOUGH_HELD = 300  # rows: later folds are not run
LEAST_ROWS = 2 * FOLDS  # on each MPI rank
COVERAGE, DRAWS = 0.9, 39  # a new value lies between the 2nd and the 38th with that chance
MOST_ROWS = 4096  # of a fold, on which its coverage is measured


class Fold(NamedTuple):
    training: Problem
    held_out: Problem


def make_folds(problem: Problem) -> list[Fold]:
    """Empty if there are too few rows."""
    backend, shards, weights = problem.backend, problem.shards, problem.rows.weights

    def part(rows: Indices, index: int) -> Problem:
        return replace(
            problem,
            rows=problem.rows.take(backend.asarray(np.sort(rows), "int64")),
            key=derive_key(problem.key, index),
            shards=shards.holding(len(rows)),
        )

    with backend.active():
        rows = np.arange(problem.n) if weights is None else np.flatnonzero(backend.to_host(weights))
        if shards.largest(-len(rows)) > -LEAST_ROWS:
            return []
        count = min(FOLDS, -(-ENOUGH_HELD * FOLDS // shards.holding(len(rows)).all_rows))
        held = np.array_split(np.random.default_rng(0).permutation(rows), FOLDS)[:count]
        return [
            Fold(part(np.setdiff1d(rows, own), 2 * index), part(own, 2 * index + 1))
            for index, own in enumerate(held)
        ]


def coverage_and_width(folds: Sequence[Fold], thetas: Sequence[Floats]) -> tuple[float, float]:
    """Of the held-out rows' central intervals, each fold's at its own theta.

    The width is a geometric mean over y's columns, so that their units cancel in a ratio.
    """
    totals = sum(_totals(fold.held_out, theta) for fold, theta in zip(folds, thetas, strict=True))
    weight, covered, *widths = folds[0].held_out.shards.add_on_host(np.asarray(totals))
    return covered / weight, float(np.exp(np.log(np.maximum(widths, 1e-300) / weight).mean()))


def _totals(problem: Problem, theta: Floats) -> Floats:
    """The rows' weight, the weight that is covered, and each column's weighted widths."""
    backend = problem.backend
    with backend.active():
        rows = problem.rows.take(slice(0, None, -(-problem.n // MOST_ROWS)))
        y, x = (backend.to_host(own).astype(np.float64) for own in (rows.y, rows.x))
        weights = np.ones(y.shape[1]) if rows.weights is None else backend.to_host(rows.weights)
        draws = fresh_draws(problem, theta, x, DRAWS, np.random.default_rng(0))
    ends = np.sort(draws)[..., [1, -2]]
    widths = np.diff(ends)[..., 0] @ weights
    for own, observed in zip(ends, y, strict=True):
        round_to_ties(own, observed)
    is_covered = (ends[..., 0] <= y) & (y <= ends[..., 1])
    return np.array([weights.sum(), is_covered.mean(axis=0) @ weights, *widths])
