"""Losses that flatten the histogram of each observation's rank among its own K draws."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._backends import Backend, FusableLoss, Law, Ranking, Scalar, Stream, select_backend
from .._core import MAX_DRAWS, Array, Floats, Seed, finite_array, flag, positive_number, read_result
from .base import Loss
from .batch import Batch
from .criterion import Criterion
from .direct import DirectCall
from .term import Comparison, Term, Traits

DEFAULT_TEMPERATURE = 0.1  # of y's robust scale
_LARGEST_FACTOR = {4: 1e30, 8: 1e300}  # by itemsize; leaves the gradient room to stay finite


def limit_factor(factor: float, dtype: np.dtype[Any]) -> float:
    return min(factor, _LARGEST_FACTOR[dtype.itemsize])


class HistogramLoss(Loss):
    """sum_m (a_m / sum(a) - 1 / bins)^2, for soft counts a of the observations' ranks."""

    def histogram(
        self,
        samples: ArrayLike,
        y: ArrayLike,
        rng: Seed = None,
        *,
        weights: ArrayLike | None = None,
        backend: str | None = None,
        threads: int | None = None,
    ) -> Array:
        """The soft count of each rank, in float64 and not normalised."""
        kernels = select_backend(backend, threads, samples, y, weights)
        with kernels.active():
            return _counts(DirectCall(self._criterion(), kernels, samples, y, weights, rng))

    def histogram_vjp(
        self,
        samples: ArrayLike,
        y: ArrayLike,
        rng: Seed = None,
        *,
        weights: ArrayLike | None = None,
        backend: str | None = None,
        threads: int | None = None,
    ) -> tuple[Array, Callable[[ArrayLike], Array]]:
        """`histogram`, and `pullback(d_counts) -> d_samples`, for your own score on the counts.

        The pullback keeps its own copy of what it needs. It may be called again, from any thread.
        """
        kernels = select_backend(backend, threads, samples, y, weights)
        with kernels.active():
            call = DirectCall(self._criterion(), kernels, samples, y, weights, rng, keep=True)
            counts = _counts(call)

        def pullback(d_counts: ArrayLike) -> Array:
            with kernels.active():
                seeds = read_result("d_counts", finite_array("d_counts", d_counts), counts.shape)
                seeds = kernels.asarray(seeds, "float64")[None] * call.batch.form.weight_unit
                return call.pull_back([seeds])

        return counts, pullback


def _counts(call: DirectCall) -> Array:
    [counts] = call.totals()
    return call.deliver(counts[0] * call.batch.form.weight_unit)


class HistogramTerm(Term):
    name: ClassVar[str]  # of its public loss

    @property
    def traits(self) -> Traits:
        return Traits(counts_ranks=True)

    def check(self, dimensions: int, draws: int, weighted: bool) -> None:
        name = self.name
        if dimensions != 1:
            raise ValueError(
                f"{name} ranks single numbers, but y has {dimensions} columns; use Sliced({name}())"
            )
        if draws > MAX_DRAWS and not self.traits.pooled:
            raise ValueError(f"{name} takes at most {MAX_DRAWS} draws a row, not {draws}")

    def residual_count(self, draws: int) -> int:
        return draws + 1

    def residuals(self, totals: Floats, slopes: Floats) -> tuple[Floats, Floats]:
        """(share - 1 / bins) / sqrt(slices). Counts that all underflowed have shares of 0."""
        sums, root = totals.sum(axis=1, keepdims=True), math.sqrt(len(totals))
        per_count = 1 / np.where(sums < 1e-300, math.inf, sums)
        shares = totals * per_count
        d_shares = (slopes - shares[..., None] * slopes.sum(1, keepdims=True)) * per_count[
            ..., None
        ]
        gaps = (shares - 1 / totals.shape[1]).ravel()
        return gaps / root, d_shares.reshape(totals.size, slopes.shape[-1]) / root

    def for_fusing(self, batch: Batch, observed: Any) -> FusableLoss:
        return Ranking._make(observed)

    def compare(self, backend: Backend, samples: Array, observed: Any) -> Comparison:
        return Comparison(
            partial(backend.rank_counts, samples, observed),
            partial(backend.rank_pull_back, samples, observed),
        )

    def score(self, backend: Backend, totals: Array, factor: float) -> tuple[Scalar, Array]:
        return backend.flatness(totals, factor)


