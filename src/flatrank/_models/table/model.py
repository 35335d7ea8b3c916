"""The model of several columns, or of one that holds more than numbers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._backends import CPU, Backend, Law, deliver
from ..._core import Array, Floats, Record, check_aligned, checked_array, flag, require
from ..._data import Layout, Schema
from ..._engine import MLP, lattice_steps
from ..._storage import register_kind
from ..grid import GridModel
from ..law import RowLaws
from ..model import DAMAGED, AtValues, Model, read_given_x, read_no_x, read_values
from .margin import VIEWS, Margin, inputs_from
from .relations import Relations
from .step import Given, Step

CHUNK_ROWS = 8192  # that go down the chain together
CHUNK_VALUES = 2**22


class TableModel(GridModel):
    """`logpdf` and `pdf` are of whole rows.

    The other summaries are of each column on its own, and come from evenly spread draws, which
    resolve probabilities to about 0.001. A step past the last column is a hidden cluster.
    """

    def __init__(
        self,
        layout: Layout,
        schema: Schema | None,
        relations: Relations,
        steps: Sequence[Step],
        root: Floats,
        history: Floats,
    ) -> None:
        self._layout, self._schema, self._history, self._noise = layout, schema, history, None
        self._relations, self._steps, self._root = relations, tuple(steps), root
        self._margins = {step.column: step.margin for step in steps}
        self._row_values = 4 * len(schema.sizes) if schema else 0
        if schema is None:
            self._points = self._mean_points = max(1000, min(2**16, CHUNK_VALUES // len(steps)))

    @property
    def net(self) -> MLP:
        """The linear generator of the columns' normal scores. The chain's draws do not use it."""
        return MLP([len(self._root)] * 2)

    @property
    def theta(self) -> Floats:
        """A copy of that generator's parameters."""
        return np.append(self._root, np.zeros(len(self._root)))

    def logpdf(self, v: ArrayLike, x: Any = None, paired: bool = False) -> Array:
        """The log-likelihood of each row of v (n, d): (n,), or with x (len(x), n) unless paired.

        A number counts by its density, and a label, a gap, a whole number or a point mass by its
        probability. A column that is a sum of others counts for nothing, if that holds.
        """
        given = self._read_x(x)
        if self._layout.mixed or hasattr(v, "columns"):
            y = self._layout.read("v", [v] if np.isscalar(v) else v)
            shape = () if np.isscalar(v) else y.shape[1:]
        else:
            y = self._layout.read_points("v", v, read_values("v", v))
            y, shape = y.reshape(len(y), -1), y.shape[1:]
        pairs = np.arange(given.shape[1] * y.shape[1])
        if flag("paired", paired) and x is not None:
            check_aligned("v", v, x)
            if y.shape[1] != given.shape[1]:
                raise ValueError(f"x has {given.shape[1]} rows, but v has {y.shape[1]}")
            pairs = np.arange(y.shape[1]) * (y.shape[1] + 1)
        elif x is not None:
            shape = (given.shape[1], *shape)
        found = np.empty(len(pairs))
        for start in range(0, len(pairs), self._chunk_rows):
            rows, points = np.divmod(pairs[start : start + self._chunk_rows], y.shape[1])
            found[start : start + len(rows)] = self._logpdf(given[:, rows], y[:, points])
        if np.isnan(found).any():
            raise ValueError(DAMAGED)
        return deliver(CPU, found.reshape(shape), v, x)[()]

    def pdf(self, v: ArrayLike, x: Any = None, paired: bool = False) -> Array:
        """The exponential of `logpdf`. For one column of labels, their probabilities."""
        return np.exp(self.logpdf(v, x, paired))

    def quantile(self, q: ArrayLike, x: Any = None) -> Array:
        self._need_one_column("quantile")
        return super().quantile(q, x)

    def _at_values(self, name: str, method: AtValues, v: ArrayLike, x: Any, paired: bool) -> Array:
        self._need_one_column(name)
        return super()._at_values(name, method, v, x, paired)

    @property
    def _chunk_rows(self) -> int:
        return max(64, min(CHUNK_ROWS, CHUNK_VALUES // (len(self._steps) + self._row_values)))

    def _read_x(self, x: Any) -> Floats:
        return read_no_x(x) if self._schema is None else read_given_x(self._schema, x)

    def _laws(self, x: Floats, *, for_mean: bool = False) -> Sequence[RowLaws]:
        self._need_numbers()
        return super()._laws(x, for_mean=for_mean)

    def _need_one_column(self, method: str) -> None:
        self._need_numbers()
        if self._schema is None:
            super()._need_one_column(method)

    def _draw_chunk(
        self, backend: Backend, x: Floats, size: int, rng: np.random.Generator
    ) -> Floats:
        return self._run(backend, x, size, lambda _, draws: rng.random((2, len(draws))), rng)

    def _grid(self, x: Floats, points: int) -> Floats:
        noise = np.empty((2 * len(self._steps), points))
        CPU.fill_pool(noise, Law.UNIFORM, 0, lattice_steps(len(noise) - 1))
        strata = ((noise.argsort().argsort() + 0.5) / points).reshape(-1, 2, points)
        rng = np.random.default_rng(0)
        return np.sort(self._run(CPU, x, points, lambda at, draws: strata[at][:, draws], rng))

    def _run(
        self,
        backend: Backend,
        x: Floats,
        size: int,
        levels: Callable[[int, Any], Floats],  # for a step, and the draws' numbers in their rows
        rng: np.random.Generator,
    ) -> Floats:
        """(d, rows, size)"""
        out = np.empty((self._layout.dimensions, x.shape[1], size))
        together = max(1, self._chunk_rows // size)
        for first in range(0, x.shape[1], together):
            for start in range(0, size, self._chunk_rows):
                chunk = out[:, first : first + together, start : start + self._chunk_rows]
                draws = np.tile(start + np.arange(chunk.shape[2]), chunk.shape[1])
                y = np.zeros((len(self._steps), len(draws)))
                walk = self._walk(backend, x[:, first : first + together], y)
                with np.errstate(all="ignore"):
                    for place, (step, given) in enumerate(walk):
                        y[step.column] = step.draw(given, levels(place, draws), rng)
                    self._relations.complete(y)
                chunk[:] = y[: len(out)].reshape(chunk.shape)
        gaps = [self._margins[column].gap >= 0 for column in range(len(out))]
        if np.isinf(out).any() or (np.isnan(out).any(axis=(1, 2)) > gaps).any():
            raise ValueError(DAMAGED)
        return out

    def _logpdf(self, x: Floats, y: Floats) -> Floats:
        hidden = self._margins.get(len(y))
        cases = (
            [y]
            if hidden is None
            else (np.vstack([y, np.full(y.shape[1], k)]) for k in hidden.values)
        )
        with np.errstate(all="ignore"):
            parts = [
                sum(step.logpdf(given, own[step.column]) for step, given in self._walk(CPU, x, own))
                for own in cases
            ]
            found = np.logaddexp.reduce(np.array(parts))
            for own in self._relations.sums:
                found[~own.holds(y)] = -np.inf
        return np.asarray(found)

    def _walk(self, backend: Backend, x: Floats, y: Floats) -> Iterator[tuple[Step, Given]]:
        """Each step with what it is given. y may be filled in on the way."""
        drawn, repeats = np.zeros(len(y), bool), y.shape[1] // x.shape[1]
        features = cache(lambda column, view: self._margins[column].features(y[column], view))

        def state_of(column: int) -> Floats | None:
            return features(column, VIEWS[0]).state

        for step in self._steps:

            def inputs(view: str, parents: tuple[int, ...] = step.parents) -> Floats:
                own = inputs_from(parents, view, features)
                return np.vstack([x.repeat(repeats, 1), *own]) if parents else x

            room = self._relations.room(step.column, y, drawn)
            each = 1 if step.parents else repeats
            yield step, Given(backend, inputs, state_of, each, y.shape[1], room)
            drawn[step.column] = True

    def _record(self) -> Record:
        return {
            "kind": "table",
            **super()._record(),
            "schema": self._schema and asdict(self._schema),
            "relations": asdict(self._relations),
            "steps": [asdict(step) for step in self._steps],
            "root": self._root,
        }

    @classmethod
    def _from_record(cls, record: Record, noise: Any) -> Model:
        layout, steps = Layout.from_record(record["layout"]), []
        schema = None if record["schema"] is None else Schema.from_record(record["schema"])
        margins: dict[int, Margin] = {}
        for own in record["steps"]:
            steps.append(Step.from_record(own, margins, schema.sizes if schema else ()))
            margins[steps[-1].column] = steps[-1].margin
        d = layout.dimensions
        require(sorted(margins) == list(range(len(steps))) and len(steps) in (d, d + 1))
        for column, form in enumerate(layout.forms):
            if form.kind == "label":
                require(np.isin(margins[column].values, range(len(form.levels))).all())
        relations = Relations.from_record(record["relations"], len(steps))
        history = np.asarray(record["history"], np.float64).ravel()
        return cls(layout, schema, relations, steps, checked_array(record["root"], d, d), history)


register_kind("table", TableModel._from_record)
