"""Direct multi-step forecasts: each step is forecast from the history, never from a draw."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from ..._backends import Backend
from ..._core import MAX_LAGS, Floats, Indices, draw_key, require, special, stored
from ..._data import Schema
from ..base import CHUNK_VALUES, refuse_overflow
from ..summary import atom_phrases, listed, support_phrases
from ..transforms.column import restrict
from .autoregression import Autoregression
from .corrections import BaseMoments, base_moments, blended, tethered, with_base
from .dependence import shared_noise
from .features import FeatureExtractor, StepFeatures
from .histories import History, known_after
from .predictive import Predictive
from .shutdowns import draw_shutdowns
from .structural import Signal, StructuralModel
from .variable import Variable

Support: TypeAlias = tuple[float, float, bool]  # a variable's bounds, and whether it is whole


@stored(
    "direct", "inputs lags free slopes offsets supports features autoregression predictives bases"
)
@dataclass(frozen=True, eq=False)
class DirectForecasts:
    """A base forecast for each variable, and corrections to it if the training had enough data.

    Corrected steps are joined by a Gaussian copula, that of the autoregression's errors. Only the
    variables in `free` are forecast. The others are offsets + slopes @ those.
    """

    inputs: Schema | None
    lags: int
    free: tuple[int, ...]
    slopes: Floats
    offsets: Floats
    supports: tuple[Support, ...]
    extractor: FeatureExtractor
    autoregression: Autoregression
    predictives: tuple[Predictive, ...]  # the corrections, for each free variable or for none
    bases: tuple[StructuralModel, ...]  # likewise: in format 2, the smoothers were the base

    @cached_property
    def logs(self) -> tuple[bool, ...]:
        """Whether each variable must be positive."""
        variables = (
            {} if self.bases else dict(zip(self.free, self.extractor.variables, strict=True))
        )
        return tuple(j in variables and variables[j].logged for j in range(len(self.offsets)))

    @cached_property
    def floors(self) -> tuple[float, ...]:
        return tuple(lower for lower, *_ in self.supports)

    @property
    def needed(self) -> int:
        """Values, in a history."""
        return 1 if self.bases else self.lags

    def usable(self, values: Floats) -> tuple[Indices, str]:
        """How many of the values count by each time, from 0 on, and a phrase for which ones."""
        counts, variables = np.cumsum(~np.isnan(self._levels(values)), axis=1), self._variables
        which = " that are positive, as the fit took logs (bounds= prevents that)" * any(
            v.logged for v in variables
        )
        which = " that follow another" if any(v.is_total for v in variables) else which
        return np.append(0, counts.min(axis=0)), which * bool(
            self.bases and not np.isnan(values).all()
        )

    def findings(self) -> list[list[str]]:
        phrases = [["affine in others"] for _ in self.supports]
        for v, (j, variable) in enumerate(zip(self.free, self._variables, strict=True)):
            texts = phrases[j] = support_phrases(*self.supports[j])
            texts += ["a running total"] * variable.is_total + ["in logs"] * variable.logged
            if seasons := self.bases[v].seasons if self.bases else self.extractor.seasons:
                texts.append(f"seasons of {listed(f'{season:g}' for season in seasons)} steps")
            if self.bases and (effects := self.bases[v].effects):
                texts.append(f"effects of {listed(each.name(self.inputs) for each in effects)}")
            if not self.predictives:
                texts.append("the base forecast alone")
                continue
            predictive = self.predictives[v]
            if variable.point_mass is not None:
                texts += atom_phrases([variable.point_mass], np.array([predictive.share]))
            has_networks = predictive.regression and len(predictive.regression.thetas)
            texts.append("corrected by networks" if has_networks else "no networks")
        return phrases

    @refuse_overflow
    def paths(
        self,
        backend: Backend,
        histories: Sequence[History],
        horizon: int,
        size: int,
        rng: np.random.Generator,
    ) -> Floats:
        """(d, origins, horizon, size)"""
        noise, free = self._noise(backend, histories, horizon, size, rng), list(self.free)
        out = np.empty((len(self.offsets), *noise.shape[1:]))
        key = cache(partial(draw_key, rng))
        for places, batch, delay, is_corrected in self._batches(histories, horizon, size):
            earlier = rng.standard_normal((len(free), len(places), delay, size))
            shocks = np.concatenate([earlier, noise[:, places]], axis=2)
            draws, is_unlike = np.empty(shocks.shape), np.ones(len(places), bool)
            if is_corrected:
                draws, is_unlike = self._corrected(backend, batch, delay, shocks)
            if is_unlike.any():
                draws[:, is_unlike] = self._uncorrected(backend, batch, shocks, rng)[:, is_unlike]
            for v, (j, variable, amounts) in enumerate(
                zip(free, self._variables, draws, strict=True)
            ):
                if variable.logged and self.bases:
                    pasts, seasons = self._pasts(batch, v, delay), self.bases[v].seasons
                    amounts[:, delay:] *= ~draw_shutdowns(pasts, seasons, key, (horizon, size))
                if variable.is_total:
                    amounts = self._totals(backend, batch, v, amounts, shocks[v, :, :delay], rng)
                out[j, places] = amounts[:, delay:]
        for j in sorted(set(range(len(out))) - set(free)):
            implied = self.offsets[j] + np.tensordot(self.slopes[j], out[free], 1)
            out[j] = restrict(implied, *self.supports[j])
        return out

    @property
    def _variables(self) -> tuple[Variable, ...]:
        return self.extractor.variables

    def amounts(self, values: Floats) -> Floats:
        pairs = zip(self._variables, self.free, strict=True)
        return np.array([variable.amounts(values[j]) for variable, j in pairs])

    def _levels(self, values: Floats) -> Floats:
        return np.array(list(map(Variable.levels, self._variables, self.amounts(values))))

    def _signals(self, histories: Sequence[History], steps: int) -> list[list[Signal]]:
        """For each variable, each history's. Only what its first origin sees sets its units."""
        pairs = [(self._levels(history.values), history) for history in histories]
        return [
            [base.signal(levels[v], history, steps, history.ends[0]) for levels, history in pairs]
            for v, base in enumerate(self.bases)
        ]

    def _noise(
        self,
        backend: Backend,
        histories: Sequence[History],
        horizon: int,
        size: int,
        rng: np.random.Generator,
    ) -> Floats:
        """(free, origins, horizon, size), standard normal, and shared within each cohort."""
        origins = sum(len(history.ends) for history in histories)
        noise, cohorts = (
            rng.standard_normal((len(self.free), origins, horizon, size)),
            defaultdict(list),
        )
        for k, history in enumerate(histories if origins == len(histories) else ()):
            cohorts[history.cohort].append(k)
        for members in (members for members in cohorts.values() if len(members) > 1):
            for v, signals in enumerate(self._signals([histories[k] for k in members], 0)):
                outlooks = self.bases[v].filter(backend, signals)
                noise[v, members] = shared_noise(outlooks, noise[v, members], rng)
        return noise

    def _batches(
        self, histories: Sequence[History], horizon: int, size: int
    ) -> Iterator[tuple[Indices, list[History], int, bool]]:
        """Origins that are drawn together: their places, histories, delay and kind.

        A history that ends in missing values is forecast from its last one, so much further.
        """
        owners = np.repeat(np.arange(len(histories)), [len(each.ends) for each in histories])
        ends, kinds = np.concatenate([each.ends for each in histories]), list[Any]()
        are_totals = np.array([[variable.is_total] for variable in self._variables])
        has_mass = any(variable.point_mass is not None for variable in self._variables)
        for history in histories:
            known = np.where(
                are_totals, history.values[list(self.free)], self._levels(history.values)
            )
            is_seen = ~np.isnan(known).all(axis=0)
            last = np.maximum.accumulate(is_seen * np.arange(1, is_seen.size + 1))[history.ends - 1]
            is_long = self.usable(history.values)[0][history.ends] >= self.lags
            kinds += zip(
                history.ends - last, (is_long | has_mass) & bool(self.predictives), strict=True
            )
        distinct, codes = np.unique(np.array(kinds), axis=0, return_inverse=True)
        for code, (delay, is_corrected) in enumerate(distinct.tolist()):
            chosen, steps = np.flatnonzero(codes == code), delay + horizon + self.lags
            each = len(self.free) * max(steps * size, 8 * self.extractor.length)
            chunks = min(len(chosen), 1 + len(chosen) * each // (4 * CHUNK_VALUES))
            for places in np.array_split(chosen, chunks):
                members, firsts = np.unique(owners[places], return_index=True)
                pairs = zip(members, np.split(ends[places] - delay, firsts[1:]), strict=True)
                batch = [histories[k]._replace(ends=at) for k, at in pairs]
                yield places, batch, delay, bool(is_corrected)

    def _pasts(self, batch: list[History], v: int, delay: int) -> Iterator[Floats]:
        """A variable's amounts before each origin, as far back as its base looks."""
        for history in batch:
            amounts = self._variables[v].amounts(history.values[self.free[v]])
            yield from (amounts[:end][-self.bases[v].memory :] for end in history.ends + delay)

    def _totals(
        self,
        backend: Backend,
        batch: list[History],
        v: int,
        steps: Floats,
        gap_noise: Floats,
        rng: np.random.Generator,
    ) -> Floats:
        """A running total, from its steps (origins, steps, size), which start with a gap's.

        A gap's sum is the base's, whose errors persist, and is cut off at 0 only as a whole.
        """
        j, delay = self.free[v], gap_noise.shape[1]
        latest = np.concatenate([_latest(each.values[j])[each.ends - 1] for each in batch])
        if delay > 1 and not self._variables[v].logged:
            gap = self.bases[v].paths(backend, self._signals(batch, delay)[v], gap_noise, rng)
            steps[:, :delay] = gap.mean(axis=1, keepdims=True).clip(0)
        return restrict(latest[:, None, None] + steps.cumsum(axis=1), *self.supports[j])

    def _uncorrected(
        self, backend: Backend, batch: list[History], noise: Floats, rng: np.random.Generator
    ) -> Floats:
        """The base's own paths, from noise (free, origins, steps, size)."""
        shocks = self.autoregression.shocks
        noise = np.tensordot(shocks / np.linalg.norm(shocks, axis=1, keepdims=True), noise, 1)
        highest, draws = self._highest(batch), []
        for v, signals in enumerate(self._signals(batch, noise.shape[2])):
            levels = self.bases[v].paths(backend, signals, noise[v], rng)
            centres = np.fmax(highest[v, :, None, None], np.median(levels, axis=2, keepdims=True))
            draws.append(self._variables[v].from_levels(levels, centres))
        return np.array(draws)

    def _corrected(
        self, backend: Backend, batch: list[History], delay: int, noise: Floats
    ) -> tuple[Floats, Any]:
        """From noise (free, origins, steps, size); and which origins are unlike the training's."""
        d, count, steps, size = noise.shape
        spreads = self.autoregression.spreads(steps)
        growth = np.tile(spreads / spreads[:, :1], count)
        features = self._features(backend, batch, delay, growth)
        errors = self.autoregression.errors(noise.swapaxes(1, 2).reshape(d, steps, -1))
        draws = special.ndtr(errors / spreads[..., None]).reshape(d, steps, count, size)
        draws, together = draws.swapaxes(1, 2).reshape(d, -1, size), max(1, CHUNK_VALUES // size)
        highest = self._highest(batch).repeat(steps, axis=1)
        for v, predictive in enumerate(self.predictives):
            for rows in (slice(at, at + together) for at in range(0, count * steps, together)):
                given = features[v].take(rows), growth[v, rows], highest[v, rows], draws[v, rows]
                draws[v, rows] = predictive.quantiles(backend, self._variables[v], *given)
        is_unlike = list(map(Predictive.is_unlike_training, self.predictives, features, growth))
        return draws.reshape(noise.shape), np.reshape(is_unlike, (d, count, -1)).any(axis=(0, 2))

    def _features(
        self, backend: Backend, batch: list[History], delay: int, growth: Floats
    ) -> list[StepFeatures]:
        """For each variable, with a row for each origin and step. `growth` is (free, rows)."""
        extractor, count = self.extractor, sum(len(history.ends) for history in batch)
        steps, series = growth.shape[1] // count, []
        levels, moments = [self._levels(history.values) for history in batch], []
        for v, given in enumerate(self._signals(batch, steps)):
            signals, found = base_moments(backend, self.bases[v], given, steps)
            moments.append(found)
            for rows, signal in zip(levels, signals, strict=True):
                rows[v, : len(signal.y)] = signal.y
        for history, rows in zip(batch, levels, strict=True):
            amounts = self.amounts(history.values)
            recent = (slice(max(0, end - 4 * extractor.length), end) for end in history.ends)
            series += [extractor.prepare(rows[:, at], amounts[:, at])[0] for at in recent]
        windows = extractor.windows(series, [np.array([rows.shape[1]]) for rows in series])
        known = np.pad(
            known_after(batch, delay, steps - delay), ((0, 0), (0, 0), (delay, 0)), "edge"
        )
        origins, ahead = np.divmod(np.arange(count * steps), steps)
        features = extractor.extract(windows, known, self.autoregression, origins, ahead + 1)
        for v, base in enumerate(self.bases):
            own = blended(with_base(features[v], moments[v], origins, growth[v]), base.shares)
            located = self.predictives[v].locate(own, growth[v])
            features[v] = tethered(own, *located, moments[v], int(self.predictives[v].farthest))
        return features

    def _highest(self, batch: list[History]) -> Floats:
        """(free, origins): the highest level so far."""
        highest = (np.fmax.accumulate(self._levels(each.values), axis=1) for each in batch)
        return np.hstack(
            [rows[:, each.ends - 1] for rows, each in zip(highest, batch, strict=True)]
        )

    def _check_record(self) -> None:
        d, f, extractor = len(self.supports), len(self.free), self.extractor
        sizes, terms = self.inputs.sizes if self.inputs else (), extractor.input_terms
        require(0 < len(set(self.free) & set(range(d))) == f == len(extractor.variables))
        require(self.slopes.shape == (d, f), self.offsets.shape == (d,), 0 < self.lags <= MAX_LAGS)
        require(self.autoregression.known.shape == (f, len(terms.scales) if terms else 0))
        require(
            not terms or terms.sizes == sizes, {len(self.bases), len(self.predictives)} - {0} == {f}
        )
        known, one = np.zeros((len(sizes), 2)), np.array([1])
        history = History(np.ones((d, 1)), known, np.zeros(2), one)
        self._signals([history], 1)
        windows = np.zeros((2 * f, 1, extractor.length))
        examples = extractor.extract(windows, known[:, :1, None], self.autoregression, one - 1, one)
        moments = BaseMoments(*np.ones((4, 1, 1)))
        for predictive, variable, example in zip(
            self.predictives, self._variables, examples, strict=False
        ):
            example = with_base(example, moments, one - 1, np.ones(1)) if self.bases else example
            require(predictive.suits(variable, example, extractor.network_sizes(sizes)))


def _latest(values: Floats) -> Floats:
    """At each time, the last value so far that is not missing."""
    return values[np.maximum.accumulate(~np.isnan(values) * np.arange(len(values)))]
