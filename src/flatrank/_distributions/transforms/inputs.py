"""What the networks see of x."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core import MAX_WIDTH, Floats, Singles, require, stored


@stored("input_encoding", "centres scales indicators knots target_encodings reach saturation")
@dataclass(frozen=True, eq=False)
class InputEncoding:
    """x for a `QRNN`: for each column a value, and a place in that column's embedding table.

    A number has a piecewise-linear encoding over its quantile bins, which hands a network the
    sharp turns that trees are good at (Gorishniy et al. 2022), and an indicator if it was ever
    missing. A category has an indicator for each common level, one for the rest and one for a
    missing value. Its value is its level's target encoding, which serves for any number of levels.
    """

    centres: Floats  # (columns,)
    scales: Floats
    indicators: Floats  # (columns,): how many
    knots: tuple[Floats, ...]  # standardised; none for a category
    target_encodings: tuple[Floats, ...]  # of each level, a new one and a missing one
    reach: float  # standard deviations, past which a value grows only logarithmically
    saturation: float  # standard deviations, toward which the network's values level off

    @cached_property
    def tables(self) -> NDArray[np.int32]:
        return np.column_stack([list(map(len, self.knots)), self.indicators]).astype(np.int32)

    @property
    def sizes(self) -> tuple[int, ...]:
        """As `Schema` has them."""
        return tuple(max(len(values) - 2, 0) for values in self.target_encodings)

    def standardise(self, x: Floats) -> Floats:
        """(columns, rows), with 0 for a missing number."""
        with np.errstate(over="ignore"):
            scaled = (x - self.centres[:, None]) / self.scales[:, None]
        for index, values in enumerate(self.target_encodings):
            if len(values):
                scaled[index] = values[level_codes(x[index], len(values) - 2)]
        scaled[np.isnan(scaled)] = 0
        return compress(scaled, self.reach)

    def saturate(self, scaled: NDArray[Any]) -> NDArray[Any]:
        return scaled / np.sqrt(1 + (scaled / self.saturation) ** 2)

    def encode(self, x: Floats, scaled: Floats) -> Singles:
        """(rows, 2, columns), from x and its `standardise`d values."""
        out = np.zeros((2, *x.shape), np.float32)
        out[0] = self.saturate(scaled.astype(np.float32))
        for index in np.flatnonzero(self.tables.sum(axis=1)):
            (knots, indicators), place = self.tables[index], out[1, index]
            if len(self.target_encodings[index]):
                place[:] = np.minimum(x[index], indicators - 2)
            elif knots:
                place[:] = np.interp(scaled[index], self.knots[index], np.arange(knots))
            if indicators:
                place[np.isnan(x[index])] = knots + indicators - 1
        return np.ascontiguousarray(out.reshape(-1, x.shape[1]).T).reshape(-1, 2, len(x))

    def _check_record(self) -> None:
        shape, parts = (len(self.knots),), (*self.knots, *self.target_encodings)
        require(self.centres.shape == self.scales.shape == self.indicators.shape == shape)
        require(len(self.sizes) == shape[0], np.isin(self.indicators, range(MAX_WIDTH)).all())
        require(all(part.ndim == 1 for part in parts), all(len(part) != 1 for part in parts))
        require(all((np.diff(knots) > 0).all() for knots in self.knots), (self.scales > 0).all())
        is_category = [len(values) > 0 for values in self.target_encodings]
        require((self.tables.sum(axis=1) != 1).all(), (self.indicators[is_category] >= 2).all())
        require(0 < self.reach < 1e6, 1e-3 < self.saturation < 1e6)


@stored("standardiser", "centres scales ramps reach")
@dataclass(frozen=True, eq=False)
class Standardiser:
    """x for a generator: each input standardised, and then any ramps, which go from -1/2 to 1/2."""

    centres: Floats  # (inputs,)
    scales: Floats
    ramps: Floats  # (3, ramps): the input's index, the middle and the slope
    reach: float  # as in `InputEncoding`

    def __call__(self, x: Floats) -> Floats:
        """(inputs + ramps, rows)"""
        with np.errstate(over="ignore"):
            scaled = compress((x - self.centres[:, None]) / self.scales[:, None], self.reach)
        sources, middles, slopes = self.ramps
        ramps = (scaled[sources.astype(np.intp)] - middles[:, None]) * slopes[:, None]
        return np.vstack([scaled, ramps.clip(-0.5, 0.5)])

    def _check_record(self) -> None:
        require(self.centres.shape == self.scales.shape == (len(self.scales),), self.reach > 0)
        require(self.ramps.ndim == 2, len(self.ramps) == 3, (self.scales > 0).all())
        require(np.isin(self.ramps[0], range(len(self.scales))).all())


def level_codes(column: Floats, levels: int) -> NDArray[np.intp]:
    """A missing value comes after the levels, and after the code for a new one."""
    return np.where(np.isnan(column), levels + 1, column).astype(np.intp)


def compress(scaled: Floats, reach: float) -> Floats:
    """In place: past `reach`, values grow only logarithmically."""
    far = np.abs(scaled) > reach
    excess = np.minimum(np.abs(scaled[far]), 1e9) - reach
    scaled[far] = np.copysign(reach + np.log1p(excess), scaled[far])
    return scaled
