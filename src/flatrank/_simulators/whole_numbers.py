"""Parameters that count something, where the data can tell one whole number from the next."""

from __future__ import annotations

from dataclasses import replace
from itertools import product

import numpy as np

from .._core import Floats
from .descent import Metric
from .inference import Estimate, Linearisation
from .runner import Runner

ADMITTED = 6.0  # of the chi-square, above the best whole numbers'
RUNS = 16  # times the metric's


def settle_whole_numbers(
    runner: Runner, metric: Metric, line: Linearisation, estimate: Estimate
) -> tuple[Estimate, list[Floats]]:
    """The estimate given the best whole numbers nearby, and the points of others that fit too.

    Each candidate is simulated, and a Gauss-Newton step refits the other parameters to it.
    """
    box, point, cov = runner.box, estimate.point, estimate.cov
    in_steps = np.sqrt(np.diag(cov)) * box.slopes(point)
    whole = [at for at in runner.whole if estimate.is_identified[at] and in_steps[at] < 1][:3]
    if not whole:
        return estimate, []
    columns, ridge = box.free[whole], cov[:, whole] @ np.linalg.pinv(cov[np.ix_(whole, whole)])
    starts, values = [], box.values(point)
    nearest, reach = values[columns].round(), 2 if len(whole) == 1 else 1
    for offsets in product(range(-reach, reach + 1), repeat=len(whole)):
        values[columns] = nearest + offsets
        if ((box.low <= values) & (values <= box.high)).all():
            starts.append((point + ridge @ (box.point_of(values) - point)[whole]).clip(0, 1))
    slopes = line.changes @ np.linalg.inv(line.stencil)
    slopes[:, whole] = slopes[:, ~estimate.is_identified] = 0
    gain, precise = np.linalg.pinv(slopes), replace(metric, count=RUNS * metric.count // 3)
    points = np.array(starts)
    for _ in range(2):
        residuals = precise.residuals(runner, points, runner.new_seed()).mean(axis=0)
        moves = np.nan_to_num(residuals) @ gain.T
        losses = np.fmin(((residuals - moves @ slopes.T) ** 2).sum(axis=1), np.inf)
        points = (points - moves).clip(0, 1)
    best, *others = (points[k] for k in losses.argsort() if losses[k] <= losses.min() + ADMITTED)
    given = cov - ridge @ cov[whole]
    given[whole] = given[:, whole] = 0
    return estimate._replace(point=best, cov=given, gain=gain), others
