"""One-dimensional losses on random projections of several dimensions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._backends.base import Architecture, Backend, Scalar
from .._validation import Array, whole_number
from .base import Comparison, Loss, Term

MAX_SLICES = 4096


@dataclass(frozen=True)
class Sliced(Loss):
    """The mean of a one-dimensional loss over random unit directions, for `y` of shape (n, d).

    `samples` is (n, K, d), or (m, d) for a pooled loss. The directions follow `rng`, like the
    jitter. A default temperature uses the root mean square of the columns' robust scales.
    """

    loss: Loss
    slices: int = 32

    def __post_init__(self) -> None:
        if not isinstance(self.loss, Loss):
            raise TypeError(f"loss must be a flatrank loss such as RankLoss(), not {self.loss!r}")
        if any(isinstance(term, SlicedTerm) for _, term in self.loss._terms()):
            raise ValueError("loss is sliced already")
        object.__setattr__(self, "slices", whole_number("slices", self.slices, most=MAX_SLICES))

    def _terms(self) -> tuple[tuple[float, Term], ...]:
        return tuple((weight, SlicedTerm(term, self.slices)) for weight, term in self.loss._terms())


def directions(key: int, dimensions: int, slices: int) -> NDArray[np.float64]:
    """Unit columns (dimensions, slices), each uniform, but spread out to lower the variance."""
    rng = np.random.default_rng(key)
    if dimensions == 2:
        angles = 2 * np.pi * rng.random() + np.pi * np.arange(slices) / slices
        return np.array([np.cos(angles), np.sin(angles)])
    size = min(dimensions, slices)
    frames, triangles = np.linalg.qr(rng.standard_normal((-(-slices // size), dimensions, size)))
    frames *= np.copysign(1, np.diagonal(triangles, axis1=1, axis2=2))[:, None]
    return frames.transpose(1, 0, 2).reshape(dimensions, -1)[:, :slices]


class _Projection:
    """(dimensions, ...) -> (slices, ...), run by the network kernels as one linear layer."""

    def __init__(self, backend: Backend, matrix: NDArray[np.float64], dtype: str) -> None:
        self._backend = backend
        self._layer = Architecture(matrix.shape, ("identity",), dtype)
        self._theta = backend.asarray(np.append(matrix, np.zeros(matrix.shape[1])), dtype)

    def __call__(self, points: Array) -> Array:
        out = self._backend.xp.empty((self._layer.widths[1], *points.shape[1:]), points.dtype)
        self._backend.forward(self._layer, self._theta, _flat(points), _flat(out), None)
        return out

    def pull_back(self, points: Array, d_out: Array) -> Array:
        d_points = self._backend.xp.empty_like(points)
        self._backend.pull_back(
            self._layer, self._theta, _flat(points), _flat(d_out), _flat(d_points), None
        )
        return d_points


def _flat(array: Array) -> Array:
    return array.reshape(len(array), -1)


@dataclass(frozen=True, repr=False)
class SlicedTerm(Term):
    term: Term
    slices: int

    def __repr__(self) -> str:
        return f"Sliced(loss={self.term!r}, slices={self.slices})"

    @property
    def _is_rank_loss(self) -> bool:
        return self.term._is_rank_loss

    @property
    def _least_pool(self) -> int:
        return self.term._least_pool

    @property
    def _splits_by_rows(self) -> bool:
        return self.term._splits_by_rows

    @property
    def _copies(self) -> int:
        return self.slices

    def _check_sizes(self, dimensions: int, draws: int) -> None:
        self.term._check_sizes(1, draws)

    def _for_scale(self, scale: Callable[[], float]) -> Term:
        return replace(self, term=self.term._for_scale(scale))

    def _observe(
        self, backend: Backend, y: Array, key: int, first_row: int
    ) -> tuple[_Projection, Any]:
        project = _Projection(backend, directions(key, len(y), self.slices), y.dtype.name)
        return project, self.term._observe(backend, project(y), key, first_row)

    def _compare(
        self, backend: Backend, samples: Array, observed: tuple[_Projection, Any]
    ) -> Comparison:
        project, projected = observed
        inner = self.term._on_slices()._compare(backend, project(samples), projected)
        return Comparison(
            inner.totals, lambda d_totals: project.pull_back(samples, inner.pull_back(d_totals))
        )

    def _score(self, backend: Backend, totals: Array, weight: float) -> tuple[Scalar, Array]:
        return self.term._score(backend, totals, weight)
