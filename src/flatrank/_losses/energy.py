"""The energy score."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from .._backends import Backend, Energy, Scalar
from .._core import MAX_DRAWS, Array
from .base import Loss
from .batch import Batch
from .criterion import Criterion
from .term import Comparison, Term


@dataclass(frozen=True)
class EnergyScore(Loss):
    """`mean_i [mean_k |g_ik - y_i| - sum_(k != l) |g_ik - g_il| / (2 K (K - 1))]`.

    The norms are Euclidean, for `samples` (n, K, d) and `y` (n, d). In one dimension it is the
    fair CRPS. It is in y's units, and unlike a rank loss it rewards sharpness in each row.

    Examples
    --------
    >>> fr.EnergyScore()([[1.0, 3.0]], [0.0])  # one row with two draws
    1.0
    """

    def _criterion(self) -> Criterion:
        return Criterion([1.0], [EnergyTerm()])


class _Observed(NamedTuple):
    y: Array
    weights: Array | None
    dimensions: int  # of each space
    scores: Scalar  # their number, or their total weight


@dataclass(frozen=True)
class EnergyTerm(Term):
    sliced: bool = False

    def check(self, dimensions: int, draws: int, weighted: bool) -> None:
        if not 2 <= draws <= MAX_DRAWS:
            raise ValueError(f"EnergyScore takes from 2 to {MAX_DRAWS} draws a row, not {draws}")

    def on_slices(self) -> Term:
        return EnergyTerm(sliced=True)

    def for_fusing(self, batch: Batch, observed: _Observed) -> Energy:
        return Energy(*observed[:3])

    def observe(self, backend: Backend, batch: Batch, key: int, first_row: int) -> _Observed:
        y, weights = batch.y, batch.weights
        rows = y.shape[1] if weights is None else weights.sum(dtype="float64")
        spaces, dimensions = (len(y), 1) if self.sliced else (1, len(y))
        return _Observed(y, weights, dimensions, spaces * rows)

    def compare(self, backend: Backend, samples: Array, observed: _Observed) -> Comparison:
        def totals() -> Array:
            pair = backend.xp.empty(2, "float64")
            pair[:1], pair[1:] = backend.energy_total(samples, *observed[:3]), observed.scores
            return pair

        return Comparison(totals, partial(backend.energy_pull_back, samples, *observed[:3]))

    def score(self, backend: Backend, totals: Array, factor: float) -> tuple[Scalar, Array]:
        factor = factor / totals[1]
        return totals[0] * factor, factor
