"""From the procedure's findings to the user's result and its message."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .._core import Floats
from .box import Box
from .covariates import smooth_ranks
from .inference import Estimate
from .observations import Observations
from .procedure import APART, Procedure
from .result import Intervals, Picture, SimulatorResult
from .runner import Runner

HELD_BACK = 2.5  # standard errors, by which a step would pass a bound
REJECTED = 0.01
SHOWN_VALUES, SHOWN_ROWS = 5000, 1000  # in a histogram, and one by one
INTERRUPTED = "interrupted; this is the estimate so far"
UNCONVERGED = "did not converge; narrow the bounds or give a guess"


def report(
    procedure: Procedure, runner: Runner, observations: Observations, interrupted: bool
) -> SimulatorResult:
    box = runner.box
    estimate, point, p = procedure.found.estimate, procedure.point, len(box.free)
    success = procedure.found.has_converged and not interrupted
    notes = ["converged" if success else INTERRUPTED if interrupted else UNCONVERGED]
    cov, errors, fits = np.full((p, p), math.nan), np.full((2, p), math.nan), [point]
    statistic = df = pvalue = math.nan
    if estimate is not None:
        cov, unknown = estimate.cov.copy(), np.flatnonzero(~estimate.is_identified)
        cov[unknown], cov[:, unknown], cov[unknown, unknown] = math.nan, math.nan, math.inf
        errors[:] = np.sqrt(np.diag(cov))
        if procedure.found.errors is not None:
            errors = procedure.found.errors
            reach = np.abs(np.array([point, *procedure.found.counts]) - point).max(axis=0)
            cov = _widened(cov, errors.max(axis=0) + reach / 2)
        statistic, df, pvalue = estimate.statistic, estimate.freedom, estimate.pvalue
        margins = APART * np.sqrt(np.diag(cov))
        fits += [rival for rival in procedure.found.rivals if (abs(rival - point) > margins).any()]
        notes += _notes(estimate, box, fits[1:], margins)
        fits += procedure.found.counts
        success = success and not _is_held_back(estimate, margins / APART).any()
    if runner.whole:
        notes.append(f"taken as whole numbers: {', '.join(box.labels[at] for at in runner.whole)}")
    notes += _doubts(observations, pvalue)
    if share := procedure.failed_share:
        notes.append(f"{share:.0%} of the box gave NaN or overflowed, and was avoided")

    full, slopes = np.zeros((len(box.names),) * 2), box.slopes(point)
    full[np.ix_(box.free, box.free)] = cov * np.outer(slopes, slopes)
    freedom = math.inf if estimate is None else estimate.error_freedom
    return SimulatorResult(
        params=box.named(box.corners(point, runner.whole)[0][0].tolist()),
        stderr=box.named(np.sqrt(np.diag(full)).tolist()),
        cov=full,
        statistic=statistic,
        df=df,
        pvalue=pvalue,
        success=success,
        message="; ".join(notes),
        n_simulated=runner.n_simulated,
        _intervals=Intervals(box, np.min(fits, 0), np.max(fits, 0), errors, freedom, runner.whole),
        _picture=_picture(observations, procedure.found.draws),
    )


def _widened(cov: Floats, errors: Floats) -> Floats:
    """With those errors where they are larger, and the same correlations."""
    before = np.sqrt(np.diag(cov))
    growth = np.divide(errors, before, np.ones(len(cov)), where=(errors > before) & (before > 0))
    widened = cov * np.outer(growth, growth)
    np.fill_diagonal(widened, np.maximum(errors, before) ** 2)
    return widened


def _is_held_back(estimate: Estimate, errors: Floats) -> NDArray[np.bool_]:
    is_on_bound = (estimate.point <= 1e-9) | (estimate.point >= 1 - 1e-9)
    return estimate.is_identified & is_on_bound & (abs(estimate.excess) > HELD_BACK * errors)


def _notes(estimate: Estimate, box: Box, rivals: list[Floats], margins: Floats) -> Iterator[str]:
    point, labels = estimate.point, box.labels
    if not estimate.is_identified.all():
        unknown = ", ".join(labels[at] for at in np.flatnonzero(~estimate.is_identified))
        yield f"not identified by these data, alone or together: {unknown}"
    for at in np.flatnonzero(((point <= 1e-9) | (point >= 1 - 1e-9)) & estimate.is_identified):
        note = f"{labels[at]} is on its {'lower' if point[at] < 0.5 else 'upper'} bound"
        is_held = _is_held_back(estimate, margins / APART)[at]
        yield f"{note}, which holds it back: widen that" if is_held else note
    for rival in sorted(rivals, key=lambda rival: -np.abs(rival - point).sum())[:2]:
        values, apart = box.values(rival)[box.free], np.flatnonzero(abs(rival - point) > margins)
        where = ", ".join(f"{labels[at]} = {values[at]:.4g}" for at in apart)
        yield f"another fit is as good, with {where}, and the intervals hold both"


def _doubts(data: Observations, pvalue: float) -> Iterator[str]:
    if pvalue < REJECTED:
        yield (
            f"the simulator does not match the data (p = {pvalue:.1g}), so the errors may be too "
            "small; if you trust the simulator, give a guess in case the search missed its best fit"
        )
        if data.size > 2 * data.y.shape[1]:
            yield "whole weights count rows, so divide sampling weights by their mean"
    if not (data.has_fixed_rows or data.groups is not None or data.weights is not None):
        ranks = smooth_ranks(data.y[:, :SHOWN_VALUES])
        ranks -= ranks.mean(axis=1, keepdims=True)
        alike = (ranks[:, 1:] * ranks[:, :-1]).sum(axis=1) / (ranks**2).sum(axis=1).clip(1e-300)
        is_sorted = any((sign * np.diff(ranks) >= 0).all(axis=1).any() for sign in (-1, 1))
        if alike.max() > 0.1 + 4 / ranks.shape[1] ** 0.5 and not is_sorted:
            yield "neighbouring rows are alike; if they depend on each other, pass series or groups"


def _picture(observations: Observations, runs: list[Floats]) -> Picture:
    labels, y = observations.labels, observations.y
    if not observations.has_fixed_rows:
        y = observations.dataset.sample.y
        return Picture(labels, y[:, :: -(-y.shape[1] // SHOWN_VALUES)], np.array(runs), "rows")
    kind, rows = "given x", slice(None, None, -(-y.shape[1] // SHOWN_ROWS))
    if observations.is_series:
        kind, rows = "series", slice(SHOWN_ROWS)
    return Picture(labels, y[:, rows].copy(), np.array([run[:, rows] for run in runs]), kind)
