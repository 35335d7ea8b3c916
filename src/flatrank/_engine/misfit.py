"""How far a generator's draws are from the data, whatever loss trained it."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from .._core import Floats
from .._losses import Criterion, PooledTerm, RankTerm, Term, slice_rank_terms
from .problem import Problem

JUDGED_ROWS = 2048  # and as many pooled draws: their sampling error is about the margin below
SHARP = 0.3  # of the default temperature, so that little is blurred


def poor_distance(n: float) -> float:
    """A rank distance that matters in practice and that chance does not explain."""
    return 0.02 + 1.6 / math.sqrt(n)


class Misfit:
    """The largest gap between the cdf of the observations' ranks and a uniform one.

    With a pool that is about the Kolmogorov-Smirnov distance. With x it sees poor calibration only.
    """

    def __init__(self, problem: Problem) -> None:
        backend, rows, shards = problem.backend, problem.rows, problem.shards
        if shards.all_rows > JUDGED_ROWS:
            count = -(-JUDGED_ROWS * problem.n // shards.all_rows)
            chosen = np.random.default_rng(0).choice(problem.n, count, replace=False)
            rows = rows.take(backend.asarray(chosen, "int64"))
        shards = shards.holding(rows.y.shape[1])
        weights = (
            np.ones(rows.y.shape[1]) if rows.weights is None else backend.to_host(rows.weights)
        )
        total, squares = shards.add_on_host(np.array([weights.sum(), weights @ weights], float))
        self._limit = poor_distance(total**2 / squares) if squares else math.inf
        term: Term = RankTerm(temperature=None, jitter=True)
        draws = problem.draws
        if rows.x is None and rows.noise is None:
            draws = JUDGED_ROWS if problem.pool is None else draws
            term = PooledTerm(temperature=None, jitter=True, k=32)
        criterion = slice_rank_terms(Criterion([1.0], [term]), len(rows.y))
        criterion = criterion.at_scale(
            lambda: SHARP * shards.scale_of(backend, rows) if total else 1
        )
        self._problem = replace(problem, criterion=criterion, rows=rows, draws=draws, shards=shards)

    def if_poor(self, theta: Floats) -> float | None:
        backend = self._problem.backend
        [counts] = self._problem.totals(backend.asarray(theta, self._problem.generator.dtype))
        passed = backend.to_host(counts).cumsum(axis=1)
        if not passed[0, -1] > 0:
            return None
        gaps = passed / passed[:, -1:] - np.linspace(0, 1, passed.shape[1] + 1)[1:]
        distance = float(np.abs(gaps).max())
        return distance if distance > self._limit else None
