"""Fitting direct forecasts: the variables, an autoregression, and then a head for each."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..._core import Floats
from ..._transforms import affine_relations
from ..conditional.folds import FOLDS
from ..conditional.members import Effort
from .autoregression import fit_autoregressions
from .description import Data, describe_series
from .direct import Direct
from .head import fit_head
from .outlook import Variable
from .past import Past

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult


def fit_direct(
    data: Data, horizon: int, seasons: tuple[int, ...], lags: int, effort: Effort
) -> tuple[Direct, list[OptimizeResult]]:
    rng, pooled = effort.rng, np.hstack(data.values)
    complete = pooled[:, ~np.isnan(pooled).any(axis=0)]
    free, slopes, offsets = tuple(range(len(pooled))), np.eye(len(pooled)), np.zeros(len(pooled))
    if len(pooled) > 1 and 2 * complete.shape[1] > pooled.shape[1]:
        free, slopes, offsets = affine_relations(complete, rng)
    viewer, series = describe_series(data, free, seasons, lags)
    past = Past(series, data.known, viewer, lags, horizon)
    *by_fold, linear = fit_autoregressions(*past.lagged(rng), FOLDS, horizon)
    outlooks, outcomes, blocks = past.rows(by_fold, rng)
    spreads, heads, results = linear.spreads(past.farthest), [], []
    for v, (variable, outlook) in enumerate(zip(viewer.variables, outlooks, strict=True)):
        seen, y = ~np.isnan(outcomes[v]), _spread_over_cells(variable, outcomes[v], rng)
        growth = (spreads[v] / spreads[v, 0])[outlook.steps[seen] - 1]
        rests, sizes = outcomes[len(free) + v, seen] == 1, viewer.known_terms.sizes
        parts = outlook.take(seen), growth, y[seen], rests, blocks[seen], past.length, sizes
        head, own = fit_head(variable, *parts, effort)
        heads.append(head)
        results += own
        if not all(result.success for result in own):  # the rest get no networks
            effort = replace(effort, steps=0)
    related = free, slopes, offsets, tuple(data.supports)
    return Direct(data.inputs, lags, *related, viewer, linear, tuple(heads)), results


def _spread_over_cells(variable: Variable, y: Floats, rng: np.random.Generator) -> Floats:
    if not variable.rounded:
        return y
    within = rng.uniform(-0.5, 0.5, len(y))
    return np.log((np.exp(y) + within).clip(0.5)) if variable.logged else y + within
