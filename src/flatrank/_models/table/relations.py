"""What holds exactly in every row: sums, orders, and columns that another one decides."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, Record, checked_array, flag, require, robust_scale, whole_number
from ..._data import Form
from ..._transforms import affine_relations, restrict
from .margin import Margin

EVIDENCE = 15.0  # against a relation's holding by chance, as minus the log of that chance
FIRST_ROWS = 100  # on which nearly all pairs of columns are cleared


@dataclass(frozen=True, eq=False)
class Sum:
    """A column that is offset + slopes @ y[terms]."""

    column: int
    terms: tuple[int, ...]
    slopes: Floats
    offset: float
    rounded: bool

    def of(self, y: Floats) -> Floats:
        return np.asarray(self.offset + self.slopes @ y[list(self.terms)])

    def holds(self, y: Floats) -> NDArray[np.bool_]:
        sizes = np.abs(self.slopes) @ np.abs(y[list(self.terms)]) + abs(self.offset)
        return np.isnan(y[self.column]) | (np.abs(self.of(y) - y[self.column]) <= 1e-4 * sizes)

    @classmethod
    def from_record(cls, record: Record, columns: int) -> Sum:
        column, *terms = (
            whole_number("a column", own, 0, columns - 1)
            for own in (record["column"], *record["terms"])
        )
        slopes = checked_array(record["slopes"], len(terms))
        return cls(
            column,
            tuple(terms),
            slopes,
            float(record["offset"]),
            flag("rounded", record["rounded"]),
        )


@dataclass(frozen=True, eq=False)
class Relations:
    """The sums, and rules @ y >= floors, which keep orders and the sums' own bounds."""

    sums: tuple[Sum, ...]
    rules: Floats  # (rules, d), with 0 for a column that is a sum
    floors: Floats
    bounds: tuple[tuple[float, float], ...]

    def room(self, column: int, y: Floats, drawn: NDArray[np.bool_]) -> Floats | None:
        """(2, rows): the least and the most that it can be, whatever is still to be drawn."""
        own = np.flatnonzero(self.rules[:, column])
        if not len(own):
            return None
        room = np.tile([[-math.inf], [math.inf]], y.shape[1])
        for rule, floor in zip(self.rules[own], self.floors[own], strict=True):
            known, later = np.flatnonzero(rule * drawn), np.flatnonzero(rule * ~drawn)
            best = sum(rule[k] * self.bounds[k][int(rule[k] > 0)] for k in later if k != column)
            limit = (floor - best - rule[known] @ y[known]) / rule[column]
            side, keep = (0, np.fmax) if rule[column] > 0 else (1, np.fmin)  # a gap sets no limit
            room[side] = keep(room[side], limit)
        return room

    def complete(self, y: Floats) -> None:
        """Fills in the sums, but for their gaps."""
        for own in self.sums:
            total = restrict(own.of(y), *self.bounds[own.column], own.rounded)
            y[own.column] = np.where(np.isnan(y[own.column]), np.nan, total)

    @classmethod
    def from_record(cls, record: Record, columns: int) -> Relations:
        sums = tuple(Sum.from_record(own, columns) for own in record["sums"])
        count = len(record["floors"])
        rules = checked_array(record["rules"], count, columns)
        floors = checked_array(record["floors"], count)
        bounds = tuple((float(low), float(high)) for low, high in record["bounds"])
        require(len(bounds) == columns and all(low < high for low, high in bounds))
        return cls(sums, rules, floors, bounds)


