"""The effects of a category's levels on y, which serve however many levels there are."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats
from ..._transforms import level_codes
from .rows import Rows

MANY_LEVELS = 8  # with fewer, the rows of a category's own table are enough
SWEEPS = 3


def fit_effects(rows: Rows, target: Floats) -> tuple[tuple[Floats, ...], dict[int, Floats]]:
    """Each category's effects, as `Coding` holds them, and each row's from the other folds."""
    x, sizes, weights, folds = rows.x, rows.sizes, rows.weights, rows.folds
    effects = [np.zeros(size and size + 2) for size in sizes]
    codes = {c: level_codes(x[c], size) for c, size in enumerate(sizes) if size >= MANY_LEVELS}
    held_out = {index: np.zeros(len(target)) for index in codes}
    if not codes:
        return tuple(effects), held_out
    for fold in np.unique(folds):
        held = folds == fold
        for index, own in _backfit(codes, sizes, target, weights * ~held).items():
            held_out[index][held] = own[codes[index][held]]
    for index, own in _backfit(codes, sizes, target, weights).items():
        scale = max(held_out[index].std(), 0.1 * target.std()) or 1
        effects[index], held_out[index] = own / scale, held_out[index] / scale
    return tuple(effects), held_out


def _backfit(
    codes: dict[int, NDArray[np.intp]], sizes: tuple[int, ...], target: Floats, weights: Floats
) -> dict[int, Floats]:
    """Random effects: each level's mean residual, shrunk as the levels' spread suggests."""
    centred = target - np.average(target, weights=weights)
    effects, residuals = {index: np.zeros(sizes[index] + 2) for index in codes}, centred.copy()
    for _ in range(SWEEPS):
        for index, own in codes.items():
            residuals += effects[index][own]
            mass = np.bincount(own, weights, len(effects[index]))
            sums = np.bincount(own, weights * residuals, len(mass))
            total = np.average(residuals**2, weights=weights)
            chance = total * np.bincount(own, weights**2, len(mass))[mass > 0] / mass[mass > 0]
            between = max((sums[mass > 0] ** 2 / mass[mass > 0] - chance).sum() / mass.sum(), 0)
            within = max(total - between, 0.1 * total, 1e-300)
            effects[index] = between * sums / (between * mass + within)
            residuals -= effects[index][own]
    return effects
