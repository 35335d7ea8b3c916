"""Models that summarise each row's distribution by evenly spread draws."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._core import Floats
from .law import NO_DENSITY, RowLaws, search_rows
from .model import ChunkedModel

MEAN_POINTS = 200


@dataclass(frozen=True, eq=False)
class GridLaws:
    grid: Floats  # (rows, points), sorted
    between: Callable[[Floats, Floats, Floats], Floats]

    def quantile(self, logits: Floats) -> Floats:
        from scipy.special import expit

        points = self.grid.shape[1]
        position = np.clip(expit(logits[0]) * points - 0.5, 0, points - 1)
        below = np.minimum(position.astype(int), points - 2)
        return self.between(self.grid[:, below], self.grid[:, below + 1], position - below)

    def cdf(self, y: Floats) -> Floats:
        return search_rows(self.grid, y, "right") / self.grid.shape[1]

    def sf(self, y: Floats) -> Floats:
        return (self.grid.shape[1] - search_rows(self.grid, y, "right")) / self.grid.shape[1]

    def logpdf(self, y: Floats, *, atoms: bool = True) -> Floats:
        raise ValueError(NO_DENSITY)

    def support(self) -> tuple[Floats, Floats]:
        return self.grid, np.full((1, self.grid.shape[1]), 1 / self.grid.shape[1])


class GridModel(ChunkedModel):
    _points = 1000  # for each row
    _mean_points = MEAN_POINTS

    @property
    def _law_values(self) -> int:
        return self._points

    def _laws(self, x: Floats, *, for_mean: bool = False) -> Sequence[RowLaws]:
        grid = self._grid(x, self._mean_points if for_mean else self._points)
        return [GridLaws(own, partial(self._between, index)) for index, own in enumerate(grid)]

    @abstractmethod
    def _grid(self, x: Floats, points: int) -> Floats:
        """Evenly spread draws (d, rows, points), sorted."""

    def _between(self, column: int, low: Floats, high: Floats, share: Floats) -> Floats:
        """A value that can be drawn, about that share of the way between two draws."""
        return np.where(share <= 0.5, low, high)
