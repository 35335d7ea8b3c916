"""A loss applied to samples that the user supplies."""

from __future__ import annotations

from functools import partial

from numpy.typing import ArrayLike

from .._backends import Backend, Scalar, deliver
from .._core import Array, Seed, as_columns, draw_key, is_device_array, real_array
from .batch import Batch, Form, batch_scale, read_weights, weight_unit
from .criterion import Comparisons, Criterion
from .dataset import Dataset


def takes_pool(criterion: Criterion, shape: tuple[int, ...], y_shape: tuple[int, ...]) -> bool:
    """Whether samples of that shape are one pool, for y (dimensions, n)."""
    (dimensions, rows), traits = y_shape, criterion.traits
    if traits.pooled is not None or not traits.summarises:
        return bool(traits.pooled)
    by_row = len(shape) == 2 and dimensions == 1 and shape[0] == rows and shape[1] > 1
    return len(shape) < 3 and not by_row


def check_samples(criterion: Criterion, shape: tuple[int, ...], y: Array, weighted: bool) -> int:
    """The number of draws in samples of that shape, for y (dimensions, n)."""
    (dimensions, rows), pooled = y.shape, takes_pool(criterion, shape, y.shape)
    leading = () if pooled else (rows,)
    full = (*shape, 1) if len(shape) == len(leading) + 1 else shape
    if len(full) < 2 or full[:-2] + full[-1:] != (*leading, dimensions):
        axes = "m" if pooled else f"{rows}, K"
        wanted = f"({axes})" if dimensions == 1 else f"({axes}, {dimensions})"
        raise ValueError(
            f"samples must have shape {wanted.replace('(m)', '(m,)')} for this loss and y, "
            f"not {shape}"
        )
    criterion.check(dimensions, full[-2], weighted)
    return full[-2]


class DirectCall:
    """With `keep`, it has its own copy of the arrays, so that it can pull back at any time."""

    def __init__(
        self,
        criterion: Criterion,
        backend: Backend,
        samples: ArrayLike,
        y: ArrayLike,
        weights: ArrayLike | None,
        rng: Seed,
        keep: bool = False,
    ) -> None:
        given = real_array("samples", samples)
        self._dtype = dtype = "float32" if given.dtype.char == "f" else "float64"
        observed = real_array("y", y)
        backend = backend.checking([("samples", given), ("y", observed)], dtype)
        self._backend, self._shape = backend, given.shape
        self._on_device = [array for array in (samples, y, weights) if is_device_array(array)]
        columns = backend.asarray(as_columns("y", observed), dtype, copy=keep)
        rows, self._pooled = columns.shape[1], takes_pool(criterion, given.shape, columns.shape)
        draws = check_samples(criterion, given.shape, columns, weights is not None)
        self._draws = draws
        flat = given.ndim == (1 if self._pooled else 2)
        given = given.copy() if keep else given
        self._samples = given[..., None] if flat else given
        unit, shares = 1.0, None
        if weights is not None:
            counts = read_weights(weights, y, rows)
            unit = weight_unit(counts.max())
            shares = backend.asarray(counts / unit, dtype)
        self.batch = Batch(columns, weights=shares, form=Form(flat, bool(self._on_device), unit))
        self._key = draw_key(rng)
        data = Dataset(backend, self.batch, self._key, None, draws, self._pooled)
        criterion = criterion.at_scale(partial(batch_scale, backend, self.batch)).prepared(data)
        self._criterion = criterion
        backend.checked()
        step = criterion.chunk_rows(backend, rows, draws)
        self._chunks = [slice(start, start + step) for start in range(0, rows, step)]
        self._first = self._compare(self._chunks[0])

    def refuse_small_pool(self) -> None:
        if self._draws < (least := self._criterion.traits.least_pool):
            raise ValueError(
                f"samples must be a pool of at least k = {least}, not {self._draws}: the gradient "
                "would favour too wide a generator. Use RankMoments(), which is unbiased"
            )

    def _compare(self, rows: slice) -> Comparisons:
        backend, batch, samples = self._backend, self.batch, self._samples
        if len(self._chunks) > 1:
            batch, samples = batch.take(rows), samples if self._pooled else samples[rows]
            batch = batch._replace(y=backend.asarray(batch.y, self._dtype))
        observed = self._criterion.observe(backend, batch, self._key, rows.start)
        return self._criterion.compare(backend, backend.asarray(samples.T, self._dtype), observed)

    def totals(self) -> list[Array]:
        totals = self._first.add_totals([])
        for rows in self._chunks[1:]:
            totals = self._compare(rows).add_totals(totals)
        return totals

    def score(self) -> tuple[Scalar, list[Array]]:
        """The value as the user gets it, and the gradient in the totals."""
        value, d_totals = self._criterion.score(self._backend, self.totals(), 1.0)
        if self._on_device:
            return self.deliver(self._backend.xp.asarray(value)), d_totals
        return float(value), d_totals

    def pull_back(self, d_totals: list[Array]) -> Array:
        if len(self._chunks) == 1:
            d_samples = self._backend.asarray(self._first.pull_back(d_totals).T, self._dtype)
            return self.deliver(d_samples.reshape(self._shape))
        d_samples = self._backend.xp.zeros(self._samples.shape, self._dtype)
        for rows in self._chunks:
            part = (self._compare(rows) if rows.start else self._first).pull_back(d_totals).T
            if self._pooled:
                d_samples += part
            else:
                d_samples[rows] = part
        return self.deliver(d_samples.reshape(self._shape))

    def deliver(self, result: Array) -> Array:
        return deliver(self._backend, result, *self._on_device)
