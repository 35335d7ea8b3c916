"""The model of y given x."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from ..._backends import CPU, Backend, Law
from ..._core import Floats, Record, require
from ..._data import Layout, Schema
from ..._engine import lattice_steps
from ..._storage import register_kind
from ..._transforms import Relations
from ..format1.conditional import EnsembleModel
from ..grid import GridModel
from ..law import RowLaws
from ..model import CHUNK_VALUES, Model, read_given_x, refuse_overflow, scaled_views
from .link import Link


class ConditionalModel(GridModel):
    """With one target, its summaries are closed forms.

    Several targets are a chain, each given x and those before it. Their summaries are of each on
    its own, and come from evenly spread draws, which resolve probabilities to about 0.001.
    """

    def __init__(
        self,
        layout: Layout,
        schema: Schema,
        relations: Relations,
        links: Sequence[Link],  # one for each free column
        history: Floats,
    ) -> None:
        self._layout, self._schema, self._history, self._noise = layout, schema, history, None
        self._relations, self._links = relations, tuple(links)
        self._row_values = 4 * len(schema.sizes) + 100

    @property
    def _width(self) -> int:
        return len(self._schema.sizes)

    @property
    def _law_values(self) -> int:
        return 0 if self._layout.dimensions == 1 else super()._law_values

    def _read_x(self, x: Any) -> Floats:
        return read_given_x(self._schema, x)

    def _laws(self, x: Floats, *, for_mean: bool = False) -> Sequence[RowLaws]:
        if self._layout.dimensions == 1:
            return [self._links[0].laws(CPU, x)]
        return super()._laws(x, for_mean=for_mean)

    def _draw_chunk(
        self, backend: Backend, x: Floats, size: int, rng: np.random.Generator
    ) -> Floats:
        return self._run(backend, x, rng.logistic(size=(len(self._links), x.shape[1], size)))

    def _grid(self, x: Floats, points: int) -> Floats:
        from scipy.special import logit

        noise = np.empty((len(self._links), points))
        CPU.fill_pool(noise, Law.UNIFORM, 0, lattice_steps(len(noise) - 1))
        strata = logit((noise.argsort().argsort() + 0.5) / points)
        return np.sort(self._run(CPU, x, strata[:, None]))

    @refuse_overflow
    def _run(self, backend: Backend, x: Floats, logits: Floats) -> Floats:
        """(d, rows, size), at the levels whose logits are (links, rows or 1, size)."""
        shape, step = (x.shape[1], logits.shape[2]), max(1, 4 * CHUNK_VALUES // self._row_values)
        free = np.empty((len(self._links), shape[0] * shape[1]))
        free[0] = self._links[0].laws(backend, x).quantile(logits[0]).ravel()
        for index, link in enumerate(self._links[1:], 1):
            own = np.broadcast_to(logits[index], shape).reshape(-1, 1)
            for start in range(0, len(own), step):
                draws = slice(start, start + step)
                rows = np.arange(start, min(start + step, len(own))) // shape[1]
                laws = link.laws(backend, np.vstack([x[:, rows], free[:index, draws]]))
                free[index, draws] = laws.quantile(own[draws])[:, 0]
        return self._relations.complete(free).reshape(self._layout.dimensions, *shape)

    def _views(self, observed: Floats, rng: np.random.Generator) -> Callable[[Floats], Floats]:
        return scaled_views(observed, rng)

    def _record(self) -> Record:
        return {
            "kind": "chain",
            **super()._record(),
            "schema": asdict(self._schema),
            "relations": asdict(self._relations),
            "links": [asdict(link) for link in self._links],
        }

    @classmethod
    def _from_record(cls, record: Record, noise: Any) -> Model:
        if record["kind"] == "conditional":  # whose first pickles name this method
            return EnsembleModel._from_record(record, noise)
        layout, schema = Layout.from_record(record["layout"]), Schema.from_record(record["schema"])
        relations = Relations.from_record(record["relations"], layout.dimensions)
        require(len(record["links"]) == len(relations.free))
        links = [
            Link.from_record(own, schema.sizes + (0,) * index)
            for index, own in enumerate(record["links"])
        ]
        history = np.asarray(record["history"], np.float64).ravel()
        return cls(layout, schema, relations, links, history)


register_kind("chain", ConditionalModel._from_record)
