"""A column on its own: some states, of which one may stand for all the other numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, Record, checked_array, require, whole_number
from ..._transforms import Scores, Values, survey_values
from ..column.scores import fit_scores

FEW_VALUES = 10  # a closed list of more numbers is better learned in its order
VIEWS = ("scores", "plain", "logs")
FARTHEST_SCORE = 6.0


class Seen(NamedTuple):
    """What later columns see of one. Either is None if it does not vary."""

    state: Floats | None
    number: Floats | None


Features: TypeAlias = Callable[[int, str], Seen]  # of a column, in a view


@dataclass(frozen=True, eq=False)
class Margin:
    """States are commonest first: labels, a gap, a few numbers, or point masses at the ends."""

    values: Floats  # 0 for the two below
    shares: Floats
    gap: int  # which state that is, or -1
    other: int  # likewise
    rest: Scores | None  # the law within `other`; none if a sum gives those numbers

    @cached_property
    def outcomes(self) -> Floats:
        return np.where(np.arange(len(self.values)) == self.gap, np.nan, self.values)

    @property
    def sizes(self) -> tuple[int, ...]:
        """Of its `features`, as `Schema` has them."""
        return (len(self.values),) * (len(self.values) > 1) + (0,) * (self.rest is not None)

    def states(self, y: Floats) -> NDArray[np.intp]:
        """-1 for what cannot be."""
        own = np.setdiff1d(np.arange(len(self.values)), [self.gap, self.other])
        states = np.full(len(y), self.other)
        if len(own):
            own = own[self.values[own].argsort()]
            nearest = own[np.searchsorted(self.values[own], y).clip(max=len(own) - 1)]
            states = np.where(self.values[nearest] == y, nearest, states)
        return np.where(np.isnan(y), self.gap, states)

    def features(self, y: Floats, view: str) -> Seen:
        """In one of the VIEWS."""
        states = self.states(y)
        count = len(self.values)
        state = np.where(states < 0, float(count), states) if count > 1 else None
        if self.rest is None:
            return Seen(state, None)
        if view == "scores":
            y = self.scores(np.nan_to_num(y))
        elif view == "logs" and (edge := self.rest.column.lower) >= 0:
            least = self.rest.decode(np.array([-3.5]))[0]
            y = np.log(np.maximum(y, max(least, 1e-300)) + (self.rest.column.rounded and edge == 0))
        return Seen(state, np.where(states == self.other, y, np.nan))

    def scores(self, y: Floats) -> Floats:
        """Of numbers in `other`. For a whole number or an atom, its interval's middle."""
        assert self.rest is not None
        below = y - 1 if self.rest.column.rounded else np.nextafter(y, -math.inf)
        ends = np.clip(
            [self.rest.threshold(v) for v in (below, y)], -FARTHEST_SCORE, FARTHEST_SCORE
        )
        return np.asarray(ends.mean(axis=0).clip(ends[1] - 1, ends[0] + 1))

    @classmethod
    def from_record(cls, record: Record) -> Margin:
        count = len(record["values"])
        values, shares = (checked_array(record[key], count) for key in ("values", "shares"))
        gap, other = (whole_number(key, record[key], -1, count - 1) for key in ("gap", "other"))
        rest = None if record["rest"] is None else Scores.from_record(record["rest"])
        require(count and ((shares > 0) & (shares <= 1)).all() and (rest is None or other >= 0))
        return cls(values, shares, gap, other, rest)


def sizes_of(parents: Sequence[Margin]) -> tuple[int, ...]:
    """Of `inputs_from`'s rows."""
    sizes = tuple(size for margin in parents for size in margin.sizes)
    return (0,) * (0 in sizes) + sizes


def inputs_from(parents: Sequence[int], view: str, features: Features) -> list[Floats]:
    """The parents' features, after how far out they lie together, which joins their tails."""
    scores = [features(parent, VIEWS[0]).number for parent in parents]
    squares = [np.nan_to_num(own) ** 2 for own in scores if own is not None]
    rows = [row for parent in parents for row in features(parent, view) if row is not None]
    return [np.mean(squares, axis=0), *rows] if squares else rows


def fit_margin(
    y: Floats,
    weights: Floats,
    bounds: tuple[float, float],
    rounded: bool | None,
    rng: np.random.Generator,
    *,
    labels: bool,
) -> Margin:
    present = ~np.isnan(y)
    if not present.any():
        return gaps_of(y, weights)
    found = survey_values(y[present], weights[present], rounded)
    count, is_state = len(found.values), np.ones(len(found.values), bool)
    if not labels and not (found.is_atom.all() and count <= FEW_VALUES):
        is_state = found.is_atom & np.isin(range(count), [0, count - 1]) & ~found.is_atom.all()
        is_state |= np.count_nonzero(~is_state) == 1
    masses = [weights[~present].sum(), found.weights[~is_state].sum(), *found.weights[is_state]]
    margin = _arranged(np.append([0, 0], found.values[is_state]), np.array(masses))
    if is_state.all():
        return margin
    inward = np.array([1, -1]) * found.rounded
    lower, upper = np.where(is_state[[0, -1]], found.values[[0, -1]] + inward, bounds).tolist()
    return replace(margin, rest=fit_scores(_without(found, is_state), (lower, upper), rng))


def gaps_of(y: Floats, weights: Floats) -> Margin:
    """A margin that says only whether there is a number."""
    return _arranged(np.zeros(2), np.bincount(~np.isnan(y), weights, 2).astype(np.float64))


def _arranged(values: Floats, masses: Floats) -> Margin:
    """From the gap, `other` and then the values."""
    order = np.argsort(-masses, kind="stable")[: np.count_nonzero(masses)].tolist()
    gap, other = (order.index(state) if masses[state] else -1 for state in (0, 1))
    return Margin(values[order], masses[order] / masses[order].sum(), gap, other, None)


def _without(found: Values, dropped: NDArray[np.bool_]) -> Values:
    values = found.values[~dropped]
    weights = found.weights[~dropped]
    is_atom = found.is_atom[~dropped]
    rows = found.rows * weights.sum() / found.weights.sum()
    return found._replace(values=values, weights=weights, is_atom=is_atom, rows=rows)
