"""Finding what holds exactly in every row: sums, orders, and columns that another one decides."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..._core import Floats, Indices, is_whole, robust_scale
from ..._data import ColumnType
from ..._distributions.table.marginal import Marginal
from ..._distributions.table.relations import Relations, Sum
from ..transforms.whitening import affine_relations

EVIDENCE = 15.0  # against a relation's holding by chance, as minus the log of that chance
EXCEPTIONS = 0.02  # the share of rows that may break an order
COMMON_GAP = 5  # rows
FIRST_ROWS = 100  # on which nearly all pairs of columns are cleared


def find_relations(
    y: Floats,
    marginals: Sequence[Marginal],
    forms: Sequence[ColumnType],
    bounds: Sequence[tuple[float, float]],
    rounded: Sequence[bool],
    rng: np.random.Generator,
) -> Relations:
    varied = np.flatnonzero(np.fmin.reduce(y, 1) < np.fmax.reduce(y, 1))
    numeric = [j for j in varied.tolist() if forms[j].kind != "label"]
    sums = _find_sums(y, numeric, marginals, rounded, rng)
    rules: list[tuple[Floats, float, float]] = []

    def add(coefficients: dict[int, float], floor: float, exceptions: float = 0.0) -> None:
        """In terms of the columns that are no sums, unless their bounds imply it."""
        rule = np.zeros(len(y))
        rule[list(coefficients)] = list(coefficients.values())
        for total in sums:
            rule[list(total.terms)] += rule[total.column] * total.slopes
            floor, rule[total.column] = floor - rule[total.column] * total.offset, 0
        rule[np.abs(rule) < 1e-9 * min(map(abs, coefficients.values()))] = 0
        worst = sum(rule[k] * bounds[k][int(rule[k] < 0)] for k in np.flatnonzero(rule).tolist())
        if worst < floor - 1e-9 * abs(floor):
            rules.append((rule, floor, exceptions))

    for column in (total.column for total in sums):
        lower, upper = bounds[column]
        if marginals[column].numeric < 0:  # it has only the values that were seen
            lower, upper = np.nanmin(y[column]), np.nanmax(y[column])
        add({column: 1}, lower)
        add({column: -1}, -upper)
    for kind in {forms[j].kind for j in numeric}:
        alike = [j for j in numeric if forms[j].kind == kind]
        ticks = np.array([forms[j].tick for j in alike])
        for low, high, exceptions in _find_orders(y[alike] * ticks[:, None]):
            gap = _least_gap(y[alike[high]] * ticks[high] - y[alike[low]] * ticks[low])
            add({alike[high]: ticks[high], alike[low]: -ticks[low]}, gap, exceptions)
    rules.sort(key=lambda pair: (np.flatnonzero(pair[0]).tolist(), pair[1]))
    table = np.reshape([rule for rule, *_ in rules], (-1, len(y)))
    floors, shares = (np.array([rule[k] for rule in rules], float) for k in (1, 2))
    return Relations(sums, table, floors, shares, tuple(bounds))


def _find_sums(
    y: Floats,
    numeric: list[int],
    marginals: Sequence[Marginal],
    rounded: Sequence[bool],
    rng: np.random.Generator,
) -> tuple[Sum, ...]:
    """The derived column is the one missing most, then with least point mass, then the widest."""
    missing = np.isnan(y)

    def precedence(j: int) -> tuple[float, ...]:
        present, marginal = y[j, ~missing[j]], marginals[j]
        masses = (
            1 - marginal.shares[[s for s in (marginal.missing, marginal.numeric) if s >= 0]].sum()
        )
        return missing[j].sum(), -round(masses, 2), not rounded[j], robust_scale(np, present[None])

    numeric = sorted(numeric, key=precedence)
    complete = ~np.logical_or.accumulate(missing[numeric])
    enough = complete.sum(axis=1) >= np.minimum(y.shape[1], 30 + np.arange(len(numeric)))
    if len(numeric := numeric[: np.count_nonzero(enough)]) < 2:
        return ()
    whole = y[numeric][:, complete[len(numeric) - 1]]
    free, table, _ = affine_relations(whole, rng)
    spreads, sums = np.array([robust_scale(np, row[None]) for row in whole]), []
    for place in sorted(set(range(len(numeric))) - set(free)):
        used = np.flatnonzero(np.abs(table[place]) * spreads[list(free)] > 1e-6 * spreads[place])
        terms, column, slopes = np.take(free, used), numeric[place], table[place, used]
        slopes = np.where(abs(slopes - slopes.round()) < 1e-6 * abs(slopes), slopes.round(), slopes)
        offset = float(np.median(whole[place] - slopes @ whole[terms]))
        total = Sum(column, tuple(numeric[k] for k in terms), slopes, offset, rounded[column])
        if len(used) and total.holds(y).all():
            sums.append(total)
    return tuple(sums)


def _find_orders(y: Floats) -> list[tuple[int, int, float]]:
    """Pairs (low, high) that are in order far beyond chance, and the share of rows that are not."""
    first, ordered = y[:, :: 1 + y.shape[1] // FIRST_ROWS], np.zeros((len(y), len(y)), bool)
    shares = np.zeros(ordered.shape)
    for low, column in enumerate(y):
        others = np.flatnonzero((first < first[low]).mean(axis=1) <= 5 * EXCEPTIONS)
        passed = np.sort(column[~np.isnan(column)])
        for high in others[others != low]:
            both = y[high, ~np.isnan(y[high] + column)]
            broken = np.count_nonzero(y[high] < column)
            if broken <= EXCEPTIONS * len(both):
                expected = (1 - np.searchsorted(passed, both, "right") / len(passed)).sum()
                ordered[low, high] = expected > EVIDENCE + 10 * broken
                shares[low, high] = broken / max(1, len(both))
    ordered &= ~ordered.T | (shares < shares.T)  # a near copy is in order both ways
    exact = ordered & (shares == 0)
    implied = exact.astype(np.float32) @ (exact & ~np.isnan(y).any(axis=1, keepdims=True)) > 0
    return [(j, k, shares[j, k]) for j, k in np.argwhere(ordered & ~implied).tolist()]


def _least_gap(gaps: Floats) -> float:
    """Of two columns in order, if many rows have it, as stays of one night do.

    Otherwise it is only enough to keep whole numbers from tying, if none did.
    """
    gaps = gaps[gaps >= 0]
    if np.count_nonzero(gaps <= gaps.min() * (1 + 1e-6)) >= COMMON_GAP:
        return float(gaps.min())
    return 0.5 if gaps.min() and is_whole(gaps) else 0.0


def find_lookup(states: Indices, shares: Floats, source: Indices) -> Floats | None:
    """The state for each of the source's, if that is a functional dependency and no chance."""
    table = np.zeros(source.max() + 1, np.intp)
    table[source] = states
    surprise = -math.log(shares @ shares)  # that two rows agree
    holds = (len(states) - len(table)) * surprise > EVIDENCE and (table[source] == states).all()
    return table.astype(np.float64) if holds else None
