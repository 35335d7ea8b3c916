"""Exponential smoothing of one variable's windows, with and without seasonal adjustment.

Windows are (origins, length), the latest value last and NaN if missing, in units of a typical step.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, Indices, require, special, stored
from .seasons import SeasonalProfile, cycles_of, profiles_of


@stored(
    "smoothing",
    "rates memories span edge_weight drift_evidence slope_spans damping error_spans leads "
    "least_error",
)
@dataclass(frozen=True)
class Smoothing:
    rates: tuple[float, ...]  # the latest value's share in each smoother's level
    memories: tuple[float, ...]  # of the seasonal profiles, from one cycle to the next
    span: int  # values, beyond which no level looks back
    edge_weight: float  # in a profile, of values within half a cycle of an end
    drift_evidence: float  # the square of Student's t from which a drift counts
    slope_spans: tuple[int, ...]  # of recent slopes
    damping: float  # of those, at each step ahead
    error_spans: tuple[int, ...]  # of recent errors
    leads: tuple[int, ...]  # steps ahead at which errors are measured too
    least_error: float

    def _check_record(self) -> None:
        shares = (*self.rates, *self.memories, self.edge_weight, self.least_error)
        spans = (self.span, *self.slope_spans, *self.error_spans, *self.leads)
        require(all(0 < share <= 1 for share in shares), all(0 < span < 2**16 for span in spans))
        require(0 < self.damping < 1, 0 <= self.drift_evidence < math.inf)


class Adjustment(NamedTuple):
    """The windows less some seasonal profiles and their drift, and the smoothers of that."""

    profiles: list[SeasonalProfile]
    values: Floats  # (origins, length), with missing ones filled
    levels: Floats  # (origins, smoothers), at the end
    errors: Floats  # likewise: the mean absolute error, one step ahead
    track: Floats  # (origins, span): the smoothers' weighted mean over time

    @property
    def level(self) -> Floats:
        return self.track[:, -1]

    def seasonal(self, origins: Indices, steps: Indices) -> list[Floats]:
        """Each profile's value at the steps."""
        return [each.ahead[origins, (steps - 1) % each.ahead.shape[1]] for each in self.profiles]


class SmoothedWindows:
    """There is an adjustment for each of the profiles' memories, and last one with no season."""

    def __init__(self, windows: Floats, seasons: tuple[int, ...], settings: Smoothing) -> None:
        self.seasons, self.settings, present = seasons, settings, ~np.isnan(windows)
        self.counts = present.sum(axis=1)
        self._scored = (present & (present.cumsum(axis=1) > 1))[:, -settings.span :]
        self._moved = self._scored & (changes_of(windows)[:, -settings.span :] != 0)
        memories = settings.memories if seasons else ()
        sets = [*(profiles_of(windows, seasons, m, settings.edge_weight) for m in memories), []]
        adjusted = [windows - sum(each.behind for each in profiles) for profiles in sets]
        self.slope, self.drift = slopes_of(adjusted[0], settings.drift_evidence)
        line = self.drift[:, None] * np.arange(1 - windows.shape[1], 1)
        self.adjustments = [self._smooth(p, v - line) for p, v in zip(sets, adjusted, strict=True)]
        main = self.adjustments[0]
        self.mean = (main.values * present).sum(axis=1) / self.counts.clip(1)
        # The windows with nothing missing, less their drift and their mean.
        self.detrended = (
            main.values + sum(each.behind for each in main.profiles) - self.mean[:, None]
        )

    def forecast(self, origins: Indices, steps: Indices) -> Floats:
        """(rows,): the mean over all the smoothers, weighted by their errors."""
        weights = self._weights(np.hstack([each.errors for each in self.adjustments]))
        weights = weights.reshape(len(weights), len(self.adjustments), -1).sum(axis=2)[origins].T
        levels = [
            each.level[origins] + sum(each.seasonal(origins, steps)) for each in self.adjustments
        ]
        return (weights * levels).sum(axis=0) + self.drift[origins] * steps

    def errors(self, origins: Indices, steps: Indices) -> Floats:
        """(kinds, rows): logs of mean absolute errors. The long run's, then others relative to it.

        Only values that moved count, since a constant stretch says nothing of the next move's size.
        """
        main, moved, settings = self.adjustments[0], self._moved, self.settings
        recent, long_run = main.values[:, -settings.span :], settings.span / 4
        misses = [np.abs(recent - _delayed(main.track, lead)) for lead in (1, *settings.leads)]
        usual = self._mean_error(misses[0], moved, long_run)
        others = [self._mean_error(misses[0], moved, s) + usual / 5 for s in settings.error_spans]
        others += [self._mean_error(at_lead, moved, long_run) for at_lead in misses[1:]]
        rows = [np.log(error / usual)[origins] for error in (*others, np.ones(len(usual)))]
        rows.append(1 / np.sqrt(self.counts[origins].clip(1)))
        for season in self.seasons:  # at the step's own place in the cycle
            sums = cycles_of(np.where(moved, misses[0], 0), season, 0).sum(axis=1)
            ratios = (sums / usual[:, None] + 3) / (
                cycles_of(moved * 1.0, season, 0).sum(axis=1) + 3
            )
            rows.append(np.log(ratios[origins, (steps - 1) % season]))
        return np.vstack([np.log(usual)[origins], *rows])

    def _smooth(self, profiles: list[SeasonalProfile], values: Floats) -> Adjustment:
        from scipy.signal import lfilter

        values, span = interpolated(values), self.settings.span
        recent = values[:, -span:]
        start = recent[:, :1]
        levels = np.array(
            [lfilter([a], [1, a - 1], recent - start) + start for a in self.settings.rates]
        )
        misses = (np.abs(recent - _delayed(level, 1)) for level in levels)
        errors = np.column_stack(
            [self._mean_error(miss, self._scored, span / 2) for miss in misses]
        )
        track = np.einsum("sot,os->ot", levels, self._weights(errors))
        return Adjustment(profiles, values, levels[:, :, -1].T.copy(), errors, track)

    def _weights(self, errors: Floats) -> Floats:
        """(origins, smoothers), by a tempered Laplace likelihood."""
        counts = np.minimum(self.counts, self.settings.span)[:, None]
        return special.softmax(-counts / 3 * np.log(errors), 1)

    def _mean_error(self, misses: Floats, scored: NDArray[np.bool_], span: float) -> Floats:
        """Over about the last `span` that are scored. With few, it tends to a typical step."""
        ages = scored[:, ::-1].cumsum(axis=1)[:, ::-1]
        weights = scored * np.exp(np.arange(misses.shape[1] + 1) / -span)[ages]
        prior = 1.4 * 0.7 ** ages[:, 0]
        mean = (np.einsum("ot,ot->o", misses, weights) + prior) / (weights.sum(axis=1) + prior)
        return np.asarray(mean + self.settings.least_error)