@dataclass(frozen=True)
class BumpLoss(HistogramLoss):
    """The invariant statistical loss in its original form, for reproducing published runs.

    The soft rank is r_i = sum_k sigmoid(sharpness (y_i - g_ik)), and the counts are
    a_m = sum_i exp(-((r_i - m) / width)^2 / 2). It is biased: a perfect generator does not have
    the lowest loss, and how far off the best one is depends on y's units. Prefer `RankLoss`.

    Examples
    --------
    >>> fr.BumpLoss().histogram(rng.normal(size=(500, 10)), rng.normal(size=500)).shape
    (11,)
    """

    sharpness: float = 10
    width: float = 0.1

    def __post_init__(self) -> None:
        object.__setattr__(self, "sharpness", positive_number("sharpness", self.sharpness))
        object.__setattr__(self, "width", positive_number("width", self.width))

    def _criterion(self) -> Criterion:
        return Criterion([1.0], [BumpTerm(self.sharpness, self.width)])


@dataclass(frozen=True)
class BumpTerm(HistogramTerm):
    name = "BumpLoss"
    sharpness: float
    width: float

    def observe(self, backend: Backend, batch: Batch, key: int, first_row: int) -> Ranking:
        dtype = batch.y.dtype
        width = 1 / limit_factor(1 / self.width, dtype)
        return Ranking(batch.y, None, batch.weights, limit_factor(self.sharpness, dtype), width)


class TemperedLoss(HistogramLoss):
    """A dataclass whose soft comparisons have a temperature, and jitter to match."""

    temperature: float | None
    jitter: bool

    def __post_init__(self) -> None:
        if self.temperature is not None:
            temperature = positive_number("temperature", self.temperature)
            object.__setattr__(self, "temperature", temperature)
        flag("jitter", self.jitter)


@dataclass(frozen=True)
class TemperedTerm(HistogramTerm):
    temperature: float | None
    jitter: bool

    def at_scale(self, scale: Callable[[], float]) -> Term:
        if self.temperature is not None:
            return self
        return replace(self, temperature=max(DEFAULT_TEMPERATURE * scale(), sys.float_info.min))

    def sharpness(self, like: Array) -> float:
        assert self.temperature is not None
        return limit_factor(1 / self.temperature, like.dtype)


@dataclass(frozen=True)
class RankLoss(TemperedLoss):
    """The unbiased soft-rank loss: a perfect generator's histogram is flat at any temperature.

    With p_ik = sigmoid((y_i - g_ik) / temperature + e_i), the counts are
    a_m = sum_i P(sum_k Bernoulli(p_ik) = m).

    Parameters
    ----------
    temperature : float, optional
        How soft a comparison is, in y's units. By default a tenth of y's robust scale.
    jitter : bool
        Whether e_i is standard logistic noise or 0. A soft comparison acts as such noise on the
        draw; giving the observation the same is what removes the bias.

    Examples
    --------
    >>> samples, y = rng.normal(size=(500, 10)), rng.normal(size=500)
    >>> value, d_samples = fr.RankLoss().value_and_grad(samples, y, rng=0)
    >>> d_samples.shape, value < fr.RankLoss()(samples + 1, y, rng=0)
    ((500, 10), True)
    """

    temperature: float | None = None
    jitter: bool = True

    def _criterion(self) -> Criterion:
        return Criterion([1.0], [RankTerm(self.temperature, self.jitter)])


class RankTerm(TemperedTerm):
    name = "RankLoss"

    def observe(self, backend: Backend, batch: Batch, key: int, first_row: int) -> Ranking:
        # Jitter stays apart from y: at a low temperature, adding them would round it away.
        jitter = None
        if self.jitter:
            jitter = backend.xp.empty_like(batch.y)
            backend.fill_noise(jitter, Law.LOGISTIC, key, Stream.JITTER, first_row)
        return Ranking(batch.y, jitter, batch.weights, self.sharpness(batch.y))
