"""The moments of one run in time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from .._core import Floats
from .._losses import legendre
from .covariates import orthonormal, smooth_ranks
from .features import CHUNK_ROWS, GivenInputs, Ranked
from .observations import Observations

WINDOWS = (1, 2, 4, 8, 16, 32, 64)  # the lags at which windows of the past end
WANDERING = 0.15  # the share of the variance that lies between runs
BATCHES = 8  # of a lone run, which stand for runs


class OneRun(GivenInputs):
    """The pilot is an autoregression, and the covariates also hold the run's own past.

    The residuals' first order is crossed with the past level, and their second with its spread.
    A column that wanders, as a random walk does, has moments that never settle. So it is
    differenced, and its mean level is one more moment.
    """

    def __init__(
        self,
        observations: Observations,
        n_params: int,
        covariates: Floats,
        linear: int,
        runs: Floats,
    ) -> None:
        d, n = observations.y.shape
        self._units = {c: _unit_of_steps(runs[:, c]) for c in range(d) if _wanders(runs[:, c])}
        levels = np.hstack([self._levels(run) for run in runs])
        self._centres = levels.mean(axis=1, keepdims=True)
        self._ranges = np.ptp(levels, axis=1, keepdims=True)
        runs = np.array([self._differenced(run) for run in runs])
        self.lags = int(np.clip(n // 40, 1, 8))
        self._windows = [end for end in WINDOWS if end <= max(2, n / 16 / d)]
        super().__init__(
            observations, n_params, orthonormal(_trends(runs), covariates), linear, runs
        )
        own, marginal = (block.features for block in self.blocks)
        (order, covariate), start = own.products.T, d * own.crossed + len(self._covariates)
        of_spread = covariate >= start + d * (2 + len(self._windows))
        is_first = order % own.crossed == 0
        useful = (covariate < start + d) | (is_first != of_spread) | (own.crossed == 1)
        self.kept = np.r_[np.ones(d * own.orders, bool), useful, np.ones(len(marginal), bool)]

    def __len__(self) -> int:
        return super().__len__() + len(self._units)

    def moments(self, values: Floats, weights: Floats | None = None) -> Floats:
        if not self._units:
            return super().moments(values)
        levels = np.arcsinh((self._levels(values) - self._centres) / self._ranges)
        return np.append(super().moments(self._differenced(values)), levels.mean(axis=1))

    def search_weights(self) -> Floats:
        """A level counts as a few rows: two runs differ most in that."""
        return np.append(
            super().search_weights(), np.full(len(self._units), 4 / self._known.shape[1])
        )

    def chunks(self, n: int, most: int = CHUNK_ROWS) -> Iterator[slice]:
        yield slice(None)

    def _levels(self, values: Floats) -> Floats:
        """Of the columns that wander."""
        found = [
            np.arcsinh(values[c] / unit) if unit else values[c] for c, unit in self._units.items()
        ]
        return np.reshape(found, (-1, values.shape[1]))

    def _differenced(self, values: Floats) -> Floats:
        levels, values = self._levels(values), values.copy()
        values[list(self._units)] = np.diff(levels, prepend=levels[:, :1])
        return values

    def _counts(self, columns: int, covariates: int) -> tuple[int, int]:
        return covariates + columns * (2 + 2 * len(self._windows)), len(self._known)

    def _ranked(self, values: Floats, rows: slice) -> Ranked:
        (residual, _), (marginal, known) = super()._ranked(values, rows)
        first, second = legendre(residual, 2)
        past = [
            _past_means(2 * marginal, self._windows),
            _past_means(first, (1, 2)),
            _past_means(second + 0.5, self._windows),
        ]
        return [(residual, np.vstack([self._covariates, *past])), (marginal, known)]


def follow_a_pattern(one: Floats, other: Floats) -> bool:
    """Whether two independent runs (d, n) of a series take much the same steps, as in a season."""
    first, second = np.diff(smooth_ranks(one)), np.diff(smooth_ranks(other))
    size = np.sqrt((first**2).sum(axis=1) * (second**2).sum(axis=1))
    return bool(((first * second).sum(axis=1) > (0.25 + 3 / one.shape[1] ** 0.5) * size).any())


def _wanders(runs: Floats) -> bool:
    """Whether runs (count, n) of a column differ much in their mean rank."""
    ranks = smooth_ranks(runs.reshape(1, -1))[0]
    share = WANDERING if len(runs) > 1 else 2 * WANDERING + BATCHES / len(ranks)
    means = [own.mean() for own in np.array_split(ranks, len(runs) if len(runs) > 1 else BATCHES)]
    return bool(np.ptp(runs) > 0 and np.var(means) > share * ranks.var())


def _unit_of_steps(runs: Floats) -> float | None:
    """c, if the steps of asinh(runs / c) are likelier than their own, as a price's are."""
    if runs.min() < 0:
        return None
    unit = runs[runs > 0].min()
    spread = np.diff(np.arcsinh(runs / unit)).std() * np.exp(np.log(np.hypot(runs, unit)).mean())
    return float(unit) if spread < np.diff(runs).std() else None


def _trends(runs: Floats) -> list[Floats]:
    """Polynomials in time, unless several runs (count, d, n) show no trend in level or spread.

    For a stationary simulator they would add only noise, and of a kind that is far from normal.
    """
    count, d, n = runs.shape
    curves = legendre(np.linspace(-1, 1, n), 3)
    if count == 1:
        return curves
    ranks = smooth_ranks(np.hstack(list(runs)))
    sums = np.array(legendre(ranks.reshape(d, count, n), 2)) @ np.transpose(
        curves - np.mean(curves, 1)[:, None]
    )
    is_trend = np.abs(sums.mean(axis=2)) > 5 * sums.std(axis=2, ddof=1) / np.sqrt(count) + 1e-9
    return curves if is_trend.any() else []


def _past_means(values: Floats, ends: Sequence[int]) -> Floats:
    """(len(ends) * d, n): the sum of the lags between two ends, over the root of their number."""
    (d, n), longest = values.shape, ends[-1]
    sums = np.zeros((d, longest + 1 + n))
    np.cumsum(values, axis=1, out=sums[:, longest + 1 :])
    spans = zip([0, *ends], ends, strict=False)
    return np.vstack(
        [
            (sums[:, longest - a : longest - a + n] - sums[:, longest - b : longest - b + n])
            / np.sqrt(b - a)
            for a, b in spans
        ]
    )
