"""The joint distribution of several columns, or of one that holds more than numbers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ..._backends import CPU, Backend, Law
from ..._core import Floats, require, stored
from ..._data import Layout
from ..._engine import lattice_steps
from ..base import DAMAGED, Distribution, Univariate
from ..cubature.points import WeightedPoints
from .formulas import DerivedStep
from .marginal import Marginal, parent_inputs, parent_sizes
from .relations import Relations
from .step import ChainStep, Given

CHUNK_ROWS = 8192  # that go down the chain together
CHAIN_VALUES = 2**22


@stored("table", "relations steps dimensions x_width")
@dataclass(frozen=True, eq=False)
class Chain(Distribution):
    """p(y | x) as a product of one conditional distribution for each column.

    A column past y's last is a latent cluster. Marginals come from evenly spread draws.
    """

    kind: ClassVar[str] = "table"
    relations: Relations
    steps: tuple[ChainStep | DerivedStep, ...]
    dimensions: int
    x_width: int

    def draw(self, backend: Backend, x: Floats, size: int, rng: np.random.Generator) -> Floats:
        return self._run(backend, x, size, lambda _, draws: rng.random((2, len(draws))), rng)

    def marginals(self, x: Floats, *, for_mean: bool = False) -> Sequence[Univariate]:
        points = self.values_per_marginal
        noise = np.empty((2 * len(self.steps), points))
        CPU.fill_pool(noise, Law.UNIFORM, 0, lattice_steps(len(noise) - 1))
        strata = ((noise.argsort().argsort() + 0.5) / points).reshape(-1, 2, points)
        rng = np.random.default_rng(0)
        draws = self._run(CPU, x, points, lambda step, draws: strata[step][:, draws], rng)
        return list(map(WeightedPoints.of, draws))

    def logpdf(self, x: Floats, y: Floats, pairs: NDArray[np.intp]) -> Floats:
        """Of whole rows y (d, n) given rows of x. A pair is x's row times n, plus y's."""
        logs, step = np.empty(len(pairs)), self._chunk_rows
        for start in range(0, len(pairs), step):
            rows, points = np.divmod(pairs[start : start + step], y.shape[1])
            logs[start : start + step] = self._paired_logpdf(x[:, rows], y[:, points])
        if np.isnan(logs).any():
            raise ValueError(DAMAGED)
        return logs

    def suits(self, layout: Layout, sizes: tuple[int, ...]) -> bool:
        forms = enumerate(layout.forms)
        labels = [(j, len(form.levels)) for j, form in forms if form.kind == "label"]
        return (
            (layout.dimensions, len(sizes)) == (self.dimensions, self.x_width)
            and (layout.mixed or all(own.missing < 0 for own in self._by_column.values()))
            and all(np.isin(self._by_column[j].values, range(count)).all() for j, count in labels)
            and all(
                model.encoding.sizes
                == sizes + parent_sizes([self._by_column[j] for j in step.parents])
                for step in self.steps
                for model in step.models
            )
        )

    def findings(self, layout: Layout) -> list[list[str]]:
        names, steps = [*layout.labels, "a latent cluster"], {s.column: s for s in self.steps}
        ticks = np.array([layout.form(j).tick for j in range(self.dimensions)] + [1.0])[
            : len(steps)
        ]
        return [
            steps[j].phrases(layout.form(j), names) + self.relations.phrases(j, names, ticks)
            for j in range(self.dimensions)
        ]

    def example_x(self, rows: int, rng: np.random.Generator) -> Floats | None:
        parts = (part.unseen for step in self.steps for part in step.models)
        return next((unseen.example_x(rows, rng) for unseen in parts if unseen), None)

    @property
    def values_per_row(self) -> int:
        return 4 * self.x_width

    @property
    def values_per_marginal(self) -> int:
        return 1000 if self.x_width else max(1000, min(2**16, CHAIN_VALUES // len(self.steps)))

    @cached_property
    def _by_column(self) -> dict[int, Marginal]:
        return {step.column: step.marginal for step in self.steps}

    @property
    def _chunk_rows(self) -> int:
        return max(64, min(CHUNK_ROWS, CHAIN_VALUES // (len(self.steps) + self.values_per_row)))

    def _run(
        self,
        backend: Backend,
        x: Floats,
        size: int,
        levels: Callable[[int, Any], Floats],  # for a step, and the draws' numbers in their rows
        rng: np.random.Generator,
    ) -> Floats:
        """(d, rows, size)"""
        out = np.empty((self.dimensions, x.shape[1], size))
        together = max(1, self._chunk_rows // size)
        for first in range(0, x.shape[1], together):
            for start in range(0, size, self._chunk_rows):
                chunk = out[:, first : first + together, start : start + self._chunk_rows]
                draws = np.tile(start + np.arange(chunk.shape[2]), chunk.shape[1])
                y = np.zeros((len(self.steps), len(draws)))
                walk = self.walk(backend, x[:, first : first + together], y)
                with np.errstate(all="ignore"):
                    for place, (step, given) in enumerate(walk):
                        y[step.column] = step.draw(given, levels(place, draws), rng)
                    self.relations.complete(y, [self._by_column[j].grid for j in range(len(y))])
                chunk[:] = y[: len(out)].reshape(chunk.shape)
        may_be_missing = [self._by_column[column].missing >= 0 for column in range(len(out))]
        if np.isinf(out).any() or (np.isnan(out).any(axis=(1, 2)) > may_be_missing).any():
            raise ValueError(DAMAGED)
        return out

    def _paired_logpdf(self, x: Floats, y: Floats) -> Floats:
        def given_all(y: Floats) -> Floats | int:
            return sum(step.logpdf(given, y[step.column]) for step, given in self.walk(CPU, x, y))

        latent = self._by_column.get(len(y))
        cases = (np.vstack([y, np.full(y.shape[1], k)]) for k in latent.values) if latent else [y]
        with np.errstate(all="ignore"):
            logs = np.logaddexp.reduce(np.array(list(map(given_all, cases))))
            for total in self.relations.sums:
                logs[~total.holds(y)] = -np.inf
        return np.asarray(logs)

    def walk(
        self, backend: Backend, x: Floats, y: Floats
    ) -> Iterator[tuple[ChainStep | DerivedStep, Given]]:
        """Each step with what it is given. y may be filled in on the way."""
        drawn, repeats = np.zeros(len(y), bool), y.shape[1] // x.shape[1]
        features = cache(lambda column, scale: self._by_column[column].features(y[column], scale))
        for step in self.steps:

            def inputs(scale: str, parents: tuple[int, ...] = step.parents) -> Floats:
                rows = parent_inputs(parents, scale, features)
                return np.vstack([x.repeat(repeats, 1), *rows]) if parents else x

            limits = self.relations.truncation(step.column, y, drawn)
            each = 1 if step.parents else repeats
            bounds, leak = (
                np.array(self.relations.bounds[step.column])[:, None],
                self.relations.leak(step.column, drawn),
            )
            yield step, Given(backend, inputs, features, each, y, bounds, limits, leak)
            drawn[step.column] = True

    def _check_record(self) -> None:
        count, order = len(self.steps), [step.column for step in self.steps]
        require(sorted(order) == list(range(count)), count - self.dimensions in (0, 1))
        require(len(self.relations.bounds) == count)
        earlier: dict[int, Marginal] = {}
        for step in self.steps:
            require(step.suits(earlier))
            earlier[step.column] = step.marginal
