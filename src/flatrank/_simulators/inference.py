"""The last step: precise moments and slopes at one point give the estimate, its errors and a test.

These are the formulas of the method of simulated moments, in their sandwich form.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import Floats
from .covariance import Covariance
from .descent import Arms, Metric, Place, gauss_newton, resized
from .observations import Observations
from .runner import Runner

SLOPE_NOISE = 0.025  # the share of the estimate's variance that noisy slopes may add
GROSS = 25.0  # a chi-square
WEAK = 0.8  # a direction is not identified if its longest straight step changes less than this


class Linearisation(NamedTuple):
    """In the stencil's coordinates, and in units of the data's sampling error."""

    stencil: Floats
    changes: Floats  # (residuals, directions)
    noise: Floats  # (directions,): the changes' squared error, added over the residuals


class Estimate(NamedTuple):
    point: Floats
    cov: Floats  # in the unit cube, of the directions that are identified
    gain: Floats  # (p, residuals): the estimate's slopes in the data's residuals
    is_identified: NDArray[np.bool_]
    excess: Floats  # how much further each coordinate would go if there were no bounds
    statistic: float
    freedom: float  # of the test
    pvalue: float
    error_freedom: float  # of the standard errors
    step: float  # from the centre, in standard errors


def linearise(
    runner: Runner, metric: Metric, place: Place, centre: Floats, most: int
) -> Linearisation:
    """Central differences, repeated until their noise is small or there are `most` of them.

    A pullback's slopes are taken instead, unless the first differences show that it misses a jump.
    """
    _, point, stencil = place

    def repeat(count: int) -> Floats:
        return replace(metric, count=count).residuals(runner, arms.points, runner.new_seed())

    count = most if runner.repeats_itself else 3
    for resizings in range(4, -1, -1):
        arms = Arms.around(point, stencil)
        slopes = arms.slopes(point, centre, runs := repeat(count))
        if (
            wanted := min(math.ceil(4 * count * slopes.noise.max() / metric.signal**2), most)
        ) > count:
            runs, count = np.concatenate([runs, repeat(wanted - count)]), wanted
            slopes = arms.slopes(point, centre, runs)
        better = resized(stencil, slopes, metric.signal, metric.bend / 2)
        sizes = np.linalg.svd(np.linalg.solve(stencil, better), compute_uv=False)
        if not resizings or (sizes.min() > 0.6 and sizes.max() < 2):
            break
        stencil = better
    if (exact := runner.exact_slopes(point)) is not None:
        exact = metric.root @ exact @ stencil
        allowed = 3 * slopes.noise + 0.03 * (slopes.changes**2).sum(axis=0) + 0.01
        if (((exact - slopes.changes) ** 2).sum(axis=0) < allowed).all():
            return Linearisation(stencil, exact, 0 * slopes.noise)
    while True:
        changes, noise, *_ = arms.slopes(point, centre, runs)
        signals = 1 / np.diag(np.linalg.inv(changes.T @ changes + 1e-9 * np.eye(len(point))))
        needed = len(runs) * (noise / signals).mean() / SLOPE_NOISE
        if runner.repeats_itself or len(runs) >= min(0.8 * needed, most):
            return Linearisation(stencil, changes, noise)
        runs = np.concatenate([runs, repeat(min(math.ceil(needed), most) - len(runs))])


def estimate_from(
    point: Floats,
    residuals: Floats,
    line: Linearisation,
    root: Floats,
    data: Observations,
    simulated_share: float,
    covariance: Covariance,
) -> Estimate:
    """`simulated_share` is the data's size over that of the runs behind the residuals."""
    from scipy import stats

    stencil, changes, noise = line
    count = len(changes)
    variance = (
        root @ (covariance.actual + simulated_share * covariance.simulated) @ root.T / data.size
    )
    # Noise in the slopes looks like information, so it is taken off.
    signals, axes = np.linalg.eigh(changes.T @ changes - np.diag(noise))
    margin = 3 * np.sqrt(2 / count) * (noise @ axes**2)
    is_strong = signals > WEAK**2 + margin
    strong, weak = axes[:, is_strong], axes[:, ~is_strong]
    used = changes @ strong
    found = gauss_newton(point, stencil, used @ strong.T, residuals, 1e-4)
    gain = stencil @ strong / signals[is_strong] @ used.T  # the estimate's slopes in the residuals
    cov = gain @ variance @ gain.T
    errors = np.sqrt(np.diag(cov).clip(1e-300))
    is_identified = np.sqrt(((stencil @ weak) ** 2).sum(axis=1)) <= errors
    is_identified &= errors < 0.35
    excess = point - gain @ residuals - found

    move = used @ strong.T @ np.linalg.solve(stencil, found - point)
    left, basis, freedom = residuals + move, np.linalg.qr(used)[0], covariance.freedom
    beyond = np.eye(count) - basis @ basis.T  # what no parameter can fit
    statistic, spare = float(left @ left), count - strong.shape[1]
    mean, spread = _null_moments(beyond @ root, covariance, data.size, simulated_share)
    # Where the parameters leave nothing to test, only a gross misfit has a p-value.
    test_freedom = 2 * mean**2 / spread if mean > 0.3 else 1 if statistic > GROSS else math.nan
    bottom = freedom * test_freedom
    if data.is_series:  # the covariance is from so many runs, as in Hotelling's test
        cov *= (freedom - 1) / (freedom - spare - 1) * freedom / (freedom - spare)
        statistic, bottom = statistic * (freedom - spare + 1) / freedom, freedom - spare + 1
    ratio = statistic / max(mean, 0.3)
    pvalue = float(stats.f.sf(ratio, test_freedom, min(bottom, 1e9)))
    step = math.sqrt(move @ move / max(1, ratio))
    test = ratio * test_freedom, test_freedom, pvalue
    return Estimate(found, cov, gain, is_identified, excess, *test, freedom, step)


def _null_moments(
    root: Floats, covariance: Covariance, size: float, simulated_share: float
) -> tuple[float, float]:
    """The mean and variance of |root @ moments' errors|^2, to which a chi-square is matched.

    This is Satterthwaite's approximation, with the fourth cumulant that rare rows add.
    """
    variance = root @ (covariance.actual + simulated_share * covariance.simulated) @ root.T / size
    mean, square = float(np.trace(variance)), float((variance**2).sum())
    if covariance.actual is not covariance.simulated:  # less the noise of a few groups
        freedom = covariance.freedom
        square = max((square - mean**2 / freedom) / (1 + 1 / freedom), mean**2 / len(root))
    if covariance.deviations is None:
        return mean, 2 * square
    rows = root @ covariance.deviations / math.sqrt(size)
    usual = 2 * ((rows @ rows.T / rows.shape[1]) ** 2).sum()
    return mean, 2 * square + max(float((rows**2).sum(axis=0).var() - usual), 0) / size