def _delayed(levels: Floats, lead: int) -> Floats:
    return np.pad(levels, ((0, 0), (lead, 0)), "edge")[:, :-lead]


def changes_of(windows: Floats) -> Floats:
    """Each value less the last one before it that is not missing; 0 where there is no such pair."""
    times = np.where(np.isnan(windows), 0, np.arange(windows.shape[1]))
    held = np.take_along_axis(windows, np.maximum.accumulate(times, axis=1), 1)
    return np.nan_to_num(np.diff(held, prepend=np.nan))


def interpolated(windows: Floats) -> Floats:
    """With each missing value on the line between its neighbours, or the nearest one, or else 0."""
    present, times = ~np.isnan(windows), np.arange(windows.shape[1])
    if present.all():
        return windows
    before = np.maximum.accumulate(np.where(present, times, -1), axis=1)
    after = np.minimum.accumulate(np.where(present, times, len(times))[:, ::-1], axis=1)[:, ::-1]
    before, after = np.where(before < 0, after, before), np.where(after < len(times), after, before)
    low, high = (np.take_along_axis(windows, at % len(times), 1) for at in (before, after))
    return np.nan_to_num(low + (high - low) * (times - before) / (after - before).clip(1))


def slopes_of(windows: Floats, evidence: float) -> tuple[Floats, Floats]:
    """Each one's mean change in a step, and its drift: as much as a random walk would not show."""
    filled, rows, last = (
        interpolated(windows),
        np.arange(len(windows))[:, None],
        windows.shape[1] - 1,
    )
    first = np.isnan(windows).argmin(axis=1)[:, None]
    span = (last - first).clip(1)
    # Over eight stretches, whose changes are nearly independent whatever the short run is like.
    ends = (first + span * np.linspace(0, 1, 9)).round().astype(np.intp).clip(max=last)
    changes = np.diff(filled[rows, ends])
    slope = changes.sum(axis=1) / span[:, 0]
    variance = 8 * (changes - slope[:, None] * np.diff(ends)).var(axis=1, ddof=1) / span[:, 0] ** 2
    shrinkage = 1 - evidence * variance / (slope**2).clip(1e-300)
    return slope, slope * shrinkage.clip(0) * (span[:, 0] >= 8)
