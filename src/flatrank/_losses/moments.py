"""Rank moments: the draws' mean features are matched to the data's."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._backends import Backend, Moments, MomentsGivenX, Scalar
from .._core import Array, Floats, to_numpy
from .base import Loss
from .batch import Batch
from .criterion import Criterion
from .dataset import Dataset
from .features import legendre
from .summary import X_ORDERS, Summary, summarise
from .term import Comparison, Term, Traits


@dataclass(frozen=True)
class RankMoments(Loss):
    """The distance between the draws' and the data's mean Legendre polynomials of a smooth rank.

    It has nothing to tune and no units, and takes one column or several. `samples` is a pool (m,)
    or (m, d), or (n, K) or (n, K, d). The variance that m independent draws add is subtracted, so
    a minibatch is unbiased, and the value may fall a little below 0.

    Examples
    --------
    >>> samples, y = rng.normal(size=2000), rng.normal(size=500)
    >>> value, d_samples = fr.RankMoments().value_and_grad(samples, y)
    >>> d_samples.shape, value < fr.RankMoments()(1.3 * samples, y)
    ((2000,), True)
    """

    def _criterion(self) -> Criterion:
        return Criterion([1.0], [MomentTerm()])


class _Observed(NamedTuple):
    weights: Array | None
    total_weight: Scalar
    covariates: Array | None = None
    sums: Array | None = None  # of these rows' own features
    scores: Array | None = None
    y: Array | None = None


@dataclass(frozen=True, eq=False)
class MomentTerm(Term):
    """The weighted squared gaps between mean features; with x, plus an energy score.

    A few crossed features cannot tell every wrong dependence on x from the right one. The energy
    score can, and on y's normal scores it has no units either. The totals (1, ...) are the sums of
    the features, of their squares if there is a correction, of the scores, and of the weights.
    """

    sliced: bool = False
    pooled: bool | None = None  # this and the rest are set by `prepared`
    summary: Any = None
    correction: float = 0.0  # 1 / (m - 1) for m independent draws

    @property
    def traits(self) -> Traits:
        is_whitened = self.summary is not None and self.summary.precision is not None
        traits = Traits(self.pooled, summarises=True, is_whitened=is_whitened, copies=4)
        return traits._replace(reads_rows=not self.pooled)

    def check(self, dimensions: int, draws: int, weighted: bool) -> None:
        pass

    def on_slices(self) -> Term:
        return MomentTerm(sliced=True)

    def prepared(self, data: Dataset) -> Term:
        count = data.independent_draws * (1 if data.pooled else data.size)
        correction = 1 / (count - 1) if count > 1 else 0.0
        return MomentTerm(self.sliced, data.pooled, summarise(data, self.sliced), correction)

    @property
    def chance_value(self) -> float:
        return float(self.summary.chance_value)

    def residual_count(self, draws: int) -> int:
        return len(self.summary.moments.target) + (self.summary.scores is not None)

    def for_fusing(self, batch: Batch, observed: _Observed) -> Moments | MomentsGivenX | None:
        summary = self.summary
        if self.correction:  # only a direct call has one
            return None
        moments = summary.moments._replace(row_weights=observed.weights)
        if observed.y is None:
            is_whitened = summary.precision is not None
            return moments._replace(weights=summary.precision) if is_whitened else moments
        maps = summary.x_ranks, X_ORDERS, summary.scores
        return MomentsGivenX(moments, *maps, batch.y, 1 if self.sliced else len(batch.y))

    def observe(self, backend: Backend, batch: Batch, key: int, first_row: int) -> _Observed:
        if self.pooled:
            return _Observed(None, 1)
        summary, y, weights = self.summary, batch.y, batch.weights
        total = y.shape[1] if weights is None else weights.sum(dtype="float64")
        if batch.x is None:
            return _Observed(weights, total)
        x_ranks = backend.smooth_ranks(backend.asarray(batch.x, y.dtype), summary.x_ranks)[0]
        covariates = backend.xp.concatenate(legendre(x_ranks, X_ORDERS))
        ranks = backend.smooth_ranks(y, summary.moments.ranks)[0]
        sums = backend.legendre_sums(ranks, summary.moments.basis, covariates, weights)
        scores = backend.smooth_ranks(y, summary.scores)[0]
        return _Observed(weights, total, covariates, sums, scores, y)

    def compare(self, backend: Backend, samples: Array, observed: _Observed) -> Comparison:
        summary: Summary = self.summary
        ranks, slopes = backend.smooth_ranks(samples, summary.moments.ranks)
        basis = summary.moments.basis._replace(with_squares=self.correction > 0)
        given, (columns, draws) = (basis, observed.covariates, observed.weights), samples.shape[:2]
        energy, share = None, draws / (columns if self.sliced else 1)
        if summary.scores is not None and draws > 1:
            scores, score_slopes = backend.smooth_ranks(samples, summary.scores)
            energy = scores, observed.scores, observed.weights, 1 if self.sliced else columns

        def totals() -> Array:
            sums = backend.legendre_sums(ranks, *given)
            found = backend.xp.zeros((1, sums.shape[1] + 2), "float64")
            found[:, :-2] = sums if observed.sums is None else sums - draws * observed.sums
            if energy is not None:
                found[0, -2:-1] = share * backend.energy_total(*energy)
            found[0, -1:] = draws * observed.total_weight
            return found

        def pull_back(d_totals: Array) -> Array:
            d_samples = backend.legendre_pull_back(ranks, slopes, *given, d_totals[:, :-2])
            if energy is not None:
                d_scores = backend.energy_pull_back(*energy, share * d_totals[0, -2])
                d_scores *= score_slopes
                d_samples += d_scores
            return d_samples

        return Comparison(totals, pull_back)

    def score(self, backend: Backend, totals: Array, factor: float) -> tuple[Scalar, Array]:
        summary, count = self.summary, len(self.summary.moments.target)
        means, d_means = totals[0] / totals[0, -1], backend.xp.zeros(totals.shape, "float64")
        gaps, weights = means[:count] - summary.moments.target, summary.moments.weights
        # No BLAS here, since a CUDA graph cannot hold it.
        pulls = weights * gaps if summary.precision is None else (summary.precision * gaps).sum(1)
        value = (pulls * gaps).sum() + means[-2]
        if self.correction:  # a U-statistic: less the variance of the draws' mean
            shares = self.correction * weights
            value = value - (shares * (means[count:-2] - means[:count] ** 2)).sum()
            pulls = pulls + shares * means[:count]
            d_means[0, count:-2] = -shares
        d_means[0, :count], d_means[0, -2] = 2 * pulls, 1
        return factor * value, d_means * (factor / totals[0, -1])

    def residuals(self, totals: Floats, slopes: Floats) -> tuple[Floats, Floats]:
        root, target = self.summary.root, to_numpy(self.summary.moments.target)
        both = np.column_stack([totals[0], slopes[0]]) / totals[0, -1]
        both[: len(target), 0] -= target
        found = (
            root @ both[: len(target)] if root.ndim == 2 else root[:, None] * both[: len(target)]
        )
        if self.summary.scores is not None:  # the fair energy score is never negative
            energy = math.sqrt(max(both[-2, 0], 1e-300))
            found = np.vstack([found, np.append(energy, both[-2, 1:] / (2 * energy))])
        return found[:, 0], found[:, 1:]
