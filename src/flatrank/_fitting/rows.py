"""The rows to which a regression is fitted, and which of them are held out together."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._core import Floats, Indices, is_whole
from .._data import Schema
from .arguments import FitArguments

Mask: TypeAlias = NDArray[np.bool_]
FOLDS = 6  # which two or three threads share evenly
COMMON = 10  # a row with so many times the usual copies is a common outcome
FEW_ROWS = 20  # with fewer, no held-out row need fall outside a 90% interval that is far too narrow
SMALL_TABLE = 2000


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingRows:
    x: Floats  # (columns, n), as `Schema.read` gives it
    sizes: tuple[int, ...]
    y: Floats  # (n,), or a table's (d, n)
    weights: Floats  # with a mean of 1
    folds: Indices
    blocks: Indices | None = None  # of rows whose errors go together
    given: int = 0  # the leading columns of x that are the user's
    dates: tuple[int, ...] = ()  # as `Schema` has them

    def take(self, chosen: Mask) -> Self:
        weights = self.weights[chosen] / self.weights[chosen].mean()
        x, y = self.x[:, chosen], self.y[..., chosen]
        return replace(self, x=x, y=y, weights=weights, folds=self.folds[chosen])

    def shows_gain(self, gains: Floats, held: Indices) -> bool:
        """Whether those rows' mean gain is over a standard error, or over two for a few blocks."""
        if self.blocks is None:
            return bool(gains.mean() > gains.std() / np.sqrt(len(gains)))
        error = np.linalg.norm(np.bincount(self.blocks[held], gains - gains.mean()))
        return bool(gains.sum() > 2 * error)


class Repeats(NamedTuple):
    """What says how often a value has really been seen."""

    counts: Floats  # the weights as they were given
    groupings: Indices  # `FitArguments`' groupings and owners

    def take(self, chosen: Mask) -> Repeats:
        return Repeats(self.counts[chosen], self.groupings[:, chosen])

    def are_first(self, *columns: Floats) -> Mask:
        """Whether no earlier row of a row's group has its values, as one person's rows may."""
        are_first = np.ones(len(self.counts), bool)
        for groups in self.groupings:
            hashes = _hashes(np.array([groups, *columns], np.float64))
            are_first &= np.isin(np.arange(len(groups)), np.unique(hashes, return_index=True)[1])
        return are_first


def rows_that_count(arguments: FitArguments) -> tuple[TrainingRows, Repeats, Indices]:
    """The rows that have weight, and the groups, numbered from 0, that are held out together."""
    x, y, groupings = arguments.x, arguments.y, arguments.groupings
    weights = np.ones(y.shape[1]) if arguments.weights is None else arguments.weights
    rows: Any = slice(None) if weights.all() else np.flatnonzero(weights)
    # A small table is written out and sorted, so that neither the rows' order nor their being
    # given as weights changes its fit. Heavier weights would not be known for copies.
    if is_whole(weights) and weights.sum() <= min(SMALL_TABLE, 4 * np.count_nonzero(weights)):
        rows = np.lexsort([*x[::-1], *y[::-1]])
        rows, weights = rows.repeat(weights[rows].astype(int)), np.ones(len(weights))
    x, y, weights = x[:, rows], y[:, rows], weights[rows]
    if not len(groupings):
        finest = y[[np.argmax([len(np.unique(row[:2000])) for row in y])]]  # stands in for no x
        groups = group_copies(x if len(x) else finest, y)
    else:
        groups = np.unique(groupings[0, rows], return_inverse=True)[1]
    if len(x):
        _check_groups(int(groups.max()) + 1, are_given=bool(len(groupings)))
    training = TrainingRows(
        x=x,
        sizes=arguments.sizes,
        y=y,
        weights=weights / weights.mean(),
        folds=assign_folds(groups, arguments.options.rng),
        given=len(x),
        dates=arguments.inputs.dates if isinstance(arguments.inputs, Schema) else (),
    )
    return training, Repeats(weights, np.vstack([groupings, arguments.owners])[:, rows]), groups


def _check_groups(count: int, *, are_given: bool) -> None:
    if count < 2:
        what = "group" if are_given else "sample that counts"
        raise ValueError(f"y has 1 {what}; with x, fit needs at least 2 so as to hold some out")
    if count < FEW_ROWS:
        what = "groups" if are_given else "distinct rows"
        message = f"y has only {count} {what}, too few for intervals to be trusted"
        warnings.warn(message, stacklevel=5)


def assign_folds(groups: Indices, rng: np.random.Generator) -> Indices:
    """Each row's fold. Groups are numbered from 0, and dealt out from the largest on."""
    sizes = np.bincount(groups)
    order = rng.permutation(len(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")]
    folds, turn = np.empty(len(sizes), np.intp), np.arange(len(sizes)) % (2 * FOLDS)
    folds[order] = np.minimum(turn, 2 * FOLDS - 1 - turn)
    return folds[groups]


def group_copies(x: Floats, y: Floats) -> Indices:
    """A group for each row, which copies of it share: a held-out copy would flatter the model.

    Rows that are equal by chance, as when x and y have few values, are no copies.
    """
    x_hashes, y_hashes = _hashes(x), _hashes(y)
    _, firsts, groups = np.unique(_mix(x_hashes) + y_hashes, return_index=True, return_inverse=True)
    n, rows = len(groups), len(firsts)
    if rows < n and len(np.unique(x_hashes)) >= 0.9 * rows:
        y_is_nearly_unique = rows >= 50 and len(np.unique(y_hashes)) >= 0.9 * rows
        if y_is_nearly_unique or rows >= max(FOLDS, n / 4):
            sizes = np.bincount(groups)
            alone = (sizes > COMMON * np.median(sizes))[groups]
            return np.unique(np.where(alone, np.arange(n), firsts[groups]), return_inverse=True)[1]
    return np.arange(n)


def _hashes(columns: Floats) -> NDArray[np.uint64]:
    hashes = np.zeros(columns.shape[1], np.uint64)
    for column in columns:
        hashes = _mix(hashes + (column + 0.0).view(np.uint64))
    return hashes


def _mix(hashes: NDArray[Any]) -> NDArray[np.uint64]:
    hashes = (hashes ^ hashes >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)
    return hashes ^ hashes >> np.uint64(29)
