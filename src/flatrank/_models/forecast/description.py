"""What each variable is like: its units, logs, resting value and level."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._core import Floats
from ..._data import Schema
from .autoregression import is_reverting
from .direct import prepare
from .outlook import KnownTerms, Variable, Viewer, expand, step_sizes

WINDOW, WINDOW_CYCLES = 600, 8  # a window holds so many values or cycles, if the series do
AT_BOUND, ELSEWHERE = 0.02, 0.25  # the share from which a value is a resting one
RARE = 0.8  # of a known input's range: so far from its mean, it flags a rare event
LOG_EVIDENCE, LOG_EVIDENCE_EACH = 1.5, 0.01  # in log-likelihood; a wrong log costs more than none
FIXED_LEVEL_T = -4.0  # a regression's residuals seem to revert more than a series does


class Data(NamedTuple):
    values: list[Floats]  # (d, length) for each series
    known: list[Floats]  # (inputs, length)
    inputs: Schema | None
    supports: list[tuple[float, float, bool]]
    may_rest: list[bool]
    may_log: bool


def describe_series(
    data: Data, free: tuple[int, ...], seasons: tuple[int, ...], lags: int
) -> tuple[Viewer, list[Floats]]:
    """How to view the free variables, and each series as `prepare` gives it."""
    sizes, is_panel = data.inputs.sizes if data.inputs else (), len(data.values) > 1
    terms = np.ma.masked_invalid(expand(np.hstack(data.known), sizes))
    ranges = np.ma.filled(terms.max(axis=1) - terms.min(axis=1), 0)
    known_terms = KnownTerms(
        sizes, np.ma.filled(terms.mean(axis=1), 0), np.where(ranges > 0, ranges, 1e300)
    )
    variables = [_variable(data, j) for j in free]
    flagged = (np.abs(known_terms(own)).max(axis=0, initial=0) > RARE for own in data.known)
    pairs = zip(data.values, flagged, strict=True)
    series, usual = zip(
        *(prepare(variables, own[list(free)], flags) for own, flags in pairs), strict=True
    )
    units = np.array([step_sizes(own[: len(free)]) for own in series]).T
    variables = [
        replace(
            own,
            unit=float(np.median(unit[unit > 0])) if unit.any() else 1.0,
            usual=sizes * (not is_panel),
        )
        for own, unit, sizes in zip(variables, units, usual[0], strict=True)
    ]
    cycles = tuple(sorted({season for season in seasons if season > 1}))
    length = max(lags, WINDOW, WINDOW_CYCLES * max(seasons, default=0))
    length = min(length, max(lags, 2 * max(own.shape[1] for own in series)))
    if sizes and not is_panel:
        # The mean of a window that is still growing tells the time, which a slow input would use.
        length = max(lags, min(length, series[0].shape[1] // 5))
        inputs = known_terms(data.known[0])
        variables = [
            replace(own, level=_fixed_level(series[0][v], inputs))
            for v, own in enumerate(variables)
        ]
    return Viewer(tuple(variables), cycles, length, is_panel, known_terms), list(series)


def _fixed_level(row: Floats, terms: Floats) -> float | None:
    """Its mean, if what a regression on the inputs leaves of it reverts (Engle and Granger)."""
    seen = ~np.isnan(row)
    design, mean = np.vstack([np.ones(seen.sum()), terms[:, seen]]).T, float(row[seen].mean())
    left = (row[seen] - mean) / (np.abs(row[seen] - mean).max() or 1)
    left -= design @ np.linalg.lstsq(design, left)[0]
    lags = np.arange(1, 2 + min(24, len(left) // 10))
    windows = left[np.arange(lags[-1], len(left)) - lags[:, None]]
    reverts = is_reverting(windows, left[lags[-1] :], lags.astype(float), FIXED_LEVEL_T)
    return mean if reverts else None


def _variable(data: Data, j: int) -> Variable:
    lower, upper, rounded = data.supports[j]
    rows = [own[j, ~np.isnan(own[j])] for own in data.values]
    values, counts = np.unique(np.concatenate(rows), return_counts=True)
    shares = counts / counts.sum() / np.where(np.isin(values, (lower, upper)), AT_BOUND, ELSEWHERE)
    is_common = shares.max() > 1 and counts[shares.argmax()] > 2
    rests = (is_common and data.may_rest[j]) or len(values) == 1
    # Small counts may well reach 0.
    logged = (
        data.may_log
        and not rests
        and values[0] >= (10 if rounded else 1e-300)
        and _grows_in_proportion(rows)
    )
    lower = max(lower, sys.float_info.min) if logged else lower
    resting = float(values[shares.argmax()])
    return Variable(
        lower, upper, rounded, bool(logged), resting if rests else None, 1.0, np.zeros(2), None
    )


def _grows_in_proportion(rows: list[Floats]) -> bool:
    """Whether positive series' steps clearly scale with their level."""
    gain = 0.0
    for row in rows:
        plain, logged = (np.abs(np.diff(own)).sum() for own in (row, np.log(row)))
        if plain > 0 and logged > 0:  # the log-likelihood ratio for Laplace steps
            gain += (len(row) - 1) * np.log(plain / logged) - np.log(row[1:]).sum()
    return bool(gain > LOG_EVIDENCE + LOG_EVIDENCE_EACH * sum(map(len, rows)))
