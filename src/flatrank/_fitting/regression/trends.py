"""Each number's or date's partial dependence, and how it goes on past the input's range."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._core import LARGEST, Floats
from ..._data import DAY_OF_YEAR, day_of_year
from ..._distributions.transforms.curve import Curve
from ..._distributions.unseen import Predict, Trend
from ..ridge import solve_ridge
from ..rows import TrainingRows
from .extrapolation import DISTANCES, PartialResiduals, added_variance, extrapolate

YEAR = 365.2425
SEASONAL = 1.0  # how much more a yearly season must vary than what it and a line leave
STRETCHES = 8  # of an input's range, in each of which its partial residuals are averaged
MARGIN = 8.0  # mean gaps between a number's values, by which its range reaches past them
POOLED_ROWS = 5.0  # the weight of all the residuals' variance in that of a stretch


class Residuals(NamedTuple):
    """A regression's out-of-fold ones, on the scale of its levels."""

    x: Floats  # (columns, rows)
    values: Floats
    weights: Floats
    to_y: Curve | None  # from a level to y


def fit_trends(
    rows: TrainingRows,
    columns: list[int],
    background: Floats,
    level: Predict,
    residuals: Residuals | None,
) -> tuple[Trend, ...]:
    """`level` gives each row's level and standard deviation. No residuals mean no drift."""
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
    return tuple(_fit(j, grid, curve, j in rows.dates, residuals) for (j, grid), curve in pairs)


def _fit(
    column: int, points: Floats, curves: Floats, is_date: bool, residuals: Residuals | None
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
    drifts = spreads = np.zeros(len(DISTANCES))
    if residuals and (seen := _partial_residuals(points, levels, residuals, column)):
        drifts, variances = extrapolate(seen, levels[[0, -1]], residuals.to_y, len(residuals.x))
        error = np.sqrt(12 / np.sum(1 / seen.variances))  # of a least-squares line's rise
        spreads = np.sqrt(inflation * variances + added_variance(widths[::every], error))
    return Trend(column, points, levels, DISTANCES, drifts, spreads, period, is_date)


def _partial_residuals(
    points: Floats, levels: Floats, residuals: Residuals, column: int
) -> PartialResiduals | None:
    """The partial dependence plus the mean residual, in each stretch that has rows, if two do."""
    known = ~np.isnan(residuals.x[column])
    x, errors, weights = (each[known] for each in (residuals.x[column], *residuals[1:3]))
    places = (x - points[0]) / (points[-1] - points[0])
    found, codes = np.unique(
        (STRETCHES * places).astype(np.intp).clip(max=STRETCHES - 1), return_inverse=True
    )
    if len(found) < 2:
        return None
    errors = errors - np.average(errors, weights=weights)
    totals, pooled = np.bincount(codes, weights), np.average(errors**2, weights=weights) + 1e-12
    middles, far, effects, means, squares, shares = (
        np.bincount(codes, weights * each) / totals
        for each in (places, places**2, np.interp(x, points, levels), errors, errors**2, weights)
    )
    counts = totals / shares  # Kish's effective sample sizes
    variances = (counts * squares + POOLED_ROWS * pooled) / (counts + POOLED_ROWS) / counts
    widths = np.sqrt(12 * (far - middles**2).clip(0)).clip(max=1 / STRETCHES)
    return PartialResiduals(middles, widths, effects + means, variances)
