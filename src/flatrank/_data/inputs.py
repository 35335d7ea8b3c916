"""x as a generator's inputs: numbers with none missing, and an indicator for each common level."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core import MAX_INPUTS, Floats, Name, refuse_entries, stored
from .reader import check_columns
from .schema import FEW_LEVELS, Schema, describe_x


@stored("one_hot", "names levels")
@dataclass(frozen=True)
class Inputs:
    names: tuple[Name, ...] | None
    levels: tuple[tuple[str, ...] | None, ...]  # None for a numeric column

    @property
    def labels(self) -> list[str]:
        return self._schema.labels

    @property
    def widths(self) -> list[int]:
        """How many rows `read` gives for each column."""
        return [1 if levels is None else len(levels) for levels in self.levels]

    @property
    def width(self) -> int:
        return sum(self.widths)

    @property
    def sizes(self) -> tuple[int, ...]:
        """As `Schema` has them."""
        return (0,) * self.width

    def read(self, x: Any) -> Floats:
        """(width, rows)"""
        columns = self._schema.read(x)
        if np.isnan(columns).any():
            index = int(np.isnan(columns).any(axis=1).argmax())
            label = f"x column {self.names[index]!r}" if self.names else "x"
            missing = np.isnan(columns[index] if self.names else columns.T)
            refuse_entries(label, missing, "missing" if self.levels[index] else "NaN")
        if not any(self.levels):
            return columns
        return np.vstack(
            [
                column if levels is None else column == np.arange(len(levels))[:, None]
                for column, levels in zip(columns, self.levels, strict=True)
            ],
            dtype=np.float64,
        )

    @property
    def _schema(self) -> Schema:
        return Schema(self.names, self.levels, (None,) * len(self.levels))

    def _check_record(self) -> None:
        self._schema._check_record()


def describe_inputs(x: Any) -> Inputs:
    schema = describe_x(x)
    inputs = Inputs(schema.names, tuple(levels and levels[:FEW_LEVELS] for levels in schema.levels))
    check_columns("x, with a column for each level,", inputs.width, MAX_INPUTS)
    return inputs