def find_relations(
    y: Floats,
    margins: Sequence[Margin],
    forms: Sequence[Form],
    bounds: Sequence[tuple[float, float]],
    rounded: Sequence[bool],
    rng: np.random.Generator,
) -> Relations:
    varied = np.flatnonzero(np.fmin.reduce(y, 1) < np.fmax.reduce(y, 1))
    numbers = [j for j in varied.tolist() if forms[j].kind != "label"]
    sums = _find_sums(y, numbers, margins, rounded, rng)
    rules: list[tuple[Floats, float]] = []

    def add(coefficients: dict[int, float], floor: float) -> None:
        rule = np.zeros(len(y))
        rule[list(coefficients)] = list(coefficients.values())
        for own in sums:
            rule[list(own.terms)] += rule[own.column] * own.slopes
            floor, rule[own.column] = floor - rule[own.column] * own.offset, 0
        rule[np.abs(rule) < 1e-9 * min(map(abs, coefficients.values()))] = 0
        worst = sum(rule[k] * bounds[k][int(rule[k] < 0)] for k in np.flatnonzero(rule).tolist())
        if worst < floor - 1e-9 * abs(floor):
            rules.append((rule, floor))

    for own in sums:
        lower, upper = bounds[own.column]
        if margins[own.column].other < 0:  # it has only the values that were seen
            lower, upper = np.nanmin(y[own.column]), np.nanmax(y[own.column])
        add({own.column: 1}, lower)
        add({own.column: -1}, -upper)
    for kind in {forms[j].kind for j in numbers}:
        alike = [j for j in numbers if forms[j].kind == kind]
        ticks = np.array([forms[j].tick for j in alike])
        for low, high in _find_orders(y[alike] * ticks[:, None]):
            add({alike[high]: ticks[high], alike[low]: -ticks[low]}, 0)
    rules.sort(key=lambda pair: (np.flatnonzero(pair[0]).tolist(), pair[1]))
    table = np.reshape([rule for rule, _ in rules], (-1, len(y)))
    return Relations(sums, table, np.array([floor for _, floor in rules], float), tuple(bounds))


def _find_sums(
    y: Floats,
    numbers: list[int],
    margins: Sequence[Margin],
    rounded: Sequence[bool],
    rng: np.random.Generator,
) -> tuple[Sum, ...]:
    """Of related columns, the smoothest follows from the others, or else the widest."""
    gaps = np.isnan(y)

    def precedence(j: int) -> tuple[float, ...]:
        present, margin = y[j, ~gaps[j]], margins[j]
        masses = 1 - margin.shares[[s for s in (margin.gap, margin.other) if s >= 0]].sum()
        return gaps[j].sum(), -round(masses, 2), not rounded[j], robust_scale(np, present[None])

    numbers = sorted(numbers, key=precedence)
    complete = ~np.logical_or.accumulate(gaps[numbers])
    enough = complete.sum(axis=1) >= np.minimum(y.shape[1], 30 + np.arange(len(numbers)))
    if len(numbers := numbers[: np.count_nonzero(enough)]) < 2:
        return ()
    whole = y[numbers][:, complete[len(numbers) - 1]]
    free, slopes, _ = affine_relations(whole, rng)
    spreads, sums = np.array([robust_scale(np, row[None]) for row in whole]), []
    for place in sorted(set(range(len(numbers))) - set(free)):
        used = np.flatnonzero(np.abs(slopes[place]) * spreads[list(free)] > 1e-6 * spreads[place])
        terms, column = np.take(free, used), numbers[place]
        own = slopes[place, used]
        own = np.where(np.abs(own - own.round()) < 1e-6 * np.abs(own), own.round(), own)
        offset = float(np.median(whole[place] - own @ whole[terms]))
        found = Sum(column, tuple(numbers[k] for k in terms), own, offset, rounded[column])
        if len(used) and found.holds(y).all():
            sums.append(found)
    return tuple(sums)


def _find_orders(y: Floats) -> list[tuple[int, int]]:
    """Pairs (low, high) that are in order in every row, and would not be if independent."""
    first, ordered = y[:, :FIRST_ROWS], np.zeros((len(y), len(y)), bool)
    for low, own in enumerate(y):
        others = np.flatnonzero(~(first < first[low]).any(axis=1))
        others = others[~(y[others] < own).any(axis=1)]
        passed = np.sort(own[~np.isnan(own)])
        for high in others[others != low]:
            both = y[high, ~np.isnan(y[high] + own)]
            expected = (1 - np.searchsorted(passed, both, "right") / len(passed)).sum()
            ordered[low, high] = expected > EVIDENCE
    implied = ordered.astype(np.float32) @ (ordered & ~np.isnan(y).any(axis=1, keepdims=True)) > 0
    return [(low, high) for low, high in np.argwhere(ordered & ~implied).tolist()]


def find_lookup(
    states: NDArray[np.intp], shares: Floats, sources: Sequence[NDArray[np.intp]]
) -> tuple[int, Floats] | None:
    """Which of the sources' states decides the states, and the state for each of its own."""
    surprise = -math.log(shares @ shares)  # that two rows agree
    for index, source in enumerate(sources):
        table = np.zeros(source.max() + 1, np.intp)
        table[source] = states
        if (len(states) - len(table)) * surprise > EVIDENCE and (table[source] == states).all():
            return index, table.astype(np.float64)
    return None
