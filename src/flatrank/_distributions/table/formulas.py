"""Columns that, in all rows or in some, follow from earlier ones by a formula."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, require, stored
from ..._data import ColumnType
from ..regression import Classifier, QuantileRegression
from ..summary import listed, percent
from .calendar_effects import CYCLES, calendar_places
from .marginal import SCALES, Marginal
from .step import LEAK, ChainStep, Given, widened

DATE_PARTS = (*CYCLES, "year", "year and month")


@stored("formula", "terms slopes offset is_product step")
@dataclass(frozen=True, eq=False)
class Formula:
    """offset + slopes @ y[terms], or its exponential with y in logs; rounded to the step."""

    terms: tuple[int, ...]
    slopes: Floats
    offset: float
    is_product: bool
    step: float  # or 0

    def of(self, y: Floats) -> Floats:
        terms = y[list(self.terms)]
        with np.errstate(all="ignore"):
            if self.is_product:
                return np.asarray(
                    np.exp(self.offset) * (terms ** self.slopes[:, None]).prod(axis=0)
                )
            return np.asarray(self.offset + self.slopes @ terms)

    def holds(self, y: Floats, column: int) -> NDArray[np.bool_]:
        return np.abs(self.of(y) - y[column]) <= 0.501 * self.step + 1e-12 * np.abs(y[column])

    def phrase(self, names: list[str]) -> str:
        terms = listed(names[j] for j in self.terms)
        if self.is_product:
            return f"is a product of {terms}"
        is_copy = self.slopes.tolist() == [1] and not self.offset
        return f"equals {terms}" if is_copy else f"is linear in {terms}"

    def _check_record(self) -> None:
        require(self.slopes.shape == (len(self.terms),), math.isfinite(self.offset + self.step))


@stored("bins", "source date_part tick cuts values")
@dataclass(frozen=True, eq=False)
class Bins:
    """A value for each interval of a number, or of one of a time's DATE_PARTS."""

    source: int
    part: str  # or ""
    tick: float
    cuts: Floats
    values: Floats

    @property
    def terms(self) -> tuple[int, ...]:
        return (self.source,)

    def of(self, y: Floats) -> Floats:
        keys = y[self.source]
        keys = date_part(np.nan_to_num(keys) * self.tick, self.part) if self.part else keys
        return np.where(np.isnan(y[self.source]), np.nan, self.values[self.cuts.searchsorted(keys)])

    def holds(self, y: Floats, column: int) -> NDArray[np.bool_]:
        return np.asarray(self.of(y) == y[column])

    def phrase(self, names: list[str]) -> str:
        return f"follows from {f'the {self.part} of ' * bool(self.part)}{names[self.source]}"

    def _check_record(self) -> None:
        require(self.cuts.ndim == 1, self.values.shape == (len(self.cuts) + 1,))
        require(self.part in ("", *DATE_PARTS), self.tick > 0)


def date_part(seconds: Floats, part: str) -> Floats:
    days = (seconds.clip(-1e15, 1e15) // 86400).astype(np.int64).view("M8[D]")
    if part.startswith("year"):
        return days.astype("M8[Y]" if part == "year" else "M8[M]").astype(np.float64)
    if part == "day of the month":
        return (days - days.astype("M8[M]")).astype(np.float64)
    return calendar_places(seconds)[DATE_PARTS.index(part)].astype(np.float64)


@stored("derived_step", "marginal parents formula share classifier otherwise")
@dataclass(frozen=True, eq=False)
class DerivedStep:
    """A hurdle whose point mass is the formula's value. The other rows follow `otherwise`."""

    marginal: Marginal  # of all the rows, as later columns see them
    parents: tuple[int, ...]  # of the classifier, and of any model in `otherwise`
    formula: Formula | Bins
    share: float  # of the rows in which it holds, where its terms are not missing
    classifier: Classifier | None
    otherwise: ChainStep

    @property
    def column(self) -> int:
        return self.otherwise.column

    @property
    def models(self) -> list[Classifier | QuantileRegression]:
        return [*filter(None, [self.classifier]), *self.otherwise.models]

    def draw(self, given: Given, levels: Floats, rng: np.random.Generator) -> Floats:
        values, chances = self._values_and_chances(given)
        holds = levels[0] < chances
        if holds.all():
            return values
        left = ((levels[0] - chances) / (1 - chances).clip(LEAK)).clip(0, 1)
        return np.where(holds, values, self.otherwise.draw(given, np.array([left, levels[1]]), rng))

    def logpdf(self, given: Given, y: Floats) -> Floats:
        chances = self._values_and_chances(given)[1]
        others = np.log((1 - chances).clip(LEAK)) + self.otherwise.logpdf(given, y)
        holds = self.formula.holds(given.y, self.column) & (chances > 0)
        return np.where(holds, np.log(chances), others)

    def phrases(self, form: ColumnType, names: list[str]) -> list[str]:
        often = f" in {percent(self.share)} of rows" * (self.share < 1)
        return [*self.marginal.phrases(form), self.formula.phrase(names) + often]

    def suits(self, earlier: dict[int, Marginal]) -> bool:
        return {*self.parents, *self.formula.terms} <= earlier.keys() and self.otherwise.suits(
            earlier
        )

    def _values_and_chances(self, given: Given) -> tuple[Floats, Floats]:
        """The chance is 0 where the formula has no value that the column may take."""
        values, chances = self.formula.of(given.y), np.full(given.rows, self.share)
        if self.classifier:
            chances = self.classifier.chances(given.backend, given.inputs(SCALES[0]))[1]
            chances = chances.repeat(given.repeats)
        least, most = widened(given.bounds)
        is_allowed = np.isfinite(values) & (values >= least) & (values <= most)
        if isinstance(self.formula, Formula) and self.formula.step:
            values = self.marginal.grid.snap(values) if self.marginal.grid else np.rint(values)
        return values, chances * is_allowed

    def _check_record(self) -> None:
        require(0 < self.share <= 1, not self.classifier or len(self.classifier.factors) == 2)
