"""Models that summarise each row's distribution by evenly spread draws."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._backends import CPU, Backend, deliver
from .._core import Array, Floats, check_aligned, flag, plain_name
from .._data import match_names
from .model import CHUNK_VALUES, Model, read_levels, read_values


class GridModel(Model):
    """Without `x`, the results lack their first axis."""

    _points = 1000  # for each row
    _row_values: int  # held for each row of x, beside its draws

    def quantile(self, q: ArrayLike, x: Any = None) -> Array:
        """Shaped (len(x), *q.shape), with a last axis d if `y` had one. They never cross."""
        levels = read_levels("q", q)
        position = np.clip(levels * self._points - 0.5, 0, self._points - 1)
        below = np.minimum(position.astype(int), self._points - 2)

        def quantiles(grid: Floats, _: slice) -> Floats:
            low, high = grid[..., below], grid[..., below + 1]
            return self._between(low, high, position - below)

        return self._summarise(self._read_x(x), quantiles, levels.shape, self._points, x, q)

    def cdf(self, v: ArrayLike, x: Any = None, *, paired: bool = False) -> Array:
        """Shaped (len(x), *v.shape). With several columns in `y`, v's last axis runs over them.

        With `paired=True`, v has an entry for each row of x, and the result is shaped like v.
        """
        given, values, dimensions = self._read_x(x), read_values("v", v), self._layout.dimensions
        if flag("paired", paired):
            values = self._layout.read("v", v)
            check_aligned("v", v, x)
            if values.shape[1] != given.shape[1]:
                raise ValueError(f"x has {given.shape[1]} rows, but v has {values.shape[1]}")
        elif hasattr(v, "columns"):
            values = self._layout.read("v", v)[:, None]
        elif dimensions == 1:
            values = values[None, None]
        elif values.shape[-1:] == (dimensions,):
            if self.columns and hasattr(v, "iloc"):  # one row of a table
                names = [plain_name(label) for label in v.index]  # type: ignore[union-attr]
                if names != list(range(dimensions)) or set(names) == set(self.columns):
                    values = values[match_names("v", names, self.columns)]
            values = np.moveaxis(values, -1, 0)[:, None]
        else:
            raise ValueError(f"v must have a last axis of {dimensions}, not shape {values.shape}")
        values = np.broadcast_to(values, (dimensions, given.shape[1], *values.shape[2:]))

        def probabilities(grid: Floats, rows: slice) -> Floats:
            counts = [
                [np.searchsorted(*pair, "right") for pair in zip(draws, points, strict=True)]
                for draws, points in zip(grid, values[:, rows], strict=True)
            ]
            return np.array(counts) / self._points

        return self._summarise(given, probabilities, values.shape[2:], self._points, x, v)

    def _summarise(
        self,
        x: Floats,
        summary: Callable[[Floats, slice], Floats],
        shape: tuple[int, ...],
        points: int,
        *given: object,
    ) -> Array:
        """summary of each chunk of rows' sorted grid (d, rows, points), in the user's form."""
        # Allocated first, in case it cannot fit.
        out = np.empty((x.shape[1], *shape, self._layout.dimensions))
        columns = np.moveaxis(out, -1, 0)
        for rows in self._chunks(x, max(points, math.prod(shape))):
            columns[:, rows] = summary(self._grid(x[:, rows], points), rows)
        return deliver(CPU, self._layout.arrange(columns if len(x) else columns[:, 0]), *given)[()]

    def _mean(self, x: Any, points: int) -> Array:
        return self._summarise(self._read_x(x), lambda grid, _: grid.mean(axis=2), (), points, x)

    def _draw(self, backend: Backend, x: Floats, size: int, rng: np.random.Generator) -> Floats:
        draws = np.empty((self._layout.dimensions, x.shape[1], size))
        step = max(1, 4 * CHUNK_VALUES // len(draws))
        for rows in self._chunks(x, size):
            for start in range(0, size, step):
                chunk = draws[:, rows, start : start + step]
                chunk[:] = self._draw_chunk(backend, x[:, rows], chunk.shape[2], rng)
        return draws

    def _chunks(self, x: Floats, size: int) -> list[slice]:
        step = max(1, 4 * CHUNK_VALUES // (size * self._layout.dimensions + self._row_values))
        return [slice(start, start + step) for start in range(0, x.shape[1], step)]

    @abstractmethod
    def _draw_chunk(
        self, backend: Backend, x: Floats, size: int, rng: np.random.Generator
    ) -> Floats:
        """As `_draw`, for work that fits in memory."""

    @abstractmethod
    def _grid(self, x: Floats, points: int) -> Floats:
        """Evenly spread draws (d, rows, points), sorted."""

    @abstractmethod
    def _between(self, low: Floats, high: Floats, share: Floats) -> Floats:
        """A value that can be drawn, about that share of the way between draws (d, ...)."""
