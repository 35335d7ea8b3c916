"""One step of the chain: a column's state, and then its number, given some earlier columns."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._backends import LOGITS, Backend
from ..._core import Floats, require, special, stored
from ..._data import ColumnType
from ..base import quadrature
from ..regression import Classifier, QuantileRegression, normalised
from ..splines import QuantileSplines
from ..summary import listed
from ..transforms.curve import Curve
from .calendar_effects import CalendarEffects
from .marginal import SCALES, Marginal, ParentFeatures

LEAK = 1e-6  # of the likelihood that is left to a row which breaks a relation
TRIES = 5000  # of rejection sampling for a time; a year's first day takes 365 on average


class Given(NamedTuple):
    """What a step knows of some rows."""

    backend: Backend
    inputs: Callable[[str], Floats]  # x and the parents' features, on one of the SCALES
    features: ParentFeatures
    repeats: int  # the rows for each row of those inputs
    y: Floats  # (columns, rows), as far as it is drawn
    bounds: Floats  # (2, 1): the column's own
    limits: Floats | None  # (2, rows): to which the relations truncate the column
    leak: float  # the chance that it lies outside those

    @property
    def rows(self) -> int:
        return self.y.shape[1]


@stored(
    "chain_step",
    "column marginal parents lookup classifier parent_scale regression calendar_effects",
)
@dataclass(frozen=True, eq=False)
class ChainStep:
    """With no classifier, lookup or regression, that part follows the marginal alone.

    A classifier's last class stands for all the rarer states too.
    """

    column: int
    marginal: Marginal
    parents: tuple[int, ...] = ()
    lookup: Floats | None = None  # its state for each state of its one parent
    classifier: Classifier | None = None
    parent_scale: str = SCALES[0]  # on which the regression sees the parents
    regression: QuantileRegression | None = None
    calendar_effects: CalendarEffects | None = None

    @property
    def models(self) -> list[Classifier | QuantileRegression]:
        return [part for part in (self.classifier, self.regression) if part]

    def draw(self, given: Given, levels: Floats, rng: np.random.Generator) -> Floats:
        """(rows,), from uniform levels (2, rows): for the state, and for the number."""
        marginal, effects = self.marginal, self.calendar_effects
        if len(marginal.shares) == 1 or self._is_independent(given):
            states = np.searchsorted(marginal.shares.cumsum()[:-1], levels[0])
        elif self.lookup is not None:
            states = self._looked_up(given)
        else:
            states = self._draw_states(self._chances(given), levels[0])
        y, rows = marginal.outcomes[states], np.flatnonzero(states == marginal.numeric)
        if marginal.numbers is None or not len(rows):
            return y
        splines, uniforms = self._numbers(given), levels[1, rows]
        low, high = self._levels_of_limits(splines, given)
        breaks = np.zeros(given.rows, bool)
        if given.leak:  # past the likelier limit
            breaks = (rng.random(given.rows) < given.leak) & (np.maximum(low, 1 - high) > LEAK)
            outside = np.where(low > 1 - high, [0 * low, low], [high, 1 + 0 * high])
            low, high = np.where(breaks, outside, [low, high])
        low, high = np.where(high - low < LEAK, [[0], [1]], [low, high])  # and then clipped
        for _ in range(TRIES):
            knots = splines.knots if splines.knots.shape[1] == 1 else splines.knots[:, rows]
            within = (low[rows] + (high[rows] - low[rows]) * uniforms).clip(1e-16, 1 - 1e-16)
            y[rows] = replace(splines, knots=knots).quantile(special.logit(within)[:, None])[:, 0]
            if effects:
                rows = rows[effects.at(y[rows]) < effects.greatest * rng.random(len(rows))]
            if not effects or not len(rows):
                break
            uniforms = rng.random(len(rows))
        numbers = y
        if given.limits is not None:
            numbers = marginal.numbers.column.restrict(
                np.where(breaks, y, y.clip(*self._limits(given)))
            )
        numbers = marginal.grid.snap(numbers) if marginal.grid else numbers
        return np.where(states == marginal.numeric, numbers, y)

    def logpdf(self, given: Given, y: Floats) -> Floats:
        marginal = self.marginal
        states = marginal.states(y)
        if self.lookup is not None:
            chances = 1.0 * (states == self._looked_up(given))
        elif self._is_independent(given):
            chances = marginal.shares[states]
        else:
            classes = self._classes[states]
            share = marginal.shares[states] / np.bincount(self._classes, marginal.shares)[classes]
            chances = self._chances(given)[classes, np.arange(given.rows)] * share
        logs, is_numeric = np.log(chances * (states >= 0)), states == marginal.numeric
        if marginal.numbers is not None:
            splines, y = self._numbers(given), np.nan_to_num(y)
            low, high = self._levels_of_limits(splines, given)
            density = splines.logpdf(y[:, None] if splines.knots.shape[1] > 1 else y[None]).ravel()
            density += np.log(self.calendar_effects.at(y)) if self.calendar_effects else 0
            if given.limits is not None:
                inside = y.clip(*widened(self._limits(given))) == y
                outside = np.log((given.leak / (1 - high + low).clip(LEAK)).clip(LEAK))
                density += np.where(
                    inside, math.log1p(-given.leak) - np.log((high - low).clip(LEAK)), outside
                )
            logs[is_numeric] += density[is_numeric]
        return logs

    def phrases(self, form: ColumnType, names: list[str]) -> list[str]:
        phrases = self.marginal.phrases(form)
        if self.calendar_effects:
            phrases.append(f"varies with the {listed(self.calendar_effects.cycles)}")
        verb = "drawn given" if self.lookup is None else "follows from"
        return phrases + [f"{verb} {listed(names[j] for j in self.parents)}"] * bool(self.parents)

    def suits(self, earlier: dict[int, Marginal]) -> bool:
        if not set(self.parents) <= earlier.keys():
            return False
        return self.lookup is None or self.lookup.shape == earlier[
            self.parents[0]
        ].shares.shape != (1,)

    @property
    def _classes(self) -> NDArray[np.intp]:
        states = np.arange(len(self.marginal.shares))
        return states.clip(max=len(self.classifier.factors) - 1) if self.classifier else states

    def _is_independent(self, given: Given) -> bool:
        """Whether the state is."""
        return self.lookup is None and self.classifier is None and given.limits is None

    def _looked_up(self, given: Given) -> NDArray[np.intp]:
        sources = given.features(self.parents[0], SCALES[0]).state
        assert self.lookup is not None
        assert sources is not None
        return np.append(self.lookup, 0)[sources.astype(np.intp)].astype(np.intp)

    def _chances(self, given: Given) -> Floats:
        """(classes, rows)"""
        marginal, classes = self.marginal, self._classes
        if self.classifier is None:
            chances: Floats = np.outer(np.bincount(classes, marginal.shares), np.ones(given.rows))
        else:
            chances = self.classifier.chances(given.backend, given.inputs(SCALES[0]))
            chances = chances.repeat(given.repeats, 1)
        if given.limits is not None and len(classes) == len(chances):
            ends = np.array([marginal.outcomes] * 2)
            if marginal.numeric >= 0:
                column = marginal.numbers and marginal.numbers.column
                ends[:, marginal.numeric] = (column.lower, column.upper) if column else np.nan
            least, most = widened(given.limits)
            chances *= np.where(
                (ends[1, :, None] < least) | (ends[0, :, None] > most), max(LEAK**2, given.leak), 1
            )
        return normalised(chances)

    def _draw_states(self, chances: Floats, levels: Floats) -> NDArray[np.intp]:
        passed, rarer = chances.cumsum(axis=0), self.marginal.shares[len(chances) - 1 :]
        within = (levels - (passed[-1] - chances[-1])) / chances[-1].clip(1e-300)
        later = np.searchsorted(rarer.cumsum()[:-1] / rarer.sum(), within)
        return np.asarray((passed[:-1] < levels).sum(axis=0) + later)

    def _numbers(self, given: Given) -> QuantileSplines:
        """The distribution within the numeric state: for each row, or one for them all."""
        assert self.marginal.numbers is not None
        if self.regression is None:
            to_scores = Curve(quadrature(400)[0], np.linspace(-6, 6, 801)[1::2])
            return QuantileSplines(LOGITS[:, None], self.marginal.numbers, to_scores)
        splines = self.regression.given(given.backend, given.inputs(self.parent_scale))
        return replace(splines, knots=splines.knots.repeat(given.repeats, 1))

    def _limits(self, given: Given) -> Floats:
        assert self.marginal.numbers is not None
        assert given.limits is not None
        grid, (least, most) = self.marginal.grid, widened(given.limits)
        if grid:
            return grid.point(np.array([np.ceil(grid.place(least)), np.floor(grid.place(most))]))
        is_whole = self.marginal.numbers.column.rounded
        return np.array([np.ceil(least), np.floor(most)]) if is_whole else given.limits

    def _levels_of_limits(self, splines: QuantileSplines, given: Given) -> Floats:
        if given.limits is None:
            return np.tile([[0.0], [1]], given.rows)
        least, most = self._limits(given)
        below = least - 1 if splines.transform.column.rounded else np.nextafter(least, -math.inf)
        ends = np.column_stack([below, most])
        if self.marginal.grid:
            ends = np.column_stack([least, most]) + self.marginal.grid.step * np.array([-0.5, 0.5])
        return (
            splines.cdf(ends if splines.knots.shape[1] > 1 else ends.reshape(1, -1))
            .reshape(-1, 2)
            .T
        )

    def _check_record(self) -> None:
        states = len(self.marginal.shares)
        require(self.lookup is None or np.isin(self.lookup, range(states)).all())
        require(not self.classifier or len(self.classifier.factors) <= states)
        require(self.parent_scale in SCALES)


def widened(limits: Floats) -> Floats:
    """By what rounding may have taken from them."""
    return np.asarray(limits + np.array([[-1e-12], [1e-12]]) * (1e-300 + np.abs(limits)))
