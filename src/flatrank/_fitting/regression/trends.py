"""How each number's or date's effect goes on past its range, by Bayesian model averaging.

The partial dependence is a straight line plus a random walk. The line may be in the transformed
target or in y itself, and in the input or in the logarithm of its distance from a point outside.
"""

from __future__ import annotations

import numpy as np

from ..._core import LARGEST, Floats
from ..._data import DAY_OF_YEAR, day_of_year
from ..._distributions.transforms.curve import Curve
from ..._distributions.unseen import Predict, Trend
from ..ridge import solve_ridge
from ..rows import TrainingRows

YEAR = 365.2425
SEASONAL = 1.0  # how much more a yearly season must vary than what it and a line leave
STRETCHES = 8  # of an input's range, over which the changes in its effect are measured
MARGIN = 8.0  # mean gaps between a number's values, by which its range reaches past them
BENDS = 2.0 ** np.arange(8)  # the range, over its distance from the logarithm's pole
PRIOR = np.append(0.7, np.full(2 * len(BENDS), 0.3 / (2 * len(BENDS))))  # no bend, and each bend
_REACHES = np.geomspace(0.02, 128, 13)
DISTANCES = np.concatenate([-_REACHES[::-1], [0], _REACHES])  # in ranges, from the nearer end


def fit_trends(
    rows: TrainingRows,
    columns: list[int],
    background: Floats,
    level: Predict,
    error: float,
    to_y: Curve | None,
) -> tuple[Trend, ...]:
    """`level` gives each row's level and standard deviation, and `to_y` leads from a level to y.

    `error` is that of a least-squares line's rise.
    """
    ends = np.fmin.reduce(rows.x, 1), np.fmax.reduce(rows.x, 1)
    grids, varied = {}, []
    for j in (j for j in columns if 0 < ends[1][j] / 2 - ends[0][j] / 2 < LARGEST / 4):
        count = STRETCHES * (12 if j in rows.dates else 1) + 1
        margin = min(MARGIN / len(rows.y), 0.5) * (j not in rows.dates) * (ends[1][j] - ends[0][j])
        grids[j] = np.linspace(ends[0][j] - margin, ends[1][j] + margin, count)
        varied.append(np.tile(background, count))
        varied[-1][j] = grids[j].repeat(background.shape[1])
        if j in rows.dates:
            varied[-1][j + DAY_OF_YEAR] = day_of_year(varied[-1][j])
    if not grids:
        return ()
    effects = level(np.hstack(varied)).reshape(2, -1, background.shape[1]).mean(axis=2)
    curves = np.split(effects, np.cumsum([len(grid) for grid in grids.values()])[:-1], axis=1)
    pairs = zip(grids.items(), curves, strict=True)
    return tuple(_fit(j, grid, curve, j in rows.dates, error, to_y) for (j, grid), curve in pairs)


def _fit(
    column: int, points: Floats, curves: Floats, is_date: bool, error: float, to_y: Curve | None
) -> Trend:
    (levels, widths), every = curves, len(points) // STRETCHES
    years = (points[-1] - points[0]) / YEAR if is_date else 0
    period, inflation = 0.0, 1.0
    if years > 1.2:
        phases = 2 * np.pi * np.outer(np.arange(1, 7), points / YEAR)
        line = np.vander(np.linspace(-1, 1, len(points)), 2)
        season = np.vstack([np.cos(phases), np.sin(phases)]).T
        design = np.hstack([season, 100 * line])  # the line all but unpenalised
        weights = solve_ridge(design.T @ design, design.T @ levels, 0.1)
        if np.var(season @ weights[:-2]) > SEASONAL * np.var(levels - design @ weights):
            levels = levels - season @ weights[:-2]
            period, inflation = YEAR, min((years + 1) / (years - 1), 4)  # it took some of the walk
    drifts, spreads = _continued(levels[::every], inflation, error, to_y)
    spreads = np.sqrt(spreads**2 + _added_variance(widths[::every], error))
    return Trend(column, points, levels, DISTANCES, drifts, spreads, period, is_date)


def _continued(
    levels: Floats, inflation: float, error: float, to_y: Curve | None
) -> tuple[Floats, Floats]:
    """The mean and the standard deviation of the level's move, at `DISTANCES`."""
    rise, ends = levels[-1] - levels[0], levels[[0, -1]]
    lines = ends[0] + rise * _SHAPES
    if to_y is not None:
        first, last = to_y.at(ends)
        lines = np.vstack([lines, to_y.inverse(first + (last - first) * _SHAPES)])
    inside, outside = lines[:, : len(levels)], lines[:, len(levels) :]
    variances = inflation * STRETCHES * np.diff(levels - inside).var(axis=1, ddof=1)
    totals = variances + (3 * error) ** 2 + 1e-300
    weights = np.resize(PRIOR, len(lines)) * (totals.min() / totals) ** ((STRETCHES - 1) / 2)
    weights /= weights.sum()
    # Neither a random walk's own wandering nor the rows' noise is a drift (James and Stein).
    kept = max(0, 1 - weights @ totals / (rise**2 + 1e-300))
    most = 3 * np.abs(rise * DISTANCES)  # as a line in y that meets its bound has no level
    moves = kept * (outside - ends[(DISTANCES > 0).astype(np.intp)]).clip(-most, most)
    drifts, walk = weights @ moves, weights @ variances * (np.abs(DISTANCES) + DISTANCES**2)
    return drifts, np.sqrt(walk + weights @ (moves - drifts) ** 2)


def _added_variance(widths: Floats, error: float) -> Floats:
    """At `DISTANCES`: a row's standard deviation that grows with the input goes on growing."""
    changes, edges = np.diff(widths), np.where(DISTANCES > 0, widths[-1], widths[0])
    rise, variance = changes.sum(), STRETCHES * changes.var(ddof=1) + error**2
    growth = rise * max(0, 1 - variance / (rise**2 + 1e-300)) * DISTANCES
    return np.asarray((edges + growth.clip(0)) ** 2 - edges**2)


def _shapes() -> Floats:
    """(len(PRIOR), places): each goes from 0 to 1 over the range, and then to `DISTANCES`.

    Toward its pole a logarithm goes on with its slope in the last stretch.
    """
    places = np.append(np.linspace(0, 1, STRETCHES + 1), DISTANCES + (DISTANCES > 0))

    def bent(u: Floats) -> Floats:
        logs = np.log1p(np.outer(BENDS, u.clip(0)))
        line = np.outer(STRETCHES * np.log1p(BENDS / STRETCHES), u.clip(max=0))
        return np.asarray((logs + line) / np.log1p(BENDS)[:, None])

    return np.vstack([places, bent(places), 1 - bent(1 - places)])


_SHAPES = _shapes()
