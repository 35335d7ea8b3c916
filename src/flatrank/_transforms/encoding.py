"""The map between a table in the user's units and the space in which the network works."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._core import Floats, Record, checked_array, require, robust_scale, whole_number
from .column import Column, fit_column

FARTHEST = 1e6  # ranks do not see how far out an outlier is, and float32 must hold it
SAMPLE_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Encoding:
    """y (d, n) -> t (f, n), a row for each free column -> latent = whitening (t - centre).

    A column that is not free is offsets[j] + relations[j] @ y[free].
    """

    columns: tuple[Column, ...]
    free: tuple[int, ...]
    relations: Floats  # (d, f)
    offsets: Floats  # (d,)
    centre: Floats  # (f,)
    whitening: Floats  # (f, f), symmetric

    def encode(self, y: Floats, rng: np.random.Generator) -> Floats:
        return _encode(self.columns, self.free, y, rng)

    def decode(self, t: Floats) -> Floats:
        y = np.empty((len(self.columns), t.shape[1]))
        free = list(self.free)
        for row, index in enumerate(free):
            y[index] = self.columns[index].decode(t[row])
        for index in set(range(len(y))) - set(free):
            implied = self.offsets[index] + self.relations[index] @ y[free]
            y[index] = self.columns[index].restrict(implied)
        return y

    def breaks_relations(self, y: Floats) -> NDArray[np.bool_]:
        """The rows in which decode had to move a related column to keep it within its bounds."""
        related = [index for index in range(len(y)) if index not in self.free]
        implied = self.offsets[related, None] + self.relations[related] @ y[list(self.free)]
        tolerance = np.array([1e-4 * self.columns[index].warp.scale for index in related])
        return np.asarray((np.abs(implied - y[related]) > tolerance[:, None]).any(axis=0))

    def whiten(self, t: Floats) -> Floats:
        return self.whitening @ (t - self.centre[:, None])

    def unwhiten(self, latent: Floats) -> Floats:
        return np.linalg.inv(self.whitening) @ latent + self.centre[:, None]

    @classmethod
    def from_record(cls, record: Record, dimensions: int, outputs: int) -> Encoding:
        columns = tuple(map(Column.from_record, record["columns"]))
        free = tuple(whole_number("free", index, 0, dimensions - 1) for index in record["free"])
        require(len(columns) == dimensions and len(set(free)) == len(free) == outputs)
        whitening = checked_array(record["whitening"], outputs, outputs)
        require(np.linalg.eigvalsh(whitening)[0] > 0)
        return cls(
            columns,
            free,
            checked_array(record["relations"], dimensions, outputs),
            checked_array(record["offsets"], dimensions),
            checked_array(record["centre"], outputs),
            whitening,
        )


def _encode(
    columns: Sequence[Column], free: Sequence[int], y: Floats, rng: np.random.Generator
) -> Floats:
    t = np.empty((len(free), y.shape[1]))
    for row, index in enumerate(free):
        np.clip(columns[index].encode(y[index], rng), -FARTHEST, FARTHEST, out=t[row])
    return t


def some_rows(columns: Floats, rng: np.random.Generator, most: int = SAMPLE_ROWS) -> Floats:
    n = columns.shape[1]
    return columns if n <= most else columns[:, rng.choice(n, most, replace=False)]


def without_outliers(columns: Floats) -> Floats:
    return columns[:, bulk_rows(columns)]


def bulk_rows(columns: Floats) -> NDArray[np.bool_]:
    """All rows but those that lie several times further out than nearly all the others."""
    distances = np.abs(columns - np.median(columns, axis=1, keepdims=True)).max(axis=0)
    nearly_all = max(0, min(int(0.99 * len(distances)), len(distances) - 2))
    return distances <= 5 * np.partition(distances, nearly_all)[nearly_all]


def fit_encoding(
    y: Floats,
    bounds: Sequence[tuple[float, float]],
    rounded: Sequence[bool | None],
    rng: np.random.Generator,
    *,
    keep_all: bool,
    conditional: bool,
) -> tuple[Encoding, Floats]:
    """The encoding and t. With keep_all, every column is free."""
    columns = tuple(
        fit_column(*column, rng, hard_edges=not conditional)
        for column in zip(y, bounds, rounded, strict=True)
    )
    free, relations, offsets = tuple(range(len(y))), np.zeros((len(y), len(y))), np.zeros(len(y))
    if len(y) > 1 and not keep_all:
        free, relations, offsets = affine_relations(y, rng)
    t = _encode(columns, free, y, rng)
    bulk = without_outliers(some_rows(t, rng))
    covariance = np.atleast_2d(np.cov(bulk, ddof=0))
    # With x, correlations may come from x alone, and few rows give poor ones.
    if conditional or bulk.shape[1] < 5 * len(t):
        covariance = np.diag(np.diag(covariance))
    values, vectors = np.linalg.eigh(covariance)
    whitening = (vectors / np.sqrt(values.clip(1e-10 * values[-1] or 1))) @ vectors.T
    return Encoding(columns, free, relations, offsets, bulk.mean(axis=1), whitening), t


def whitening_of(column: Column, t: Floats) -> Encoding:
    """The encoding of a single column, from its t (1, n)."""
    bulk = without_outliers(t[:, :: 1 + t.shape[1] // SAMPLE_ROWS])
    whitening = np.array([[1 / (bulk.std() or 1)]])
    return Encoding((column,), (0,), np.zeros((1, 1)), np.zeros(1), bulk.mean(axis=1), whitening)


def affine_relations(y: Floats, rng: np.random.Generator) -> tuple[tuple[int, ...], Floats, Floats]:
    """Which columns are constant or, to rounding error, affine in the free ones before them."""
    sample = some_rows(y, rng, max(2000, 2 * len(y)))
    centres = np.median(sample, axis=1)
    scales = np.array([robust_scale(np, column[None]) for column in sample])
    scaled = np.vstack([(sample - centres[:, None]) / scales[:, None], np.ones(sample.shape[1])])
    scaled /= np.abs(scaled).max(axis=0)  # so that no outlier dominates
    relations, offsets = np.zeros((len(y), len(y))), np.zeros(len(y))
    # One factorisation clears nearly every column: it finds what those before it leave.
    left = np.abs(np.diagonal(np.linalg.qr(np.roll(scaled, 1, axis=0).T, "r")))[1:]
    suspects = np.flatnonzero(left < 1e-5 * np.sqrt(sample.shape[1]))
    free: list[int] = []
    for index, column in enumerate(y):
        if column.min() == column.max():
            offsets[index] = column[0]
            continue
        if free and index in suspects and sample.shape[1] > len(free) + 3:
            solution = np.linalg.lstsq(scaled[[*free, -1]].T, scaled[index])[0]
            if np.abs(solution @ scaled[[*free, -1]] - scaled[index]).max() < 1e-5:
                slopes = solution[:-1] * scales[index] / scales[free]
                offset = centres[index] + solution[-1] * scales[index] - slopes @ centres[free]
                rounding = 1e-5 * scales[index] + 1e-12 * (np.abs(slopes) @ np.abs(y[free]))
                if (np.abs(offset + slopes @ y[free] - column) <= rounding).all():
                    relations[index, free], offsets[index] = slopes, offset
                    continue
        free.append(index)
    free = free or [0]
    return tuple(free), relations[:, free], offsets
