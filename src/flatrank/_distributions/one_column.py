"""One column without x: a mixture of its point masses and a smooth distribution of the rest."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from .._backends import Backend
from .._core import Floats, checked_array, require, special, stored
from .._data import Layout
from .._engine import MLP
from .base import (
    NUDGE,
    Distribution,
    Univariate,
    log_logistic_density,
    log_mass,
    quadrature,
    refuse_overflow,
)
from .generator import Generator
from .summary import atom_phrases
from .transforms.column import ColumnTransform, interval_of
from .transforms.curve import Curve

TAIL_STEPS = np.append(np.linspace(0, 3, 61)[1:], 40)  # in logits, past where a tail begins


@stored("one_column", "generator atoms shares blend slope_ratios")
@dataclass(frozen=True, eq=False)
class OneColumn(Distribution):
    """It is its own `Univariate`, with arrays (1, points).

    Draws and summaries alike come from the generator's quantile function, so they agree exactly.
    """

    kind: ClassVar[str] = "column"
    generator: Generator  # of the values that are no atoms
    atoms: Floats  # ascending
    shares: Floats  # theirs, and then the rest's
    blend: float  # these two are `quantile_curve`'s
    slope_ratios: Floats

    @refuse_overflow
    def draw(self, backend: Backend, x: Floats, size: int, rng: np.random.Generator) -> Floats:
        return self.quantile(rng.logistic(size=(1, x.shape[1] * size))).reshape(1, -1, size)

    def marginals(self, x: Floats, *, for_mean: bool = False) -> Sequence[Univariate]:
        return [self]

    def suits(self, layout: Layout, sizes: tuple[int, ...]) -> bool:
        return self.generator.suits(layout, sizes)

    def findings(self, layout: Layout) -> list[list[str]]:
        column, atoms = self.transform, atom_phrases(self.atoms, self.shares[:-1])
        if not self.shares[-1]:
            return [[f"only {atoms[0]}"]]
        warp, phrases = column.warp, column.phrases() + atoms
        for side, edge, bound, knee in (
            ("lower", warp.lower, column.lower, warp.lower_knee),
            ("upper", warp.upper, column.upper, warp.upper_knee),
        ):
            phrases += [f"a hard {side} edge near {edge:.4g}"] * (
                column.lower < edge < column.upper
            )
            phrases += [f"a heavy {side} tail"] * (
                knee < 4 and math.isinf(edge) and math.isinf(bound)
            )
        return [phrases]

    @property
    def transform(self) -> ColumnTransform:
        assert self.generator.whitening is not None
        return self.generator.whitening.columns[0]

    @cached_property
    def _curve(self) -> Curve:
        generator = self.generator
        assert isinstance(generator.net, MLP)
        assert generator.tails is not None
        stride = (
            128 if generator.net.widths[0] > 1 else 16 if generator.net.dtype == np.float32 else 1
        )
        grid, tails = generator.sorted_grid()[0], generator.tails[0]
        return quantile_curve(grid, stride, tails, self.blend, self.slope_ratios)

    @cached_property
    def _passed(self) -> Floats:
        """The share of the first j atoms."""
        return np.append(0, self.shares[:-1].cumsum())

    def quantile(self, logits: Floats) -> Floats:
        logits, smooth_share = logits[0] - NUDGE, self.shares[-1]
        if not len(self.atoms):
            return self.transform.decode(self._curve.at(logits))[None]
        levels, tops = special.expit(logits), self.cdf(self.atoms[None])[0]
        before = np.searchsorted(tops, levels)
        nearest = np.minimum(before, len(tops) - 1)
        values = self.atoms[nearest]
        if smooth_share:
            bottoms = tops - self.shares[:-1]
            is_least = self.transform.decode(np.array([-math.inf]))[0] >= self.atoms[0]
            bottoms[0] = -1 if is_least else bottoms[0]
            smooth = (before == len(tops)) | (levels <= bottoms[nearest])
            within = ((levels[smooth] - self._passed[before[smooth]]) / smooth_share).clip(0, 1)
            within[logits[smooth] == math.inf] = 1
            values[smooth] = self.transform.decode(self._curve.at(special.logit(within)))
        return values[None]

    def cdf(self, y: Floats) -> Floats:
        passed, smooth = np.searchsorted(self.atoms, y, "right"), self._smooth_tail(y, 1)
        total = np.minimum(self._passed[passed] + self.shares[-1] * smooth, 1)
        return np.where((passed == len(self.atoms)) & (smooth == 1), 1.0, total)

    def sf(self, y: Floats) -> Floats:
        passed, smooth = np.searchsorted(self.atoms, y, "right"), self._smooth_tail(y, -1)
        above = np.append(self.shares[:-1][::-1].cumsum()[::-1], 0)[passed]
        total = np.minimum(above + self.shares[-1] * smooth, 1)
        return np.where((passed == 0) & (smooth == 1), 1.0, total)

    def logpdf(self, y: Floats) -> Floats:
        column, curve = self.transform, self._curve
        lower, upper = map(curve.inverse, interval_of(column, y[0]))
        with np.errstate(divide="ignore", invalid="ignore"):
            density = log_logistic_density(upper) + np.log(column.slope(y[0]) / curve.slope(upper))
            density = np.where(np.isfinite(upper), density, -math.inf)
            has_mass = column.rounded | (lower < upper)
            logs = np.log(self.shares[-1]) + np.where(has_mass, log_mass(lower, upper), density)
        is_atom = np.isin(y[0], self.atoms)
        masses = np.log(self.shares[np.searchsorted(self.atoms, y[0, is_atom])])
        logs[is_atom] = np.logaddexp(masses, logs[is_atom]) if column.rounded else masses
        return logs[None]

    def nodes(self) -> tuple[Floats, Floats]:
        logits, masses = quadrature(4000 if self.shares[-1] else 1)
        values = np.append(self.atoms, self.transform.decode(self._curve.at(logits)))
        order, masses = values.argsort(), np.append(self.shares[:-1], self.shares[-1] * masses)
        return values[None, order], masses[None, order]

    def _smooth_tail(self, y: Floats, sign: int) -> Floats | float:
        """The smooth part's cdf, or with a sign of -1 its survival function."""
        if not self.shares[-1]:
            return 1.0
        return special.expit(sign * self._curve.inverse(self.transform.threshold(y[0])))

    def _check_record(self) -> None:
        shares, generator = checked_array(self.shares, len(self.atoms) + 1), self.generator
        require(generator.tails is not None, generator.dimensions == 1, self.atoms.ndim == 1)
        require((np.diff(self.atoms) > 0).all(), (shares[:-1] > 0).all(), shares[-1] >= 0)
        require(abs(shares.sum() - 1) < 1e-6, 0 < self.blend < 10)
        require((checked_array(self.slope_ratios, 2, 2) > 0).all())


