"""What a trunk sees of x: for each column a value, and a place in that column's table."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import Floats, Record, checked_array, require
from .features import LINEAR_REACH, bend_far_values, centre_and_scale

MAX_BINS = 64
ALL_BINS = 1500  # over all the columns, and at most half as many as there are rows
MAX_LEVELS = 32  # of a category, that get rows of their own
LEAST_ROWS = 5  # of such a level
SOFT_REACH = 3.0  # standard deviations, toward which a trunk's values level off


@dataclass(frozen=True, eq=False)
class Coding:
    """A number has ramps over its quantile bins, which hand a network the sharp turns that trees
    are good at (Gorishniy et al. 2022), and a row for gaps if it had any.

    A category has a row for each common level, one for the rest and one for gaps. Its value is the
    level's effect on y, which serves however many levels there are.
    """

    centres: Floats  # (columns,)
    scales: Floats
    alone: Floats  # (columns,): the rows of its table that are no ramps
    knots: tuple[Floats, ...]  # standardised; none for a category
    effects: tuple[Floats, ...]  # of each level, then of a new one and of a gap; none for a number

    @cached_property
    def tables(self) -> NDArray[np.int32]:
        return np.column_stack([list(map(len, self.knots)), self.alone]).astype(np.int32)

    def standardise(self, x: Floats) -> Floats:
        """(columns, rows), with 0 for a gap. Far out it grows only logarithmically."""
        with np.errstate(over="ignore"):
            scaled = (x - self.centres[:, None]) / self.scales[:, None]
        for index, effects in enumerate(self.effects):
            if len(effects):
                scaled[index] = effects[level_codes(x[index], len(effects) - 2)]
        scaled[np.isnan(scaled)] = 0
        return bend_far_values(scaled)

    def encode(self, x: Floats, scaled: Floats) -> NDArray[np.float32]:
        """(rows, 2, columns), as `Trunk` describes."""
        out = np.zeros((2, *x.shape), np.float32)
        out[0] = level_off(scaled.astype(np.float32))
        for index in np.flatnonzero(self.tables.sum(axis=1)):
            (ramps, alone), place = self.tables[index], out[1, index]
            if len(self.effects[index]):
                place[:] = np.minimum(x[index], alone - 2)
            elif ramps:
                place[:] = np.interp(scaled[index], self.knots[index], np.arange(ramps))
            if alone:
                place[np.isnan(x[index])] = ramps + alone - 1
        return np.ascontiguousarray(out.reshape(-1, x.shape[1]).T).reshape(-1, 2, len(x))

    @classmethod
    def from_record(cls, record: Record, sizes: tuple[int, ...]) -> Coding:
        parts = [checked_array(record[key], len(sizes)) for key in ("centres", "scales", "alone")]
        knots = tuple(checked_array(own, len(own)) for own in record["knots"])
        pairs = zip(record["effects"], sizes, strict=True)
        effects = tuple(checked_array(own, size and size + 2) for own, size in pairs)
        require(len(knots) == len(sizes) and np.isin(parts[2], range(MAX_LEVELS + 3)).all())
        coding = cls(parts[0], parts[1], parts[2], knots, effects)
        require((coding.scales > 0).all() and (coding.tables.sum(axis=1) != 1).all())
        require(all(len(own) != 1 and (np.diff(own) > 0).all() for own in knots))
        require((coding.tables[np.flatnonzero(sizes)] >= [0, 2]).all())
        return coding


def level_off(scaled: NDArray[Any]) -> NDArray[Any]:
    return scaled / np.sqrt(1 + (scaled / SOFT_REACH) ** 2)


def level_codes(column: Floats, levels: int) -> NDArray[np.intp]:
    """A gap comes after the levels, and after the code for a new one."""
    return np.where(np.isnan(column), levels + 1, column).astype(np.intp)


def fit_coding(
    sample: Floats, sizes: tuple[int, ...], has_gaps: NDArray[np.bool_], n: int
) -> Coding:
    """From some of the n rows. The effects are left at 0."""
    columns = len(sample)
    centres, scales, alone = np.zeros(columns), np.ones(columns), np.zeros(columns)
    numbers = {}
    for index, column in enumerate(sample):
        present = column[~np.isnan(column)]
        if sizes[index]:
            counts = np.bincount(present.astype(np.intp))[:MAX_LEVELS] * n / len(column)
            alone[index] = 2 + np.count_nonzero(counts >= LEAST_ROWS)
        elif len(present):
            centres[index], scales[index] = centre_and_scale(present)
            if len(np.unique(present)) > 2:
                numbers[index] = present
    bins = min(round(math.sqrt(n) / 2.5), MAX_BINS, min(ALL_BINS, n // 2) // max(1, len(numbers)))
    knots = [np.zeros(0)] * columns
    for index, present in numbers.items() if bins > 3 else ():
        with np.errstate(over="ignore"):
            scaled = ((present - centres[index]) / scales[index]).clip(-LINEAR_REACH, LINEAR_REACH)
        own = np.unique(np.quantile(scaled, np.linspace(0, 1, bins + 1)).round(5))
        knots[index] = own if len(own) > 1 else own[:0]
    for index in np.flatnonzero(has_gaps & (alone == 0)).tolist():
        alone[index] = 1 if len(knots[index]) else 2
    effects = tuple(np.zeros(size and size + 2) for size in sizes)
    return Coding(centres, scales, alone, tuple(knots), effects)
