"""Simple forecasts, which a regression combines. Each gives terms to add to the smoothers' one.

A record lists those that it uses by name, so a new one changes no stored forecaster.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._core import Floats, Indices
from .smoothing import SmoothedWindows


class Rows(NamedTuple):
    """Pairs of an origin and a step ahead. Levels are in steps' units, from the latest value."""

    fit: SmoothedWindows
    origins: Indices
    steps: Indices
    base: Floats  # the smoothers' forecast
    autoregressive: Floats  # the autoregression's, of the detrended window
    level: Floats | None  # the variable's fixed level, for each origin
    others_mean: Floats | None  # of the values off its point mass, for each origin
    input_terms: Floats  # (terms, rows)

    @property
    def drift(self) -> Floats:
        return self.fit.drift[self.origins] * self.steps


def smoothed_levels(rows: Rows) -> list[Floats]:
    """Each seasonal adjustment's forecast, each smoother's, the window's mean, and last values."""
    fit, origins = rows.fit, rows.origins
    main, *others = fit.adjustments
    onward = [sum(each.seasonal(origins, rows.steps)) + rows.drift for each in fit.adjustments]
    forecasts = [
        each.level[origins] + ahead for each, ahead in zip(fit.adjustments, onward, strict=True)
    ]
    forecasts += [*(main.levels[origins].T + onward[0]), fit.mean[origins] + onward[0]]
    forecasts += [
        each.levels[origins, 0] + ahead for each, ahead in zip(others, onward[1:], strict=True)
    ]
    return [forecast - rows.base for forecast in forecasts]


def seasonal_naive(rows: Rows) -> list[Floats]:
    """The value one cycle earlier, for each season."""
    fit, offset = rows.fit, rows.fit.mean[rows.origins] + rows.drift - rows.base
    lags = ((rows.steps - 1) % season - season for season in fit.seasons)
    return [fit.detrended[rows.origins, lag.clip(-fit.detrended.shape[1])] + offset for lag in lags]


def trends(rows: Rows) -> list[Floats]:
    """The drift, the rest of the window's slope, and damped recent slopes."""
    fit, damping = rows.fit, rows.fit.settings.damping
    damped = damping * -np.expm1(rows.steps * np.log(damping)) / (1 - damping)
    terms = [rows.drift, fit.slope[rows.origins] * rows.steps - rows.drift]
    track = fit.adjustments[0].track
    for span in fit.settings.slope_spans:
        reach = np.minimum(span, fit.counts.clip(2, track.shape[1]) - 1)
        slope = (track[:, -1] - track[np.arange(len(reach)), -1 - reach]) / reach
        terms.append(slope[rows.origins] * damped)
    return terms


def seasonal_changes(rows: Rows) -> list[Floats]:
    """Each seasonal profile's change from the origin to the step."""
    return [
        ahead - profile.ahead[rows.origins, -1]
        for each in rows.fit.adjustments
        for ahead, profile in zip(
            each.seasonal(rows.origins, rows.steps), each.profiles, strict=True
        )
    ]


def autoregression(rows: Rows) -> list[Floats]:
    return [rows.autoregressive + (rows.fit.mean[rows.origins] + rows.drift) - rows.base]


def fixed_level(rows: Rows) -> list[Floats]:
    return [] if rows.level is None else [rows.level[rows.origins] - rows.base]


def mean_off_point_mass(rows: Rows) -> list[Floats]:
    return [] if rows.others_mean is None else [rows.others_mean[rows.origins] - rows.base]


BASE_FORECASTS: dict[str, Callable[[Rows], list[Floats]]] = {
    "smoothed_levels": smoothed_levels,
    "seasonal_naive": seasonal_naive,
    "trends": trends,
    "seasonal_changes": seasonal_changes,
    "autoregression": autoregression,
    "fixed_level": fixed_level,
    "mean_off_point_mass": mean_off_point_mass,
    "inputs": lambda rows: list(rows.input_terms),
}
