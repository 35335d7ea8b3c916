"""Recursive forecasts, as 0.1.0 stored them. Nothing fits them, and no other part can hold them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._backends import Backend
from ..._core import Floats, Indices, checked_array, require, stored
from ..._data import Inputs
from ..base import refuse_overflow
from ..generator import Generator
from ..summary import support_phrases
from ..transforms.column import restrict
from .histories import History, known_after, pasts_of

PATH_VALUES = 2**22  # in the windows of the paths that advance together
RECENT_LAGS = 3
ACTIVITY_SPANS = (3, 12, 48)


@stored("one_step", "weights known_weights intercepts levels extremes reverts seasons")
@dataclass(frozen=True, eq=False)
class OneStep:
    """next = weights . window + known_weights . known + intercept

    Windows are (d, lags, rows), the latest value first.
    """

    weights: Floats  # (d, d, lags)
    known_weights: Floats  # (d, known)
    intercepts: Floats  # (d,)
    levels: Floats  # (2, d): the range of the windows' means in training
    extremes: Floats  # (2, d): of single values
    reverts: tuple[bool, ...]  # to a mean
    seasons: tuple[int, ...]

    def relocate(self, window: Floats) -> tuple[Floats, Floats]:
        """One window (d, lags), moved to the levels seen in training, and by how much (d, 1).

        For a variable that reverts, a run of latest values outside the extremes is a new mean.
        """
        means, (low, high) = window.mean(axis=1), self.levels
        shift = np.where(self.reverts, 0, means - np.clip(means, low, high))
        moved = window - shift[:, None]
        for index in np.flatnonzero(self.reverts):
            row, (least, greatest) = window[index], self.extremes[:, index]
            margin = 0.1 * (greatest - least)
            run = np.argmin(np.append((row < least - margin) | (row > greatest + margin), False))
            if run >= min(3, len(row)):  # the values before the run are at the old level
                shift[index] = row[:run].mean() - (low[index] + high[index]) / 2
                moved[index] = row - shift[index] * (np.arange(len(row)) < run)
        return moved, shift[:, None]

    def predict(self, windows: Floats, known: Floats) -> tuple[Floats, Floats]:
        """(d, rows), and features: that, recent and seasonal values, and recent steps' sizes."""
        predicted = np.tensordot(self.weights, windows, 2) + self.known_weights @ known
        predicted, count, features = predicted + self.intercepts[:, None], windows.shape[1], []
        lags = dict.fromkeys(
            lag for lag in (*range(1, RECENT_LAGS + 1), *self.seasons) if lag <= count
        )
        for window, value, reverts in zip(windows, predicted, self.reverts, strict=True):
            features += [value - (0 if reverts else window.mean(axis=0))]
            features += [window[lag - 1] - (0 if reverts else value) for lag in lags]
            moves = np.abs(np.diff(window[: max(ACTIVITY_SPANS) + 1], axis=0))
            features += [moves[:span].mean(axis=0) for span in ACTIVITY_SPANS if span < count]
        return predicted, np.vstack([*features, known])


