"""The steps of fitting a forecaster: the base forecasts, and then the corrections to them."""

from __future__ import annotations

import numpy as np

from ..._backends import Backend
from ..._core import MAX_LAGS, Floats, Indices
from ..._distributions.forecast.autoregression import Autoregression
from ..._distributions.forecast.direct import DirectForecasts
from ..._distributions.forecast.histories import History
from ..._distributions.forecast.structural import StructuralModel
from ..._distributions.forecast.variable import Variable
from ..._optimize import Result
from ..arguments import TrainingOptions
from ..transforms.whitening import affine_relations
from .corrections import fit_corrections
from .structural import BaseFit
from .variables import SeriesData, describe_variable, new_extractor

PLAIN_LAGS = 112  # with no season: four weeks of six-hour steps, or two years of weeks
TRAINED_SHARE = 0.85  # of the values, that the default lags leave as targets
LEAST_CYCLES = 2.5  # of a season, for the corrections to use it
NETWORK_INPUTS = 32


def fit_direct(
    data: SeriesData,
    horizon: int,
    seasons: tuple[float, ...],
    lags: int | None,
    options: TrainingOptions,
) -> tuple[DirectForecasts, list[Result]]:
    pooled = np.hstack([each.values for each in data.histories])
    complete = pooled[:, ~np.isnan(pooled).any(axis=0)]
    free, slopes, offsets = tuple(range(len(pooled))), np.eye(len(pooled)), np.zeros(len(pooled))
    if len(pooled) > 1 and complete.shape[1] > max(pooled.shape[1] / 2, len(pooled) + 2):
        free, slopes, offsets = affine_relations(complete, options.rng)
    sizes = data.inputs.sizes if data.inputs else ()
    variables, bases, amounts = [], [], []
    for j in free:
        variable, may_log = describe_variable(data, j)
        own = [h._replace(values=variable.amounts(h.values[j])[None]) for h in data.histories]
        fit = BaseFit(own, sizes, seasons, options.backend, options.rng)
        variable, base = fit.run(variable, may_log)
        variables.append(variable)
        bases.append(base)
        amounts.append([each.values[0] for each in own])
    counts = np.array([[np.count_nonzero(~np.isnan(row)) for row in rows] for rows in amounts]).min(
        0
    )
    whole = tuple(sorted({round(s) for s in seasons if counts.max() >= LEAST_CYCLES * s}))
    lags = lags or _choose_lags(counts, whole)
    lengths = [history.values.shape[1] for history in data.histories]
    extractor = new_extractor(variables, lengths, whole, lags, _network_rows(bases, len(sizes)))
    walk = _random_walk(_correlations(options.backend, bases, variables, amounts, data.histories))
    related = free, slopes, offsets, tuple(data.supports)
    method = DirectForecasts(data.inputs, lags, *related, extractor, walk, (), tuple(bases))
    return fit_corrections(method, data.histories, horizon, options)


def _choose_lags(counts: Indices, seasons: tuple[int, ...]) -> int:
    """As long as the data afford, since the prior shrinks needless lags away."""
    longest, total = max(seasons, default=0), counts.sum()
    wish = max(2 * longest + sum(seasons) + 8, min(total // 8, PLAIN_LAGS))
    options = np.arange(min(wish, counts.max(), MAX_LAGS), longest + 1, -1)
    afforded = (lags for lags in options if (counts - lags).clip(0).sum() >= TRAINED_SHARE * total)
    return int(next(afforded, longest + 1))


def _network_rows(bases: list[StructuralModel], count: int) -> tuple[int, ...]:
    """The inputs that the networks see: all of a few, and of many those that have an effect."""
    effects = sorted((e for base in bases for e in base.effects), key=lambda e: -e.variance)
    rows = dict.fromkeys(effect.source for effect in effects if isinstance(effect.source, int))
    return tuple(range(count) if count <= NETWORK_INPUTS else rows)[:NETWORK_INPUTS]


def _correlations(
    backend: Backend,
    bases: list[StructuralModel],
    variables: list[Variable],
    amounts: list[list[Floats]],
    histories: list[History],
) -> Floats:
    """Of the variables' errors one step ahead, shrunk by a few independent ones."""
    if len(bases) == 1:
        return np.ones((1, 1))
    scores = []
    for base, variable, rows in zip(bases, variables, amounts, strict=True):
        pairs = zip(rows, histories, strict=True)
        signals = [base.signal(variable.levels(row), each, 0, len(row)) for row, each in pairs]
        outlooks = base.filter(backend, signals)
        scores.append(np.concatenate([each.errors / each.spreads for each in outlooks]))
    clipped = np.nan_to_num(scores).clip(-3, 3)
    covariance = clipped @ clipped.T + 3 * np.eye(len(bases))
    return np.asarray(covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance))))


def _random_walk(correlations: Floats) -> Autoregression:
    d, shocks = len(correlations), np.asarray(np.linalg.cholesky(correlations), np.float64)
    return Autoregression(
        np.ones(1), np.ones((d, 1)), np.zeros((d, d, 1)), np.zeros((d, 0)), shocks
    )
