"""A rising function given by its points."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._core import Floats, Record, checked_array, require


@dataclass(frozen=True, eq=False)
class Curve:
    """A rising function, linear between its points and beyond them."""

    inputs: Floats
    values: Floats

    def at(self, inputs: Floats) -> Floats:
        return _extended(inputs, self.inputs, self.values)

    def inverse(self, values: Floats) -> Floats:
        return _extended(values, self.values, self.inputs)

    def slope(self, inputs: Floats) -> Floats:
        below = np.searchsorted(self.inputs[1:-1], inputs, "right")
        rise = self.values[below + 1] - self.values[below]
        return rise / (self.inputs[below + 1] - self.inputs[below])

    @classmethod
    def from_record(cls, record: Record) -> Curve:
        count = len(record["inputs"])
        both = [checked_array(record[key], count) for key in ("inputs", "values")]
        require(count > 1 and (np.diff(both) > 0).all())
        return cls(*both)


def _extended(points: Floats, xs: Floats, ys: Floats) -> Floats:
    found = np.interp(points, xs, ys)
    for end, inner, beyond in ((0, 1, points < xs[0]), (-1, -2, points > xs[-1])):
        with np.errstate(over="ignore"):
            found[beyond] += (
                (points[beyond] - xs[end]) * (ys[end] - ys[inner]) / (xs[end] - xs[inner])
            )
    return found
