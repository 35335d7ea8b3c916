"""Preparing several columns for a generator: their transforms, affine relations and whitening."""

from __future__ import annotations

import numpy as np

from ..._core import Floats, robust_scale
from ..._distributions.transforms.column import ColumnTransform
from ..._distributions.transforms.warp import Warp
from ..._distributions.transforms.whitening import Whitening
from ..arguments import FitArguments
from ..robust import SAMPLE_ROWS, some_rows, without_outliers
from .point_masses import tally_values
from .target import with_atoms
from .warp import fit_plain_column

FARTHEST_T = 1e6  # ranks do not see how far out an outlier is, and float32 must hold it


def fit_whitening(
    y: Floats, arguments: FitArguments, *, keep_all: bool
) -> tuple[Whitening, Floats]:
    """Also gives t (free columns, n). With `keep_all`, every column is free."""
    rng, has_x, d = arguments.options.rng, arguments.inputs is not None, len(y)
    supports = zip(y, arguments.bounds, arguments.rounded, strict=True)
    columns = tuple(_fit_column(*support, rng, hard_edges=not has_x) for support in supports)
    free, slopes, offsets = tuple(range(d)), np.zeros((d, d)), np.zeros(d)
    if d > 1 and not keep_all:
        free, slopes, offsets = affine_relations(y, rng)
    t = np.array([_dequantised(columns[j], y[j], rng) for j in free]).clip(-FARTHEST_T, FARTHEST_T)
    bulk = without_outliers(some_rows(t, rng))
    covariance = np.atleast_2d(np.cov(bulk, ddof=0))
    # With x, correlations may come from x alone, and few rows give poor ones.
    if has_x or bulk.shape[1] < 5 * len(t):
        covariance = np.diag(np.diag(covariance))
    values, vectors = np.linalg.eigh(covariance)
    matrix = (vectors / np.sqrt(values.clip(1e-10 * values[-1] or 1))) @ vectors.T
    return Whitening(columns, free, slopes, offsets, bulk.mean(axis=1), matrix), t


def standardising(column: ColumnTransform, t: Floats) -> Whitening:
    """The whitening of a single column, from its t (1, n)."""
    bulk = without_outliers(t[:, :: 1 + t.shape[1] // SAMPLE_ROWS])
    matrix = np.array([[1 / (bulk.std() or 1)]])
    return Whitening((column,), (0,), np.zeros((1, 1)), np.zeros(1), bulk.mean(axis=1), matrix)


def _fit_column(
    y: Floats,
    bounds: tuple[float, float],
    rounded: bool | None,
    rng: np.random.Generator,
    *,
    hard_edges: bool,
) -> ColumnTransform:
    """The generator learns how often each atom occurs, by how often it lands in its interval."""
    tally = tally_values(y, None, (), rounded)
    atoms, counts = tally.values[tally.is_atom], tally.weights[tally.is_atom]
    rest = tally.values[~tally.is_atom].repeat(tally.weights[~tally.is_atom].astype(int))
    column = ColumnTransform(Warp(), *bounds, tally.whole, tally.rounded)
    positions, closed = np.zeros(len(atoms)), (True, True)
    if len(rest):
        closed = (bool((atoms < rest[0]).any()), bool((atoms > rest[-1]).any()))
        column, spread = fit_plain_column(rest, column, rng, hard_edges=hard_edges)
        positions = column.warp.forward(np.clip(atoms, spread[0], spread[-1]))
    widths = 3 * counts / max(len(rest), len(y) / 3)  # about as dense as the rest
    return with_atoms(column, atoms, positions, widths, closed)


def _dequantised(column: ColumnTransform, y: Floats, rng: np.random.Generator) -> Floats:
    """t, with whole numbers spread over their cells and atoms over their intervals."""
    t = column.forward(y + rng.uniform(-0.5, 0.5, y.shape) if column.whole else y)
    for index, atom in enumerate(column.atoms):
        count = np.count_nonzero(at := y == atom)
        within = (rng.permutation(count) + 0.5) / max(count, 1)  # evenly, which adds no noise
        t[at] = column.positions[index] + column.inserted[index] + column.widths[index] * within
    return t


def affine_relations(y: Floats, rng: np.random.Generator) -> tuple[tuple[int, ...], Floats, Floats]:
    """Which columns are constant or, to rounding error, affine in the free ones before them.

    Gives the free ones, and slopes (d, free) and offsets (d,) for the others.
    """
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
