"""All the observations, for the terms that summarise them before any draw is made."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._backends import Backend
from .._core import Array, Floats
from .batch import Batch

SAMPLE_ROWS = 2**15
TABLE_ROWS = 1000.0


@dataclass(frozen=True, eq=False)
class Dataset:
    """This process's rows. Whatever involves the other ranks' rows is collective."""

    backend: Backend
    rows: Batch
    key: int = 0
    n_params: int | None = None  # of the generator, where there is one
    independent_draws: int = 0  # their number, or that for each row, if they are not stratified
    pooled: bool = True
    gather: Callable[[Any], list[Any]] | None = None  # every rank's part, in order
    rank: int = 0
    view: Callable[[Array], Array] | None = None  # what a term sees in place of y

    def seen_through(self, view: Callable[[Array], Array]) -> Dataset:
        return replace(self, view=view)

    @cached_property
    def size(self) -> float:
        """The rows that the data are worth.

        Whole weights are counts. Others give Kish's effective size, (sum w)^2 / sum w^2, unless
        they are a table's shares: its few rows would hide any misfit.
        """
        if self._weights is None:
            return float(self._totals.sum())
        if self.is_table_of_shares:
            return TABLE_ROWS
        return self._kish_size or min(
            float(self._totals.sum()) * self.rows.form.weight_unit, 2.0**53
        )

    @cached_property
    def is_table_of_shares(self) -> bool:
        """Whether a few uneven weights add up to 1, or to 100."""
        if self._weights is None or not 0 < self._kish_size < min(50, 0.95 * self._counted):
            return False
        total = self._totals.sum() * self.rows.form.weight_unit
        return any(math.isclose(total, whole, rel_tol=0.005) for whole in (1, 100))

    @cached_property
    def _kish_size(self) -> float:
        """0 for whole weights."""
        assert self._weights is not None
        weights, unit = self._weights, self.rows.form.weight_unit
        own = np.square(weights).sum(), np.count_nonzero(weights * unit % 1)
        squares, fractions = np.sum(self._gather(own), axis=0)
        return float(self._totals.sum() ** 2 / squares) if fractions else 0.0

    @cached_property
    def _counted(self) -> int:
        """The rows that have a weight above 0."""
        return 0 if self._weights is None else sum(self._gather(np.count_nonzero(self._weights)))

    @cached_property
    def sample(self) -> Batch:
        """y and x of up to SAMPLE_ROWS rows, in float64 on the host, which need no weights.

        It has one row from each equal share of the total weight. So a few rows come as they are,
        and whole weights come as repeated rows.
        """
        y, x = zip(*self._gather(self._own_sample()), strict=True)
        return Batch(np.hstack(y), None if self.rows.x is None else np.hstack(x))

    def _own_sample(self) -> tuple[Floats, Floats]:
        backend, rows, totals, weights = self.backend, self.rows, self._totals, self._weights
        count = min(SAMPLE_ROWS, max(round(self.size), self._counted))
        rows, own = Batch(rows.y, rows.x), None
        if weights is not None or count < totals.sum():
            shares = (np.arange(count) + np.random.default_rng(0).random(count)) / count
            places = shares * totals.sum() - totals[: self.rank].sum()
            places = places[(places >= 0) & (places < totals[self.rank])]
            if weights is not None:
                places = np.searchsorted(weights.cumsum()[:-1], places, "right")
            # A rank with no share still takes a row, and drops it, so that no array is empty.
            rows, own = rows.take(backend.asarray(np.append(places, 0), "int64")), len(places)
        y = backend.to_host(self._seen(rows).y)
        x = y[:0] if rows.x is None else backend.to_host(rows.x)
        return y[:, :own].astype(np.float64), x[:, :own].astype(np.float64)

    def mean(self, sums: Callable[[Batch], Array]) -> Array:
        """The weighted mean of all the rows, on the backend, given the weighted sums of some."""
        total = sum(sums(chunk) for chunk in self._chunks())
        if self.gather is not None:
            total = self.backend.asarray(sum(self.gather(self.backend.to_host(total))), "float64")
        return total / float(self._totals.sum())

    def _chunks(self) -> Iterator[Batch]:
        columns, n = self.rows.y.shape
        step = max(1, self.backend.chunk_rows // (columns if self.view is None else 32))
        for start in range(0, n, step):
            yield self._seen(self.rows.take(slice(start, start + step)))

    def _seen(self, rows: Batch) -> Batch:
        y = self.backend.asarray(rows.y, rows.y.dtype)
        return rows._replace(y=y if self.view is None else self.view(y))

    def _gather(self, part: Any) -> list[Any]:
        return [part] if self.gather is None else self.gather(part)

    @cached_property
    def _weights(self) -> Floats | None:
        weights = self.rows.weights
        return None if weights is None else self.backend.to_host(weights).astype(np.float64)

    @cached_property
    def _totals(self) -> Floats:
        """Each rank's weight."""
        own = self.rows.y.shape[1] if self._weights is None else self._weights.sum()
        return np.array(self._gather(own), np.float64)
