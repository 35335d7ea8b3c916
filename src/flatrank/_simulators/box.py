"""The parameters' bounds, and the unit cube in which the search works."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import MAX_SIMULATOR_PARAMS, Floats, finite_number

LOG_RATIO = 10  # positive bounds that differ by this factor are searched on a log scale


@dataclass(frozen=True, eq=False)
class Box:
    """A point has a coordinate from 0 to 1 for each parameter whose two bounds differ."""

    names: tuple[Hashable, ...]
    by_name: bool  # whether the simulator takes a dict, or an array
    low: Floats
    high: Floats
    free: NDArray[np.intp]
    in_logs: NDArray[np.bool_]  # of the free ones, like the next two
    origin: Floats
    width: Floats

    def values(self, point: Floats) -> Floats:
        """Of all the parameters."""
        values, free = self.low.copy(), self.origin + self.width * point
        values[self.free] = np.exp(free, out=free, where=self.in_logs)
        return np.minimum(np.maximum(values, self.low), self.high)

    def point_of(self, values: Floats) -> Floats:
        """The inverse of `values`."""
        free = values[self.free]
        return (np.log(free, out=free, where=self.in_logs) - self.origin) / self.width

    def moved(self, point: Floats, coordinate: int, value: float) -> Floats:
        """The point at which that coordinate's parameter has the value instead."""
        values = self.values(point)
        values[self.free[coordinate]] = value
        return self.point_of(values)

    def slopes(self, point: Floats) -> Floats:
        """Of each free value in its coordinate."""
        return self.width * np.where(self.in_logs, self.values(point)[self.free], 1)

    def params(self, values: Floats) -> Any:
        """As the simulator takes them."""
        return self.named(values.tolist()) if self.by_name else values

    def corners(self, point: Floats, whole: list[int]) -> list[tuple[Floats, float]]:
        """Values at which those coordinates' parameters are whole, and weights that interpolate.

        They are the corners of the simplex around the point, the nearest first.
        """
        values, at = self.values(point), self.free[whole]
        if not whole:
            return [(values, 1.0)]
        inside = values[at].clip(np.ceil(self.low[at]), np.floor(self.high[at]))
        values[at], fractions = np.floor(inside), inside % 1
        order = np.argsort(-fractions)
        steps = np.vstack([0 * values, np.eye(len(values))[at[order]].cumsum(axis=0)])
        weights = -np.diff([1, *fractions[order], 0])
        return [(values + steps[k], weights[k]) for k in np.argsort(-weights) if weights[k]]

    def named(self, values: Iterable[Any]) -> dict[Any, Any]:
        return dict(zip(self.names, values, strict=True))

    @property
    def labels(self) -> list[str]:
        """Of the free ones."""
        return [str(self.names[at]) if self.by_name else f"params[{at}]" for at in self.free]

    def read_guess(self, guess: Any) -> Floats:
        """The point of a guess. A parameter that it leaves out is in the middle."""
        given = dict(guess) if isinstance(guess, Mapping) else self._in_order(guess)
        if unknown := [name for name in given if name not in self.names]:
            raise ValueError(f"guess has {unknown}, but bounds has {list(self.names)}")
        values = self.values(np.full(len(self.free), 0.5))
        for name, value in given.items():
            at = self.names.index(name)
            values[at] = finite_number(f"guess[{name!r}]", value)
            if not self.low[at] <= values[at] <= self.high[at]:
                raise ValueError(f"guess[{name!r}] is {value}, which is outside its bounds")
        return self.point_of(values)

    def _in_order(self, guess: Any) -> dict[Any, Any]:
        if np.shape(guess) != (len(self.names),):
            raise ValueError(f"guess must be a dict, or have {len(self.names)} numbers")
        return self.named(guess)


def read_box(bounds: Any) -> Box:
    if not isinstance(bounds, Iterable) or isinstance(bounds, str):
        raise TypeError(f"bounds must be a dict such as {{'mu': (0, 15)}}, not {bounds!r}")
    pairs = dict(bounds) if isinstance(bounds, Mapping) else dict(enumerate(bounds))
    for name, pair in pairs.items():
        if np.shape(pair) != (2,):
            raise ValueError(f"bounds[{name!r}] must be (low, high), not {pair!r}")
        allowed = "a finite number, however wide"
        low, high = (finite_number(f"each of bounds[{name!r}]", end, allowed) for end in pair)
        if low > high:
            raise ValueError(f"bounds[{name!r}] must be (low, high), not {pair!r}")
    lows, highs = np.array(list(pairs.values()), np.float64).reshape(-1, 2).T
    free = np.flatnonzero(lows < highs)
    if not 0 < len(free) <= MAX_SIMULATOR_PARAMS:
        raise ValueError(
            f"bounds must leave from 1 to {MAX_SIMULATOR_PARAMS} parameters free, not {len(free)}"
        )
    ends = np.array([lows[free], highs[free]])
    in_logs = (ends[0] > 0) & (ends[1] >= LOG_RATIO * ends[0])
    first, last = np.log(ends, out=ends, where=in_logs)
    by_name = isinstance(bounds, Mapping)
    return Box(tuple(pairs), by_name, lows, highs, free, in_logs, first, last - first)
