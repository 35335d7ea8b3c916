"""Preparing a regression or a classifier for inputs that its training rows did not have."""

from __future__ import annotations

import numpy as np

from ..._core import Floats
from ..._data import CALENDAR
from ..._distributions.transforms.inputs import InputEncoding
from ..._distributions.unseen import Predict, Unseen
from ..robust import mid_levels, some_rows
from ..rows import TrainingRows
from .trends import STRETCHES, Residuals, fit_trends

EXAMPLES, IMPUTATIONS = 100, 32
ENOUGH_ROWS = 20  # with a missing value or a new level, for the networks to learn what that means
BACKGROUND_VALUES = 2**21  # of x, for all the partial dependences
DRIFT_ERROR = 0.15  # as `Unseen` has it


def fit_unseen(
    rows: TrainingRows,
    encoding: InputEncoding,
    level: Predict,
    rng: np.random.Generator,
    residuals: Residuals | None = None,
) -> Unseen | None:
    """`level` gives a regression's medians and standard deviations.

    A classifier's gives log-odds and zeros. It has no residuals, and only its dates have trends.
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
    columns = numbers if residuals else list(rows.dates)
    trends = fit_trends(rows, columns, background, level, residuals)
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
