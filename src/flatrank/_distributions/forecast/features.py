"""What is known of a step ahead, at its origin. Training and forecasting see it alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, Indices, require, stored
from ..transforms.inputs import level_codes
from .autoregression import Autoregression
from .base_forecasts import BASE_FORECASTS, Rows
from .outliers import OutlierFilter
from .seasons import cycles_of
from .smoothing import SmoothedWindows, Smoothing, changes_of
from .variable import Variable


@stored("input_terms", "sizes centres scales most_levels reach")
@dataclass(frozen=True, eq=False)
class InputTerms:
    """Format 2's known inputs, as base forecasts: centred, and about 1 from least to greatest."""

    sizes: tuple[int, ...]
    centres: Floats
    scales: Floats
    most_levels: int  # of a category, that get an indicator
    reach: float  # at which a term is cut off

    def __call__(self, known: Floats) -> Floats:
        """(terms, rows). A missing value counts as the mean."""
        terms = (one_hot(known, self.sizes, self.most_levels).T - self.centres) / self.scales
        return np.nan_to_num(terms.T).clip(-self.reach, self.reach)

    def _check_record(self) -> None:
        count = sum(min(size, self.most_levels) or 1 for size in self.sizes)
        require(self.centres.shape == self.scales.shape == (count,), (self.scales > 0).all())
        require(self.most_levels > 0, self.reach > 0)


def one_hot(known: Floats, sizes: tuple[int, ...], most_levels: int) -> Floats:
    """With a row for each common level in a category's place. NaN stays NaN."""
    parts = [known[:0]]
    for row, size in zip(known, sizes, strict=True):
        levels = np.arange(min(size, most_levels))[:, None]
        parts.append((level_codes(row, size) == levels) + 0 * row if size else row[None])
    return np.concatenate(parts)


class StepFeatures(NamedTuple):
    """Of one variable, for rows that each pair an origin with a step ahead.

    Levels are in units of a typical step, and measured from the latest value.
    """

    latest: Floats
    unit: Floats
    base: Floats  # the smoothers' forecast
    terms: Floats  # (terms, rows): what the other base forecasts would add to it
    errors: Floats  # as `SmoothedWindows.errors`
    recent: Floats  # the values before the latest, and the window's mean
    point_mass_rates: Floats  # how often it has been at its point mass
    known: Floats
    steps: Indices
    doubt: Floats  # the standard deviation of the error that unknown inputs add

    def take(self, rows: NDArray[np.bool_] | slice) -> StepFeatures:
        return StepFeatures._make(part[..., rows] for part in self)


