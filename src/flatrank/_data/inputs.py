"""x as a generator's inputs: numbers with no gaps, and an indicator for each common level."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core import MAX_INPUTS, Floats, Name, Record, refuse_entries
from .reader import check_columns
from .schema import FEW_LEVELS, Schema, describe_x


@dataclass(frozen=True)
class Inputs:
    names: tuple[Name, ...] | None
    levels: tuple[tuple[str, ...] | None, ...]  # None for a numeric column

    @property
    def width(self) -> int:
        return sum(1 if levels is None else len(levels) for levels in self.levels)

    def read(self, x: Any) -> Floats:
        """(width, rows)"""
        columns = Schema(self.names, self.levels, (None,) * len(self.levels)).read(x)
        if np.isnan(columns).any():
            index = int(np.isnan(columns).any(axis=1).argmax())
            label = f"x column {self.names[index]!r}" if self.names else "x"
            gaps = np.isnan(columns[index] if self.names else columns.T)
            refuse_entries(label, gaps, "missing" if self.levels[index] else "NaN")
        if not any(self.levels):
            return columns
        return np.vstack(
            [
                column if levels is None else column == np.arange(len(levels))[:, None]
                for column, levels in zip(columns, self.levels, strict=True)
            ],
            dtype=np.float64,
        )

    @classmethod
    def from_record(cls, record: Record) -> Inputs:
        schema = Schema.from_record(record)
        return cls(schema.names, schema.levels)


def describe_inputs(x: Any) -> Inputs:
    schema = describe_x(x)
    inputs = Inputs(schema.names, tuple(own and own[:FEW_LEVELS] for own in schema.levels))
    check_columns("x, with a column for each level,", inputs.width, MAX_INPUTS)
    return inputs
