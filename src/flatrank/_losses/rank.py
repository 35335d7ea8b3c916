"""Losses that flatten the histogram of each observation's rank among its own K draws."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._backends import deliver, select_backend
from .._backends.base import Backend, Law, Ranking, Scalar, Stream
from .._validation import Array, Seed, flag, positive_number
from .base import MAX_DRAWS, Comparison, DirectCall, Term

DEFAULT_TEMPERATURE = 0.1  # of y's robust scale
_LARGEST_FACTOR = {4: 1e30, 8: 1e300}  # by itemsize; leaves the gradient room to stay finite


def limit_factor(factor: float, dtype: np.dtype[Any]) -> float:
    return min(factor, _LARGEST_FACTOR[dtype.itemsize])


class HistogramLoss(Term):
    """sum_m (a_m / sum(a) - 1 / bins)^2, for soft counts a of the observations' ranks."""

    @property
    def _is_rank_loss(self) -> bool:
        return True

    def histogram(
        self,
        samples: ArrayLike,
        y: ArrayLike,
        rng: Seed = None,
        *,
        backend: str | None = None,
        threads: int | None = None,
    ) -> Array:
        """The soft count of each rank, in float64 and not normalised."""
        kernels = select_backend(backend, threads, samples, y)
        with kernels.active():
            [counts] = DirectCall(self, kernels, samples, y, rng).totals()
            return deliver(kernels, counts[0], samples, y)

    def _check_sizes(self, dimensions: int, draws: int) -> None:
        name = type(self).__name__
        if dimensions != 1:
            raise ValueError(
                f"{name} ranks single numbers, but y has {dimensions} columns; use Sliced({name}())"
            )
        if draws > MAX_DRAWS and not self._least_pool:
            raise ValueError(f"{name} takes at most {MAX_DRAWS} draws a row, not {draws}")

    def _compare(self, backend: Backend, samples: Array, observed: Any) -> Comparison:
        return Comparison(
            partial(backend.rank_counts, samples, observed),
            partial(backend.rank_pull_back, samples, observed),
        )

    def _score(self, backend: Backend, totals: Array, weight: float) -> tuple[Scalar, Array]:
        return backend.flatness(totals, weight)


@dataclass(frozen=True)
class BumpLoss(HistogramLoss):
    """The invariant statistical loss in its original form, for reproducing published runs.

    The soft rank is r_i = sum_k sigmoid(sharpness (y_i - g_ik)), and the counts are
    a_m = sum_i exp(-((r_i - m) / width)^2 / 2). It is biased: a perfect generator does not have
    the lowest loss, and how far off the best one is depends on y's units. Prefer `RankLoss`.
    """

    sharpness: float = 10
    width: float = 0.1

    def __post_init__(self) -> None:
        object.__setattr__(self, "sharpness", positive_number("sharpness", self.sharpness))
        object.__setattr__(self, "width", positive_number("width", self.width))

    def _observe(self, backend: Backend, y: Array, key: int, first_row: int) -> Ranking:
        width = 1 / limit_factor(1 / self.width, y.dtype)
        return Ranking(y, None, limit_factor(self.sharpness, y.dtype), width)


class TemperedLoss(HistogramLoss):
    """A dataclass whose soft comparisons have a temperature, and jitter to match."""

    temperature: float | None
    jitter: bool

    def __post_init__(self) -> None:
        if self.temperature is not None:
            temperature = positive_number("temperature", self.temperature)
            object.__setattr__(self, "temperature", temperature)
        flag("jitter", self.jitter)

    def _for_scale(self, scale: Callable[[], float]) -> Term:
        if self.temperature is not None:
            return self
        return self._with(temperature=max(DEFAULT_TEMPERATURE * scale(), sys.float_info.min))

    def _with(self, **changes: Any) -> "TemperedLoss":
        return type(self)(**{**vars(self), **changes})

    def _sharpness(self, like: Array) -> float:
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
    """

    temperature: float | None = None
    jitter: bool = True

    def _observe(self, backend: Backend, y: Array, key: int, first_row: int) -> Ranking:
        # Jitter stays apart from y: at a low temperature, adding them would round it away.
        jitter = None
        if self.jitter:
            jitter = backend.xp.empty_like(y)
            backend.fill_noise(jitter, Law.LOGISTIC, key, Stream.JITTER, first_row)
        return Ranking(y, jitter, self._sharpness(y))