@stored(
    "feature_extractor",
    "variables seasons length is_panel input_terms outliers smoothing base_forecasts input_gain "
    "recent_values point_mass_spans network_rows",
)
@dataclass(frozen=True, eq=False)
class FeatureExtractor:
    variables: tuple[Variable, ...]
    seasons: tuple[int, ...]  # ascending
    length: int  # of a window
    is_panel: bool  # then each window sets its own units
    input_terms: InputTerms | None
    outliers: OutlierFilter
    smoothing: Smoothing
    base_forecasts: tuple[str, ...]  # their names in BASE_FORECASTS
    input_gain: float  # of those terms
    recent_values: int
    point_mass_spans: tuple[float, ...]  # of the recent rates, in steps
    network_rows: tuple[int, ...] | None  # the known inputs that the networks see; None is all

    def network_sizes(self, sizes: tuple[int, ...]) -> tuple[int, ...]:
        return sizes if self.network_rows is None else tuple(sizes[j] for j in self.network_rows)

    def prepare(self, levels: Floats, amounts: Floats) -> tuple[Floats, Floats]:
        """A series (d, n) as rows (2 d, n) for `windows`, and each variable's `outlier_scales`.

        The rows are the variables without their outliers, and whether each is at its point mass.
        """
        cleaned, flags = [], []
        for variable, level, row in zip(self.variables, levels, amounts, strict=True):
            cleaned.append(self.outliers.clean(level, variable.outlier_scales, None))
            flags.append((row == variable.point_mass) + 0 * row)
        rows, scales = zip(*cleaned, strict=True)
        return np.array([*rows, *flags]), np.array(scales)

    def windows(self, series: Sequence[Floats], ends: Sequence[Indices]) -> Floats:
        """(rows, origins, length), from series (rows, n) and the places where their windows end."""
        padded = (
            np.pad(rows, ((0, 0), (self.length, 0)), constant_values=np.nan) for rows in series
        )
        pairs = zip(padded, ends, strict=True)
        return np.hstack([rows[:, at[:, None] + np.arange(self.length)] for rows, at in pairs])

    def extract(
        self,
        windows: Floats,
        known: Floats,
        autoregression: Autoregression,
        origins: Indices,
        steps: Indices,
    ) -> list[StepFeatures]:
        """For each variable, from `windows` and the known inputs (inputs, origins, steps)."""
        d, shape = len(self.variables), known.shape[1:]
        last = self.length - 1 - np.isnan(windows[:d, :, ::-1]).argmin(axis=2)
        latest = np.nan_to_num(np.take_along_axis(windows[:d], last[..., None], 2)[..., 0])
        units = np.array(list(map(self._units, self.variables, windows, latest)))
        scaled = (windows[:d] - latest[..., None]) / units[..., None]
        smoothed = [SmoothedWindows(rows, self.seasons, self.smoothing) for rows in scaled]
        inputs = known[:0]
        if self.input_terms:
            inputs = self.input_terms(known.reshape(len(known), np.prod(shape))).reshape(-1, *shape)
        known = known if self.network_rows is None else known[list(self.network_rows)]
        pushes = np.tensordot(autoregression.known, inputs, 1).swapaxes(1, 2)
        ahead = autoregression.run(np.array([fit.detrended.T for fit in smoothed]), pushes)
        features, at = [], (slice(None), origins, steps - 1)
        # A history comes without its inputs, so the first step's stand in for the latest value's.
        input_terms = self.input_gain * np.vstack([inputs[at], inputs[at] - inputs[:, origins, 0]])
        for v, (variable, fit) in enumerate(zip(self.variables, smoothed, strict=True)):
            rates, others_mean = np.empty((0, len(steps))), None
            if variable.point_mass is not None:
                rates, others_mean = self._point_mass(windows[d + v], scaled[v], origins, steps)
            level = None if variable.level is None else (variable.level - latest[v]) / units[v]
            base, linear = fit.forecast(origins, steps), ahead[v, steps - 1, origins]
            rows = Rows(fit, origins, steps, base, linear, level, others_mean, input_terms)
            terms = np.array(
                [term for name in self.base_forecasts for term in BASE_FORECASTS[name](rows)]
            )
            back = np.maximum(-2 - np.arange(self.recent_values - 1), -self.length)
            recent = np.vstack([fit.detrended[:, back].T - fit.detrended[:, -1], fit.mean])
            parts = base, terms, fit.errors(origins, steps), recent[:, origins], rates, known[at]
            features.append(
                StepFeatures(latest[v, origins], units[v, origins], *parts, steps, 0 * base)
            )
        return features

    def _units(self, variable: Variable, windows: Floats, latest: Floats) -> Floats:
        if not self.is_panel:
            return np.full(len(windows), variable.unit)
        sizes = step_sizes(windows)
        if_constant = np.where(
            latest != 0, np.fmin(variable.unit, abs(latest) / 100), variable.unit
        )
        return np.where(sizes > 0, sizes, if_constant)

    def _point_mass(
        self, flags: Floats, values: Floats, origins: Indices, steps: Indices
    ) -> tuple[Floats, Floats]:
        """Its rates, lately and at the step's place in each season; and the other values' mean."""
        present, hits, others = ~np.isnan(flags), np.nan_to_num(flags), flags == 0
        decays = np.exp(np.arange(1 - self.length, 1)[:, None] / self.point_mass_spans)
        rates = [*(hits @ decays / (present @ decays + 1e-9))[origins].T]
        for season in self.seasons:
            seen, counts = (cycles_of(rows, season, 0) for rows in (hits, present * 1.0))
            memory = 0.8 ** np.arange(seen.shape[1])[::-1]
            rates.append((memory @ seen / (memory @ counts + 1e-9))[origins, (steps - 1) % season])
        mean = np.where(others, values, 0) @ decays[:, -1] / (others @ decays[:, -1] + 1e-9)
        return np.array(rates), mean

    def _check_record(self) -> None:
        require(all(2 <= season <= 4096 for season in self.seasons), 2 <= self.length <= 2**16)
        require(0 < self.recent_values <= self.length + 3, min(self.point_mass_spans) > 0)


def step_sizes(windows: Floats) -> Floats:
    """For each row, the mean size of its changes that are not 0."""
    sizes = np.abs(changes_of(windows))
    return np.asarray(sizes.sum(axis=1) / np.count_nonzero(sizes, axis=1).clip(1))
