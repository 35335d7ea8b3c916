"""`soft_rank`, the pooled loss's primitive."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .._backends import deliver, select_backend
from .._core import Array, finite_array, positive_number
from .rank import limit_factor


class _SoftRank:
    """`soft_rank(values, reference, temperature)`: where each value falls in the reference.

    The result, shaped like `values`, is mean_j L((values - reference[j]) / temperature) with L the
    Laplace cdf: a smooth empirical cdf, computed exactly in O((n + m) log m). It is float32 if
    both arrays are, else float64. `soft_rank.vjp` also gives the pullback.

    Examples
    --------
    >>> fr.soft_rank([0.5, 2.5], [0.0, 1.0, 2.0, 3.0], temperature=0.01).round(3)
    array([0.25, 0.75])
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
            ranks, pull_back = kernels.soft_ranks(as_slice(points), as_slice(pool), None, sharpness)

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
