"""How much likelier a time is for its hour, its day of the month, its month and its weekday."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, Record, checked_array, positive_number, require
from ..._transforms import Scores

BINS = (24, 31, 12, 7)
EXPECTED_DRAWS = 20_000


@dataclass(frozen=True, eq=False)
class Rhythm:
    """A smooth law of times knows no weekends. These factors on it have a mean of 1."""

    tick: float  # seconds
    factors: tuple[Floats, ...]  # for each of BINS

    @property
    def most(self) -> float:
        return float(np.prod([own.max() for own in self.factors]))

    def at(self, ticks: Floats) -> Floats:
        pairs = zip(self.factors, _bins(ticks * self.tick), strict=True)
        return np.asarray(np.prod([own[bins] for own, bins in pairs], axis=0))

    @classmethod
    def from_record(cls, record: Record) -> Rhythm:
        pairs = zip(record["factors"], BINS, strict=True)
        factors = tuple(checked_array(own, size) for own, size in pairs)
        require(all(own.min() >= 0 and own.max() > 0 for own in factors))
        return cls(positive_number("tick", record["tick"]), factors)


def fit_rhythm(
    ticks: Floats, weights: Floats, tick: float, rest: Scores, rng: np.random.Generator
) -> Rhythm | None:
    """Each set of factors is kept only if the data are far from the smooth law without it."""
    from scipy.special import chdtrc

    smooth, factors = _bins(rest.decode(rng.standard_normal(EXPECTED_DRAWS)) * tick), []
    rows, so_far = weights.sum() ** 2 / (weights @ weights), np.ones(EXPECTED_DRAWS)
    for size, seen, drawn in zip(BINS, _bins(ticks * tick), smooth, strict=True):
        found, expected = np.bincount(seen, weights, size), np.bincount(drawn, so_far, size) + 0.5
        found, expected = found / found.sum(), expected / expected.sum()
        misfit = ((found - expected) ** 2 / expected).sum() / (1 / rows + 1 / EXPECTED_DRAWS)
        factors.append(found / expected if chdtrc(size - 1, misfit) < 1e-4 else np.ones(size))
        so_far *= factors[-1][drawn]
    return Rhythm(tick, tuple(factors)) if any(np.ptp(own) for own in factors) else None


def _bins(seconds: Floats) -> list[NDArray[np.intp]]:
    hours = (seconds.clip(-1e15, 1e15) // 3600).astype(np.int64)
    days = (hours // 24).view("M8[D]")
    months = days.astype("M8[M]")
    of_month = np.where((days + 1).astype(months.dtype) > months, 30, (days - months).astype(int))
    return [hours % 24, of_month, months.astype(int) % 12, hours // 24 % 7]  # last days share a bin
