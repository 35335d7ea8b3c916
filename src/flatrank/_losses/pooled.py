"""Ranks within one pool of draws that serves all observations."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._backends import deliver, select_backend
from .._backends.base import Backend, Law, Stream
from .._validation import Array, finite_array, flag, positive_number, whole_number
from .base import Comparison
from .rank import TemperedLoss, limit_factor

MAX_K = 1024


class _Observed(NamedTuple):
    y: Array  # float64, with its jitter unless the loss is dual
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
    """

    k: int = 64
    temperature: float | None = None
    jitter: bool = True
    dual: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "k", whole_number("k", self.k, most=MAX_K))
        flag("dual", self.dual)

    @property
    def _least_pool(self) -> int:
        return self.k

    @property
    def _splits_by_rows(self) -> bool:
        return not self.dual

    def _jittered(self, backend: Backend, values: Array, key: int, first_row: int) -> Array:
        if not self.jitter:
            return backend.asarray(values, "float64")
        jittered = backend.xp.empty(values.shape, "float64")
        backend.fill_noise(jittered, Law.LAPLACE, key, Stream.JITTER, first_row)
        jittered *= self.temperature
        jittered += values
        return jittered

    def _observe(self, backend: Backend, y: Array, key: int, first_row: int) -> _Observed:
        if self.dual:
            return _Observed(backend.asarray(y, "float64"), key)
        return _Observed(self._jittered(backend, y, key, first_row), key)

    def _compare(self, backend: Backend, samples: Array, observed: _Observed) -> Comparison:
        if self.dual:
            values, reference = self._jittered(backend, samples, observed.key, 0), observed.y
        else:
            values, reference = observed.y, backend.asarray(samples, "float64")
        ranks, pull_ranks_back = backend.soft_ranks(values, reference, self._sharpness(samples))

        def pull_back(d_counts: Array) -> Array:
            d_values, d_reference = pull_ranks_back(backend.binomial_pull_back(ranks, d_counts))
            return backend.asarray(d_values if self.dual else d_reference, samples.dtype)

        return Comparison(lambda: backend.binomial_counts(ranks, self.k), pull_back)


class _SoftRank:
    """`soft_rank(values, reference, temperature)`: where each value falls in the reference.

    The result, shaped like `values`, is mean_j L((values - reference[j]) / temperature) with L the
    Laplace cdf: a smooth empirical cdf, computed exactly in O((n + m) log m). It is float32 if
    both arrays are, else float64. `soft_rank.vjp` also gives the pullback.
    """

    def __call__(
        self,
        values: ArrayLike,
        reference: ArrayLike,
        temperature: float,
        *,
        backend: str | None = None,
        threads: int | None = None,
    ) -> Array:
        return self.vjp(values, reference, temperature, backend=backend, threads=threads)[0]

    def vjp(
        self,
        values: ArrayLike,
        reference: ArrayLike,
        temperature: float,
        *,
        backend: str | None = None,
        threads: int | None = None,
    ) -> tuple[Array, Callable[[ArrayLike], tuple[Array, Array]]]:
        """The ranks, and `pullback(d_ranks) -> (d_values, d_reference)`."""
        kernels = select_backend(backend, threads, values, reference)
        temperature = positive_number("temperature", temperature)

        def as_slice(array: Array) -> Array:
            return kernels.asarray(array, "float64", copy=True).reshape(1, -1)

        def result(flat: Array, like: Array) -> Array:
            return deliver(kernels, flat.reshape(like.shape).astype(dtype), values, reference)

        with kernels.active():
            points, pool = finite_array("values", values), finite_array("reference", reference)
            if pool.ndim == 0 or pool.size != len(pool):
                raise ValueError(f"reference must have shape (m,), not {pool.shape}")
            single = points.dtype.name == pool.dtype.name == "float32"
            dtype = np.dtype("float32" if single else "float64")
            sharpness = limit_factor(1 / temperature, dtype)
            ranks, pull_back = kernels.soft_ranks(as_slice(points), as_slice(pool), sharpness)

            def pullback(d_ranks: ArrayLike) -> tuple[Array, Array]:
                with kernels.active():
                    seeds = finite_array("d_ranks", d_ranks)
                    if seeds.shape != points.shape:
                        raise ValueError(
                            f"d_ranks must have shape {points.shape}, not {seeds.shape}"
                        )
                    d_values, d_reference = pull_back(as_slice(seeds))
                    return result(d_values, points), result(d_reference, pool)

            return result(ranks, points), pullback

    def __repr__(self) -> str:
        return "<flatrank.soft_rank>"


soft_rank = _SoftRank()
