"""What a forecast starts from, and telling whether that carries on a series of the training."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, FloatsOrNaN, Indices, require, stored

PRINTED_CHANGES = 16  # in a fingerprint, and half as many at least


class History(NamedTuple):
    """One series, and the origins to forecast it from. NaN is whatever is not known."""

    values: Floats  # (d, n)
    known: Floats  # (inputs, n + horizon)
    days: Floats  # (n + horizon,): the dates, counted from 1970
    ends: Indices  # ascending: how many values each forecast sees
    cohort: Hashable = None  # the same for series whose paths are for the same times


def pasts_of(histories: Sequence[History]) -> list[Floats]:
    """(d, length) for each origin."""
    return [history.values[:, :end] for history in histories for end in history.ends]


def known_after(histories: Sequence[History], first: int, steps: int) -> Floats:
    """(inputs, origins, steps), from `first` steps after each origin."""
    ahead = first + np.arange(steps)
    return np.hstack([history.known[:, history.ends[:, None] + ahead] for history in histories])


@stored("training_series", "fingerprints rests rows known")
@dataclass(frozen=True, eq=False)
class TrainingSeries:
    """How each one ended, so that a history which holds it need not bring its inputs again."""

    fingerprints: Floats  # at each one's last change
    rests: Floats  # the steps from there to its end
    rows: tuple[int, ...]  # of the inputs that have an effect
    known: tuple[FloatsOrNaN, ...]  # (rows, the last steps) for each

    def locate(self, values: Floats) -> tuple[int, int] | None:
        """Which series the values (d, n) hold, and after how many of them it ended."""
        times, prints = fingerprints_of(values)
        matches = np.flatnonzero(np.isin(prints, self.fingerprints))
        if len(np.unique(prints[matches])) < len(matches) or not len(matches):
            return None  # a series that repeats itself exactly cannot be placed
        series = int(np.argmax(self.fingerprints == prints[matches[-1]]))
        return series, int(times[matches[-1]] + self.rests[series])

    def recall(self, values: Floats, known: Floats) -> Floats:
        """The inputs (inputs, n + horizon), with those of the training where none are given."""
        if not self.rows or not (place := self.locate(values)):
            return known
        (series, end), known = place, known.copy()
        times = np.arange(end - self.known[series].shape[1], end)
        inside = (times >= 0) & (times < values.shape[1])
        at = np.ix_(self.rows, times[inside])
        known[at] = np.where(np.isnan(known[at]), self.known[series][:, inside], known[at])
        return known

    def _check_record(self) -> None:
        require(self.fingerprints.shape == self.rests.shape == (len(self.known),))
        require(all(each.ndim == 2 and len(each) == len(self.rows) for each in self.known))


def fingerprints_of(values: Floats) -> tuple[Indices, Floats]:
    """The times at which a series (d, n) changes, and at each a hash of its latest changes."""
    times = np.flatnonzero(~np.isnan(values).all(axis=0))
    totals = np.nansum(values[:, times], axis=0)
    changed = np.diff(totals, prepend=np.nan) != 0
    times, least = times[changed], PRINTED_CHANGES // 2
    waits = np.diff(times, prepend=times[:1]).astype(np.uint64)
    keys = np.pad(_mixed(totals[changed].view(np.uint64) + waits), (PRINTED_CHANGES, 0))
    windows = np.lib.stride_tricks.sliding_window_view(keys, PRINTED_CHANGES)[least:]
    hashes = windows @ _mixed(np.arange(1, PRINTED_CHANGES + 1, dtype=np.uint64))
    return times[least - 1 :], (hashes >> 11).astype(np.float64)


def _mixed(bits: NDArray[Any]) -> NDArray[Any]:
    """SplitMix64's finaliser."""
    bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> 31