@stored("recursive", "inputs logs bounds rounded floors scaling linear seen generator")
@dataclass(frozen=True, eq=False)
class RecursiveForecasts:
    """Each step is a linear prediction plus a generator's draw, and then joins the window."""

    inputs: Inputs | None
    logs: tuple[bool, ...]
    bounds: tuple[tuple[float, float], ...]
    rounded: tuple[bool, ...]
    point_masses: tuple[float | None, ...]
    scaling: Floats | None  # (2, d): centres and scales; None if each history sets its own
    linear: OneStep
    seen: Floats  # (2, features): the least and the greatest in training
    generator: Generator

    @property
    def lags(self) -> int:
        return self.linear.weights.shape[2]

    @property
    def floors(self) -> tuple[float, ...]:
        return tuple(lower for lower, _ in self.bounds)

    @property
    def needed(self) -> int:
        return self.lags

    def usable(self, values: Floats) -> tuple[Indices, str]:
        times, is_missing = np.arange(values.shape[1] + 1), np.isnan(values).any(axis=0)
        counts = times - np.maximum.accumulate(times * np.append(False, is_missing))
        return counts, " after its last missing one" * bool(is_missing.any())

    def findings(self) -> list[list[str]]:
        supports = zip(self.bounds, self.rounded, self.logs, strict=True)
        return [support_phrases(*ends, whole) + ["in logs"] * log for ends, whole, log in supports]

    @refuse_overflow
    def paths(
        self,
        backend: Backend,
        histories: Sequence[History],
        horizon: int,
        size: int,
        rng: np.random.Generator,
    ) -> Floats:
        """As `DirectForecasts.paths`."""
        pasts, known = pasts_of(histories), known_after(histories, 0, horizon)
        out = np.empty((len(self.logs), *known.shape[1:], size))
        together = max(1, PATH_VALUES // (len(out) * (self.lags + known.shape[2])))
        for origin, past in enumerate(pasts):
            past = self._logged(_despiked(np.where(np.isnan(past).any(axis=0), np.nan, past)))
            for first in range(0, size, together):
                self._fill(
                    backend,
                    past,
                    known[:, origin],
                    out[:, origin, :, first : first + together],
                    rng,
                )
        return out

    def _fill(
        self, backend: Backend, past: Floats, known: Floats, paths: Floats, rng: np.random.Generator
    ) -> None:
        """paths (d, horizon, size), from a past that is in logs where it should be."""
        (d, horizon, size), lags = paths.shape, self.lags
        centres, scales = (self._scaling_of(past) if self.scaling is None else self.scaling)[
            ..., None
        ]
        window, shift = self.linear.relocate((past[:, : -lags - 1 : -1] - centres) / scales)
        tape = np.empty((d, horizon + lags, size))  # time runs backward
        tape[:, horizon:] = window[:, :, None]
        for step in range(horizon):
            now = np.broadcast_to(known[:, step, None], (len(known), size))
            predicted, x = self.linear.predict(tape[:, horizon - step : horizon - step + lags], now)
            predicted[[atom is not None for atom in self.point_masses]] = 0  # these are drawn whole
            # x is held to what training saw, or one wild draw could feed on itself.
            draws = self.generator.draw(backend, x.clip(*self.seen[:, :, None]), 1, rng)[:, :, 0]
            values = (predicted + draws + shift) * scales + centres
            values[list(self.logs)] = np.exp(np.minimum(values[list(self.logs)], 700))
            for row, bounds, rounded in zip(values, self.bounds, self.rounded, strict=True):
                row[:] = restrict(row, *bounds, rounded)
            paths[:, step] = values
            tape[:, horizon - step - 1] = (self._logged(values) - centres) / scales - shift

    def _logged(self, values: Floats) -> Floats:
        return np.log(values, out=values.copy(), where=np.array(self.logs)[:, None])

    def _scaling_of(self, past: Floats) -> Floats:
        """Each variable's mean, or else its point mass, and the mean size of its steps."""
        present = past[:, ~np.isnan(past[0])]
        steps = np.abs(np.diff(present)).sum(axis=1) / max(1, present.shape[1] - 1)
        means = present[:, 0] + (present - present[:, :1]).mean(axis=1)  # exact for a constant
        centres = [
            m if atom is None else atom for m, atom in zip(means, self.point_masses, strict=True)
        ]
        return np.array([centres, np.where(steps > 0, steps, 1)])

    def _check_record(self) -> None:
        d, linear, known = len(self.logs), self.linear, self.inputs.width if self.inputs else 0
        require(d == len(self.bounds) == len(self.rounded) == len(self.point_masses))
        require(linear.weights.shape == (d, d, self.lags), linear.intercepts.shape == (d,))
        require(linear.levels.shape == linear.extremes.shape == (2, d), self.lags > 0)
        require(self.scaling is None or (checked_array(self.scaling, 2, d)[1] > 0).all())
        require(all(low < high for low, high in self.bounds), min(linear.seasons, default=1) > 0)
        width = len(linear.predict(np.zeros((d, self.lags, 1)), np.zeros((known, 1)))[1])
        require(self.seen.shape == (2, width), linear.known_weights.shape == (d, known))
        require((self.generator.dimensions, self.generator.x_width) == (d, width))


def _despiked(values: Floats) -> Floats:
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
