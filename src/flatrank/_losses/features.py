"""Rank features: Legendre polynomials of each column's smooth rank, and products of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._backends import Backend, Basis
from .._core import Array, Floats

MOST_PRODUCTS = 4096  # of each kind; of two columns, those that are nearest come first


def legendre(ranks: Array, orders: int) -> list[Array]:
    """Q[1], ..., Q[orders] of ranks in (-1, 1), on any backend. `Basis` has the recurrence."""
    twice = 2 * ranks
    found = [1, twice]
    for j in range(1, orders):
        found.append(twice * found[-1] - 4 * j * j / (4 * j * j - 1) * found[-2])
    return found[1:]


def legendre_variances(orders: int) -> Floats:
    """Of Q[1], ..., Q[orders], for uniform ranks."""
    squares = 4.0 * np.arange(1, orders + 1) ** 2
    return np.cumprod(squares / (squares - 1))


@dataclass(frozen=True)
class FeatureSet:
    """Which features there are. Products of the first `crossed` orders carry the dependence."""

    columns: int
    orders: int
    crossed: int = 2
    with_pairs: bool = True
    covariates: int = 0

    @cached_property
    def products(self) -> NDArray[np.int64]:
        """(count, 2), as in `Basis`: those of two columns, then of a column and a covariate."""
        places = np.arange(self.columns * self.crossed).reshape(self.columns, self.crossed)
        found = [np.empty((0, 2), np.int64)]
        if self.columns > 1 and self.with_pairs:
            first, second = np.triu_indices(self.columns, 1)
            near = np.argsort(second - first, kind="stable")[: MOST_PRODUCTS // self.crossed**2]
            found.append(_every_pair(places[first[near], :, None], places[second[near], None]))
        if self.covariates:
            covariates = places.size + np.arange(self.covariates)
            found.append(_every_pair(places.ravel(), covariates[:, None])[:MOST_PRODUCTS])
        return np.vstack(found)

    def __len__(self) -> int:
        return self.columns * self.orders + len(self.products)

    def basis(self, backend: Backend) -> Basis:
        products = backend.asarray(self.products, "int64") if len(self.products) else None
        return Basis(self.orders, self.crossed, products)

    def for_each(self, of_orders: Floats, of_covariates: Floats | None = None) -> Floats:
        """A number for each feature, from one for each order. A product's is its factors'."""
        factors = np.tile(of_orders[: self.crossed], self.columns)
        factors = factors if of_covariates is None else np.append(factors, of_covariates)
        return np.append(np.tile(of_orders, self.columns), factors[self.products].prod(axis=1))

    def of_rows(self, ranks: Floats, covariates: Floats | None = None) -> Floats:
        """(features, n) on the host, for ranks (columns, n). The kernels give only their sums."""
        own, n = np.stack(legendre(ranks, self.orders), axis=1), ranks.shape[1]
        factors = own[:, : self.crossed].reshape(-1, n)
        factors = factors if covariates is None else np.vstack([factors, covariates])
        first, second = self.products.T
        return np.vstack([own.reshape(-1, n), factors[first] * factors[second]])


def _every_pair(first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.stack(np.broadcast_arrays(first, second), axis=-1).reshape(-1, 2)
