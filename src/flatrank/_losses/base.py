"""What every loss shares: its public calls, weighted sums, and the two-pass protocol.

No gradient is known until the whole histogram is. So a loss first adds up `totals` over the rows,
then scores them, and then pulls the score's gradient back to each row's samples. Both passes are
plain sums over rows, which lets them run in chunks.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from .._backends import deliver, select_backend
from .._backends.base import Backend, Scalar
from .._shards import ALONE, Shards
from .._validation import (
    Array,
    Seed,
    column_array,
    finite_array,
    finite_number,
    is_device_array,
    random_generator,
    real_array,
)

MAX_DRAWS = 4096


def draw_key(rng: Seed) -> int:
    """A 64-bit key for the kernels' noise."""
    return int(random_generator(rng).integers(2**64, dtype="uint64"))


class Comparison(NamedTuple):
    """Some rows' samples set against their observations. Either pass runs when called."""

    totals: Callable[[], Any]
    pull_back: Callable[[Any], Array]  # d_totals -> d_samples


class Loss(ABC):
    """A measure of how far draws are from observations. Losses combine as `a + 30 * b`."""

    __array_ufunc__ = None  # so that a NumPy scalar times a loss reaches __rmul__

    @abstractmethod
    def _terms(self) -> tuple[tuple[float, Term], ...]:
        """The loss as a weighted sum."""

    @property
    def _is_pooled(self) -> bool:
        return self._terms()[0][1]._least_pool > 0

    def _check_terms(self, dimensions: int, draws: int) -> None:
        for _, term in self._terms():
            term._check_sizes(dimensions, draws)

    def __call__(
        self,
        samples: ArrayLike,
        y: ArrayLike,
        rng: Seed = None,
        *,
        backend: str | None = None,
        threads: int | None = None,
    ) -> Scalar:
        """The loss of samples (n, K) against y (n,). `rng` seeds the jitter.

        A pooled loss takes samples (m,). In d dimensions both arrays have a last axis of d.
        """
        kernels = select_backend(backend, threads, samples, y)
        with kernels.active():
            call = DirectCall(self, kernels, samples, y, rng)
            return call.deliver_value(call.criterion.score(call.totals(), 1.0)[0])

    def value_and_grad(
        self,
        samples: ArrayLike,
        y: ArrayLike,
        rng: Seed = None,
        *,
        backend: str | None = None,
        threads: int | None = None,
    ) -> tuple[Scalar, Array]:
        """The loss and its gradient in the samples: float32 if they are, else float64."""
        kernels = select_backend(backend, threads, samples, y)
        with kernels.active():
            call = DirectCall(self, kernels, samples, y, rng)
            value, d_totals = call.criterion.score(call.totals(), 1.0)
            return call.deliver_value(value), deliver(kernels, call.pull_back(d_totals), samples, y)

    def __add__(self, other: Loss) -> Loss:
        if not isinstance(other, Loss):
            return NotImplemented
        if self._is_pooled != other._is_pooled:
            raise ValueError(
                "a pooled loss takes one pool of samples and the others take K for each row, "
                "so they cannot be added"
            )
        return WeightedSum(self._terms() + other._terms())

    def __radd__(self, other: int) -> Loss:
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def __mul__(self, weight: float) -> Loss:
        if not isinstance(weight, Real):
            return NotImplemented
        factor = finite_number("a loss's weight", weight)
        if factor < 0:
            raise ValueError(f"a loss's weight must be 0 or more, not {weight!r}")
        return WeightedSum(tuple((factor * own, term) for own, term in self._terms()))

    __rmul__ = __mul__


class Term(Loss):
    """A loss that is not a sum. Its arrays are laid out as the backends' are."""

    @property
    def _is_rank_loss(self) -> bool:
        return False

    @property
    def _least_pool(self) -> int:
        """The smallest sound pool for a pooled loss; 0 for a loss with draws for each row."""
        return 0

    @property
    def _splits_by_rows(self) -> bool:
        """Whether the totals are a sum over the observations."""
        return True

    @property
    def _copies(self) -> int:
        """How many times over the loss holds the samples in memory."""
        return 1

    def _terms(self) -> tuple[tuple[float, Term], ...]:
        return ((1.0, self),)

    def _on_slices(self) -> Term:
        """This loss as the mean over the leading axis, as the rank losses are already."""
        return self

    @abstractmethod
    def _check_sizes(self, dimensions: int, draws: int) -> None: ...

    def _for_scale(self, scale: Callable[[], float]) -> Term:
        """This loss with the defaults that depend on y's robust scale filled in."""
        return self

    def _observe(self, backend: Backend, y: Array, key: int, first_row: int) -> Any:
        """Whatever `_compare` needs that does not depend on the samples."""
        return y

    @abstractmethod
    def _compare(self, backend: Backend, samples: Array, observed: Any) -> Comparison: ...

    @abstractmethod
    def _score(self, backend: Backend, totals: Array, weight: float) -> tuple[Scalar, Array]:
        """weight times the loss, and its gradient in the totals."""


