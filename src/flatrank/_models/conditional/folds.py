"""Which rows are held out together."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats

FOLDS = 6  # which two or three threads share evenly
COMMON = 10  # a row with so many times the usual copies is a common outcome


def assign_folds(groups: NDArray[np.intp], rng: np.random.Generator) -> NDArray[np.intp]:
    """Each row's fold. Groups are numbered from 0, and dealt out from the largest on."""
    sizes = np.bincount(groups)
    order = rng.permutation(len(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")]
    folds = np.empty(len(sizes), np.intp)
    turn = np.arange(len(sizes)) % (2 * FOLDS)
    folds[order] = np.minimum(turn, 2 * FOLDS - 1 - turn)
    return folds[groups]


def group_copies(x: Floats, y: Floats) -> NDArray[np.intp]:
    """A group for each row, which copies of it share: a held-out copy would flatter the model.

    Rows that are equal by chance, as when x and y have few values, are no copies.
    """
    x_keys, y_keys = _keys(x), _keys(y)
    _, firsts, groups = np.unique(_mix(x_keys) + y_keys, return_index=True, return_inverse=True)
    n, rows = len(groups), len(firsts)
    if rows < n and len(np.unique(x_keys)) >= 0.9 * rows:
        y_tells = rows >= 50 and len(np.unique(y_keys)) >= 0.9 * rows
        if y_tells or FOLDS <= rows >= n / 4:
            sizes = np.bincount(groups)
            alone = (sizes > COMMON * np.median(sizes))[groups]
            return np.unique(np.where(alone, np.arange(n), firsts[groups]), return_inverse=True)[1]
    return np.arange(n)


def _keys(columns: Floats) -> NDArray[np.uint64]:
    keys = np.zeros(columns.shape[1], np.uint64)
    for column in columns:
        keys = _mix(keys + (column + 0.0).view(np.uint64))
    return keys


def _mix(keys: NDArray[Any]) -> NDArray[np.uint64]:
    keys = (keys ^ keys >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)
    return keys ^ keys >> np.uint64(29)
