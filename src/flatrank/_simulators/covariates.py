"""Functions of x, with which the rank features are crossed."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._backends import CPU
from .._core import Floats
from .._losses import legendre, uniform_ranks

FITTED_ROWS = 2**15
FARTHEST = 5.0  # robust scales, at which an input is cut off
NEW_SHARE = 0.02  # of a covariate's variance, that the earlier ones must leave for it to count
MOST_INTERACTING = 4
NEIGHBOURS = 4


def of_inputs(inputs: Floats, most: int) -> tuple[Floats, int]:
    """Orthonormal covariates (count, n) of x (columns, n), and how many of the first are linear.

    The linear ones are followed by each input's curves, and for a few inputs their products.
    """
    some = inputs[:, :: -(-inputs.shape[1] // FITTED_ROWS)]
    varies = np.ptp(inputs, axis=1) > 0
    inputs, some = inputs[varies], some[varies]
    if not len(inputs):
        return inputs, 0
    low, median, high = np.quantile(some, [0.05, 0.5, 0.95], axis=1, keepdims=True)
    scales = np.where(high > low, (high - low) / 3, np.ptp(inputs, axis=1, keepdims=True))
    linear = orthonormal(((inputs - median) / scales).clip(-FARTHEST, FARTHEST), most=most)
    ranks = smooth_ranks(inputs)
    first, *higher = legendre(ranks, 5 if len(inputs) == 1 else 3)
    pairs = np.transpose(np.triu_indices(len(linear) * (len(linear) <= MOST_INTERACTING), 1))
    curves = [
        *higher[0],
        *(linear[a] * linear[b] for a, b in pairs),
        *np.vstack(higher[1:]),
        *first,
    ]
    return orthonormal(curves, linear, most), len(linear)


def shared_by_runs(runs: Floats, known: Floats, most: int) -> Floats:
    """`known`, and the patterns over the rows that runs (count, n) share beyond those.

    Runs at far-apart parameters show how a simulator depends on x, as by a season, where no
    polynomial would. Principal components count if they are past the Marchenko-Pastur edge.
    """
    count, n = runs.shape
    left = _beyond(smooth_ranks(runs), known)
    left /= left.std(axis=1, keepdims=True).clip(1e-9)
    variances, axes = np.linalg.eigh(left @ left.T / n)
    shared = variances > 1.3 * (1 + np.sqrt(count / n)) ** 2
    return orthonormal((axes[:, shared].T @ left)[::-1], known, most)


def of_neighbours(inputs: Floats, y: Floats, known: Floats) -> Floats:
    """`known`, and what the rows that are nearest in x (columns, n) predict of y (d, n) beyond it.

    A row is left out of its own prediction, which so says nothing of its own noise.
    """
    from scipy.spatial import KDTree

    n = y.shape[1]
    if len(inputs) > MOST_INTERACTING or n > FITTED_ROWS:
        return known
    places = smooth_ranks(inputs).T + np.random.default_rng(0).normal(0, 1e-9, (n, 1))  # no ties
    nearest = KDTree(places).query(places, range(2, 2 + NEIGHBOURS))[1]
    for left in _beyond(smooth_ranks(y), known):
        predicted = left[nearest].mean(axis=1)
        if predicted @ left > 4 * np.sqrt((predicted @ predicted) * (left @ left) / n):
            known = orthonormal([predicted], known)
    return known


def reliable_patterns(runs: Floats, known: Floats, *, is_mean: bool) -> Floats:
    """`known`, and what each column's mean over runs (count, d, n) adds, if their halves agree.

    The runs are draws, whose mean counts against their noise, or else changes in draws.
    """
    half = len(runs) // 2
    for column in runs.swapaxes(0, 1) if half else ():
        column = column / (np.abs(column).max() or 1)
        for values in (column, smooth_ranks(column.reshape(1, -1)).reshape(column.shape)):
            first, second = _beyond(np.array([values[:half].mean(0), values[half:].mean(0)]), known)
            whole = len(first) * values.var(axis=0 if is_mean else 1).mean()
            agreement = 0.4 * np.sqrt((first @ first) * (second @ second))
            if first @ second > max(agreement, NEW_SHARE * whole, 1e-20):
                known = orthonormal([first + second], known)
                break
    return known


def _beyond(rows: Floats, known: Floats) -> Floats:
    """What a constant and orthonormal covariates leave of each row."""
    left = rows - rows.mean(axis=1, keepdims=True)
    return left - left @ known.T @ known / rows.shape[1]


def orthonormal(
    candidates: Sequence[Floats] | Floats, earlier: Floats | None = None, most: int = 2**30
) -> Floats:
    """`earlier`, and by Gram-Schmidt the candidates that add to them. All have mean 0."""
    found = [] if earlier is None else list(earlier)
    for candidate in candidates:
        left = candidate - candidate.mean()
        variance = left @ left + 1e-12 * candidate @ candidate  # a constant leaves rounding
        for row in found:
            left -= row * (row @ left / len(row))
        if len(found) < most and left @ left > NEW_SHARE * variance:
            found.append(left / left.std())
    return np.array(found) if found or earlier is None else earlier


def lagged(values: Floats, lags: int) -> Floats:
    """(lags * d, n): values (d, n) of 1, 2, ... steps earlier, and 0 before the start."""
    d, n = values.shape
    found = np.zeros((lags, d, n))
    for lag in range(1, lags + 1):
        found[lag - 1, :, lag:] = values[:, :-lag]
    return found.reshape(-1, n)


def smooth_ranks(columns: Floats) -> Floats:
    """Each one's smooth ranks among its own values."""
    some = columns[:, :: -(-columns.shape[1] // FITTED_ROWS)]
    return CPU.smooth_ranks(np.ascontiguousarray(columns), uniform_ranks(CPU, some, 9, "float64"))[
        0
    ]
