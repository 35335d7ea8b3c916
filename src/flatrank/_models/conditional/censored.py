"""A loss on draws that are clipped to bounds, which is how point masses at a bound are learned."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..._backends.base import Backend, Scalar
from ..._losses.base import Comparison, Term
from ..._validation import Array


@dataclass(frozen=True)
class Censored(Term):
    """y has three blocks of rows: the observations, their lower limits and their upper limits.

    A clipped draw gets the gradient that it would have at the limit. That is 0 on average once the
    limit has the right share, and unlike the true gradient it can bring a draw back.
    """

    term: Term

    @property
    def _copies(self) -> int:
        return self.term._copies + 1

    def _check_sizes(self, dimensions: int, draws: int) -> None:
        self.term._check_sizes(dimensions // 3, draws)

    def _for_scale(self, scale: Callable[[], float]) -> Term:
        return Censored(self.term._for_scale(lambda: 1.0))  # the residuals' scale, not the limits'

    def _observe(self, backend: Backend, y: Array, key: int, first_row: int) -> Any:
        observed, lower, upper = y.reshape(3, len(y) // 3, -1)
        return self.term._observe(backend, observed, key, first_row), lower, upper

    def _compare(self, backend: Backend, samples: Array, observed: Any) -> Comparison:
        inner, lower, upper = observed
        return self.term._compare(backend, censor(backend, samples, lower, upper), inner)

    def _score(self, backend: Backend, totals: Array, weight: float) -> tuple[Scalar, Array]:
        return self.term._score(backend, totals, weight)


def censor(backend: Backend, samples: Array, lower: Array, upper: Array) -> Array:
    """samples (d, K, n), clipped to limits (d, n)."""
    return backend.xp.minimum(backend.xp.maximum(samples, lower[:, None]), upper[:, None])
