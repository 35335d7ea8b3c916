"""The steps of fitting a forecaster."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..._core import Floats
from ..._distributions.forecast.direct import DirectForecasts
from ..._distributions.forecast.features import Variable
from ..._optimize import Result
from ..arguments import TrainingOptions
from ..transforms.whitening import affine_relations
from .autoregression import fit_autoregressions
from .origins import Origins
from .predictive import Examples, fit_predictive
from .variables import SeriesData, fit_extractor


def fit_direct(
    data: SeriesData, horizon: int, seasons: tuple[int, ...], lags: int, options: TrainingOptions
) -> tuple[DirectForecasts, list[Result]]:
    rng, pooled = options.rng, np.hstack(data.values)
    complete = pooled[:, ~np.isnan(pooled).any(axis=0)]
    free, slopes, offsets = tuple(range(len(pooled))), np.eye(len(pooled)), np.zeros(len(pooled))
    if len(pooled) > 1 and 2 * complete.shape[1] > pooled.shape[1]:
        free, slopes, offsets = affine_relations(complete, rng)
    extractor, series = fit_extractor(data, free, seasons, lags)
    origins = Origins(series, data.known, extractor, lags, horizon)
    *by_fold, autoregression = fit_autoregressions(origins.lagged(rng), horizon)
    features, outcomes, blocks = origins.examples(by_fold, rng)
    spreads, predictives, results = autoregression.spreads(origins.farthest), [], []
    for v, variable in enumerate(extractor.variables):
        seen, y = ~np.isnan(outcomes[v]), _dequantised(variable, outcomes[v], rng)
        growth = (spreads[v] / spreads[v, 0])[features[v].steps[seen] - 1]
        is_atom = outcomes[len(free) + v, seen] == 1
        examples = Examples(features[v].take(seen), growth, y[seen], is_atom, blocks[seen])
        predictive, runs = fit_predictive(
            examples, origins.count, extractor.input_terms.sizes, options
        )
        predictives.append(predictive)
        results += runs
        if not all(result.success for result in runs):  # the rest get no networks
            options = replace(options, steps=0)
    related, fitted = (free, slopes, offsets, tuple(data.supports)), tuple(predictives)
    return DirectForecasts(data.inputs, lags, *related, extractor, autoregression, fitted), results


def _dequantised(variable: Variable, y: Floats, rng: np.random.Generator) -> Floats:
    """With whole numbers spread over their cells."""
    if not variable.rounded:
        return y
    within = rng.uniform(-0.5, 0.5, len(y))
    return np.log((np.exp(y) + within).clip(0.5)) if variable.logged else y + within
