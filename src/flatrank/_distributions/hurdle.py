"""A hurdle model: a classifier picks a point mass or a branch, which has its own regression."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .._backends import CPU, Backend
from .._core import Floats, checked_array, require, stored
from .._data import Layout
from .base import Distribution, Univariate, refuse_overflow
from .mixtures import Mixture, WithPointMasses
from .regression import Classifier, QuantileRegression, normalised
from .summary import atom_phrases, support_phrases


@stored("hurdle", "atoms branches shares classifier")
@dataclass(frozen=True, eq=False)
class Hurdle(Distribution):
    kind: ClassVar[str] = "conditional"
    atoms: Floats  # ascending
    branches: tuple[QuantileRegression, ...]
    shares: Floats  # of the atoms, and then of the branches
    classifier: Classifier | None  # none if x does not tell the classes apart

    @property
    def bounds(self) -> tuple[float, float]:
        columns = [branch.transform.column for branch in self.branches]
        ends = [
            *self.atoms.tolist(),
            *(end for each in columns for end in (each.lower, each.upper)),
        ]
        return min(ends), max(ends)

    def chances(self, backend: Backend, x: Floats) -> Floats:
        """(classes, rows)"""
        if self.classifier is None:
            return np.outer(self.shares, np.ones(x.shape[1]))
        return self.classifier.chances(backend, x)

    @refuse_overflow
    def draw(self, backend: Backend, x: Floats, size: int, rng: np.random.Generator) -> Floats:
        levels, logits = rng.random((x.shape[1], size)), rng.logistic(size=(x.shape[1], size))
        passed = self.chances(backend, x).cumsum(axis=0)[:-1, :, None]
        classes = sum((bar < levels for bar in passed), np.zeros(levels.shape, np.intp))
        draws = np.append(self.atoms, np.zeros(len(self.branches)))[classes]
        for index, branch in enumerate(self.branches, len(self.atoms)):
            np.copyto(draws, branch.given(backend, x).quantile(logits), where=classes == index)
        return draws[None]

    def marginals(self, x: Floats, *, for_mean: bool = False) -> Sequence[Univariate]:
        atoms, branches = np.split(self.chances(CPU, x), [len(self.atoms)])
        parts: list[Univariate] = [branch.given(CPU, x) for branch in self.branches]
        if len(parts) > 1:
            parts = [Mixture(normalised(branches), parts)]
        rounded = all(branch.transform.column.rounded for branch in self.branches)
        return [WithPointMasses(self.atoms, atoms, parts[0] if parts else None, rounded)]

    def suits(self, layout: Layout, sizes: tuple[int, ...]) -> bool:
        return layout.dimensions == 1 and all(part.encoding.sizes == sizes for part in self._parts)

    def findings(self, layout: Layout) -> list[list[str]]:
        phrases = atom_phrases(self.atoms, self.shares[: len(self.atoms)])
        if not self.branches:
            return [[f"only {phrases[0]}"]]
        phrases += [f"{len(self.branches)} branches"] * (len(self.branches) > 1)
        return [support_phrases(*self.bounds, self.branches[0].transform.column.rounded) + phrases]

    def example_x(self, rows: int, rng: np.random.Generator) -> Floats | None:
        return next((part.unseen.example_x(rows, rng) for part in self._parts if part.unseen), None)

    @property
    def values_per_row(self) -> int:
        return 100 + sum(4 * len(part.encoding.knots) for part in self._parts)

    @property
    def _parts(self) -> list[QuantileRegression | Classifier]:
        return [part for part in (*self.branches, self.classifier) if part]

    def _check_record(self) -> None:
        shares = checked_array(self.shares, len(self.atoms) + len(self.branches))
        require(self.atoms.ndim == 1, (np.diff(self.atoms) > 0).all(), (shares > 0).all())
        require(not self.classifier or len(self.classifier.factors) == len(shares))
        require(abs(shares.sum() - 1) < 1e-6)
