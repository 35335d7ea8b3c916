"""The base forecast: a structural state-space model, averaged over its settings.

A variable, less the effects of its inputs, is a level with a damped slope, a drift, seasons, an
autoregressive cycle and noise. `_backends.kalman` gives the equations.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np

from ..._backends import Backend, KalmanSettings, Track
from ..._core import Floats, Indices, require, stored
from .effects import Effect, source_values
from .histories import History


@stored(
    "filter_rules", "discount forgetting tempering outlier shift shift_run least_weight prior_count"
)
@dataclass(frozen=True)
class FilterRules:
    discount: float  # of past errors at each step, in the estimate of their variance
    forgetting: float  # likewise, in a setting's likelihood
    tempering: float  # the power of that likelihood in the setting's weight
    outlier: float  # the squared standardised error beyond which it counts for less
    shift: float  # the ratio to that beyond which an error is unlikely to be a level shift
    shift_run: float  # the CUSUM from which errors on one side are one
    least_weight: float  # of a setting that forecasts, over the best one's
    prior_count: float  # errors, with fewer of which the training's variance makes up the rest

    def _check_record(self) -> None:
        require(all(0 < each <= 1 for each in astuple(self)[:3]), 0 <= self.least_weight < 1)
        require(min(self.outlier, self.shift, self.shift_run, self.prior_count) > 0)


class Signal(NamedTuple):
    """One variable of one series, as the filter takes it."""

    y: Floats  # (n,), less the effects
    effects: Floats  # (n + steps,)
    columns: Floats  # (count, n + steps): the effects whose multiples the filter learns
    extra: Floats  # (n + steps,): unknown inputs' variance, over that of a step's error
    ends: Indices
    seen: int  # how many of the values may set its units


class Outlook(NamedTuple):
    """What the filter makes of a signal. Forecasts have their effects added."""

    likelihoods: Floats  # (settings,), in logs
    worths: Floats  # (n,): the share with which each value counts in those
    errors: Floats  # (n,): one step ahead, and NaN where there is none
    spreads: Floats  # (n,): their standard deviations
    multiples: Floats  # (n,): their variances, over that of a step's error
    means: Floats  # (origins, steps), if no paths were asked for
    deviations: Floats
    paths: Floats  # (origins, steps, size)


@stored(
    "structural",
    "dynamics priors wanders seasons frequencies phases rules memory effects learned unit "
    "noise relative_noise least_noise tail shares",
)
@dataclass(frozen=True, eq=False)
class StructuralModel:
    dynamics: Floats  # this and the next two are `KalmanSettings`', for the drift and the seasons
    priors: Floats
    wanders: Floats
    seasons: tuple[float, ...]
    frequencies: Floats  # of each of the seasons' cosines, in cycles for a step
    phases: Floats
    rules: FilterRules
    memory: int  # values, beyond which it does not look back
    effects: tuple[Effect, ...]
    learned: int  # of so many, the first, each series has a multiple of its own
    unit: float | None  # of the effects and `noise`; None is each series' own typical change
    noise: float  # the usual standard deviation of a step's error
    relative_noise: float  # that over a series' mean size, for a new one that is very short
    least_noise: float  # that of a quiet series, for a new one that is all 0
    tail: float  # the most degrees of freedom of its paths, which are Student's t
    shares: tuple[float, float]  # beside the smoothers', in a corrected forecast's centre, spread

    def signal(self, levels: Floats, history: History, steps: int, seen: int) -> Signal:
        """For a variable's levels (n,), up to the history's last origin."""
        n, length = history.ends[-1], history.ends[-1] + steps
        known, days = history.known[:, :length], history.days[:length]
        effects, extra, columns = np.zeros(length), np.zeros(length), np.empty((0, length))
        if self.effects:
            moments = [e.moments(source_values(e.source, known, days)) for e in self.effects]
            means, variances, repeats = np.swapaxes(moments, 0, 1)
            variances[:, : history.ends[0]] *= repeats[:, : history.ends[0]]
            spreads = np.array([effect.spread for effect in self.effects])[:, None]
            effects = means.sum(axis=0) * (self.unit or typical_change(levels[:seen]))
            extra = (variances * (1 + spreads**2)).sum(axis=0) / self.noise**2
            columns = (means * spreads / self.noise)[: self.learned]
        return Signal(levels[:n] - effects[:n], effects, columns, extra, history.ends, seen)

    def filter(self, backend: Backend, signals: Sequence[Signal], steps: int = 0) -> list[Outlook]:
        """With the moments of so many steps ahead."""
        empty = [np.empty((len(signal.ends), steps, 0)) for signal in signals]
        return self._run(backend, signals, empty, [each.sum(axis=1) for each in empty])

    def paths(
        self, backend: Backend, signals: Sequence[Signal], noise: Floats, rng: np.random.Generator
    ) -> Floats:
        """(origins, steps, size), from standard normal noise of that shape."""
        counts = np.concatenate([np.cumsum(~np.isnan(s.y))[s.ends - 1] for s in signals])
        shape, freedom = noise[:, 0].shape, (counts[:, None] - 1.0).clip(3, self.tail)
        innovations = noise * np.sqrt(freedom / rng.chisquare(freedom, shape))[:, None]
        cuts = np.cumsum([len(signal.ends) for signal in signals[:-1]], dtype=np.intp)
        parts = np.split(np.ascontiguousarray(innovations), cuts), np.split(rng.random(shape), cuts)
        return np.vstack([outlook.paths for outlook in self._run(backend, signals, *parts)])

    def completed(
        self, backend: Backend, signals: Sequence[Signal], steps: int
    ) -> tuple[list[Signal], list[Outlook]]:
        """The signals with unknown inputs' effects estimated, and taken out; and their outlooks."""
        outlooks, completed = self.filter(backend, signals, steps), []
        for signal, outlook in zip(signals, outlooks, strict=True):
            part = np.nan_to_num(outlook.errors * signal.extra[: len(signal.y)] / outlook.multiples)
            completed.append(signal._replace(y=signal.y - part, extra=0 * signal.extra))
        return completed, outlooks

    def whiten(self, backend: Backend, setting: int, y: Floats, terms: Floats) -> Floats:
        """The standardised innovations of terms (n, count), at the times at which y is known."""
        n, nothing = len(y), np.empty(0)
        design, terms = self._design(n, n, np.empty((0, n))), np.array(terms, np.float64, order="C")
        unused = 0.0, 0.0, 0, 0.0, nothing.astype(np.intp), 0, nothing[:, None], nothing
        track = Track(np.ascontiguousarray(y), design, np.zeros(n), *unused)
        backend.kalman_whiten(self._settings(0), setting, track, terms)
        return terms

    def _run(
        self, backend: Backend, signals: Sequence[Signal], paths: list[Floats], picks: list[Floats]
    ) -> list[Outlook]:
        tracks, frames = zip(*map(self._track, signals, paths, picks), strict=True)
        results = backend.kalman_filter(self._settings(len(signals[0].columns)), list(tracks))
        outlooks = []
        for signal, track, (offset, unit), (likelihoods, one_step, moments) in zip(
            signals, tracks, frames, results, strict=True
        ):
            past = np.full((3, len(signal.y)), np.nan)
            past[:, -len(track.y) :] = np.where(one_step[1] > 0, one_step, np.nan)
            worths = ~np.isnan(past[1]) / (1 + signal.extra[: len(signal.y)])
            shifts = offset + signal.effects[signal.ends[:, None] + np.arange(track.steps)]
            outlooks.append(
                Outlook(
                    likelihoods - worths.sum() * np.log(unit),
                    worths,
                    signal.y - offset - unit * past[0],
                    unit * np.sqrt(past[2]),
                    past[1],
                    shifts + unit * moments[::2],
                    unit * np.sqrt(moments[1::2]),
                    shifts[..., None] + unit * track.paths,
                )
            )
        return outlooks

    def _track(
        self, signal: Signal, paths: Floats, picks: Floats
    ) -> tuple[Track, tuple[float, float]]:
        """In units of a typical change, from its first value; and that value and that unit."""
        times, steps = np.flatnonzero(~np.isnan(signal.y)), paths.shape[1]
        start = times[max(0, np.searchsorted(times, signal.ends[0]) - self.memory)]
        seen = signal.y[times[(times >= start) & (times < signal.seen)]]
        prior = self.noise * self.unit if self.unit else self.relative_noise * np.abs(seen).mean()
        prior = prior or self.least_noise
        unit = max(typical_change(seen) or prior, 1e-300)
        y, rest = (signal.y[start:] - seen[0]) / unit, slice(start, len(signal.y) + steps)
        early, later = _outlier_floors(np.diff(seen) / unit)
        floors = early, later, 3 + round(max(self.seasons, default=1))
        design = self._design(len(y), len(y) + steps, signal.columns[:, rest])
        ends, variance = signal.ends - start, min(prior / unit, 1e9) ** 2
        track = Track(y, design, signal.extra[rest], *floors, variance, ends, steps, picks, paths)
        return track, (seen[0], unit)

    def _design(self, n: int, length: int, columns: Floats) -> Floats:
        times = np.arange(length)[:, None] - float(n)
        waves = np.cos(2 * np.pi * (times * self.frequencies - self.phases))
        return np.ascontiguousarray(np.hstack([times, waves, columns.T]))

    def _settings(self, columns: int) -> KalmanSettings:
        """With more columns, whose coefficients are standard normal and stay as they are."""
        ones = np.ones((len(self.dynamics), columns))
        priors, wanders = np.hstack([self.priors, ones]), np.hstack([self.wanders, 0 * ones])
        arrays = self.dynamics, priors, wanders, astuple(self.rules)
        return KalmanSettings(*(np.ascontiguousarray(each, np.float64) for each in arrays))

    def _check_record(self) -> None:
        count, shape = len(self.dynamics), (len(self.dynamics), 1 + len(self.frequencies))
        require(self.dynamics.shape == (count, 8), self.priors.shape == self.wanders.shape == shape)
        require(0 < count * shape[1] ** 2 < 2**24, self.phases.shape == (shape[1] - 1,))
        require((self.frequencies > 0).all(), self.memory > 0, 0 <= self.learned <= 64)
        require(self.noise > 0, (self.unit or 1) > 0, self.relative_noise >= 0, self.tail >= 3)


def _outlier_floors(changes: Floats) -> tuple[float, float]:
    """The errors within which none is an outlier: while the seasons are unknown, and later."""
    if len(changes) < 3:
        return np.inf, np.inf
    recurring = np.sort(np.abs(changes))[-min(3, (len(changes) + 1) // 2)]
    return max(4 * recurring, 2), max(2 * typical_size(changes - np.median(changes)), 1e-5)


def typical_change(values: Floats) -> float:
    return typical_size(np.diff(values[~np.isnan(values)]))


def typical_size(values: Floats) -> float:
    """The mean size of those that are not 0, with the largest cut down; or else 0."""
    sizes = np.sort(np.abs(values[values != 0]))
    return float(np.minimum(sizes, 4 * sizes[(len(sizes) - 1) // 2]).mean()) if len(sizes) else 0.0
