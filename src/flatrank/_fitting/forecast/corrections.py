"""Learning corrections to the base forecasts, from the series' own past."""

from __future__ import annotations

from dataclasses import replace
from itertools import compress

import numpy as np

from ..._core import Floats, Indices
from ..._distributions.forecast.corrections import base_moments, blended, with_base
from ..._distributions.forecast.direct import DirectForecasts
from ..._distributions.forecast.features import StepFeatures
from ..._distributions.forecast.histories import History
from ..._distributions.forecast.structural import Signal
from ..._distributions.forecast.variable import Variable
from ..._optimize import Result
from ..arguments import TrainingOptions
from .autoregression import fit_autoregressions
from .origins import Origins
from .predictive import Examples, fit_predictive
from .variables import with_units

LEAST_ORIGINS = 130
# The base has no point mass, so one with a large share is worth learning from far fewer.
LARGE_MASS, LEAST_FOR_MASS = 0.3, 10
MOSTLY_STILL = 0.5  # with so many steps that change nothing, the base's normal errors do not suit
SHARES = np.array([1, 0.75, 0.5, 0.25, 0])


def fit_corrections(
    method: DirectForecasts, histories: list[History], horizon: int, options: TrainingOptions
) -> tuple[DirectForecasts, list[Result]]:
    """The method as it is if the series are too short to learn from."""
    amounts = [_without_shutdowns(method.amounts(each.values), method) for each in histories]
    are_long = [(~np.isnan(rows)).sum(axis=1).min() > method.lags for rows in amounts]
    histories, amounts = list(compress(histories, are_long)), list(compress(amounts, are_long))
    if _successions(amounts, method) < _least_origins(method, amounts):
        return method, []
    rng, backend, extractor = options.rng, options.backend, method.extractor
    adjusted, signals = [], []
    for v, (base, variable) in enumerate(zip(method.bases, extractor.variables, strict=True)):
        pairs = zip(amounts, histories, strict=True)
        signals.append([base.signal(variable.levels(a[v]), h, 0, h.ends[0]) for a, h in pairs])
        is_complete = not any(signal.extra.any() for signal in signals[v])
        done = signals[v] if is_complete else base.completed(backend, signals[v], 0)[0]
        adjusted.append([signal.y for signal in done])
    prepared = map(extractor.prepare, map(np.array, zip(*adjusted, strict=True)), amounts)
    series, scales = zip(*prepared, strict=True)
    extractor = with_units(extractor, list(series), scales[0])
    known = [history.known for history in histories]
    origins = Origins(list(series), known, extractor, method.lags, horizon)
    *by_fold, autoregression = fit_autoregressions(origins.lagged(rng), horizon)
    chosen = origins.choose(len(autoregression.lags), rng)
    features, outcomes, rows = origins.examples(chosen, by_fold, rng)
    spreads = autoregression.spreads(origins.farthest)
    sizes = extractor.network_sizes(method.inputs.sizes if method.inputs else ())
    bases, predictives, results = [], [], []
    for v, (base, variable) in enumerate(zip(method.bases, extractor.variables, strict=True)):
        cleaned = [
            _up_to(signals[v][k], series[k][v], ends, origins.farthest)
            for k, ends in origins.by_series(chosen)
        ]
        moments = base_moments(backend, base, cleaned, origins.farthest)[1]
        growth = (spreads[v] / spreads[v, 0])[features[v].steps - 1]
        levels = outcomes[v] + moments.effects[rows, features[v].steps - 1]
        seen = ~np.isnan(levels)
        own, y = with_base(features[v], moments, rows, growth).take(seen), levels[seen]
        y, is_atom = _dequantised(variable, y, rng), outcomes[len(spreads) + v, seen] == 1
        shares = _shares(own.take(~is_atom), growth[seen][~is_atom], y[~is_atom])
        if np.mean([np.mean(np.diff(rows[v]) == 0) for rows in amounts]) > MOSTLY_STILL:
            shares = (0.0, 0.0)
        blocks = origins.blocks[chosen][rows[seen]]
        examples = Examples(blended(own, shares), growth[seen], y, is_atom, blocks)
        predictive, runs = fit_predictive(examples, origins.count, sizes, options)
        bases.append(replace(base, shares=shares))
        predictives.append(predictive)
        results += runs
        if not all(result.success for result in runs):  # the rest get no networks
            options = replace(options, steps=0)
    method = replace(method, extractor=extractor, autoregression=autoregression)
    return replace(method, predictives=tuple(predictives), bases=tuple(bases)), results


def _without_shutdowns(amounts: Floats, method: DirectForecasts) -> Floats:
    """With NaN while at a lower bound that is no point mass: that tells nothing of other times."""
    floors = [v.lower if v.point_mass is None else np.nan for v in method.extractor.variables]
    is_down = amounts == np.array(floors)[:, None]
    stays = is_down & (np.roll(is_down, 1, 1) | np.roll(is_down, -1, 1))
    return np.where(stays, np.nan, amounts)


def _successions(amounts: list[Floats], method: DirectForecasts) -> int:
    """How many values come right after another, with a full window before them.

    None count if no variable has a few off its point mass.
    """
    masses = np.array([[v.point_mass] for v in method.extractor.variables], float)
    counts, others = np.zeros((2, len(masses)), int)
    for rows in amounts:
        seen = ~np.isnan(rows)
        follows = seen[:, 1:] & seen[:, :-1] & (seen.cumsum(axis=1)[:, :-1] >= method.lags).all(0)
        counts += follows.sum(axis=1)
        others += (follows & (rows[:, 1:] != masses)).sum(axis=1)
    return int(counts.min()) * bool(others.max() > 2)


def _least_origins(method: DirectForecasts, amounts: list[Floats]) -> int:
    for v, variable in enumerate(method.extractor.variables if amounts else ()):
        values, mass = np.concatenate([rows[v] for rows in amounts]), variable.point_mass
        is_apart = mass in (variable.lower, variable.upper) or not variable.rounded
        if is_apart and np.mean(values[~np.isnan(values)] == mass) > LARGE_MASS:
            return LEAST_FOR_MASS
    return LEAST_ORIGINS


def _up_to(signal: Signal, cleaned: Floats, ends: Indices, steps: int) -> Signal:
    """For those origins, with nothing known past the series' end."""
    effects, columns = (
        np.pad(each, [(0, 0)] * (each.ndim - 1) + [(0, steps)]) for each in signal[1:3]
    )
    return Signal(cleaned, effects, columns, np.zeros(len(effects)), ends, len(cleaned))


def _shares(features: StepFeatures, growth: Floats, y: Floats) -> tuple[float, float]:
    """The base's shares beside the smoothers' that fit best, under Laplace errors."""
    if not len(y):
        return 1.0, 1.0
    errors = (y - features.latest) / features.unit - features.base
    sizes = np.exp(features.errors[0] + SHARES[:, None] * features.errors[-1]) * growth
    misses = np.abs(errors - SHARES[:, None] * features.terms[-1])
    centre = np.minimum(misses / sizes[len(SHARES) // 2], 30).mean(axis=1).argmin()
    losses = np.log(np.minimum(misses[centre] / sizes, 30).mean(axis=1) + 1e-300)
    return float(SHARES[centre]), float(SHARES[(losses + np.log(sizes).mean(axis=1)).argmin()])


def _dequantised(variable: Variable, y: Floats, rng: np.random.Generator) -> Floats:
    """With whole numbers spread over their cells."""
    if not variable.rounded:
        return y
    within = rng.uniform(-0.5, 0.5, len(y))
    return np.log((np.exp(y) + within).clip(0.5)) if variable.logged else y + within
