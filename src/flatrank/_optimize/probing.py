"""Finite steps along each parameter, which show its units and whether a point is a minimum."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from .._core import Floats

MOST_PROBED = 64  # parameters
CHANGE = 0.25  # of the value, for a step of one unit
TRIES = 14


class Probe(NamedTuple):
    units: Floats
    lowest: float  # of the values seen
    move: Floats  # that led there, along one parameter


def probe(
    value: Callable[[Floats], float], sizes: Floats, level: float, indices: Iterable[int]
) -> Probe:
    """For each parameter, a step that changes `level` by about CHANGE of it; else its size.

    value(move) is the value after a move, and `level` that before.
    """
    units, best = sizes.astype(float), (level, np.zeros(len(sizes)))

    def change(index: int, step: float) -> float:
        nonlocal best
        largest = 0.0
        for signed in (step, -step):
            found = value(move := signed * (np.arange(len(sizes)) == index))
            best = (found, move) if found < best[0] else best
            largest = max(largest, abs(found - level))
        return largest / (CHANGE * abs(level) or 1)

    for index in indices:
        step, too_short, too_long = 0.1 * units[index], 0.0, math.inf
        for _ in range(TRIES):
            found = change(index, step)
            too_short, too_long = (step, too_long) if found < 1 else (too_short, step)
            if 0.3 < found < 3 or too_long < 3 * too_short:
                units[index] = step if found < 3 else too_short
                change(index, step / 4), change(index, step / 16)  # for a lower point nearby
                break
            step *= float(np.clip(max(found, 1e-9) ** -0.7, 1e-2, 1e2 if found < 1e-4 else 8))
            if not too_short < step < too_long:
                step = math.sqrt(too_short * too_long)
    return Probe(units, *best)
