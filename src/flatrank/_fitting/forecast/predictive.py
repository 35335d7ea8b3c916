"""Fitting one variable's predictive distribution."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, Indices
from ..._distributions.forecast.features import StepFeatures
from ..._distributions.forecast.predictive import (
    Predictive,
    StepWeights,
    departures,
    rate_terms,
    spread_terms,
)
from ..._optimize import Result
from ..arguments import TrainingOptions
from ..regression.classes import fit_classifier
from ..regression.preprocessing import UNTRANSFORMED, preprocess
from ..regression.quantiles import fit_simplest_regression
from ..rows import FOLDS, TrainingRows
from .combination import fit_centre, fit_mixture, fit_spread

FARTHEST_MISS = 1e3  # spreads
OPTIMISM = 6.0  # weights, in effect, that a step's centre and spread have
SPREAD_REACH, LEAST_INSIDE = 5.0, 1e-4  # for `Predictive`
UNLIKE = 1.25  # times the training's farthest departure, from which a history is not corrected


class Examples(NamedTuple):
    """Pairs of an origin and a step ahead."""

    features: StepFeatures
    growth: Floats  # the autoregression's spread at the step, over one step's
    y: Floats
    is_atom: NDArray[np.bool_]
    blocks: Indices


def fit_predictive(
    examples: Examples, origins: int, known_sizes: tuple[int, ...], options: TrainingOptions
) -> tuple[Predictive, list[Result]]:
    features, growth, y, is_atom, blocks = examples
    share, is_other = float(is_atom.mean()), ~is_atom
    mixture = fit_mixture(rate_terms(features, share), is_atom, features.steps)
    centre, spread = (StepWeights(np.zeros((1, len(t)))) for t in (features.terms, features.errors))
    farthest = float(features.steps.max())
    reaches = UNLIKE * departures(features, growth).max(axis=1) + 0.5
    predictive = Predictive(
        centre, spread, farthest, None, share, mixture, None, SPREAD_REACH, LEAST_INSIDE, reaches
    )
    if is_other.sum() < 2:
        return predictive, []
    others, worth = features.take(is_other), max(1, round(origins * is_other.mean()))
    errors = (y[is_other] - others.latest) / others.unit - others.base
    spreads = plain = np.exp(others.errors[0]) * growth[is_other]
    for _ in range(2):  # each needs the other
        scaled = (errors / spreads).clip(-FARTHEST_MISS, FARTHEST_MISS)
        centre = fit_centre(others.terms / spreads, scaled, others.steps, blocks[is_other])
        misses = errors - centre(others.terms, others.steps)
        spread = fit_spread(spread_terms(others), misses / plain, others.steps, worth)
        predictive = replace(predictive, centre=centre, spread=spread)
        spreads = predictive.locate(others, growth[is_other])[1]
    x = predictive.inputs(features, *predictive.locate(features, growth))
    sizes = (0,) * (len(x) - len(known_sizes)) + known_sizes

    def rows_of(chosen: NDArray[np.bool_], y: Floats) -> TrainingRows:
        parts = blocks[chosen] if np.ptp(blocks[chosen] % FOLDS) else np.arange(len(y))
        ones = np.ones(len(y))
        return TrainingRows(
            x=x[:, chosen], sizes=sizes, y=y, weights=ones, folds=parts % FOLDS, blocks=parts
        )

    # New errors are larger than those that were fitted to, as in Akaike's final prediction error.
    optimism = np.sqrt(1 + OPTIMISM * (others.steps + 3) / origins)
    residuals = (optimism * misses / spreads).clip(-FARTHEST_MISS, FARTHEST_MISS)
    rows = rows_of(is_other, residuals - _chance_offset(residuals, blocks[is_other]))
    prepared = preprocess(rows, [UNTRANSFORMED], None, options.rng)
    regression, result = fit_simplest_regression(rows, prepared, options)
    classifier, results = None, [result]
    if is_atom.any() and result.success:
        classifier, result = fit_classifier(
            rows_of(is_other | is_atom, is_atom.astype(float)), options
        )
        results.append(result)
    return replace(predictive, regression=regression, classifier=classifier), results


def _chance_offset(residuals: Floats, blocks: Indices) -> float:
    """Their mean, as far as the blocks disagree on it. Keeping that would invent a drift."""
    near, codes = residuals.clip(-2, 2), np.unique(blocks, return_inverse=True)[1]
    noise = np.sum(np.bincount(codes, near - near.mean()) ** 2) / len(near) ** 2
    return float(near.mean() * min(1, 6 * noise / (near.mean() ** 2 + 1e-300)))
