"""Choosing how the networks see x."""

from __future__ import annotations

import math

import numpy as np

from ..._core import LARGEST, Floats, Indices
from ..._distributions.transforms.inputs import InputEncoding, Standardiser, level_codes
from ..robust import some_rows, without_outliers
from ..rows import TrainingRows

MAX_BINS = 64
ALL_BINS = 1500  # over all the columns, and at most half as many as there are rows
MAX_LEVELS = 32  # of a category, that get indicators
LEAST_LEVEL_ROWS = 5  # of such a level
MANY_LEVELS = 8  # with fewer, a category's indicators are enough, and it needs no target encoding
LINEAR_REACH, SATURATION = 40.0, 3.0  # as `InputEncoding` has them
SWEEPS = 3
FITTED_ROWS = 20_000
FITTED_VALUES = 2**22  # a wide x has fewer rows sampled, down to a tenth


def fit_standardiser(sample: Floats) -> Standardiser:
    centres, scales = np.transpose([_centre_and_scale(column) for column in sample])
    return Standardiser(centres, scales, np.empty((3, 0)), LINEAR_REACH)


def _centre_and_scale(column: Floats) -> tuple[float, float]:
    bulk = without_outliers(column[None])[0]
    bulk = bulk if np.ptp(bulk) else column
    if not (reach := np.ptp(bulk)):
        return bulk[0], LARGEST  # nothing was learned of other values, so they change nothing
    # A rare indicator would be huge in units of its own deviation.
    return bulk.mean(), reach * max(((bulk - bulk[0]) / reach).std(), 0.15)


def sampled_rows(columns: int) -> int:
    """How many rows choose an encoding, a transform and a linear model."""
    return int(np.clip(FITTED_VALUES // columns, FITTED_ROWS // 10, FITTED_ROWS))


def fit_input_encoding(
    rows: TrainingRows, rng: np.random.Generator, most_levels: int = MAX_LEVELS
) -> InputEncoding:
    """The target encodings are left at 0."""
    (columns, n), sizes, numbers = rows.x.shape, rows.sizes, {}
    sample = some_rows(rows.x, rng, sampled_rows(columns))
    centres, scales, indicators = np.zeros(columns), np.ones(columns), np.zeros(columns)
    for index, column in enumerate(sample):
        present = column[~np.isnan(column)]
        if sizes[index]:
            counts = np.bincount(present.astype(np.intp))[:most_levels] * n / len(column)
            indicators[index] = 2 + np.count_nonzero(counts >= LEAST_LEVEL_ROWS)
        elif len(present):
            centres[index], scales[index] = _centre_and_scale(present)
            if len(np.unique(present)) > 2:
                numbers[index] = present
    bins = min(round(math.sqrt(n) / 2.5), MAX_BINS, min(ALL_BINS, n // 2) // max(1, len(numbers)))
    knots = [np.zeros(0)] * columns
    for index, present in numbers.items() if bins > 3 else ():
        with np.errstate(over="ignore"):
            scaled = ((present - centres[index]) / scales[index]).clip(-LINEAR_REACH, LINEAR_REACH)
        edges = np.unique(np.quantile(scaled, np.linspace(0, 1, bins + 1)).round(5))
        knots[index] = edges if len(edges) > 1 else edges[:0]
    for index, column in enumerate(rows.x):
        if not indicators[index] and np.isnan(column).any():
            indicators[index] = 1 if len(knots[index]) else 2
    zeros = tuple(np.zeros(size and size + 2) for size in sizes)
    return InputEncoding(centres, scales, indicators, tuple(knots), zeros, LINEAR_REACH, SATURATION)


def fit_target_encodings(
    rows: TrainingRows, target: Floats
) -> tuple[tuple[Floats, ...], dict[int, Floats]]:
    """Each category's, as `InputEncoding` holds them, and each row's out-of-fold value."""
    x, sizes, weights, folds = rows.x, rows.sizes, rows.weights, rows.folds
    encodings = [np.zeros(size and size + 2) for size in sizes]
    codes = {c: level_codes(x[c], size) for c, size in enumerate(sizes) if size >= MANY_LEVELS}
    out_of_fold = {index: np.zeros(len(target)) for index in codes}
    if not codes:
        return tuple(encodings), out_of_fold
    for held in (folds == fold for fold in np.unique(folds)):
        for index, effects in _random_effects(codes, sizes, target, weights * ~held).items():
            out_of_fold[index][held] = effects[codes[index][held]]
    for index, effects in _random_effects(codes, sizes, target, weights).items():
        scale = max(out_of_fold[index].std(), 0.1 * target.std()) or 1
        encodings[index], out_of_fold[index] = effects / scale, out_of_fold[index] / scale
    return tuple(encodings), out_of_fold


def _random_effects(
    codes: dict[int, Indices], sizes: tuple[int, ...], target: Floats, weights: Floats
) -> dict[int, Floats]:
    """By backfitting: each level's mean residual, shrunk as the levels' spread suggests."""
    residuals = target - np.average(target, weights=weights)
    effects = {index: np.zeros(sizes[index] + 2) for index in codes}
    for _ in range(SWEEPS):
        for index, levels in codes.items():
            residuals += effects[index][levels]
            mass = np.bincount(levels, weights, len(effects[index]))
            sums, seen = np.bincount(levels, weights * residuals, len(mass)), mass > 0
            total = np.average(residuals**2, weights=weights)
            by_chance = total * np.bincount(levels, weights**2, len(mass))[seen] / mass[seen]
            between = max((sums[seen] ** 2 / mass[seen] - by_chance).sum() / mass.sum(), 0)
            within = max(total - between, 0.1 * total, 1e-300)
            effects[index] = between * sums / (between * mass + within)
            residuals -= effects[index][levels]
    return effects
