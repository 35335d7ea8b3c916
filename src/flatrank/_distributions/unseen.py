"""Inputs that the fit never saw: a new level, a missing value, or a number or date past the data.

The first two are integrated out by multiple imputation. The last follows a trend.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._backends import LEVEL_WEIGHTS, LEVELS, LOGITS
from .._core import Floats, FloatsOrNaN, Indices, checked_array, require, stored
from .._data import DAY_OF_YEAR, day_of_year
from .transforms.inputs import compress

Predict: TypeAlias = Callable[[Floats], Floats]  # x (inputs, rows) -> (outputs, rows)


@stored("trend", "column points levels distances drifts spreads period is_date")
@dataclass(frozen=True, eq=False)
class Trend:
    """An input's effect goes on past its range as a random walk with an uncertain drift."""

    column: int
    points: Floats  # evenly spaced over its range
    levels: Floats  # the partial dependence at those, less any yearly season
    distances: Floats  # from the nearer end, in ranges
    drifts: Floats  # the mean move of the level at those
    spreads: Floats  # and its standard deviation
    period: float  # of that season, or 0
    is_date: bool

    def fold(self, x: Floats) -> Floats:
        """Moves the input into its range, in place. Gives the season's move, drift and variance."""
        values, (least, most) = x[self.column].copy(), self.points[[0, -1]]
        edge = values.clip(least, most)
        with np.errstate(over="ignore"):
            beyond = np.nan_to_num((values - edge) / (most - least))
        beyond = compress(beyond, len(self.points))  # so that a wild value has no wild effect
        x[self.column] = edge
        if self.period:  # to the same day of the nearest year that was seen
            x[self.column] += np.fmod(values - edge, self.period) - np.sign(beyond) * self.period
        elif self.is_date:
            x[self.column + DAY_OF_YEAR] = day_of_year(edge)
        at_edge, folded = np.interp([edge, x[self.column]], self.points, self.levels)
        drift, spread = (np.interp(beyond, self.distances, v) for v in (self.drifts, self.spreads))
        return np.array([np.nan_to_num(at_edge - folded), drift, spread**2])

    def _check_record(self) -> None:
        require(self.points.shape == self.levels.shape == (len(self.points),), len(self.points) > 1)
        require(self.points[0] < self.points[-1], (np.diff(self.distances) > 0).all())
        checked_array(np.array([self.distances, self.drifts, self.spreads]), 3, len(self.distances))
        require(len(self.distances))
        require(0 <= self.period <= self.points[-1] - self.points[0])


