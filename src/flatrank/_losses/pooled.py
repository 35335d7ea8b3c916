"""Ranks within one pool of draws that serves all observations."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from .._backends import Backend, Law, PooledRanking, Stream
from .._core import MAX_K, Array, flag, whole_number
from .batch import Batch
from .criterion import Criterion
from .rank import TemperedLoss, TemperedTerm
from .term import Comparison, Traits


class _Observed(NamedTuple):
    y: Array  # float64, with its jitter unless the loss is dual
    weights: Array | None  # float64
    key: int


@dataclass(frozen=True)
class PooledRankLoss(TemperedLoss):
    """The rank loss for one pool of m draws, `samples` of shape (m,), in O((n + m) log m + n k).

    With L the Laplace cdf, u_i = mean_j L((y_i - g_j) / temperature + e_i), and the counts are
    a_r = sum_i Binomial(r; k, u_i): the law of y_i's rank among k draws from the pool.

    Parameters
    ----------
    k : int
        The histogram has k + 1 bins. More bins see finer detail, and need a larger pool.
    temperature : float, optional
        How soft a comparison is, in y's units. By default a tenth of y's robust scale.
    jitter : bool
        Whether e_i is standard Laplace noise, which removes the softness's bias, or 0.
    dual : bool
        Rank the draws among the observations instead.

    Examples
    --------
    >>> pool, y = rng.normal(size=2000), rng.normal(size=500)
    >>> fr.PooledRankLoss(k=16).value_and_grad(pool, y, rng=0)[1].shape
    (2000,)
    """

    k: int = 64
    temperature: float | None = None
    jitter: bool = True
    dual: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "k", whole_number("k", self.k, most=MAX_K))
        flag("dual", self.dual)

    def _criterion(self) -> Criterion:
        return Criterion([1.0], [PooledTerm(self.temperature, self.jitter, self.k, self.dual)])


@dataclass(frozen=True)
class PooledTerm(TemperedTerm):
    name = "PooledRankLoss"
    k: int
    dual: bool = False

    @property
    def traits(self) -> Traits:
        whole = self.dual  # it ranks draws among all the rows
        return Traits(pooled=True, least_pool=self.k, counts_ranks=True, splits_by_rows=not whole)

    def residual_count(self, draws: int) -> int:
        return self.k + 1

    def for_fusing(self, batch: Batch, observed: _Observed) -> PooledRanking:
        jitter = self.jitter and self.temperature
        settings = self.k, self.dual, self.sharpness(batch.y), jitter or 0.0
        return PooledRanking(batch.y, batch.weights, *settings, observed.key)

    def _jittered(self, backend: Backend, values: Array, key: int, first_row: int) -> Array:
        if not self.jitter:
            return backend.asarray(values, "float64")
        jittered = backend.xp.empty(values.shape, "float64")
        backend.fill_noise(jittered, Law.LAPLACE, key, Stream.JITTER, first_row)
        jittered *= self.temperature
        jittered += values
        return jittered

    def observe(self, backend: Backend, batch: Batch, key: int, first_row: int) -> _Observed:
        weights = None if batch.weights is None else backend.asarray(batch.weights, "float64")
        if not self.dual:
            return _Observed(self._jittered(backend, batch.y, key, first_row), weights, key)
        weights = None if weights is None else weights / weights.mean()
        return _Observed(backend.asarray(batch.y, "float64"), weights, key)

    def compare(self, backend: Backend, samples: Array, observed: _Observed) -> Comparison:
        y, weights, key = observed
        if self.dual:
            values, reference = self._jittered(backend, samples, key, 0), (y, weights)
            weights = None  # what is counted is the draws
        else:
            values, reference = y, (backend.asarray(samples, "float64"), None)
        ranks, pull_ranks_back = backend.soft_ranks(values, *reference, self.sharpness(samples))

        def pull_back(d_counts: Array) -> Array:
            d_ranks = backend.binomial_pull_back(ranks, weights, d_counts)
            d_values, d_reference = pull_ranks_back(d_ranks)
            return backend.asarray(d_values if self.dual else d_reference, samples.dtype)

        return Comparison(lambda: backend.binomial_counts(ranks, weights, self.k), pull_back)
