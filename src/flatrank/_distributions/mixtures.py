"""Mixtures of one column's distributions, whose weights differ by row. Both are `Univariate`s."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._core import Floats, Indices, special
from .base import NUDGE, Univariate


@dataclass(frozen=True, eq=False)
class WithPointMasses:
    atoms: Floats  # ascending
    chances: Floats  # (atoms, rows)
    rest: Univariate | None
    rounded: bool  # whether the rest is of whole numbers

    @cached_property
    def _rest_chance(self) -> Floats:
        return (1 - self.chances.sum(axis=0)).clip(1e-300)[:, None]

    def quantile(self, logits: Floats) -> Floats:
        if not len(self.atoms) and self.rest:
            return self.rest.quantile(logits)
        within = self.rest.cdf(self.atoms[None]).T if self.rest else 0 * self.chances
        which, logits = split_levels(logits - NUDGE, self.chances, within)
        if self.rest is None:
            return self.atoms[which]
        return np.where(which < 0, self.rest.quantile(logits), self.atoms[which])

    def cdf(self, y: Floats) -> Floats:
        return self._tail(self.atoms[:, None, None] <= y, self.rest.cdf(y) if self.rest else None)

    def sf(self, y: Floats) -> Floats:
        return self._tail(self.atoms[:, None, None] > y, self.rest.sf(y) if self.rest else None)

    def logpdf(self, y: Floats) -> Floats:
        mass = (self.chances[..., None] * (self.atoms[:, None, None] == y)).sum(axis=0)
        with np.errstate(divide="ignore"):
            if self.rest is None:
                return np.log(mass)
            rest = np.log(self._rest_chance) + self.rest.logpdf(y)
            if self.rounded:
                return np.logaddexp(np.log(mass), rest)
            return np.where(mass > 0, np.log(mass), rest)

    def nodes(self) -> tuple[Floats, Floats]:
        parts = [(self.atoms[None], self.chances.T)]
        if self.rest:
            values, masses = self.rest.nodes()
            parts.append((values, masses * self._rest_chance))
        return _merged(parts)

    def _tail(self, holds: NDArray[np.bool_], rest: Floats | None) -> Floats:
        total, is_whole = (self.chances[..., None] * holds).sum(axis=0), holds.all(axis=0)
        if rest is not None:
            total, is_whole = total + self._rest_chance * rest, is_whole & (rest == 1)
        return np.where(is_whole, 1.0, total.clip(max=1))


def split_levels(logits: Floats, chances: Floats, within: Floats) -> tuple[Indices, Floats]:
    """Which atom each level's quantile is, or else -1; and its logit in the rest's distribution.

    The atoms' chances, and the rest's cdf at the atoms, are (atoms, rows).
    """
    below, above = special.expit(logits), special.expit(-logits)
    levels, rest, passed = below, 1 - chances.sum(axis=0), chances.cumsum(axis=0)
    which = np.full(np.broadcast_shapes(logits.shape, (len(rest), 1)), -1)
    for index, (chance, cdf) in enumerate(zip(chances, within, strict=True)):
        top = rest * cdf + passed[index]
        is_past = (levels > top[:, None]) & ((cdf < 1) | (index + 1 < len(chances)))[:, None]
        has_reached = (levels > (top - chance)[:, None]) | ((cdf == 0) & (index == 0))[:, None]
        which[has_reached & ~is_past] = index
        below, above = below - is_past * chance[:, None], above - ~is_past * chance[:, None]
    with np.errstate(divide="ignore"):
        return which, np.log(below.clip(0)) - np.log(above.clip(1e-300 * (below <= 0)))


@dataclass(frozen=True, eq=False)
class Mixture:
    weights: Floats  # (parts, rows)
    parts: Sequence[Univariate]

    def quantile(self, logits: Floats) -> Floats:
        """By bisection between the parts' quantiles, on the floats' own order, so it is exact."""
        each = np.array([part.quantile(logits) for part in self.parts])
        low, high = (
            _ordinal(each.min(axis=0).view(np.int64)) - 1,
            _ordinal(each.max(axis=0).view(np.int64)),
        )
        logits = logits - NUDGE
        while (is_open := low + 1 < high).any():
            middle = np.where(is_open, (low >> 1) + (high >> 1) + (low & high & 1), high)
            y = _ordinal(middle).view(np.float64)
            reached = self.cdf(y) >= special.expit(logits)
            if (is_far := logits > 15).any():
                reached = np.where(is_far, self.sf(y) <= special.expit(-logits), reached)
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return _ordinal(high).view(np.float64) + 0.0

    def cdf(self, y: Floats) -> Floats:
        return np.average([part.cdf(y) for part in self.parts], 0, self._weights_at(y))

    def sf(self, y: Floats) -> Floats:
        return np.average([part.sf(y) for part in self.parts], 0, self._weights_at(y))

    def logpdf(self, y: Floats) -> Floats:
        logs = np.log(self.weights[..., None]) + [part.logpdf(y) for part in self.parts]
        return np.asarray(np.logaddexp.reduce(logs))

    def nodes(self) -> tuple[Floats, Floats]:
        pairs = zip((part.nodes() for part in self.parts), self.weights, strict=True)
        return _merged([(values, masses * weight[:, None]) for (values, masses), weight in pairs])

    def _weights_at(self, y: Floats) -> Floats:
        return np.broadcast_to(self.weights[..., None], (*self.weights.shape, y.shape[1]))


def _ordinal(bits: NDArray[np.int64]) -> NDArray[np.int64]:
    """Floats' bits as integers in the floats' order, and back."""
    return bits ^ (bits >> 63 & np.iinfo(np.int64).max)


def _merged(parts: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    values, masses = map(
        np.hstack, zip(*(np.broadcast_arrays(*part) for part in parts), strict=True)
    )
    order = values.argsort(axis=1, kind="stable")
    return np.take_along_axis(values, order, 1), np.take_along_axis(masses, order, 1)