@stored("unseen", "examples missing_as new_as sizes trends drift_error")
@dataclass(frozen=True, eq=False)
class Unseen:
    """For the leading inputs, which are the user's. Each of the arrays has a row for each."""

    examples: FloatsOrNaN  # values as often as in training, with NaN for a missing one
    missing_as: FloatsOrNaN  # imputations, equally likely; NaN where training showed what NaN means
    new_as: FloatsOrNaN  # likewise for a new level
    sizes: tuple[int, ...]  # as `Schema` has them
    trends: tuple[Trend, ...]
    drift_error: float  # relative to their total drift, in which collinear inputs cancel

    def quantiles(self, knots_of: Predict, x: Floats) -> Floats:
        """(len(LOGITS), rows)"""
        x, (shift, drift, variance) = self._folded(x)
        spread = np.sqrt(variance + (self.drift_error * drift) ** 2)
        knots, (rows, completions) = knots_of(x), self._imputed(x)
        if len(rows):
            each = np.array([knots_of(completed) for completed in completions])
            knots[:, rows] = _pooled(each)
            # A new level varies more than k seen ones do, by (k + 1) / (k - 1) in variance.
            sizes = np.array(self.sizes)[:, None]
            fewest = np.where(self._is_new(x[:, rows]), sizes.clip(2), np.inf).min(axis=0)
            between = each[:, len(LOGITS) // 2].std(axis=0) * np.sqrt(2 / (fewest - 1))
            spread[rows] = np.hypot(spread[rows], between)
        if (rows := np.flatnonzero(spread)).size:  # as if a logistic error were added
            median, error = knots[len(LOGITS) // 2, rows], np.outer(LOGITS / 1.7, spread[rows])
            knots[:, rows] = median + np.sign(error) * np.hypot(knots[:, rows] - median, error)
        return np.asarray(knots + shift + drift)

    def chances(self, chances_of: Predict, x: Floats) -> Floats:
        """A trend's levels are the first class's log-odds, which follow no drift."""
        x, (shift, _, _) = self._folded(x)
        chances, (rows, completions) = chances_of(x), self._imputed(x)
        if len(rows):
            chances[:, rows] = sum(map(chances_of, completions)) / self.missing_as.shape[1]
        chances[0] *= np.exp(shift.clip(-30, 30))
        return np.asarray(chances / chances.sum(axis=0))

    def example_x(self, rows: int, rng: np.random.Generator) -> Floats:
        places = np.tile(np.arange(rows) * self.examples.shape[1] // rows, (len(self.sizes), 1))
        return np.take_along_axis(self.examples, rng.permuted(places, axis=1), 1)

    def suits(self, sizes: tuple[int, ...]) -> bool:
        return sizes[: len(self.sizes)] == self.sizes

    @cached_property
    def _ranges(self) -> Floats:
        return np.reshape([trend.points[[0, -1]] for trend in self.trends], (-1, 2)).T[..., None]

    def _folded(self, x: Floats) -> tuple[Floats, Floats]:
        values, (least, most) = x[[trend.column for trend in self.trends]], self._ranges
        outside = np.flatnonzero(((values < least) | (values > most)).any(axis=1))
        x = x.copy() if len(outside) else x
        return x, sum((self.trends[k].fold(x) for k in outside), np.zeros((3, x.shape[1])))

    def _is_new(self, x: Floats) -> NDArray[np.bool_]:
        sizes = np.array(self.sizes)[:, None]
        return (x[: len(sizes)] == sizes) & (sizes > 0) & (self.new_as != sizes).any(1)[:, None]

    def _imputed(self, x: Floats) -> tuple[Indices, Iterator[Floats]]:
        """The rows that need imputations, and those rows with each imputation in turn."""
        count = len(self.sizes)
        is_missing = np.isnan(x[:count]) & ~np.isnan(self.missing_as).all(axis=1, keepdims=True)
        is_new = self._is_new(x)
        rows = np.flatnonzero((is_missing | is_new).any(axis=0))

        def completed(missing: Floats, new: Floats) -> Floats:
            some = x[:, rows]
            np.copyto(some[:count], missing[:, None], where=is_missing[:, rows])
            np.copyto(some[:count], new[:, None], where=is_new[:, rows])
            return some

        return rows, map(completed, self.missing_as.T, self.new_as.T)

    def _check_record(self) -> None:
        count, parts = len(self.sizes), (self.examples, self.missing_as, self.new_as)
        require(all(part.ndim == 2 and len(part) == count and part.size for part in parts))
        require(self.missing_as.shape == self.new_as.shape, 0 <= self.drift_error < 10)
        for part in parts:
            pairs = zip(np.nan_to_num(part), self.sizes, strict=True)
            require(all(np.isin(row, range(size + 1)).all() for row, size in pairs if size))
        for trend in self.trends:
            require(0 <= trend.column < count - DAY_OF_YEAR * trend.is_date)
            require(
                not self.sizes[trend.column],
                not self.sizes[trend.column + DAY_OF_YEAR * trend.is_date],
            )


def _pooled(knots: Floats) -> Floats:
    """The knots of an equal mixture of distributions with knots (count, len(LOGITS), rows)."""
    values = knots.reshape(-1, knots.shape[2]).T
    order = values.argsort(axis=1)
    passed = LEVEL_WEIGHTS[order % len(LEVELS)].cumsum(axis=1) / len(knots)
    places = np.array([(passed < level).sum(axis=1) for level in LEVELS]).T
    return np.take_along_axis(values, np.take_along_axis(order, places, 1), 1).T
