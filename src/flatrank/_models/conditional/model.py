"""The model of one numeric column given x."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from ..._backends import CPU, Backend
from ..._core import Floats, Record, require
from ..._data import Layout, Schema
from ..._storage import register_kind
from ..format1.conditional import EnsembleModel
from ..law import RowLaws
from ..model import ChunkedModel, Model, read_given_x, refuse_overflow
from .link import Link


class ConditionalModel(ChunkedModel):
    """Its summaries are closed forms."""

    def __init__(self, layout: Layout, schema: Schema, link: Link, history: Floats) -> None:
        self._layout, self._schema, self._history, self._noise = layout, schema, history, None
        self._link, self._row_values = link, 4 * len(schema.sizes) + 100

    def _read_x(self, x: Any) -> Floats:
        return read_given_x(self._schema, x)

    def _laws(self, x: Floats, *, for_mean: bool = False) -> Sequence[RowLaws]:
        return [self._link.laws(CPU, x)]

    @refuse_overflow
    def _draw_chunk(
        self, backend: Backend, x: Floats, size: int, rng: np.random.Generator
    ) -> Floats:
        return self._link.laws(backend, x).quantile(rng.logistic(size=(x.shape[1], size)))[None]

    def _record(self) -> Record:
        parts = {"schema": asdict(self._schema), "link": asdict(self._link)}
        return {"kind": "link", **super()._record(), **parts}

    @classmethod
    def _from_record(cls, record: Record, noise: Any) -> Model:
        if record["kind"] == "conditional":  # whose first pickles name this method
            return EnsembleModel._from_record(record, noise)
        layout, schema = Layout.from_record(record["layout"]), Schema.from_record(record["schema"])
        require(layout.dimensions == 1)
        history = np.asarray(record["history"], np.float64).ravel()
        return cls(layout, schema, Link.from_record(record["link"], schema.sizes), history)


register_kind("link", ConditionalModel._from_record)
