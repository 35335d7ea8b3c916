"""The moments that are matched: rank features of independent rows, or of rows given x.

Each feature is scaled to have a variance of about 1 in a row.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._backends import CPU, Basis, RankMap
from .._core import Floats
from .._losses import FeatureSet, legendre_variances, uniform_ranks
from .covariates import FITTED_ROWS, orthonormal
from .observations import Observations
from .pilot import fit_pilot

SQUEEZE = 1.5  # of the ranks, which lets low orders see the tails
CHUNK_ROWS = 2**16
MARGINAL_ORDERS = 4  # of y itself, beside those of its residuals


class Block(NamedTuple):
    features: FeatureSet
    basis: Basis
    ranks: RankMap

    @classmethod
    def fitted_to(cls, sample: Floats, features: FeatureSet) -> Block:
        knots = 2 * features.orders + 1
        ranks = uniform_ranks(CPU, sample, knots, "float64", SQUEEZE)
        return cls(features, features.basis(CPU), ranks)

    def rank(self, values: Floats) -> Floats:
        return CPU.smooth_ranks(np.ascontiguousarray(values), self.ranks)[0]


Ranked = list[tuple[Floats, Floats | None]]  # each block's ranks and covariates


class Features(ABC):
    """It pickles, and so goes to the workers."""

    blocks: list[Block]
    weights: Floats | None = None  # of a simulation's rows
    kept: slice | NDArray[np.bool_] = slice(None)  # of the blocks' features

    @abstractmethod
    def _ranked(self, values: Floats, rows: slice) -> Ranked:
        """For those rows of values (d, n)."""

    def __len__(self) -> int:
        return len(self._spreads)

    def moments(self, values: Floats, weights: Floats | None = None) -> Floats:
        """The mean features of values (d, n), with those weights or else the rows' own."""
        weights, sums = self.weights if weights is None else weights, 0.0
        for rows in self.chunks(values.shape[1]):
            own = None if weights is None else weights[rows]
            parts = [
                CPU.legendre_sums(ranks, block.basis, covariates, own)[0]
                for block, (ranks, covariates) in zip(
                    self.blocks, self._ranked(values, rows), strict=True
                )
            ]
            sums = sums + (parts[0] if len(parts) == 1 else np.concatenate(parts))[self.kept]
        return sums / (self._spreads * (values.shape[1] if weights is None else weights.sum()))

    def of_rows(self, values: Floats, rows: slice) -> Floats:
        """(features, rows)"""
        pairs = zip(self.blocks, self._ranked(values, rows), strict=True)
        found = np.vstack([block.features.of_rows(*ranked) for block, ranked in pairs])
        return found[self.kept] / self._spreads[:, None]

    def chunks(self, n: int, most: int = CHUNK_ROWS) -> Iterator[slice]:
        return (slice(start, start + most) for start in range(0, n, most))

    def search_weights(self) -> Floats:
        """They add up to 1, and favour low orders, which lead a search from afar."""
        weights = self._for_each(lambda j: 1 / (j * (j + 1)), 0.3)
        return weights / weights.sum()

    @cached_property
    def _spreads(self) -> Floats:
        return np.sqrt(self._for_each(lambda j: legendre_variances(len(j)), 1))

    def _for_each(self, of_orders: Callable[[Floats], Floats], of_covariate: float) -> Floats:
        sets = [block.features for block in self.blocks]
        parts = [
            own.for_each(
                of_orders(np.arange(1.0, own.orders + 1)), np.full(own.covariates, of_covariate)
            )
            for own in sets
        ]
        return np.concatenate(parts)[self.kept]


def choose_features(columns: int, size: float, n_params: int, covariates: int = 0) -> FeatureSet:
    """More orders for more rows, and enough for the parameters; fewer for many columns."""
    orders = np.clip(size ** (1 / 3), 5, 14) / max(1, columns / 2) ** 0.5
    needed = 0 if covariates else min(4 * n_params / columns, max(size / 8, n_params / columns + 3))
    crossed = 2 if 2 * columns * (columns - 1) <= max(size / 20, 12) else 1
    return FeatureSet(
        columns, max(round(orders), 3, min(math.ceil(needed), 40)), crossed, True, covariates
    )


class IndependentRows(Features):
    def __init__(self, observations: Observations, n_params: int, runs: Floats) -> None:
        features = choose_features(len(observations.y), observations.size, n_params)
        self.blocks = [Block.fitted_to(np.hstack(list(runs)), features)]

    def _ranked(self, values: Floats, rows: slice) -> Ranked:
        return [(self.blocks[0].rank(values[:, rows]), None)]


class GivenInputs(Features):
    """Ranks of y and of a pilot's residuals, each crossed with functions of x.

    The pilot and the knots come from `runs` (count, d, n): the data, or simulations of them.
    """

    lags = 0

    def __init__(
        self,
        observations: Observations,
        n_params: int,
        covariates: Floats,
        linear: int,
        runs: Floats,
    ) -> None:
        self.weights, self._known, size = observations.weights, covariates, observations.size
        self._pilots = [fit_pilot(runs[:, c], covariates, self.lags) for c in range(runs.shape[1])]
        # A row tells the more of a mean, the smaller its spread is.
        rates = (pilot.rates(covariates) for pilot in self._pilots)
        steep = [row * own for own in rates for row in covariates[:linear]]
        self._covariates = orthonormal(steep, covariates, len(covariates) + int(size / 50))
        step, d = -(-runs[:, 0].size // FITTED_ROWS), runs.shape[1]
        residuals = np.hstack([self._residuals(run, slice(None))[:, ::step] for run in runs])
        own, marginal = self._counts(d, len(self._covariates))
        self.blocks = [
            Block.fitted_to(residuals, choose_features(d, size / 2, n_params, own)),
            Block.fitted_to(
                np.hstack(list(runs[..., ::step])),
                FeatureSet(d, MARGINAL_ORDERS, 1, False, marginal),
            ),
        ]

    def _counts(self, columns: int, covariates: int) -> tuple[int, int]:
        """Of the covariates of each block."""
        return covariates, len(self._known)

    def _residuals(self, values: Floats, rows: slice) -> Floats:
        pairs = zip(self._pilots, values[:, rows], strict=True)
        return np.array([pilot.residuals(own, self._known[:, rows]) for pilot, own in pairs])

    def _ranked(self, values: Floats, rows: slice) -> Ranked:
        residual, marginal = self.blocks
        covariates = np.ascontiguousarray(self._covariates[:, rows])
        return [
            (residual.rank(self._residuals(values, rows)), covariates),
            (marginal.rank(values[:, rows]), covariates[: len(self._known)]),
        ]
