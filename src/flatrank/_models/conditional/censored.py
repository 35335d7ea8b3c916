"""A loss on draws that are clipped to bounds, which is how point masses at a bound are learned."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..._backends import Backend, Scalar
from ..._core import Array
from ..._losses import Batch, Comparison, Term, Traits


@dataclass(frozen=True)
class Censored(Term):
    """The limits are the batch's `lower` and `upper`.

    A clipped draw gets the gradient that it would have at the limit. That is 0 on average once the
    limit has the right share, and unlike the true gradient it can bring a draw back.
    """

    term: Term

    @property
    def traits(self) -> Traits:
        return self.term.traits._replace(copies=self.term.traits.copies + 1)

    def check(self, dimensions: int, draws: int, weighted: bool) -> None:
        self.term.check(dimensions, draws, weighted)

    def observe(self, backend: Backend, batch: Batch, key: int, first_row: int) -> Any:
        return self.term.observe(backend, batch, key, first_row), batch.lower, batch.upper

    def compare(self, backend: Backend, samples: Array, observed: Any) -> Comparison:
        inner, lower, upper = observed
        clipped = backend.asarray(censor(backend, samples, lower, upper), samples.dtype)
        return self.term.compare(backend, clipped, inner)

    def score(self, backend: Backend, totals: Array, factor: float) -> tuple[Scalar, Array]:
        return self.term.score(backend, totals, factor)


def censor(backend: Backend, samples: Array, lower: Array, upper: Array) -> Array:
    """samples (d, K, n), clipped to limits (d, n)."""
    return backend.xp.minimum(backend.xp.maximum(samples, lower[:, None]), upper[:, None])
