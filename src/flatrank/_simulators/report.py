"""From the procedure's findings to the user's result and its message."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .._core import Floats
from .box import Box
from .inference import Estimate
from .observations import Observations
from .procedure import APART, Procedure
from .result import Intervals, Picture, SimulatorResult

HELD_BACK = 2.5  # standard errors, by which a step would pass a bound
REJECTED = 0.01
SHOWN_VALUES, SHOWN_ROWS = 5000, 1000  # in a histogram, and one by one
INTERRUPTED = "interrupted; this is the estimate so far"
UNCONVERGED = "did not converge; narrow the bounds or give a guess"


def report(
    procedure: Procedure, box: Box, observations: Observations, n_simulated: int, interrupted: bool
) -> SimulatorResult:
    estimate, point, p = procedure.found.estimate, procedure.point, len(box.free)
    success = procedure.found.has_converged and not interrupted
    notes = ["converged" if success else INTERRUPTED if interrupted else UNCONVERGED]
    cov, fits = np.full((p, p), math.nan), [point]
    statistic = df = pvalue = math.nan
    if estimate is not None:
        cov, unknown = estimate.cov.copy(), np.flatnonzero(~estimate.is_identified)
        cov[unknown], cov[:, unknown], cov[unknown, unknown] = math.nan, math.nan, math.inf
        statistic, df, pvalue = estimate.statistic, estimate.freedom, estimate.pvalue
        margins = APART * np.sqrt(np.diag(cov))
        fits += [rival for rival in procedure.found.rivals if (abs(rival - point) > margins).any()]
        notes += _notes(estimate, box, fits[1:], margins)
        success = success and not _is_held_back(estimate).any()
    if share := procedure.failed_share:
        notes.append(f"{share:.0%} of the box gave NaN or overflowed, and was avoided")

    full, slopes = np.zeros((len(box.names),) * 2), box.slopes(point)
    full[np.ix_(box.free, box.free)] = cov * np.outer(slopes, slopes)
    freedom = math.inf if estimate is None else estimate.error_freedom
    return SimulatorResult(
        params=box.named(box.values(point).tolist()),
        stderr=box.named(np.sqrt(np.diag(full)).tolist()),
        cov=full,
        statistic=statistic,
        df=df,
        pvalue=pvalue,
        success=success,
        message="; ".join(notes),
        n_simulated=n_simulated,
        _intervals=Intervals(box, np.min(fits, 0), np.max(fits, 0), np.diag(cov) ** 0.5, freedom),
        _picture=_picture(observations, procedure.found.draws),
    )


def _is_held_back(estimate: Estimate) -> NDArray[np.bool_]:
    return estimate.is_identified & (np.abs(estimate.pull) > HELD_BACK)


def _notes(estimate: Estimate, box: Box, rivals: list[Floats], margins: Floats) -> Iterator[str]:
    point, labels = estimate.point, box.labels
    if not estimate.is_identified.all():
        unknown = ", ".join(labels[at] for at in np.flatnonzero(~estimate.is_identified))
        yield f"not identified by these data, alone or together: {unknown}"
    for at in np.flatnonzero(((point <= 1e-9) | (point >= 1 - 1e-9)) & estimate.is_identified):
        note = f"{labels[at]} is on its {'lower' if point[at] < 0.5 else 'upper'} bound"
        yield f"{note}, which holds it back: widen that" if _is_held_back(estimate)[at] else note
    for rival in rivals:
        values, apart = box.values(rival)[box.free], np.flatnonzero(abs(rival - point) > margins)
        where = ", ".join(f"{labels[at]} = {values[at]:.4g}" for at in apart)
        yield f"another fit is as good, with {where}, and the intervals hold both"
    if estimate.pvalue < REJECTED:
        test = f"p = {estimate.pvalue:.1g}"
        yield f"the simulator does not match the data ({test}), so the errors may be too small"


def _picture(observations: Observations, runs: list[Floats]) -> Picture:
    labels, y = observations.labels, observations.y
    if not observations.has_fixed_rows:
        y = observations.dataset.sample.y
        return Picture(labels, y[:, :: -(-y.shape[1] // SHOWN_VALUES)], np.array(runs), "rows")
    kind, rows = "given x", slice(None, None, -(-y.shape[1] // SHOWN_ROWS))
    if observations.is_series:
        kind, rows = "series", slice(SHOWN_ROWS)
    return Picture(labels, y[:, rows].copy(), np.array([run[:, rows] for run in runs]), kind)
