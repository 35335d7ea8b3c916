"""A rising function given by its points."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._core import Floats, require, stored


@stored("curve", "inputs values")
@dataclass(frozen=True, eq=False)
class Curve:
    """A rising function, linear between its points and beyond them."""

    inputs: Floats
    values: Floats

    def at(self, inputs: Floats) -> Floats:
        return _extrapolated(inputs, self.inputs, self.values)

    def inverse(self, values: Floats) -> Floats:
        return _extrapolated(values, self.values, self.inputs)

    def slope(self, inputs: Floats) -> Floats:
        below = np.searchsorted(self.inputs[1:-1], inputs, "right")
        rise = self.values[below + 1] - self.values[below]
        return rise / (self.inputs[below + 1] - self.inputs[below])

    def _check_record(self) -> None:
        require(self.inputs.shape == self.values.shape == (len(self.inputs),), len(self.inputs) > 1)
        require((np.diff([self.inputs, self.values]) > 0).all())


IDENTITY = Curve(np.array([0.0, 1]), np.array([0.0, 1]))


def _extrapolated(points: Floats, xs: Floats, ys: Floats) -> Floats:
    values = np.interp(points, xs, ys)
    for end, inner, beyond in ((0, 1, points < xs[0]), (-1, -2, points > xs[-1])):
        with np.errstate(over="ignore"):
            rise, run = ys[end] - ys[inner], xs[end] - xs[inner]
            values[beyond] += (points[beyond] - xs[end]) * rise / run
    return values
