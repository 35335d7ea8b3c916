"""Simple forecasts from windows of one variable, and how far off such forecasts have been.

Windows are (origins, length), the latest value last and NaN for a gap, in units of a typical step.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats
from .seasons import Pattern, cycles_of, deviations, pattern_of

MEMORIES = (0.9, 0.5)  # of the patterns, from one cycle to the next
SMOOTHING = (1.0, 0.6, 0.3, 0.12, 0.03)  # the latest value's share in each level
SMOOTHED = 400  # values, beyond which no level looks back
SLOPE_SPANS = (4, 12, 36)
DAMPING = 0.93  # of a recent slope, at each step ahead
ERROR_SPANS = (4, 16)  # of recent errors, in values
LEADS = (4, 16)  # steps ahead at which errors are measured too
DRIFT_EVIDENCE = 6.0  # the square of Student's t from which a drift counts
LEAST_ERROR = 1e-3
Index = NDArray[np.intp]


class _Levels(NamedTuple):
    """Exponential smoothers of a window less some patterns. Arrays have a row for each origin."""

    patterns: list[Pattern]
    adjusted: Floats  # with the gaps filled
    last: Floats  # (origins, smoothers)
    errors: Floats  # likewise: the mean size of the miss, a step ahead
    blended: Floats  # their weighted mean over time

    def season(self, origins: Index, steps: Index) -> list[Floats]:
        return [own.ahead[origins, (steps - 1) % own.ahead.shape[1]] for own in self.patterns]


class Guesses:
    def __init__(self, windows: Floats, seasons: tuple[int, ...]) -> None:
        self._seasons, self._present = seasons, ~np.isnan(windows)
        self.counts = self._present.sum(axis=1)
        self._scored = (self._present & (self._present.cumsum(axis=1) > 1))[:, -SMOOTHED:]
        self._moved = self._scored & (changes_of(windows)[:, -SMOOTHED:] != 0)
        kinds = [_patterns(windows, seasons, memory) for memory in MEMORIES if seasons] + [[]]
        adjusted = [windows - sum(own.behind for own in patterns) for patterns in kinds]
        self.slope, self.drift = slopes_of(adjusted[0])
        line = self.drift[:, None] * np.arange(1 - windows.shape[1], 1)
        self._kinds = [self._smooth(p, own - line) for p, own in zip(kinds, adjusted, strict=True)]
        main = self._kinds[0]
        self.mean = (main.adjusted * self._present).sum(axis=1) / self.counts.clip(1)
        # The window with no gaps, less its drift and its mean.
        self.steady = main.adjusted + sum(own.behind for own in main.patterns) - self.mean[:, None]

    def at(self, origins: Index, steps: Index) -> Floats:
        """(guesses, rows). The first is the smoothers' mean, weighted by their errors.

        The others are as offsets from it, or are changes that might be added to it.
        """
        kinds, drift = self._kinds, self.drift[origins] * steps
        shares = self._shares(np.hstack([kind.errors for kind in kinds]))
        by_kind = shares.reshape(len(shares), len(kinds), -1).sum(axis=2)[origins].T
        seasonal = [sum(kind.season(origins, steps)) + drift for kind in kinds]
        levels = [(self._shares(kind.errors) * kind.last).sum(axis=1)[origins] for kind in kinds]
        each = np.add(levels, seasonal)
        first, main = (by_kind * each).sum(axis=0), kinds[0]
        others = [*each, *(main.last[origins].T + seasonal[0]), self.mean[origins] + seasonal[0]]
        others += [
            kind.last[origins, 0] + own for kind, own in zip(kinds[1:], seasonal[1:], strict=True)
        ]
        for season in self._seasons:
            back = np.maximum((steps - 1) % season - season, -self.steady.shape[1])
            others.append(self.steady[origins, back] + self.mean[origins] + drift)
        damped = DAMPING * -np.expm1(steps * np.log(DAMPING)) / (1 - DAMPING)
        changes = [drift, self.slope[origins] * steps - drift]
        for span in SLOPE_SPANS:
            reach = np.minimum(span, self.counts.clip(2, main.blended.shape[1]) - 1)
            earlier = main.blended[np.arange(len(reach)), -1 - reach]
            changes.append(((main.blended[:, -1] - earlier) / reach)[origins] * damped)
        for kind in kinds[:-1]:
            pairs = zip(kind.season(origins, steps), kind.patterns, strict=True)
            changes += [own - pattern.ahead[origins, -1] for own, pattern in pairs]
        return np.vstack([first, np.array(others) - first, *changes])

    def errors(self, origins: Index, steps: Index) -> Floats:
        """(kinds, rows): logs of mean misses. First the long run's, then others relative to it.

        Only values that moved count, since a still stretch says nothing of the next move's size.
        """
        main, moved = self._kinds[0], self._moved
        recent = main.adjusted[:, -SMOOTHED:]
        misses = [np.abs(recent - _delayed(main.blended, lead)) for lead in (1, *LEADS)]
        usual = _mean_miss(misses[0], moved, SMOOTHED / 4)
        found = [_mean_miss(misses[0], moved, span) + usual / 5 for span in ERROR_SPANS]
        found += [_mean_miss(own, moved, SMOOTHED / 4) for own in misses[1:]]
        rows = [np.log(own / usual)[origins] for own in (*found, np.ones(len(usual)))]
        rows.append(1 / np.sqrt(self.counts[origins].clip(1)))
        for season in self._seasons:  # at the step's own place in the cycle
            sums, counts = (
                cycles_of(np.where(moved, own, 0), season, 0).sum(axis=1)
                for own in (misses[0], np.ones_like(misses[0]))
            )
            share = (sums / usual[:, None] + 3) / (counts + 3)
            rows.append(np.log(share[origins, (steps - 1) % season]))
        return np.vstack([np.log(usual)[origins], *rows])

    def _smooth(self, patterns: list[Pattern], adjusted: Floats) -> _Levels:
        from scipy.signal import lfilter

        adjusted = fill_gaps(adjusted)
        recent = adjusted[:, -SMOOTHED:]
        start = recent[:, :1]
        levels = np.array([lfilter([a], [1, a - 1], recent - start) + start for a in SMOOTHING])
        misses = (np.abs(recent - _delayed(own, 1)) for own in levels)
        errors = np.column_stack([_mean_miss(own, self._scored, SMOOTHED / 2) for own in misses])
        blended = np.einsum("sot,os->ot", levels, self._shares(errors))
        return _Levels(patterns, adjusted, levels[:, :, -1].T.copy(), errors, blended)

    def _shares(self, errors: Floats) -> Floats:
        """A tempered Laplace likelihood."""
        from scipy.special import softmax

        return np.asarray(
            softmax(-np.minimum(self.counts, SMOOTHED)[:, None] / 3 * np.log(errors), 1)
        )


def _mean_miss(misses: Floats, scored: NDArray[np.bool_], span: float) -> Floats:
    """Over about the last `span` that are scored. With few it is drawn toward one typical step."""
    ages = scored[:, ::-1].cumsum(axis=1)[:, ::-1]
    weights = scored * np.exp(np.arange(misses.shape[1] + 1) / -span)[ages]
    prior = 1.4 * 0.7 ** ages[:, 0]
    mean = (np.einsum("ot,ot->o", misses, weights) + prior) / (weights.sum(axis=1) + prior)
    return np.asarray(mean + LEAST_ERROR)


def changes_of(windows: Floats) -> Floats:
    """Each value less the one before it, across gaps too. 0 where there is no such pair."""
    times = np.where(np.isnan(windows), 0, np.arange(windows.shape[1]))
    held = np.take_along_axis(windows, np.maximum.accumulate(times, axis=1), 1)
    return np.nan_to_num(np.diff(held, prepend=np.nan))


def _patterns(windows: Floats, seasons: tuple[int, ...], memory: float) -> list[Pattern]:
    """Each of what the shorter ones leave."""
    found: list[Pattern] = []
    for season in seasons:
        rest = windows - sum(own.behind for own in found)
        found.append(pattern_of(*deviations(rest, season), memory, windows.shape[1]))
    return found


def _delayed(levels: Floats, lead: int) -> Floats:
    return np.pad(levels, ((0, 0), (lead, 0)), "edge")[:, :-lead]


def fill_gaps(windows: Floats) -> Floats:
    """By a line between the values on either side, or the nearest one; with none, by 0."""
    present, times = ~np.isnan(windows), np.arange(windows.shape[1])
    if present.all():
        return windows
    before = np.maximum.accumulate(np.where(present, times, -1), axis=1)
    after = np.minimum.accumulate(np.where(present, times, len(times))[:, ::-1], axis=1)[:, ::-1]
    before, after = (
        np.where(before < 0, after, before),
        np.where(after == len(times), before, after),
    )
    low, high = (np.take_along_axis(windows, own % len(times), 1) for own in (before, after))
    return np.nan_to_num(low + (high - low) * (times - before) / (after - before).clip(1))


def slopes_of(windows: Floats) -> tuple[Floats, Floats]:
    """The mean change in a step, and as much of it as a random walk would not show by chance."""
    filled, rows = fill_gaps(windows), np.arange(len(windows))[:, None]
    first = np.isnan(windows).argmin(axis=1)[:, None]
    span = (windows.shape[1] - 1 - first).clip(1)
    # Over eight stretches, whose changes are nearly independent whatever the short run is like.
    ends = (
        (first + span * np.linspace(0, 1, 9)).round().astype(np.intp).clip(max=windows.shape[1] - 1)
    )
    changes = np.diff(filled[rows, ends])
    slope = changes.sum(axis=1) / span[:, 0]
    chance = 8 * (changes - slope[:, None] * np.diff(ends)).var(axis=1, ddof=1) / span[:, 0] ** 2
    kept = 1 - DRIFT_EVIDENCE * chance / (slope**2).clip(1e-300)
    return slope, slope * kept.clip(0) * (span[:, 0] >= 8)
