"""Checking the standard errors by simulating where an interval should long have ended.

The linear formulas fail where the moments' variance vanishes, as with no events at all, and
where a stencil's steps were too short. There an interval's end is found by inverting the test.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from .._core import Floats
from .descent import Metric
from .inference import Estimate
from .runner import Runner

LEAST = 1e-12  # of an error
RUNS = 10  # at each point; their spread is known to a quarter
TRIED = 5.0  # standard errors
SUSPECT = 2.8  # if the simulations there show fewer, the error is measured anew
END = 2.0  # standard errors, at which an interval about ends


def verified_errors(runner: Runner, metric: Metric, estimate: Estimate, size: float) -> Floats:
    """(2, p): each coordinate's error below and above the estimate, in the unit cube."""
    cov = estimate.cov + LEAST**2 * np.eye(len(estimate.point))
    errors = np.sqrt(np.diag(cov))
    # The others follow as they correlate, but on a bound that may be no more than rounding.
    is_inside = np.abs(estimate.point - 0.5) < 0.5 - errors
    directions = np.where(is_inside[:, None], cov / errors[:, None] ** 2, np.eye(len(cov)))
    scale = math.sqrt(runner.worth(metric.rows) / size)  # of a run's noise, to the data's
    runs = replace(metric, count=RUNS if size < 1e5 else 4)

    def distance(at: int, move: float) -> float:
        """By how many of its own errors the estimator, used on data from there, would differ."""
        point = (estimate.point + move * directions[at]).clip(0, 1)
        residuals = runs.residuals(runner, [point], runner.new_seed())[:, 0]
        shifts = residuals[~np.isnan(residuals[:, 0])] @ estimate.gain[at]
        if len(shifts) < 3:
            return math.inf
        return abs(shifts.mean() + estimate.excess[at]) / max(
            scale * shifts.std(ddof=1), errors[at]
        )

    def error(at: int, sign: int) -> float:
        room = estimate.point[at] if sign < 0 else 1 - estimate.point[at]
        near, far = END * errors[at], TRIED * errors[at]
        if not estimate.cov[at, at] and at in runner.whole:
            return 0.0
        if far >= room or distance(at, sign * far) > SUSPECT:
            return float(errors[at])
        while distance(at, sign * far) < END:
            if far == room:
                return float(room)
            near, far = far, min(8 * far, room)
        for _ in range(4):
            middle = math.sqrt(near * far)
            near, far = (middle, far) if distance(at, sign * middle) < END else (near, middle)
        return math.sqrt(near * far) / END

    known = estimate.is_identified
    return np.array(
        [
            [error(at, sign) if known[at] else math.inf for at in range(len(known))]
            for sign in (-1, 1)
        ]
    )