def quantile_curve(grid: Floats, stride: int, tails: Floats, blend: float, ratios: Floats) -> Curve:
    """t at a level's logit, from the sorted outputs for evenly spread noise and exponential tails.

    `stride` thins noisy outputs. A tail begins with the body's slope, held within its `ratios`
    (2 sides, 2) of the tail's own, which takes over in about `blend` logits.
    """
    levels = (np.arange(len(grid)) + 0.5) / len(grid)
    levels, values = levels[stride // 2 :: stride], grid[stride // 2 :: stride]
    inner = (levels >= tails[0, 0]) & (levels <= 1 - tails[1, 0])
    inner[[len(inner) // 2 - 1, len(inner) // 2]] = True
    logits = special.logit(levels[inner])
    values = values[inner]
    values = values + 1e-12 * logits * np.abs(values / 100).clip(1)  # so that it rises everywhere
    parts = [(logits, values)]
    for (share, scale), limits, sign, end in zip(tails, ratios, (-1, 1), (0, -1), strict=True):
        if share:
            slope = (values[end] - values[end - sign]) / (logits[end] - logits[end - sign])
            excess = np.clip(slope, *scale * limits) - scale
            rises = scale * TAIL_STEPS - excess * blend * np.expm1(-TAIL_STEPS / blend)
            part = (logits[end] + sign * TAIL_STEPS)[::sign], (values[end] + sign * rises)[::sign]
            parts.insert(0 if sign < 0 else len(parts), part)
    return Curve(*map(np.concatenate, zip(*parts, strict=True)))
