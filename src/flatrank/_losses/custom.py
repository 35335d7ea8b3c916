"""A loss that the user writes."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from .._backends import Backend, Scalar, hand_over
from .._core import Array, check_callable, is_finite, read_pair
from .base import Loss
from .batch import Batch
from .criterion import Criterion
from .term import Comparison, Term, Traits


@dataclass(frozen=True)
class CustomLoss(Loss):
    """A loss of your own, which goes wherever a built-in one does, and adds to them.

    Parameters
    ----------
    function : callable
        `function(samples, y) -> (value, d_samples)`, for a whole batch. `y` is (n,) and `samples`
        (n, K), or (m,) beside a pooled loss; both have a last axis d if the `y` that you gave has
        one. They are copies, and CuPy arrays if yours were. If the rows have weights, it must
        also take `weights=`, of shape (n,). `check_gradient` tests its gradient.

    Examples
    --------
    >>> def mean_gap(samples, y):
    ...     gap = samples.mean() - y.mean()
    ...     return gap**2, np.full_like(samples, 2 * gap / samples.size)
    >>> loss = fr.CustomLoss(mean_gap) + 2 * fr.RankLoss()
    """

    function: Callable[..., tuple[Any, Array]]

    def __post_init__(self) -> None:
        check_callable("function", self.function)

    def _criterion(self) -> Criterion:
        return Criterion([1.0], [CustomTerm(self.function)])


@dataclass(frozen=True)
class CustomTerm(Term):
    function: Callable[..., tuple[Any, Array]]
    sliced: bool = False

    @property
    def traits(self) -> Traits:
        return Traits(pooled=None, splits_by_rows=False, is_custom=True, copies=3)

    def check(self, dimensions: int, draws: int, weighted: bool) -> None:
        if weighted:
            try:
                inspect.signature(self.function).bind("samples", "y", weights="weights")
            except TypeError:
                raise TypeError(
                    "with weights, a CustomLoss's function must take (samples, y, weights)"
                ) from None

    def on_slices(self) -> Term:
        return replace(self, sliced=True)

    def observe(self, backend: Backend, batch: Batch, key: int, first_row: int) -> Batch:
        return batch

    def compare(self, backend: Backend, samples: Array, observed: Batch) -> Comparison:
        @cache
        def evaluate() -> tuple[Array, Array]:
            total, d_samples = backend.xp.zeros(1, "float64"), backend.xp.empty_like(samples)
            if not is_finite(samples):  # which the function may refuse
                total[:] = d_samples[:] = math.nan
                return total, d_samples
            flat = self.sliced or (observed.form.flat and len(samples) == 1)
            spaces: Sequence[Any] = range(len(samples)) if flat else [slice(None)]
            for space in spaces:
                value, gradient = self._call(samples[space], observed.y[space], observed)
                total += backend.asarray(value, "float64") / len(spaces)
                d_samples[space] = backend.asarray(gradient.T, samples.dtype) / len(spaces)
            return total, d_samples

        return Comparison(lambda: evaluate()[0], lambda factor: evaluate()[1] * factor)

    def _call(self, samples: Array, y: Array, batch: Batch) -> tuple[Array, Array]:
        give, options = partial(hand_over, on_device=batch.form.on_device), {}
        if batch.weights is not None:
            options["weights"] = give(batch.weights).astype("float64") * batch.form.weight_unit
        pair = self.function(give(samples.T), give(y.T), **options)
        return read_pair(pair, samples.T.shape, "d_samples")

    def score(self, backend: Backend, totals: Array, factor: float) -> tuple[Scalar, Array]:
        return factor * totals[0], factor
