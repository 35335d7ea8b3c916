"""What each variable is like, and the settings with which a new forecaster sees its windows."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._core import Floats
from ..._data import Schema
from ..._distributions.forecast.base_forecasts import BASE_FORECASTS
from ..._distributions.forecast.direct import Support
from ..._distributions.forecast.features import (
    FeatureExtractor,
    InputTerms,
    Variable,
    one_hot,
    step_sizes,
)
from ..._distributions.forecast.outliers import OutlierFilter
from ..._distributions.forecast.smoothing import Smoothing
from .autoregression import is_reverting

WINDOW, WINDOW_CYCLES = 600, 8  # a window holds so many values or cycles, if the series do
AT_BOUND, ELSEWHERE = 0.02, 0.25  # the share from which a value is a point mass
RARE = 0.8  # of a known input's range: so far from its mean, it flags a rare event
LOG_EVIDENCE, LOG_EVIDENCE_EACH = 1.5, 0.01  # in log-likelihood; a wrong log costs more than none
FIXED_LEVEL_T = -4.0  # a regression's residuals seem to revert more than a series does
# These go into the record, and `FeatureExtractor` describes them.
OUTLIERS = OutlierFilter(recurring=3, ratio=4.0, least_values=20, beside=8)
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
INPUT_GAIN, INPUT_LEVELS, INPUT_REACH = 3.0, 32, 10.0
RECENT_VALUES, POINT_MASS_SPANS = 3, (0.3, 4.0, 16.0, 200.0)


class SeriesData(NamedTuple):
    values: list[Floats]  # (d, length) for each series
    known: list[Floats]  # (inputs, length)
    inputs: Schema | None
    supports: list[Support]
    may_have_point_mass: list[bool]
    may_log: bool


def fit_extractor(
    data: SeriesData, free: tuple[int, ...], seasons: tuple[int, ...], lags: int
) -> tuple[FeatureExtractor, list[Floats]]:
    """For the free variables; and each series as it `prepare`s them."""
    is_panel, terms = len(data.values) > 1, _fit_input_terms(data)
    length = max(lags, WINDOW, WINDOW_CYCLES * max(seasons, default=0))
    length = min(length, max(lags, 2 * max(values.shape[1] for values in data.values)))
    has_level = bool(terms.sizes) and not is_panel
    if has_level:  # the mean of a window that still grows tells the time, which an input would use
        length = max(lags, min(length, data.values[0].shape[1] // 5))
    extractor = FeatureExtractor(
        tuple(_variable(data, j) for j in free),
        tuple(sorted({season for season in seasons if season > 1})),
        length,
        is_panel,
        terms,
        OUTLIERS,
        SMOOTHING,
        tuple(BASE_FORECASTS),
        INPUT_GAIN,
        RECENT_VALUES,
        POINT_MASS_SPANS,
    )
    flagged = (np.abs(terms(known)).max(axis=0, initial=0) > RARE for known in data.known)
    pairs = zip(data.values, flagged, strict=True)
    series, scales = zip(
        *(extractor.prepare(v[list(free)], flags) for v, flags in pairs), strict=True
    )
    units = np.array([step_sizes(rows[: len(free)]) for rows in series]).T
    variables = tuple(
        replace(
            variable,
            unit=float(np.median(units[v, units[v] > 0])) if units[v].any() else 1.0,
            outlier_scales=scales[0][v] * (not is_panel),
            level=_fixed_level(series[0][v], terms(data.known[0])) if has_level else None,
        )
        for v, variable in enumerate(extractor.variables)
    )
    return replace(extractor, variables=variables), list(series)


def _fit_input_terms(data: SeriesData) -> InputTerms:
    sizes = data.inputs.sizes if data.inputs else ()
    terms = np.ma.masked_invalid(one_hot(np.hstack(data.known), sizes, INPUT_LEVELS))
    ranges = np.ma.filled(terms.max(axis=1) - terms.min(axis=1), 0)
    centres, scales = np.ma.filled(terms.mean(axis=1), 0), np.where(ranges > 0, ranges, 1e300)
    return InputTerms(sizes, centres, scales, INPUT_LEVELS, INPUT_REACH)


def _fixed_level(row: Floats, terms: Floats) -> float | None:
    """Its mean, if its residuals on the inputs revert: the Engle-Granger test."""
    seen = ~np.isnan(row)
    design, mean = np.vstack([np.ones(seen.sum()), terms[:, seen]]).T, float(row[seen].mean())
    left = (row[seen] - mean) / (np.abs(row[seen] - mean).max() or 1)
    left -= design @ np.linalg.lstsq(design, left)[0]
    lags = np.arange(1, 2 + min(24, len(left) // 10))
    windows = left[np.arange(lags[-1], len(left)) - lags[:, None]]
    reverts = is_reverting(windows, left[lags[-1] :], lags.astype(float), FIXED_LEVEL_T)
    return mean if reverts else None


def _variable(data: SeriesData, j: int) -> Variable:
    """With its bounds, its point mass, and whether it is in logs."""
    lower, upper, rounded = data.supports[j]
    rows = [values[j, ~np.isnan(values[j])] for values in data.values]
    values, counts = np.unique(np.concatenate(rows), return_counts=True)
    shares = counts / counts.sum() / np.where(np.isin(values, (lower, upper)), AT_BOUND, ELSEWHERE)
    is_common = shares.max() > 1 and counts[shares.argmax()] > 2
    has_mass = (is_common and data.may_have_point_mass[j]) or len(values) == 1
    is_positive = values[0] >= (10 if rounded else 1e-300)  # small counts may well reach 0
    logged = bool(data.may_log and not has_mass and is_positive and _grows_in_proportion(rows))
    lower = max(lower, sys.float_info.min) if logged else lower
    point_mass = float(values[shares.argmax()]) if has_mass else None
    return Variable(lower, upper, rounded, logged, point_mass, 1.0, np.zeros(2), None)


def _grows_in_proportion(rows: list[Floats]) -> bool:
    """Whether positive series' steps clearly scale with their level."""
    gain = 0.0
    for row in rows:
        plain, logged = np.abs(np.diff(row)).sum(), np.abs(np.diff(np.log(row))).sum()
        if plain > 0 and logged > 0:  # the log-likelihood ratio for Laplace steps
            gain += (len(row) - 1) * np.log(plain / logged) - np.log(row[1:]).sum()
    return bool(gain > LOG_EVIDENCE + LOG_EVIDENCE_EACH * sum(map(len, rows)))
