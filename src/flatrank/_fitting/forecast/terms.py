"""The terms that an effect may be made of."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._core import Floats
from ..._distributions.forecast.effects import CALENDAR_EVENTS, calendar_codes, delayed
from ..._distributions.forecast.outliers import OutlierFilter
from .selection import robust_size

OUTLIERS = OutlierFilter(recurring=3, ratio=4.0, least_values=20, beside=8)
MOST_LEVELS = 64  # of a category, the commonest, that may have an effect
BENDS = (0.25, 0.5, 0.75)  # the quantiles at which a number's effect may bend
DAY_REACH, DAY_EVIDENCE = 3.0, 15.0  # a day's score is cut off there; a term needs that squared t
MOST_EVENTS = 64


class Term(NamedTuple):
    """Its fields are as `Effect`'s. It is an indicator of the knot, or flat below it."""

    source: int | str
    lag: int
    shape: str
    knot: float
    origin: float = 0.0  # of a line, which is in units of its input's range
    unit: float = 1.0

    def __call__(self, x: Floats) -> Floats:
        x = delayed(x, self.lag)
        if self.shape == "levels":
            return np.asarray((x == self.knot) + 0 * x)
        return (
            np.log(x)
            if self.shape == "log"
            else (np.maximum(x, self.knot) - self.origin) / self.unit
        )


def input_terms(known: Floats, sizes: tuple[int, ...]) -> tuple[list[Term], list[Term]]:
    """Each input as it is; and bent, or in logs."""
    plain, bent = [], []
    for j, (row, size) in enumerate(zip(known, sizes, strict=True)):
        values = np.unique(seen := row[~np.isnan(row)])
        if size:
            plain += [Term(j, 0, "levels", level) for level in values[:MOST_LEVELS].tolist()]
        elif len(values) > 1:
            plain.append(line := Term(j, 0, "line", -np.inf, values[0], values[-1] - values[0]))
            knots = np.unique(np.quantile(seen, BENDS, method="nearest"))
            inner = knots[(knots > values[0]) & (knots < values[-1])]
            bent += [line._replace(knot=knot) for knot in inner.tolist()]
            if 0 < 1.1 * values[0] < values[-1] and len(values) > 2:
                bent.append(Term(j, 0, "log", -np.inf))
    return plain, bent


def calendar_terms(days: list[Floats], scores: list[Floats]) -> list[Term]:
    """The calendar's events at which the series' standardised residuals stand out.

    Each date is one observation, however many values share it, and none can count for much.
    """
    every, score = np.concatenate(days), np.concatenate(scores)
    if np.isnan(every).any() or not score.any():
        return []
    dates, places = np.unique(every[score != 0], return_inverse=True)
    totals = np.bincount(places, score[score != 0].clip(-10, 10)) / np.sqrt(np.bincount(places))
    totals, found = (totals / (robust_size(totals) or 1)).clip(-DAY_REACH, DAY_REACH), []
    for event in CALENDAR_EVENTS:
        codes = calendar_codes(event, dates).astype(np.intp)
        gains = np.bincount(codes, totals) ** 2 / np.bincount(codes).clip(1)
        chosen = 1 + np.flatnonzero(gains[1:] > DAY_EVIDENCE)
        found += [(gains[code], Term(event, 0, "levels", float(code))) for code in chosen]
    return [term for _, term in sorted(found, key=lambda pair: -pair[0])[:MOST_EVENTS]]


def without_outliers(levels: Floats, known: Floats) -> Floats:
    """Without those that come with no rare change in an input."""
    changes = np.nan_to_num(np.abs(np.diff(known, prepend=known[:, :1], append=known[:, -1:])))
    rank = min(2 * OUTLIERS.recurring + 1, changes.shape[1])
    is_rare = (changes > OUTLIERS.ratio * np.sort(changes)[:, [-rank]]).any(axis=0)
    return OUTLIERS.clean(levels, np.zeros(2), is_rare[1:] | is_rare[:-1])[0]
