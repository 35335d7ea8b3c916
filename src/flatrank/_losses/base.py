"""What every public loss shares: its calls, and weighted sums."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real

from numpy.typing import ArrayLike

from .._backends import Scalar, select_backend
from .._core import Array, Seed, finite_number, refuse_overrides
from .criterion import Criterion
from .direct import DirectCall

_BYPASSED = ("__call__", "value_and_grad", "histogram", "histogram_vjp")


class Loss(ABC):
    """A measure of how far draws are from observations. Losses combine as `a + 30 * b`."""

    __array_ufunc__ = None  # so that a NumPy scalar times a loss reaches __rmul__

    @abstractmethod
    def _criterion(self) -> Criterion: ...

    def _parts(self) -> tuple[tuple[float, Loss], ...]:
        return ((1.0, self),)

    def __call__(
        self,
        samples: ArrayLike,
        y: ArrayLike,
        rng: Seed = None,
        *,
        weights: ArrayLike | None = None,
        backend: str | None = None,
        threads: int | None = None,
    ) -> Scalar:
        """The loss of samples (n, K) against y (n,). `rng` seeds the jitter.

        A pooled loss takes samples (m,). In d dimensions both arrays have a last axis of d.
        A row with a weight of 3 counts three times.
        """
        kernels = select_backend(backend, threads, samples, y, weights)
        with kernels.active():
            return DirectCall(self._criterion(), kernels, samples, y, weights, rng).score()[0]

    def value_and_grad(
        self,
        samples: ArrayLike,
        y: ArrayLike,
        rng: Seed = None,
        *,
        weights: ArrayLike | None = None,
        backend: str | None = None,
        threads: int | None = None,
    ) -> tuple[Scalar, Array]:
        """The loss and its gradient in the samples: float32 if they are, else float64."""
        kernels = select_backend(backend, threads, samples, y, weights)
        with kernels.active():
            call = DirectCall(self._criterion(), kernels, samples, y, weights, rng)
            call.refuse_small_pool()
            value, d_totals = call.score()
            return value, call.pull_back(d_totals)

    def __add__(self, other: Loss) -> Loss:
        if not isinstance(other, Loss):
            return NotImplemented
        return WeightedSum(self._parts() + other._parts())

    def __radd__(self, other: int) -> Loss:
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def __mul__(self, weight: float) -> Loss:
        if not isinstance(weight, Real):
            return NotImplemented
        factor = finite_number("a loss's weight", weight)
        if factor < 0:
            raise ValueError(f"a loss's weight must be 0 or more, not {weight!r}")
        return WeightedSum(tuple((factor * own, loss) for own, loss in self._parts()))

    __rmul__ = __mul__


@dataclass(frozen=True, repr=False)
class WeightedSum(Loss):
    terms: tuple[tuple[float, Loss], ...]

    def __post_init__(self) -> None:
        self._criterion()  # refuses terms that cannot be added

    def _parts(self) -> tuple[tuple[float, Loss], ...]:
        return self.terms

    def _criterion(self) -> Criterion:
        parts = [(weight, criterion_of(loss)) for weight, loss in self.terms]
        return Criterion(
            [weight * factor for weight, part in parts for factor in part.factors],
            [term for _, part in parts for term in part.terms],
        )

    def __repr__(self) -> str:
        return " + ".join(repr(loss) if w == 1 else f"{w!r} * {loss!r}" for w, loss in self.terms)


def criterion_of(loss: object, *, conditional: bool = False) -> Criterion:
    """The terms of a user's `loss=`."""
    if not isinstance(loss, Loss):
        hint = "; wrap a function in CustomLoss" if inspect.isroutine(loss) else ""
        raise TypeError(f"loss must be a flatrank loss such as RankMoments(), not {loss!r}{hint}")
    refuse_overrides("loss", loss, _BYPASSED, "use CustomLoss(function)")
    criterion = loss._criterion()
    if conditional and criterion.traits.pooled:
        raise ValueError("x needs draws for each row, so it cannot go with a pooled loss")
    return criterion
