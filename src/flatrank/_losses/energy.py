"""The energy score."""

from __future__ import annotations

from dataclasses import dataclass

from .._backends.base import Backend, Scalar
from .._validation import Array
from .base import MAX_DRAWS, Comparison, Term


@dataclass(frozen=True)
class EnergyScore(Term):
    """mean_i [mean_k |g_ik - y_i| - sum_(k != l) |g_ik - g_il| / (2 K (K - 1))].

    The norms are Euclidean, for `samples` (n, K, d) and `y` (n, d). In one dimension it is the
    fair CRPS. It is in y's units, and unlike a rank loss it rewards sharpness in each row.
    """

    def _check_sizes(self, dimensions: int, draws: int) -> None:
        if not 2 <= draws <= MAX_DRAWS:
            raise ValueError(f"EnergyScore takes from 2 to {MAX_DRAWS} draws a row, not {draws}")

    def _on_slices(self) -> Term:
        return _ScoreOfEachSlice()

    def _dimensions(self, y: Array) -> int:
        return len(y)

    def _compare(self, backend: Backend, samples: Array, observed: Array) -> Comparison:
        dimensions = self._dimensions(observed)

        def totals() -> Array:
            """The sum of the scores, and their number."""
            pair = backend.xp.full(2, observed.size // dimensions, "float64")
            pair[:1] = backend.energy_total(samples, observed, dimensions)
            return pair

        return Comparison(
            totals, lambda factor: backend.energy_pull_back(samples, observed, dimensions, factor)
        )

    def _score(self, backend: Backend, totals: Array, weight: float) -> tuple[Scalar, Array]:
        factor = weight / totals[1]
        return totals[0] * factor, factor


class _ScoreOfEachSlice(EnergyScore):
    def _dimensions(self, y: Array) -> int:
        return 1
