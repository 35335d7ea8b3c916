"""Several columns of noise, by adaptive importance sampling on a Sobol' sequence.

Points come from a mixture of normals, of which all but one are stretched. A point's mass is the
noise's density over the mixture's (the balance heuristic), so a useless stretch only wastes points.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, special
from .points import LEAST_TAIL, Run, tail_shares

STRETCH = 3.0  # along one direction
GRID_STEP = 2.0**-11  # in normal scores
SOBOL_COLUMNS = 1024  # later ones are independent draws, which it would hardly improve on
POWERS = (0.3, 0.7)  # in each round: how much more the points further out say of the direction


def sobol_scores(columns: int, points: int) -> Floats:
    """Standard normal (columns, points), the same at every call. points is a power of 2."""
    from scipy.stats import qmc

    rng, even = np.random.default_rng(0), min(columns, SOBOL_COLUMNS)
    strata = np.empty((columns, points), np.int32)
    strata[:even] = qmc.Sobol(even, scramble=False).random(points).T * points
    strata[:even] ^= rng.integers(points, size=(even, 1))  # a digital shift, off the corner
    strata[even:] = rng.integers(points, size=(columns - even, points))
    return special.ndtri((np.arange(points) + 0.5) / points)[strata]


def importance_points(run: Run, base: Floats) -> tuple[Floats, Floats]:
    """The outputs (d, rows, points) and their masses (rows, points), from `sobol_scores`.

    Half of the points are the same for all rows. Each round stretches another quarter toward
    where the row's points so far show each output's lower and upper tail to be.
    """
    first, *later = np.split(base, [base.shape[1] // 2, 3 * base.shape[1] // 4], axis=1)
    mixture = _Mixture(first)
    values = run(_snapped(mixture.scores))
    for block, power in zip(later, POWERS, strict=True):
        masses = mixture.masses()
        tails = tail_shares(values, masses).reshape(-1, *values.shape[1:])
        pulls = masses * ((2 * tails + LEAST_TAIL) ** -power - 1).clip(0)
        toward = pulls.swapaxes(0, 1) @ mixture.scores.swapaxes(1, 2)  # (rows, 2 d, columns)
        scores = mixture.add(block, toward / np.linalg.norm(toward, axis=2, keepdims=True))
        values = np.concatenate([values, run(_snapped(scores))], axis=2)
    return values, mixture.masses()


class _Mixture:
    """Its points are `scores` (rows or 1, columns, points).

    Of the first, half are not stretched, a quarter in all directions, and a quarter along one axis.
    """

    def __init__(self, base: Floats) -> None:
        plain, wide, axial = np.split(base, [base.shape[1] // 2, 3 * base.shape[1] // 4], axis=1)
        self._quarter = wide.shape[1]
        self._width = math.sqrt(1 + 10 / math.sqrt(len(base)))  # |z| to its 1e-5 quantile
        axes, self._on_axes = _deal(self._quarter, len(base))
        axial = axial * np.where(axes == np.arange(len(base))[:, None], STRETCH, 1)
        self.scores = np.hstack([plain, self._width * wide, axial])[None]
        self._fitted: list[tuple[Floats, Floats]] = []  # directions, and their numbers of points
        self._ratios = self._ratio(self.scores)

    def add(self, block: Floats, directions: Floats) -> Floats:
        """New points, each stretched along one of the unit directions (rows, count, columns)."""
        owners, counts = _deal(block.shape[1], directions.shape[1])
        along = directions.swapaxes(1, 2)[..., owners]
        scores = block + (STRETCH - 1) * along * (along * block).sum(axis=1, keepdims=True)
        self._fitted.append((directions, counts))
        earlier = self._ratios + counts @ _density_ratio((directions @ self.scores) ** 2)
        self._ratios = np.hstack([earlier, self._ratio(scores)])
        shape = (len(scores), *self.scores.shape[1:])
        self.scores = np.concatenate([np.broadcast_to(self.scores, shape), scores], axis=2)
        return scores

    def masses(self) -> Floats:
        return 1 / self._ratios / (1 / self._ratios).sum(axis=1, keepdims=True)

    def _ratio(self, z: Floats) -> Floats:
        """The sum, over the components, of their points times their density over the noise's."""
        wide = _density_ratio((z**2).sum(axis=1), self._width, z.shape[1])
        fitted = sum(counts @ _density_ratio((along @ z) ** 2) for along, counts in self._fitted)
        return self._quarter * (2 + wide) + self._on_axes @ _density_ratio(z**2) + fitted


def _snapped(scores: Floats) -> Floats:
    """For a `Run`, and on a grid, so that the noise's quantile function has few points to find."""
    return (np.floor(scores.swapaxes(0, 1) / GRID_STEP) + 0.5) * GRID_STEP


def _density_ratio(squares: Floats, width: float = STRETCH, dimensions: int = 1) -> Floats:
    """N(z; 0, width^2 I) / N(z; 0, I), from |z|^2."""
    return np.exp(squares * ((1 - width**-2) / 2) - dimensions * math.log(width))


def _deal(points: int, components: int) -> tuple[NDArray[np.intp], Floats]:
    """Each point's component, and their sizes. Runs of a Sobol' sequence stay even."""
    owners = np.arange(points) * components // points
    return owners, np.bincount(owners, minlength=components).astype(np.float64)
