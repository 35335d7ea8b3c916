"""Fitting y given x: each of y's columns given x and those before it."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, is_whole
from ..._data import describe_x
from ..._optimize import Status
from ..._transforms import find_relations, survey_values
from ..arguments import FitArguments, check_rows
from .fitting import Effort, fit_link
from .folds import assign_folds, group_copies
from .model import ConditionalModel
from .rows import Rows

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

FEW_ROWS = 20  # with fewer, no held-out row need fall outside a 90% interval that is far too narrow
SMALL_TABLE = 2000


def fit_conditional(arguments: FitArguments, x: Any) -> tuple[ConditionalModel, OptimizeResult]:
    rng, overrides = arguments.rng, arguments.overrides
    earlier = arguments.warm_start if isinstance(arguments.warm_start, ConditionalModel) else None
    schema = earlier._schema if earlier else describe_x(x)
    given = schema.read(x)
    check_rows(arguments, given.shape[1])
    given, y, weights, groups = _arrange(given, arguments)
    relations = find_relations(y, arguments.bounds, arguments.rounded, rng)
    if earlier and earlier._relations.free != relations.free:
        raise ValueError("warm_start and y differ in which columns are constant or related")
    folds, links = assign_folds(groups, rng), []
    effort = Effort(
        backend=arguments.backend,
        rng=rng,
        steps=overrides.get("steps"),
        learning_rate=overrides.get("learning_rate"),
        callback=arguments.callback,
        progress=arguments.progress,
    )
    results: list[OptimizeResult] = []
    for position, index in enumerate(relations.free):
        inputs = np.vstack([given, y[list(relations.free[:position])]]) if position else given
        sizes, shares = schema.sizes + (0,) * position, weights / weights.mean()
        rows = Rows(x=inputs, sizes=sizes, y=y[index], weights=shares, folds=folds)
        found = survey_values(y[index], weights, arguments.rounded[index])
        start = earlier._links[position] if earlier else None
        link, result = fit_link(rows, found, arguments.bounds[index], effort, start)
        links.append(link)
        if effort.steps != 0 or not results:
            results.append(result)
        if result.status in (Status.STOPPED, Status.INTERRUPTED):  # the rest get their lines
            effort = replace(effort, steps=0)
    result, history = results[-1], np.concatenate([own.history for own in results])
    if effort.learning_rate and any(_has_diverged(own.history) for own in results):
        result["warning"] = "the fit is poor: the loss rose in training. Lower the learning rate"
    return ConditionalModel(arguments.layout, schema, relations, links, history), result


def _has_diverged(history: Floats) -> bool:
    return len(history) > 20 and not np.median(history[-10:]) < 3 * history[0] + 0.1


def _arrange(x: Floats, arguments: FitArguments) -> tuple[Floats, Floats, Floats, NDArray[np.intp]]:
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
    groups = (
        group_copies(x, y) if groups is None else np.unique(groups[rows], return_inverse=True)[1]
    )
    count = int(groups.max()) + 1
    if count < 2:
        what = "sample that counts" if arguments.groups is None else "group"
        raise ValueError(f"y has 1 {what}; with x, fit needs at least 2 so as to hold some out")
    if count < FEW_ROWS:
        what = "distinct rows" if arguments.groups is None else "groups"
        warnings.warn(
            f"y has only {count} {what}, too few for intervals to be trusted", stacklevel=4
        )
    return x, y, weights, groups
