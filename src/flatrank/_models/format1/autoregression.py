"""The linear part of a forecaster of format 1, and the units that it works in."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._core import Floats

RECENT_LAGS = 3
ACTIVITY_SPANS = (3, 12, 48)


@dataclass(frozen=True, eq=False)
class Autoregression:
    """next = weights . window + known_weights . known + intercept. Windows are (d, lags, rows),
    the latest value first.

    Trends and level shifts carry forward by moving the window. One that wanders is moved until its
    mean is within `levels`, the range seen in training. For a variable that reverts to a mean, a
    run of latest values outside `extremes` is moved to the middle: it has a new mean.
    """

    weights: Floats  # (d, d, lags)
    known_weights: Floats  # (d, known)
    intercepts: Floats  # (d,)
    levels: Floats  # (2, d)
    extremes: Floats  # (2, d): of single values
    reverts: tuple[bool, ...]
    seasons: tuple[int, ...]

    @property
    def lags(self) -> int:
        return self.weights.shape[2]

    def relocate(self, window: Floats) -> tuple[Floats, Floats]:
        """One window (d, lags), moved to the levels seen in training, and by how much (d,)."""
        means, (low, high) = window.mean(axis=1), self.levels
        shift = np.where(self.reverts, 0, means - np.clip(means, low, high))
        moved = window - shift[:, None]
        for index in np.flatnonzero(self.reverts):
            own, (least, greatest) = window[index], self.extremes[:, index]
            margin = 0.1 * (greatest - least)
            run = np.argmin(np.append((own < least - margin) | (own > greatest + margin), False))
            if run >= min(3, self.lags):  # the values before the run are at the old level
                shift[index] = own[:run].mean() - (low[index] + high[index]) / 2
                moved[index] = own - shift[index] * (np.arange(self.lags) < run)
        return moved, shift

    def predict(self, windows: Floats, known: Floats) -> Floats:
        linear = np.tensordot(self.weights, windows, 2) + self.known_weights @ known
        return linear + self.intercepts[:, None]

    def describe(self, windows: Floats, predicted: Floats, known: Floats) -> Floats:
        """(features, rows): the prediction, recent and seasonal values, and recent activity."""
        lags = [lag for lag in (*range(1, RECENT_LAGS + 1), *self.seasons) if lag <= self.lags]
        features = []
        for window, own, reverts in zip(windows, predicted, self.reverts, strict=True):
            origin = 0 if reverts else own
            features += [own - (0 if reverts else window.mean(axis=0))]
            features += [window[lag - 1] - origin for lag in dict.fromkeys(lags)]
            moves = np.abs(np.diff(window[: max(ACTIVITY_SPANS) + 1], axis=0))
            features += [moves[:span].mean(axis=0) for span in ACTIVITY_SPANS if span < self.lags]
        return np.vstack([*features, known])


class Scaling(NamedTuple):
    """Arrays have the variables first."""

    logs: tuple[bool, ...]
    centres: Floats
    scales: Floats

    def apply(self, values: Floats) -> Floats:
        return ((_logged(values, self.logs).T - self.centres) / self.scales).T

    def undo(self, scaled: Floats) -> Floats:
        values = (scaled.T * self.scales + self.centres).T
        values[list(self.logs)] = np.exp(np.minimum(values[list(self.logs)], 700))
        return values


def _logged(values: Floats, logs: tuple[bool, ...]) -> Floats:
    values = values.copy()
    values[list(logs)] = np.log(values[list(logs)])
    return values


def fit_scaling(
    values: Floats, logs: tuple[bool, ...], floors: tuple[float | None, ...]
) -> Scaling:
    """values is (d, length), with NaN in gaps. The scale is the mean size of a step.

    The centre is the mean, or a point mass that the values rest on, which so scales to exactly 0.
    """
    present = _logged(values[:, ~np.isnan(values[0])], logs)
    steps = np.abs(np.diff(present)).sum(axis=1) / max(1, present.shape[1] - 1)
    means = present[:, 0] + (present - present[:, :1]).mean(axis=1)  # exact for a constant
    centres = [mean if at is None else at for mean, at in zip(means, floors, strict=True)]
    return Scaling(logs, np.array(centres), np.where(steps > 0, steps, 1))


def despike(values: Floats) -> Floats:
    """With each lone value far wilder than all the others replaced by its neighbours' median."""
    from scipy.ndimage import median_filter

    values, present = values.copy(), np.flatnonzero(~np.isnan(values[0]))
    for row in values if len(present) >= 20 else ():
        smooth = median_filter(row[present], 5, mode="nearest")
        distances = np.abs(row[present] - smooth)
        usual = np.sort(distances)[min(int(0.99 * len(present)), len(present) - 2)]
        spikes = (distances > 10 * usual) & (usual > 0)
        row[present[spikes]] = smooth[spikes]
    return values
