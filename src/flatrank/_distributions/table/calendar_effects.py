"""How much likelier a time is for its hour, its day of the month, its month and its weekday."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, require, stored

CYCLES = {"hour": 24, "day of the month": 31, "month": 12, "weekday": 7}


@stored("calendar_effects", "tick factors")
@dataclass(frozen=True, eq=False)
class CalendarEffects:
    """A smooth density of times knows no weekends. These factors on it have a mean of 1."""

    tick: float  # seconds
    factors: tuple[Floats, ...]  # for each of the CYCLES

    @property
    def greatest(self) -> float:
        return float(np.prod([factors.max() for factors in self.factors]))

    @property
    def cycles(self) -> list[str]:
        """Those that have an effect."""
        return [name for name, factors in zip(CYCLES, self.factors, strict=True) if np.ptp(factors)]

    def at(self, ticks: Floats) -> Floats:
        pairs = zip(self.factors, calendar_places(ticks * self.tick), strict=True)
        return np.asarray(np.prod([factors[places] for factors, places in pairs], axis=0))

    def _check_record(self) -> None:
        require([factors.shape for factors in self.factors] == [(n,) for n in CYCLES.values()])
        require(all(factors.min() >= 0 < factors.max() for factors in self.factors))
        require(0 < self.tick < math.inf)


def calendar_places(seconds: Floats) -> list[NDArray[np.intp]]:
    """In each of the CYCLES. The months' last days share a place."""
    hours = (seconds.clip(-1e15, 1e15) // 3600).astype(np.int64)
    days = (hours // 24).view("M8[D]")
    months = days.astype("M8[M]")
    of_month = np.where((days + 1).astype(months.dtype) > months, 30, (days - months).astype(int))
    return [hours % 24, of_month, months.astype(int) % 12, hours // 24 % 7]
