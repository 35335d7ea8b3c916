"""One step of the chain: a column's state, and then its number, given some earlier columns."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._backends import CLASSES, LOGITS, Backend
from ..._core import Floats, Record, checked_array, require, whole_number
from ..._transforms import Curve, column_of
from ..conditional.classes import Classifier
from ..conditional.laws import UNCHANGED, Laws
from ..conditional.link import Link
from ..law import quadrature
from .margin import VIEWS, Margin, sizes_of
from .rhythm import Rhythm

LEAK = 1e-6  # of the likelihood that is left to a row which breaks a rule
TRIES = 5000  # for a time that keeps to the rhythm; a year's first day takes 365 on average
_TO_SCORES = Curve(quadrature(400)[0], np.linspace(-6, 6, 801)[1::2])


class Given(NamedTuple):
    """What a step knows of some rows."""

    backend: Backend
    inputs: Callable[[str], Floats]  # x and the parents' features, in a view
    state_of: Callable[[int], Any]
    repeats: int  # the rows for each of those
    rows: int
    room: Floats | None


@dataclass(frozen=True, eq=False)
class Step:
    """With no classifier, lookup or link, that part follows the margin alone.

    A classifier tells CLASSES states apart. The last stands for all rarer ones too.
    """

    column: int
    margin: Margin
    parents: tuple[int, ...] = ()
    lookup: Floats | None = None  # its state for each state of its one parent
    classifier: Classifier | None = None
    view: str = VIEWS[0]  # in which the link sees the parents
    link: Link | None = None
    rhythm: Rhythm | None = None

    def draw(self, given: Given, levels: Floats, rng: np.random.Generator) -> Floats:
        """levels (2, rows) are uniform: for the state, and for the number."""
        from scipy.special import logit

        margin = self.margin
        if len(margin.shares) == 1 or self._is_plain(given):
            states = np.searchsorted(margin.shares.cumsum()[:-1], levels[0])
        elif self.lookup is not None:
            states = self._looked_up(given)
        else:
            states = self._draw_states(self._chances(given), levels[0])
        y, rows, own = margin.outcomes[states], np.flatnonzero(states == margin.other), levels[1]
        if margin.rest is None or not len(rows):
            return y
        laws = self._laws(given)
        low, high = self._levels_of_room(laws, given)
        low, high = np.where(high - low < LEAK, [[0], [1]], [low, high])  # and then clipped
        own = own[rows]
        for _ in range(TRIES):
            some = laws if laws.knots.shape[1] == 1 else replace(laws, knots=laws.knots[:, rows])
            at = (low[rows] + (high[rows] - low[rows]) * own).clip(1e-16, 1 - 1e-16)
            y[rows] = some.quantile(logit(at)[:, None])[:, 0]
            if self.rhythm:
                rows = rows[self.rhythm.at(y[rows]) < self.rhythm.most * rng.random(len(rows))]
            if not self.rhythm or not len(rows):
                break
            own = rng.random(len(rows))
        if given.room is None:
            return y
        column = margin.rest.column
        return np.where(states == margin.other, column.restrict(y.clip(*self._room(given))), y)

    def logpdf(self, given: Given, y: Floats) -> Floats:
        margin = self.margin
        states, rows = margin.states(y), np.arange(given.rows)
        if self.lookup is not None:
            chances = 1.0 * (states == self._looked_up(given))
        elif self._is_plain(given):
            chances = margin.shares[states]
        else:
            classes = self._classes[states]
            share = margin.shares[states] / np.bincount(self._classes, margin.shares)[classes]
            chances = self._chances(given)[classes, rows] * share
        found, is_other = np.log(chances * (states >= 0)), states == margin.other
        if margin.rest is not None:
            laws, y = self._laws(given), np.nan_to_num(y)
            low, high = self._levels_of_room(laws, given)
            own = laws.logpdf(y[:, None] if laws.knots.shape[1] > 1 else y[None]).ravel()
            own += np.log(self.rhythm.at(y)) if self.rhythm else 0
            if given.room is not None:
                inside = y.clip(*_widened(self._room(given))) == y
                own += np.where(inside, -np.log((high - low).clip(LEAK)), math.log(LEAK))
            found[is_other] += own[is_other]
        return found

    @property
    def _classes(self) -> NDArray[np.intp]:
        return np.minimum(np.arange(len(self.margin.shares)), CLASSES - 1)

    def _is_plain(self, given: Given) -> bool:
        return self.lookup is None and self.classifier is None and given.room is None

    def _looked_up(self, given: Given) -> NDArray[np.intp]:
        assert self.lookup is not None
        sources = given.state_of(self.parents[0]).astype(np.intp)
        return np.append(self.lookup, 0)[sources].astype(np.intp)

    def _chances(self, given: Given) -> Floats:
        """(classes, rows)"""
        margin, classes = self.margin, self._classes
        if self.classifier is None:
            chances: Floats = np.outer(np.bincount(classes, margin.shares), np.ones(given.rows))
        else:
            chances = self.classifier.chances(given.backend, given.inputs(VIEWS[0]))
            chances = chances.repeat(given.repeats, 1)
        if given.room is not None and len(classes) <= CLASSES:
            ends = np.array([margin.outcomes] * 2)
            if margin.other >= 0:
                rest = margin.rest and margin.rest.column
                ends[:, margin.other] = (rest.lower, rest.upper) if rest else np.nan
            least, most = _widened(given.room)
            chances *= np.where((ends[1, :, None] < least) | (ends[0, :, None] > most), LEAK**2, 1)
        return np.asarray(chances / chances.sum(axis=0))

    def _draw_states(self, chances: Floats, levels: Floats) -> NDArray[np.intp]:
        passed, rarer = chances.cumsum(axis=0), self.margin.shares[len(chances) - 1 :]
        within = (levels - (passed[-1] - chances[-1])) / chances[-1].clip(1e-300)
        later = np.searchsorted(rarer.cumsum()[:-1] / rarer.sum(), within)
        return np.asarray((passed[:-1] < levels).sum(axis=0) + later)

    def _laws(self, given: Given) -> Laws:
        assert self.margin.rest is not None
        if self.link is None:
            return Laws(LOGITS[:, None], self.margin.rest, _TO_SCORES, UNCHANGED)
        laws = self.link.laws(given.backend, given.inputs(self.view))
        return replace(laws, knots=laws.knots.repeat(given.repeats, 1))

    def _room(self, given: Given) -> Floats:
        assert self.margin.rest is not None
        assert given.room is not None
        if not self.margin.rest.column.rounded:
            return given.room
        least, most = _widened(given.room)
        return np.array([np.ceil(least), np.floor(most)])

    def _levels_of_room(self, laws: Laws, given: Given) -> Floats:
        if given.room is None:
            return np.tile([[0.0], [1]], given.rows)
        least, most = self._room(given)
        below = least - 1 if column_of(laws.axis).rounded else np.nextafter(least, -math.inf)
        ends = np.column_stack([below, most])
        return laws.cdf(ends if laws.knots.shape[1] > 1 else ends.reshape(1, -1)).reshape(-1, 2).T

    @classmethod
    def from_record(
        cls, record: Record, earlier: dict[int, Margin], x_sizes: tuple[int, ...]
    ) -> Step:
        margin, parents = Margin.from_record(record["margin"]), tuple(record["parents"])
        sizes = x_sizes + sizes_of([earlier[parent] for parent in parents])
        states, lookup = len(margin.shares), record["lookup"]
        if lookup is not None:
            count = len(earlier[parents[0]].shares)
            require(count > 1 and np.isin(checked_array(lookup, count), range(states)).all())
        readers: dict[str, Callable[[Record], object]] = {
            "classifier": lambda own: Classifier.from_record(own, sizes, min(states, CLASSES)),
            "link": lambda own: Link.from_record(own, sizes),
            "rhythm": Rhythm.from_record,
        }
        found: Record = {k: read(record[k]) for k, read in readers.items() if record[k] is not None}
        require(record["view"] in VIEWS and all(type(parent) is int for parent in parents))
        column = whole_number("column", record["column"], 0)
        return cls(column, margin, parents, lookup, view=record["view"], **found)


def _widened(room: Floats) -> Floats:
    """By what rounding may have taken from it."""
    return np.asarray(room + np.array([[-1e-12], [1e-12]]) * (1e-300 + np.abs(room)))
