"""How far a generator's draws are from the data, whatever loss trained it."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from .._core import Floats
from .._losses import Batch, Criterion, PooledTerm, RankTerm, Term, slice_rank_terms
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
        weights = np.ones(problem.n) if rows.weights is None else backend.to_host(rows.weights)
        weights = weights.astype(float)
        fractions = np.count_nonzero(weights * rows.form.weight_unit % 1)
        sums = np.array([weights.sum(), weights @ weights, fractions])
        total, squares, fractions = shards.add_on_host(sums)
        # Whole numbers are counts. Other weights are worth fewer rows, the more uneven they are.
        n = total**2 / squares if fractions else total * rows.form.weight_unit
        self._limit = poor_distance(min(n, JUDGED_ROWS))
        if rows.weights is not None or shards.all_rows > JUDGED_ROWS:
            rows = _drawn_by_weight(problem, weights, JUDGED_ROWS / total)
        shards = shards.holding(rows.y.shape[1])
        term: Term = RankTerm(temperature=None, jitter=True)
        draws = problem.draws
        if rows.x is None and rows.noise is None:
            draws = JUDGED_ROWS if problem.pool is None else draws
            term = PooledTerm(temperature=None, jitter=True, k=32)
        criterion = slice_rank_terms(Criterion([1.0], [term]), len(rows.y))
        criterion = criterion.at_scale(lambda: SHARP * shards.scale_of(backend, rows))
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


def _drawn_by_weight(problem: Problem, weights: Floats, rate: float) -> Batch:
    """`rate` rows for each unit of weight, so that a heavy row has many draws and jitters."""
    order = np.random.default_rng(0).permutation(problem.n)
    passed, share = weights[order].cumsum(), rate * weights.sum()
    count = max(1, round(share))
    chosen = order[np.searchsorted(passed, (np.arange(count) + 0.5) / count * passed[-1])]
    rows = problem.rows.take(problem.backend.asarray(chosen, "int64"))
    even = problem.backend.xp.full(count, share / count, rows.y.dtype)
    return rows._replace(weights=even, form=rows.form._replace(weight_unit=1.0))
