"""Fitting one column: its point masses are counted, and a generator learns the rest."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from .._core import Floats, special
from .._distributions.generator import Generator
from .._distributions.one_column import OneColumn, quantile_curve
from .._distributions.transforms.column import ColumnTransform, NormalScores
from .._distributions.transforms.curve import Curve
from .._distributions.transforms.warp import Warp
from .._optimize import Result
from .arguments import FitArguments
from .generator.fitting import train_without_x
from .generator.monotone import fit_monotone_network
from .generator.tails import fit_tails
from .robust import mid_levels, weighted_quantiles
from .transforms.point_masses import Tally, tally_values
from .transforms.target import candidate_transforms, with_atoms
from .transforms.warp import fit_plain_column
from .transforms.whitening import FARTHEST_T, standardising

MOST_POINTS = 2**20  # order statistics, which stand for any larger sample
BLEND, SLOPE_RATIOS = 0.5, np.array([[0.25, 4.0]] * 2)  # as `quantile_curve` takes them
FEW_FOR_TAILS = 1000  # rows
COARSE_GRID = 4096
BEND = 0.05  # the change in the log of the slope between two points of a curve that are kept
# Where normal scores bend, although logits run straight.
OUTER_LOGITS = np.append(np.arange(3.0, 12, 0.5), np.arange(12, 40, 2))


def fit_one_column(arguments: FitArguments) -> tuple[OneColumn, Result]:
    y, weights, groupings = arguments.y[0], arguments.weights, arguments.groupings
    if weights is not None:
        y, weights, groupings = y[weights > 0], weights[weights > 0], groupings[:, weights > 0]
    tally = tally_values(y, weights, groupings, arguments.rounded[0])
    masses = np.append(tally.weights[tally.is_atom], tally.weights[~tally.is_atom].sum())
    if tally.is_atom.all():  # the generator has no share, but `net` and `steps` keep their meaning
        column = ColumnTransform(Warp(), -math.inf, math.inf, tally.whole, tally.rounded)
        rest = special.ndtri(mid_levels(100))
    else:
        column, rest = _fit_rest(tally, arguments.bounds[0], arguments.options.rng)
    t = column.warp.forward(rest).clip(-FARTHEST_T, FARTHEST_T)[None]
    earlier = (
        arguments.warm_start.generator if isinstance(arguments.warm_start, OneColumn) else None
    )
    generator, result = train_without_x(arguments, standardising(column, t), t, earlier)
    if tally.is_atom.all():
        result.pop("warning", None)
    atoms, shares = tally.values[tally.is_atom], masses / masses.sum()
    if generator.tails is not None and not tally.is_atom.all():
        generator = _with_sane_means(generator, rest)
    return OneColumn(generator, atoms, shares, BLEND, SLOPE_RATIOS), result


def _with_sane_means(generator: Generator, sample: Floats) -> Generator:
    """Lightens a tail, within its sampling error, while its mean is far beyond the sample's own.

    A few skewed values fit a power law with no mean as well as they fit a lognormal.
    """
    n, median = len(sample), np.median(sample)
    least = max(0.3, 1 - 2.5 / n**0.25)  # a tail's scale comes from the square root of n values
    for side, sign in enumerate((-1, 1)):
        most = (1.15 + n / 500) * (sign * (sample - median)).clip(0).mean()
        for _ in range(round(math.log(least) / math.log(0.9)) if n < FEW_FOR_TAILS else 0):
            values, masses = OneColumn(
                generator, np.zeros(0), np.ones(1), BLEND, SLOPE_RATIOS
            ).nodes()
            if not np.sum((sign * (values - median)).clip(0) * masses) > most > 0:
                break
            tails = np.array(generator.tails)
            tails[0, side, 1] *= 0.9
            generator = replace(generator, tails=tails)
    return generator


def fit_normal_scores(
    tally: Tally, bounds: tuple[float, float], rng: np.random.Generator
) -> NormalScores:
    """The same model as a transform, small and quick enough for a table of a thousand columns."""
    shares = tally.weights / tally.weights.sum()
    if tally.is_atom.all():
        column, ends = candidate_transforms(tally, bounds)[0], np.array([0.0, 1])
        return NormalScores(column, Curve(ends + special.ndtri(shares[0]) - column.widths[0], ends))
    column, sample = _fit_rest(tally, bounds, rng)
    rest = _coarse_quantiles(column.warp.forward(sample).clip(-FARTHEST_T, FARTHEST_T))
    rest = _with_light_tails(rest, column.warp, sample)
    atoms, masses = tally.values[tally.is_atom], shares[tally.is_atom]
    positions = column.warp.forward(atoms).clip(*rest.at(np.array([-12.0, 12])))
    # Each atom has an interval of width 1, whose two ends are points of the curve.
    count, smooth_share = np.arange(len(atoms)), 1 - masses.sum()
    passed = np.concatenate([np.searchsorted(positions, rest.values), count, count + 1])
    logits = np.concatenate([rest.inputs, *[rest.inverse(positions)] * 2])
    t = np.concatenate([rest.values, positions, positions]) + passed
    below = np.append(0, masses.cumsum())[passed] + smooth_share * special.expit(logits)
    above = np.append(masses[::-1].cumsum()[::-1], 0)[passed] + smooth_share * special.expit(
        -logits
    )
    order = t.argsort()
    z, t = np.where(below < above, special.ndtri(below), -special.ndtri(above))[order], t[order]
    rises = np.append(True, (z[1:] > np.maximum.accumulate(z)[:-1] + 1e-9) & (np.diff(t) > 0))
    column = with_atoms(
        column, atoms, positions, np.ones(len(atoms)), tally.is_atom[[0, -1]].tolist()
    )
    return NormalScores(column, Curve(z[rises], t[rises]))


def _fit_rest(
    tally: Tally, bounds: tuple[float, float], rng: np.random.Generator
) -> tuple[ColumnTransform, Floats]:
    """A warp for the values that are no atoms, and an ascending sample of their effective size.

    A least or greatest value that is an atom, such as a timeout, is a bound for the others.
    """
    values, weights = tally.values[~tally.is_atom], tally.weights[~tally.is_atom]
    size = int(np.clip(round(tally.rows * weights.sum() / tally.weights.sum()), 2, MOST_POINTS))
    sample = weighted_quantiles(values, weights, mid_levels(size))
    if sample[0] == sample[-1]:  # one heavy value must not hide the others
        sample[[0, -1]] = values[[0, -1]]
    lower, upper = np.where(tally.is_atom[[0, -1]], tally.values[[0, -1]], bounds).tolist()
    support = ColumnTransform(Warp(), lower, upper, tally.whole, tally.rounded)
    return fit_plain_column(sample, support, rng, hard_edges=True)


def _coarse_quantiles(ordered: Floats) -> Curve:
    """The quantile function of sorted t, in logits, with only as many points as its bends need."""
    tails = fit_tails(ordered)
    net, theta, _ = fit_monotone_network(ordered, tails[:, 0].min(), None)
    grid = np.sort(net(theta, special.ndtri(mid_levels(COARSE_GRID))[:, None], backend="cpu")[:, 0])
    curve = quantile_curve(grid, 1, tails, BLEND, SLOPE_RATIOS)
    slopes = np.log((np.diff(curve.values) / np.diff(curve.inputs)).clip(1e-300))
    turned = (np.abs(np.diff(slopes)) + np.diff(curve.inputs)[1:] / 4).cumsum() // BEND
    kept = np.concatenate([[True], np.diff(turned, prepend=0) > 0, [True]])
    return Curve(curve.inputs[kept], curve.values[kept] + 1e-9 * curve.inputs[kept])


def _with_light_tails(curve: Curve, warp: Warp, sample: Floats) -> Curve:
    """Past the data it is at most exponential, as the columns after it go on from where it ends."""
    logits = np.union1d(curve.inputs, np.append(-OUTER_LOGITS, OUTER_LOGITS))
    reach = (sample[-1] - sample[0]) / 3 * np.logaddexp(0, [-logits, logits] - np.log(len(sample)))
    least, most = warp.forward(sample[0] - reach[0]), warp.forward(sample[-1] + reach[1])
    return Curve(logits, curve.at(logits).clip(least, most) + 1e-9 * logits)
