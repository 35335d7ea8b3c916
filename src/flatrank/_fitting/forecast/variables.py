"""What each variable is like, and the settings with which a new forecaster sees its windows."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._core import Floats, special
from ..._data import Schema
from ..._distributions.forecast.direct import Support
from ..._distributions.forecast.features import FeatureExtractor, step_sizes
from ..._distributions.forecast.histories import History
from ..._distributions.forecast.smoothing import Smoothing
from ..._distributions.forecast.variable import Variable
from .terms import OUTLIERS

WINDOW, WINDOW_CYCLES = 600, 8  # a window holds so many values or cycles, if the series do
AT_BOUND, ELSEWHERE = 0.02, 0.25  # the share from which a value is a point mass
LEAST_VISITS = 3, 10  # likewise, since a shutdown or a price that is held is none
TOTAL_STEPS, MISSED_FALLS = 50, 3.0  # without a fall, from either of which a series is a total
BEND = 0.3
# These go into the record, and `FeatureExtractor` describes them.
SMOOTHING = Smoothing(
    rates=(1.0, 0.6, 0.3, 0.12, 0.03),
    memories=(0.9, 0.5),
    span=400,
    edge_weight=0.3,
    drift_evidence=6.0,
    slope_spans=(4, 12, 36),
    damping=0.93,
    error_spans=(4, 16),
    leads=(4, 16),
    least_error=1e-3,
)
BASE_FORECASTS = (
    *("smoothed_levels", "seasonal_naive", "trends", "seasonal_changes"),
    *("autoregression", "mean_off_point_mass"),
)
RECENT_VALUES, POINT_MASS_SPANS = 3, (0.3, 4.0, 16.0, 200.0)


class SeriesData(NamedTuple):
    histories: list[History]
    inputs: Schema | None
    supports: list[Support]
    may_have_point_mass: list[bool]
    may_log: bool


def describe_variable(data: SeriesData, j: int) -> tuple[Variable, bool]:
    """With its bounds and its point mass; and whether it may be modelled in logs."""
    lower, upper, rounded = data.supports[j]
    rows = [history.values[j] for history in data.histories]
    if is_total := _never_falls(rows):
        rows, lower, upper = [np.diff(row) for row in rows], 0.0, np.inf
    amounts = np.concatenate(rows)
    values, counts = np.unique(amounts[~np.isnan(amounts)], return_counts=True)
    shares = counts / counts.sum() / np.where(np.isin(values, (lower, upper)), AT_BOUND, ELSEWHERE)
    commonest = values[shares.argmax()]
    visits = np.count_nonzero(np.diff(amounts == commonest, prepend=False, append=False)) // 2
    is_common = shares.max() > 1 and visits >= LEAST_VISITS[commonest not in (lower, upper)]
    has_mass = (is_common and data.may_have_point_mass[j]) or len(values) == 1
    is_positive = values[0] >= (10 if rounded else 1e-300)  # small counts may well reach 0
    mass = float(commonest) if has_mass else None
    variable = Variable(lower, upper, rounded, False, mass, 1.0, np.zeros(2), None, is_total, BEND)
    return variable, bool(data.may_log and not has_mass and is_positive)


def _never_falls(rows: list[Floats]) -> bool:
    """And would have by now, if it could: its steps are often near 0, or they are many.

    Steps that undo one another are those of noise around a trend.
    """
    missed = steps = undone = 0.0
    for row in rows:
        changes = np.diff(row)
        changes = changes[~np.isnan(changes)]
        if len(changes) < 2 or (np.diff(row[~np.isnan(row)]) < 0).any():
            return False
        if np.count_nonzero(changes) > 2:
            changes = changes / changes.max()
            scores = (changes - changes.mean()) / (changes.std() + 1e-9)
            missed += len(changes) * special.ndtr(-changes.mean() / (changes.std() + 1e-9))
            steps, undone = steps + len(changes), undone - scores[1:] @ scores[:-1]
    return bool(missed > MISSED_FALLS or (steps >= TOTAL_STEPS and undone < 0.3 * steps))


def new_extractor(
    variables: list[Variable],
    lengths: list[int],
    seasons: tuple[int, ...],
    lags: int,
    network_rows: tuple[int, ...],
) -> FeatureExtractor:
    length = max(lags, WINDOW, WINDOW_CYCLES * max(seasons, default=0))
    return FeatureExtractor(
        tuple(variables),
        seasons,
        min(length, max(lags, 2 * max(lengths))),
        is_panel=len(lengths) > 1,
        input_terms=None,
        outliers=OUTLIERS,
        smoothing=SMOOTHING,
        base_forecasts=BASE_FORECASTS,
        input_gain=0.0,
        recent_values=RECENT_VALUES,
        point_mass_spans=POINT_MASS_SPANS,
        network_rows=network_rows,
    )


def with_units(
    extractor: FeatureExtractor, series: list[Floats], outlier_scales: Floats
) -> FeatureExtractor:
    """From the series as it `prepare`s them, and the first one's scales."""
    units = np.array([step_sizes(rows[: len(extractor.variables)]) for rows in series]).T
    variables = tuple(
        replace(
            variable,
            unit=float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0,
            outlier_scales=scales * (not extractor.is_panel),
        )
        for variable, sizes, scales in zip(extractor.variables, units, outlier_scales, strict=True)
    )
    return replace(extractor, variables=variables)
