"""A column on its own: some states, of which one may stand for all the other numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, require, stored
from ..._data import ColumnType
from ..grid import Grid
from ..summary import atom_phrases, percent
from ..transforms.column import NormalScores

SCALES = ("scores", "plain", "logs", "t")  # on which a regression may see its parents' numbers


class ColumnFeatures(NamedTuple):
    """What later columns see of one. Either is None if it does not vary."""

    state: Floats | None
    number: Floats | None


ParentFeatures: TypeAlias = Callable[[int, str], ColumnFeatures]  # of a column, on a scale


@stored("marginal", "values shares missing numeric numbers farthest_score grid")
@dataclass(frozen=True, eq=False)
class Marginal:
    """The states, commonest first, are labels, a few numbers or point masses at the two ends, a
    missing value, and a numeric state for all the other numbers.
    """

    values: Floats  # 0 for the missing state and the numeric one
    shares: Floats
    missing: int  # which state that is, or -1
    numeric: int  # likewise
    numbers: NormalScores | None  # their distribution; none if a sum gives them
    farthest_score: float
    grid: Grid | None = None

    @cached_property
    def outcomes(self) -> Floats:
        return np.where(np.arange(len(self.values)) == self.missing, np.nan, self.values)

    @property
    def sizes(self) -> tuple[int, ...]:
        """Of its `features`, as `Schema` has them."""
        return (len(self.values),) * (len(self.values) > 1) + (0,) * (self.numbers is not None)

    def states(self, y: Floats) -> NDArray[np.intp]:
        """Each value's; -1 for what cannot be."""
        plain, states = self._plain_states, np.full(len(y), self.numeric)
        if len(plain):
            plain = plain[self.values[plain].argsort()]
            nearest = plain[np.searchsorted(self.values[plain], y).clip(max=len(plain) - 1)]
            states = np.where(self.values[nearest] == y, nearest, states)
        return np.where(np.isnan(y), self.missing, states)

    def features(self, y: Floats, scale: str) -> ColumnFeatures:
        states, count = self.states(y), len(self.values)
        state = np.where(states < 0, float(count), states) if count > 1 else None
        if self.numbers is None:
            return ColumnFeatures(state, None)
        column = self.numbers.column
        if scale in ("scores", "t"):
            y = self._scores(self.numbers, np.nan_to_num(y))
            y = t_scores(y) if scale == "t" else y
        elif scale == "logs" and column.lower >= 0:
            least = self.numbers.decode(np.array([-3.5]))[0]
            y = np.log(np.maximum(y, max(least, 1e-300)) + (column.rounded and column.lower == 0))
        return ColumnFeatures(state, np.where(states == self.numeric, y, np.nan))

    def phrases(self, form: ColumnType) -> list[str]:
        plain, phrases = self._plain_states, [f"{form.kind}s"]
        if form.kind == "label":
            phrases = [f"{len(plain)} labels"]
        elif form.kind == "number":
            phrases = self.numbers.column.phrases() if self.numbers else []
            phrases += self.grid.phrases() if self.grid else []
            atoms = atom_phrases(self.values[plain], self.shares[plain])
            phrases += atoms if self.numeric >= 0 else [f"only {text}" for text in atoms]
        return phrases + [f"{percent(self.shares[self.missing])} missing"] * (self.missing >= 0)

    @property
    def _plain_states(self) -> NDArray[np.intp]:
        return np.setdiff1d(np.arange(len(self.values)), [self.missing, self.numeric])

    def _scores(self, numbers: NormalScores, y: Floats) -> Floats:
        """For a whole number or an atom, its interval's middle."""
        below = y - 1 if numbers.column.rounded else np.nextafter(y, -math.inf)
        ends = np.array([numbers.threshold(below), numbers.threshold(y)])
        ends = ends.clip(-self.farthest_score, self.farthest_score)
        return np.asarray(ends.mean(axis=0).clip(ends[1] - 1, ends[0] + 1))

    def _check_record(self) -> None:
        count, shares = len(self.values), self.shares
        require(count, self.values.shape == shares.shape == (count,))
        require(((shares > 0) & (shares <= 1)).all(), self.numbers is None or self.numeric >= 0)
        require(-1 <= self.missing < count, -1 <= self.numeric < count, self.farthest_score > 0)


def t_scores(normal_scores: Floats) -> Floats:
    """Nearly the quantiles of Student's t with 4 degrees of freedom, as a t copula needs."""
    return np.asarray(np.sinh(0.8 * normal_scores) / 0.8)


def parent_sizes(parents: Sequence[Marginal]) -> tuple[int, ...]:
    """Of `parent_inputs`'s rows, as `Schema` has them."""
    sizes = tuple(size for marginal in parents for size in marginal.sizes)
    return (0,) * (0 in sizes) + sizes


def parent_inputs(parents: Sequence[int], scale: str, features: ParentFeatures) -> list[Floats]:
    """The parents' features, after their mean squared score, which joins their tails."""
    scores = [features(parent, "t" if scale == "t" else "scores").number for parent in parents]
    squares = [np.nan_to_num(score) ** 2 for score in scores if score is not None]
    rows = [row for parent in parents for row in features(parent, scale) if row is not None]
    return [np.mean(squares, axis=0), *rows] if squares else rows
