"""Columns that are constant, or affine in others, and so need no model of their own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._core import Floats, Record, checked_array, flag, is_whole, require, whole_number
from .column import restrict
from .encoding import affine_relations


@dataclass(frozen=True, eq=False)
class Relations:
    """A column j that is not free is offsets[j] + slopes[j] @ y[free], within its support."""

    free: tuple[int, ...]
    slopes: Floats  # (d, len(free))
    offsets: Floats
    bounds: tuple[tuple[float, float], ...]
    rounded: tuple[bool, ...]

    def complete(self, free: Floats) -> Floats:
        """All the columns (d, n), from the free ones."""
        if len(free) == len(self.offsets):
            return free
        y = self.offsets[:, None] + self.slopes @ free
        for row, bounds, rounded in zip(y, self.bounds, self.rounded, strict=True):
            row[:] = restrict(row, *bounds, rounded)
        y[list(self.free)] = free
        return y

    @classmethod
    def from_record(cls, record: Record, dimensions: int) -> Relations:
        free = tuple(whole_number("free", index, 0, dimensions - 1) for index in record["free"])
        bounds = tuple((float(low), float(high)) for low, high in record["bounds"])
        rounded = tuple(flag("rounded", own) for own in record["rounded"])
        require(free and list(free) == sorted(set(free)))
        require(len(bounds) == len(rounded) == dimensions)
        slopes = checked_array(record["slopes"], dimensions, len(free))
        return cls(free, slopes, checked_array(record["offsets"], dimensions), bounds, rounded)


def find_relations(
    y: Floats,
    bounds: Sequence[tuple[float, float]],
    rounded: Sequence[bool | None],
    rng: np.random.Generator,
) -> Relations:
    whole = (is_whole(row) if own is None else own for row, own in zip(y, rounded, strict=True))
    return Relations(*affine_relations(y, rng), tuple(bounds), tuple(whole))