@dataclass(frozen=True, repr=False)
class WeightedSum(Loss):
    terms: tuple[tuple[float, Term], ...]

    def _terms(self) -> tuple[tuple[float, Term], ...]:
        return self.terms

    def __repr__(self) -> str:
        return " + ".join(repr(term) if w == 1 else f"{w!r} * {term!r}" for w, term in self.terms)


class Criterion:
    """A loss made ready for one data set on one backend. Totals are lists, an entry a term."""

    def __init__(
        self, loss: Loss, backend: Backend, y: Array, draws: int, shards: Shards = ALONE
    ) -> None:
        loss._check_terms(len(y), draws)
        scale = cache(lambda: shards.robust_scale(backend, y))
        self.backend = backend
        self.weights = [weight for weight, _ in loss._terms()]
        self.terms = [term._for_scale(scale) for _, term in loss._terms()]
        self.pooled = loss._is_pooled
        self.copies = sum(term._copies for term in self.terms)

    def chunk_rows(self, n: int, draws: int) -> int:
        """The most observations to compare at a time."""
        if not all(term._splits_by_rows for term in self.terms):
            return n
        if self.pooled:  # each chunk sorts the pool again, which its rows should outweigh
            return max(draws, self.backend.chunk_rows // self.copies)
        return max(1, self.backend.chunk_rows // (draws * -(-self.copies // 8)))

    def observe(self, y: Array, key: int, first_row: int) -> list[Any]:
        return [term._observe(self.backend, y, key, first_row) for term in self.terms]

    def compare(self, samples: Array, observed: Sequence[Any]) -> Comparison:
        parts = [
            term._compare(self.backend, samples, own)
            for term, own in zip(self.terms, observed, strict=True)
        ]

        def pull_back(d_totals: Sequence[Array]) -> Array:
            d_samples = parts[0].pull_back(d_totals[0])
            for index in range(1, len(parts)):
                d_samples += parts[index].pull_back(d_totals[index])
            return d_samples

        return Comparison(lambda: [part.totals() for part in parts], pull_back)

    def score(self, totals: Sequence[Array], scale: float) -> tuple[Scalar, list[Array]]:
        value, d_totals = None, []
        for term, weight, own in zip(self.terms, self.weights, totals, strict=True):
            part, d_own = term._score(self.backend, own, scale * weight)
            value = part if value is None else value + part
            d_totals.append(d_own)
        return value, d_totals


def add_totals(totals: list[Array] | None, more: list[Array]) -> list[Array]:
    return more if totals is None else [a + b for a, b in zip(totals, more, strict=True)]


class DirectCall:
    """A loss applied to samples that the user supplies."""

    def __init__(
        self, loss: Loss, backend: Backend, samples: ArrayLike, y: ArrayLike, rng: Seed
    ) -> None:
        given = real_array("samples", samples)
        self._dtype = "float32" if given.dtype.char == "f" else "float64"
        self._backend, self._shape = backend, given.shape
        self._on_device = [array for array in (samples, y) if is_device_array(array)]
        finite_array("samples", given, self._dtype)
        self._y = backend.asarray(column_array("y", y, self._dtype), self._dtype)
        dimensions, rows = self._y.shape
        leading = () if loss._is_pooled else (rows,)
        self._samples = given[..., None] if given.ndim == len(leading) + 1 else given
        if self._samples.shape[:-2] + self._samples.shape[-1:] != (*leading, dimensions) or (
            self._samples.ndim < 2
        ):
            axes = "m" if loss._is_pooled else f"{rows}, K"
            wanted = f"({axes})" if dimensions == 1 else f"({axes}, {dimensions})"
            raise ValueError(
                f"samples must have shape {wanted.replace('(m)', '(m,)')} for this loss and y, "
                f"not {given.shape}"
            )
        draws = self._samples.shape[-2]
        self.criterion = Criterion(loss, backend, self._y, draws)
        self._key = draw_key(rng)
        step = self.criterion.chunk_rows(rows, draws)
        self._chunks = [slice(start, start + step) for start in range(0, rows, step)]
        self._first = self._compare(self._chunks[0])

    def _compare(self, rows: slice) -> Comparison:
        samples = self._samples if self.criterion.pooled else self._samples[rows]
        y = self._backend.asarray(self._y[:, rows], self._dtype)
        observed = self.criterion.observe(y, self._key, rows.start)
        return self.criterion.compare(self._backend.asarray(samples.T, self._dtype), observed)

    def totals(self) -> list[Array]:
        totals = self._first.totals()
        for rows in self._chunks[1:]:
            totals = add_totals(totals, self._compare(rows).totals())
        return totals

    def pull_back(self, d_totals: list[Array]) -> Array:
        if len(self._chunks) == 1:
            whole = self._first.pull_back(d_totals).T
            return self._backend.asarray(whole, self._dtype).reshape(self._shape)
        d_samples = self._backend.xp.zeros(self._samples.shape, self._dtype)
        for rows in self._chunks:
            part = (self._compare(rows) if rows.start else self._first).pull_back(d_totals).T
            if self.criterion.pooled:
                d_samples += part
            else:
                d_samples[rows] = part
        return d_samples.reshape(self._shape)

    def deliver_value(self, value: Scalar) -> Scalar:
        if not self._on_device:
            return float(value)
        return deliver(self._backend, self._backend.xp.asarray(value), *self._on_device)
