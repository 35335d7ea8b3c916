"""One-dimensional losses on random projections of several dimensions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._backends import Architecture, Backend, Scalar, Slices
from .._core import MAX_SLICES, Array, Floats, column_scale, combine_scales, whole_number
from .base import Loss, criterion_of
from .batch import Batch
from .criterion import Criterion
from .dataset import Dataset
from .rank import HistogramTerm
from .term import Comparison, Term, Traits


@dataclass(frozen=True)
class Sliced(Loss):
    """The mean of a one-dimensional loss over random unit directions, for `y` of shape (n, d).

    `samples` is (n, K, d), or (m, d) for a pooled loss. The directions follow `rng`, like the
    jitter. Each column is first brought to the root mean square of the columns' robust scales, so
    that all count alike in any units, and a default temperature uses that scale.

    Examples
    --------
    >>> samples, y = rng.normal(size=(500, 10, 3)), rng.normal(size=(500, 3))
    >>> fr.Sliced(fr.RankLoss(), 8).value_and_grad(samples, y, rng=0)[1].shape
    (500, 10, 3)
    """

    loss: Loss
    slices: int = 32

    def __post_init__(self) -> None:
        if any(isinstance(term, SlicedMean) for term in criterion_of(self.loss).terms):
            raise ValueError("loss is sliced already")
        object.__setattr__(self, "slices", whole_number("slices", self.slices, most=MAX_SLICES))

    def _criterion(self) -> Criterion:
        return criterion_of(self.loss).map(lambda term: SlicedMean(term.on_slices(), self.slices))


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
        self.layer = Architecture(matrix.shape, ("identity",), dtype)
        self.theta = backend.asarray(np.append(matrix, np.zeros(matrix.shape[1])), dtype)

    def __call__(self, points: Array) -> Array:
        out = self._backend.xp.empty((self.layer.widths[1], *points.shape[1:]), points.dtype)
        self._backend.forward(self.layer, self.theta, _flat(points), _flat(out), None)
        return out

    def pull_back(self, points: Array, d_out: Array) -> Array:
        d_points = self._backend.xp.empty_like(points)
        self._backend.pull_back(
            self.layer, self.theta, _flat(points), _flat(d_out), _flat(d_points), None
        )
        return d_points

    def pull_back_each(self, d_out: Array) -> Iterator[Array]:
        """Each slice's own part of `pull_back`."""
        dimensions, slices = self.layer.widths
        matrix = self.theta[:-slices].reshape(dimensions, slices)
        for index, part in enumerate(_flat(d_out)):
            yield (matrix[:, index, None] * part).reshape(dimensions, *d_out.shape[1:])


class _Observed(NamedTuple):
    project: _Projection
    batch: Batch  # as the term sees it
    of_term: Any


def _flat(array: Array) -> Array:
    return array.reshape(len(array), -1)


@dataclass(frozen=True, eq=False)
class SlicedMean(Term):
    term: Term  # on slices
    slices: int
    stretch: Floats | float = 1.0  # (dimensions, 1): brings the columns to one scale
    key: int | None = None  # of the directions, if the term has summarised the data along them

    @property
    def traits(self) -> Traits:
        traits = self.term.traits
        return traits._replace(copies=self.slices * traits.copies, reads_key=True)

    def check(self, dimensions: int, draws: int, weighted: bool) -> None:
        self.term.check(1, draws, weighted)

    def at_scale(self, scale: Callable[[], float]) -> Term:
        return replace(self, term=self.term.at_scale(scale))

    def prepared(self, data: Dataset) -> Term:
        scales = np.array([column_scale(np, column) for column in data.sample.y])
        common = combine_scales(scales.tolist())
        own = replace(self, stretch=common / np.where(scales > 0, scales, common)[:, None])
        if not self.traits.summarises:
            return own
        project = own._projection(data.backend, data.rows.y, data.key)
        return replace(own, term=self.term.prepared(data.seen_through(project)), key=data.key)

    @property
    def chance_value(self) -> float:
        return self.term.chance_value

    def residual_count(self, draws: int) -> int:
        return self.term.residual_count(draws) * (1 if self.traits.summarises else self.slices)

    def residuals(self, totals: Floats, slopes: Floats) -> tuple[Floats, Floats]:
        return self.term.residuals(totals, slopes)

    def _matrix(self, dimensions: int, key: int) -> NDArray[np.float64]:
        return self.stretch * directions(key, dimensions, self.slices)

    def _projection(self, backend: Backend, y: Array, key: int) -> _Projection:
        return _Projection(backend, self._matrix(len(y), key), y.dtype.name)

    def for_fusing(self, batch: Batch, observed: _Observed) -> Slices | None:
        project, seen, projected = observed
        if (loss := self.term.for_fusing(seen, projected)) is None:
            return None
        matrix = partial(self._matrix, len(batch.y)) if self.key is None else None
        y = seen.y if self.traits.reads_rows else None
        return Slices(loss, project.layer, project.theta, matrix, batch.y, y)

    def observe(self, backend: Backend, batch: Batch, key: int, first_row: int) -> _Observed:
        project = self._projection(backend, batch.y, key if self.key is None else self.key)
        if self.traits.reads_rows:
            batch = batch._replace(y=project(batch.y))
        return _Observed(project, batch, self.term.observe(backend, batch, key, first_row))

    def compare(self, backend: Backend, samples: Array, observed: _Observed) -> Comparison:
        project, _, projected = observed
        inner = self.term.compare(backend, project(samples), projected)
        return Comparison(
            inner.totals,
            lambda d_totals: project.pull_back(samples, inner.pull_back(d_totals)),
            lambda d_totals: project.pull_back_each(inner.pull_back(d_totals)),
        )

    def score(self, backend: Backend, totals: Array, factor: float) -> tuple[Scalar, Array]:
        return self.term.score(backend, totals, factor)


def slice_rank_terms(criterion: Criterion, dimensions: int, slices: int = 8) -> Criterion:
    """The criterion, made fit for that many dimensions."""
    if dimensions == 1:
        return criterion
    return criterion.map(lambda t: SlicedMean(t, slices) if isinstance(t, HistogramTerm) else t)
