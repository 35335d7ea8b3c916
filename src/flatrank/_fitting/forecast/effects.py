"""Finding the effects of known inputs and the calendar: a regression with structural errors.

The filter whitens the series and each candidate term, and forward selection picks among those.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._backends import Backend
from ..._core import Floats, Indices
from ..._distributions.forecast.effects import Effect, source_values
from ..._distributions.forecast.histories import History
from ..._distributions.forecast.structural import StructuralModel, typical_change
from ..._distributions.forecast.variable import Variable
from .selection import robust_size, select_terms
from .terms import Term, calendar_terms, input_terms, without_outliers

MOST_ROWS = 150_000  # over all the series
MOST_LAG = 14
SCREENED = 96  # terms, among which one round selects
REACH = 10.0  # of an input's range: so far beyond that, its effect levels off


class _Series(NamedTuple):
    history: History
    y: Floats  # in the effects' units


class EffectSearch:
    """For one variable, whose amounts are the histories' only values."""

    def __init__(
        self,
        histories: Sequence[History],
        variable: Variable,
        unit: float | None,
        sizes: tuple[int, ...],
        backend: Backend,
    ) -> None:
        self._backend, self._series, rows = backend, [], 0
        for history in histories:
            levels = variable.levels(history.values[0])
            y = without_outliers(levels, history.known) / (unit or typical_change(levels) or 1)
            self._series.append(_Series(history, y - y[~np.isnan(y)][0]))
            if (rows := rows + len(y)) > MOST_ROWS:
                break
        self._known = np.hstack([each.history.known for each in self._series])
        self._plain, self._bent = input_terms(self._known, sizes)
        self._lags = min(MOST_LAG, max(len(each.y) for each in self._series) // 10)
        self._chosen: dict[Term, float] = {}

    def run(self, model: StructuralModel, settings: Indices) -> StructuralModel:
        """One round, with a setting for each series. It starts from the last round's effects."""
        self._model, self._settings = model, settings
        weights = np.array(list(self._chosen.values()))
        parts = [self._whiten(k, list(self._chosen)) for k in range(len(self._series))]
        residuals = [part[:, 0] - part[:, 1:] @ weights for part in parts]
        noises = np.array([robust_size(each) for each in residuals])
        if not noises.any():
            return model
        noises = noises.clip(1e-3 * np.median(noises[noises > 0]))
        scores = [each / noise for each, noise in zip(residuals, noises, strict=True)]
        events = calendar_terms([each.history.days for each in self._series], scores)
        pool = list(dict.fromkeys([*self._chosen, *self._screened(scores, noises), *events]))
        if not pool:
            return model
        parts = [self._whiten(k, pool) / noise for k, noise in enumerate(noises)]
        rows = np.vstack(parts)
        used = rows.any(axis=1)
        start = np.concatenate(scores)[used] if self._chosen else None
        places, weights = select_terms(rows[used, 1:], rows[used, 0], self._costs(pool), start)
        self._chosen = {pool[j]: float(weight) for j, weight in zip(places, weights, strict=True)}
        parts = [part[:, np.append(0, 1 + places)] for part in parts]
        left = [part[:, 0] - part[:, 1:] @ weights for part in parts]
        scales = np.array([robust_size(each) for each in left]).clip(1e-6)
        effects = self._effects(parts, left, scales)
        return replace(model, effects=effects, noise=float(np.median(noises * scales)))

    def _whiten(self, k: int, terms: list[Term]) -> Floats:
        """(n, 1 + terms): the series first. An unknown input counts as its mean."""
        history, y = self._series[k]
        columns = np.empty((1 + len(terms), len(y)))
        columns[0], sources = y, {}
        for row, term in zip(columns[1:], terms, strict=True):
            if term.source not in sources:
                sources[term.source] = source_values(term.source, history.known, history.days)
            row[:] = term(sources[term.source])
        is_known = ~np.isnan(columns)
        means = np.nansum(columns, axis=1) / is_known.sum(axis=1).clip(1)
        columns = np.where(is_known, columns - means[:, None], 0)
        return self._model.whiten(self._backend, int(self._settings[k]), y, columns.T)

    def _screened(self, scores: list[Floats], noises: Floats) -> list[Term]:
        """The inputs' terms that go most with the residuals. Whitening commutes with a lag."""
        terms, lags = self._plain + self._bent, range(self._lags + 1)
        moments, squares = np.zeros((len(lags), len(terms))), np.zeros(len(terms))
        for k, score in enumerate(scores if terms else ()):
            white, padded = (
                self._whiten(k, terms)[:, 1:] / noises[k],
                np.pad(score, (0, self._lags)),
            )
            moments += np.array([padded[lag : lag + len(score)] for lag in lags]) @ white
            squares += (white**2).sum(axis=0)
        lagged = [term._replace(lag=lag) for lag in lags for term in terms]
        gains = (moments**2 / (squares + 1e-300)).ravel() / self._costs(lagged)
        return [lagged[j] for j in np.argsort(-gains)[:SCREENED]]

    def _costs(self, terms: list[Term]) -> Floats:
        """The square of Student's t from which each is kept. It grows with the number like it."""
        plain, count = set(self._plain), max(1, len(self._plain))
        searched = 8 + 2 * np.log(count * (self._lags + 1) + len(self._bent))
        return np.array([2 + 2 * np.log(count) if term in plain else searched for term in terms])

    def _effects(
        self, parts: list[Floats], left: list[Floats], scales: Floats
    ) -> tuple[Effect, ...]:
        """The chosen terms of each input and lag as one function, the least certain first."""
        groups, effects = defaultdict(list), []
        for j, term in enumerate(self._chosen):
            groups[term.source, term.lag, term.shape].append(j)
        terms, weights = list(self._chosen), np.array(list(self._chosen.values()))
        for places in map(np.array, groups.values()):
            own = [
                part[:, 1 + places] @ weights[places] / s
                for part, s in zip(parts, scales, strict=True)
            ]
            precisions = np.array([each @ each for each in own]) + 1e-300
            pulls = [
                each @ (rest / s).clip(-5, 5)
                for each, rest, s in zip(own, left, scales, strict=True)
            ]
            # The variance of the series' own multiples, by moments, and that of their mean.
            excess = np.sum(np.square(pulls) / precisions) - np.count_nonzero(precisions > 1e-9)
            spread = np.sqrt((max(excess, 0) + len(places)) / precisions.sum())
            effects.append(self._effect([terms[j] for j in places], weights[places], float(spread)))
        return tuple(sorted(effects, key=lambda effect: -effect.variance * effect.spread**2))

    def _effect(self, terms: list[Term], weights: Floats, spread: float) -> Effect:
        source, lag, shape, *_ = terms[0]
        knots = [term.knot for term in terms if np.isfinite(term.knot)]
        if isinstance(source, int) and shape != "levels":
            low, high = np.nanmin(self._known[source]), np.nanmax(self._known[source])
            reach = REACH * (high - low)
            knots += [low / REACH, high * REACH] if shape == "log" else [low - reach, high + reach]
        at = np.sort(knots)
        values = weights @ [term._replace(lag=0)(at) for term in terms]
        effect = Effect(source, lag, shape, at, values, 0.0, 0.0, 0.0, 0.0, spread)
        runs = [effect(source_values(source, h.known, h.days)) for h, _ in self._series]
        runs = [run for run in runs if not np.isnan(run).all()]
        means = np.array([np.nanmean(run) for run in runs])
        within = np.concatenate(
            [np.append(run - m, np.nan) for run, m in zip(runs, means, strict=True)]
        )
        variance = float(np.nanmean(within**2))
        persistence = 1 - np.mean(np.nan_to_num(np.diff(within)) ** 2) / (2 * variance + 1e-300)
        return replace(
            effect,
            mean=float(means.mean()),
            variance=variance,
            between=float(means.var()),
            persistence=float(np.clip(persistence, 0, 1)),
        )
