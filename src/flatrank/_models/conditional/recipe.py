"""`fit` for one numeric column given x."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, is_whole
from ..._data import describe_x
from ..._transforms import survey_values
from ..arguments import FitArguments, check_rows
from .fitting import fit_link
from .folds import assign_folds, group_copies
from .members import Effort
from .model import ConditionalModel
from .rows import Rows

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

FEW_ROWS = 20  # with fewer, no held-out row need fall outside a 90% interval that is far too narrow
SMALL_TABLE = 2000


def fit_conditional(arguments: FitArguments, x: Any) -> tuple[ConditionalModel, OptimizeResult]:
    earlier = arguments.warm_start if isinstance(arguments.warm_start, ConditionalModel) else None
    schema = earlier._schema if earlier else describe_x(x)
    given = schema.read(x)
    check_rows(arguments, given.shape[1])
    given, (y,), weights, groups = arrange_rows(given, arguments)
    check_groups(groups, arguments)
    folds, effort = assign_folds(groups, arguments.rng), effort_of(arguments)
    rows = Rows(x=given, sizes=schema.sizes, y=y, weights=weights / weights.mean(), folds=folds)
    found = survey_values(y, weights, arguments.rounded[0])
    start = earlier._link if earlier else None
    link, result = fit_link(rows, found, arguments.bounds[0], effort, start)
    if effort.learning_rate and _has_diverged(result.history):
        result["warning"] = "the fit is poor: the loss rose in training. Lower the learning rate"
    return ConditionalModel(arguments.layout, schema, link, result.history), result


def effort_of(arguments: FitArguments) -> Effort:
    return Effort(
        backend=arguments.backend,
        rng=arguments.rng,
        steps=arguments.overrides.get("steps"),
        learning_rate=arguments.overrides.get("learning_rate"),
        callback=arguments.callback,
        progress=arguments.progress,
    )


def _has_diverged(history: Floats) -> bool:
    return len(history) > 20 and not np.median(history[-10:]) < 3 * history[0] + 0.1


def arrange_rows(
    x: Floats, arguments: FitArguments
) -> tuple[Floats, Floats, Floats, NDArray[np.intp]]:
    """x, y, the weights and the groups, numbered from 0, of the rows that count."""
    y, groups = arguments.y, arguments.groups
    weights = np.ones(y.shape[1]) if arguments.weights is None else arguments.weights
    rows: Any = slice(None) if weights.all() else np.flatnonzero(weights)
    # A small table is written out and sorted, so that neither the rows' order nor their being
    # given as weights changes its fit. Heavier weights would not be known for copies.
    if is_whole(weights) and weights.sum() <= min(SMALL_TABLE, 4 * np.count_nonzero(weights)):
        rows = np.lexsort([*x[::-1], *y[::-1]])
        rows, weights = rows.repeat(weights[rows].astype(int)), np.ones(len(weights))
    x, y, weights = x[:, rows], y[:, rows], weights[rows]
    if groups is None:
        finest = y[[np.argmax([len(np.unique(row[:2000])) for row in y])]]  # stands in for no x
        return x, y, weights, group_copies(x if len(x) else finest, y)
    return x, y, weights, np.unique(groups[rows], return_inverse=True)[1]


def check_groups(groups: NDArray[np.intp], arguments: FitArguments) -> None:
    count = int(groups.max()) + 1
    if count < 2:
        what = "sample that counts" if arguments.groups is None else "group"
        raise ValueError(f"y has 1 {what}; with x, fit needs at least 2 so as to hold some out")
    if count < FEW_ROWS:
        what = "distinct rows" if arguments.groups is None else "groups"
        warnings.warn(
            f"y has only {count} {what}, too few for intervals to be trusted", stacklevel=5
        )
