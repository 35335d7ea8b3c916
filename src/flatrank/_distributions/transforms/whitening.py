"""The map between several columns in the user's units and a generator's outputs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, require, stored
from .column import ColumnTransform


@stored("whitening", "columns free relations offsets centre whitening")
@dataclass(frozen=True, eq=False)
class Whitening:
    """y (d, n) -> t (f, n), a row for each free column -> latent = matrix (t - centre).

    A column that is not free is offsets[j] + slopes[j] @ y[free].
    """

    columns: tuple[ColumnTransform, ...]
    free: tuple[int, ...]
    slopes: Floats  # (d, f)
    offsets: Floats  # (d,)
    centre: Floats  # (f,)
    matrix: Floats  # (f, f)

    def whiten(self, t: Floats) -> Floats:
        return self.matrix @ (t - self.centre[:, None])

    def unwhiten(self, latent: Floats) -> Floats:
        return np.linalg.inv(self.matrix) @ latent + self.centre[:, None]

    def decode(self, t: Floats) -> Floats:
        y = np.empty((len(self.columns), t.shape[1]))
        for row, index in zip(t, self.free, strict=True):
            y[index] = self.columns[index].decode(row)
        for index, implied in zip(self._related, self._implied(y), strict=True):
            y[index] = self.columns[index].restrict(implied)
        return y

    def breaks_relations(self, y: Floats) -> NDArray[np.bool_]:
        """The rows in which `decode` had to move a related column to keep it within its bounds."""
        tolerance = np.array([1e-4 * self.columns[index].warp.scale for index in self._related])
        misses = np.abs(self._implied(y) - y[self._related])
        return np.asarray((misses > tolerance[:, None]).any(axis=0))

    @property
    def _related(self) -> list[int]:
        return sorted(set(range(len(self.columns))) - set(self.free))

    def _implied(self, y: Floats) -> Floats:
        return self.offsets[self._related, None] + self.slopes[self._related] @ y[list(self.free)]

    def _check_record(self) -> None:
        d, f = len(self.columns), len(self.free)
        require(self.slopes.shape == (d, f), self.offsets.shape == (d,), self.centre.shape == (f,))
        require(self.matrix.shape == (f, f), len(self._related) == d - f)
        require(np.linalg.eigvalsh(self.matrix)[0] > 0)
