"""Preparing a regression or a classifier for inputs that its training rows did not have."""

from __future__ import annotations

import math

import numpy as np

from ..._core import LARGEST, Floats
from ..._data import CALENDAR, DAY_OF_YEAR, day_of_year
from ..._distributions.transforms.inputs import InputEncoding
from ..._distributions.unseen import Predict, Trend, Unseen
from ..ridge import solve_ridge
from ..robust import mid_levels, some_rows
from ..rows import TrainingRows

EXAMPLES, IMPUTATIONS = 100, 32
ENOUGH_ROWS = 20  # with a missing value or a new level, for the networks to learn what that means
YEAR = 365.2425
SEASONAL = 1.0  # how much more a yearly season must vary than what it and a line leave
STRETCHES = 8  # of an input's range, over which the changes in its effect are measured
MARGIN = 8.0  # mean gaps between a number's values, by which its range reaches past them
BACKGROUND_VALUES = 2**21  # of x, for all the partial dependences
DRIFT_ERROR = 0.15  # as `Unseen` has it


def fit_unseen(
    rows: TrainingRows,
    encoding: InputEncoding,
    level: Predict,
    noise: float | None,
    rng: np.random.Generator,
) -> Unseen | None:
    """`level` is a regression's median, about which a row varies by `noise`.

    A classifier's is its first class's log-odds, with no noise, and only its dates have trends.
    """
    if not rows.given:
        return None
    x, sizes = some_rows(rows.x[: rows.given], rng), rows.sizes[: rows.given]
    x = np.array([row if size else _blurred(row) for row, size in zip(x, sizes, strict=True)])
    levels, missing_as, new_as = mid_levels(IMPUTATIONS), [], []
    for column, size, effects in zip(x, sizes, encoding.target_encodings, strict=False):
        present = np.sort(column[~np.isnan(column)])
        present = present[effects[present.astype(np.intp)].argsort()] if size else present
        known = np.unique(present[present < size])
        known = known[effects[known.astype(np.intp)].argsort()] if size else known
        missing_as.append(_imputations(present, len(column) - len(present), np.nan, levels, rng))
        new_as.append(_imputations(known, int(np.sum(column == size)), size, levels, rng))
    examples = np.sort(x)[:, (mid_levels(EXAMPLES) * x.shape[1]).astype(np.intp)]
    count = np.clip(BACKGROUND_VALUES // (rows.given * len(rows.x) * STRETCHES), 1, 32)
    background = some_rows(rows.x, rng, count)
    parts = {date + offset for date in rows.dates for offset in range(1, len(CALENDAR))}
    numbers = [j for j, size in enumerate(sizes) if not size and j not in parts]
    error = (noise or 0) * math.sqrt(12 / len(rows.y))  # of a least-squares line's rise
    trends = _fit_trends(
        rows, list(rows.dates) if noise is None else numbers, background, level, error
    )
    return Unseen(examples, np.array(missing_as), np.array(new_as), sizes, trends, DRIFT_ERROR)


def _blurred(column: Floats) -> Floats:
    """With each rare value moved toward the next, so that no row's own is stored."""
    values, places, counts = np.unique(column, return_inverse=True, return_counts=True)
    above = np.fmax(np.append(values[1:], values[-1]), values)
    others = np.where(above > values, above, values[np.maximum(np.arange(len(values)) - 1, 0)])
    is_rare = counts < max(2, len(column) / ENOUGH_ROWS)
    return np.where(is_rare, 0.7 * values + 0.3 * others, values)[places]


def _imputations(
    values: Floats, seen: int, unknown: float, levels: Floats, rng: np.random.Generator
) -> Floats:
    """Evenly spread over `values`. They give way to `unknown` itself as training has seen it."""
    count = round(len(levels) * max(0, 1 - seen / ENOUGH_ROWS)) if len(values) else 0
    chosen = values[(mid_levels(count) * len(values)).astype(np.intp)]
    return rng.permutation(np.append(chosen, np.full(len(levels) - count, unknown)))


def _fit_trends(
    rows: TrainingRows, columns: list[int], background: Floats, level: Predict, error: float
) -> tuple[Trend, ...]:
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
    effects = level(np.hstack(varied)).reshape(-1, background.shape[1]).mean(axis=1)
    curves = np.split(effects, np.cumsum([len(grid) for grid in grids.values()])[:-1])
    pairs = zip(grids.items(), curves, strict=True)
    return tuple(_fit_trend(j, grid, curve, j in rows.dates, error) for (j, grid), curve in pairs)


def _fit_trend(column: int, points: Floats, levels: Floats, is_date: bool, error: float) -> Trend:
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
    changes = np.diff(levels[:: len(points) // STRETCHES])
    drift, variance = changes.sum(), inflation * STRETCHES * changes.var(ddof=1)
    # Neither a random walk's own wandering nor the rows' noise is a drift (James and Stein).
    kept = drift * max(0, 1 - (variance + (3 * error) ** 2) / (drift**2 + 1e-300))
    return Trend(column, points, levels, float(kept), float(variance), period, is_date)
