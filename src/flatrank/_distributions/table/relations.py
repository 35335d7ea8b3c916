"""What holds exactly in every row: sums of columns, and linear inequalities."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, checked_array, require, stored
from ..grid import Grid
from ..transforms.column import restrict


@stored("sum", "column terms slopes offset rounded")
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


@stored("relations", "sums rules floors exceptions bounds")
@dataclass(frozen=True, eq=False)
class Relations:
    """The sums, and rules @ y >= floors, which keep columns in order and sums in their bounds."""

    sums: tuple[Sum, ...]
    rules: Floats  # (rules, d), with 0 for a column that is a sum
    floors: Floats
    exceptions: Floats  # the share of rows that break each rule
    bounds: tuple[tuple[float, float], ...]

    def truncation(self, column: int, y: Floats, drawn: NDArray[np.bool_]) -> Floats | None:
        """(2, rows): the least and the most that it can be, whatever is still to be drawn."""
        involved = np.flatnonzero(self.rules[:, column])
        if not len(involved):
            return None
        limits = np.tile([[-math.inf], [math.inf]], y.shape[1])
        for rule, floor in zip(self.rules[involved], self.floors[involved], strict=True):
            known, later = np.flatnonzero(rule * drawn), np.flatnonzero(rule * ~drawn)
            best = sum(rule[k] * self.bounds[k][int(rule[k] > 0)] for k in later if k != column)
            limit = (floor - best - rule[known] @ y[known]) / rule[column]
            side, keep = (0, np.fmax) if rule[column] > 0 else (1, np.fmin)  # NaN sets no limit
            limits[side] = keep(limits[side], limit)
        return limits

    def leak(self, column: int, drawn: NDArray[np.bool_]) -> float:
        """The chance that it breaks a rule of which it is the last column to be drawn."""
        is_last = (self.rules[:, column] != 0) & (
            np.count_nonzero(self.rules * ~drawn, axis=1) == 1
        )
        return float(self.exceptions[is_last].max(initial=0))

    def complete(self, y: Floats, grids: list[Grid | None]) -> None:
        """Fills in the sums, where they are not missing."""
        for total in self.sums:
            values = restrict(total.of(y), *self.bounds[total.column], total.rounded)
            values = grid.snap(values) if (grid := grids[total.column]) else values
            y[total.column] = np.where(np.isnan(y[total.column]), np.nan, values)

    def phrases(self, column: int, names: list[str], ticks: Floats) -> list[str]:
        """`ticks` are the seconds in a unit of each column that holds times or durations."""
        phrases = []
        for total in (total for total in self.sums if total.column == column):
            slopes = total.slopes * ticks[column] / ticks[list(total.terms)]
            terms = [f"{a:g} {names[j]}" for a, j in zip(slopes, total.terms, strict=True)]
            terms = [re.sub(r"^(-?)1 ", r"\1", term) for term in terms]
            terms += [f"{total.offset * ticks[column]:g}"] * (abs(total.offset) > 1e-9)
            signed = (f"- {term[1:]}" if term[0] == "-" else f"+ {term}" for term in terms[1:])
            phrases.append(" ".join(["equals", terms[0], *signed]))
        for rule, floor, share in zip(
            self.rules / ticks, self.floors, self.exceptions, strict=True
        ):
            is_order = np.count_nonzero(rule) == 2 and math.isclose(rule[column], -rule.min())
            if is_order and rule[column] > 0 <= floor:
                verb = ("seldom " if share else "never ") + "at or " * bool(floor) + "below"
                phrases.append(f"{verb} {names[rule.argmin()]}")
        return phrases

    def _check_record(self) -> None:
        columns = range(len(self.bounds))
        require(self.floors.ndim == 1, self.rules.shape == (len(self.floors), len(columns)))
        require((np.abs(checked_array(self.exceptions, len(self.floors)) - 0.1) <= 0.1).all())
        require(all(low < high for low, high in self.bounds))
        for total in self.sums:
            require({total.column, *total.terms} <= set(columns), math.isfinite(total.offset))
            require(total.slopes.shape == (len(total.terms),))
