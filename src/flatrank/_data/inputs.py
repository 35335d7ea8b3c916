"""Reading x: numbers and categories, by position or by name."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core import MAX_INPUTS, Floats, Name, Record, column_names, plain_name, require
from .table import check_columns, host_columns, match_names

MAX_LEVELS = 100


@dataclass(frozen=True)
class Inputs:
    """x's columns. A categorical one becomes an indicator for each of its commonest levels."""

    names: tuple[Name, ...] | None
    levels: tuple[tuple[str, ...] | None, ...]  # None for a numeric column

    @property
    def width(self) -> int:
        return sum(1 if levels is None else len(levels) for levels in self.levels)

    def read(self, x: Any) -> Floats:
        """(width, rows)"""
        frame = _as_frame(x)
        if frame is None:
            if any(levels is not None for levels in self.levels):
                raise TypeError(f"x must be a DataFrame with the columns {list(self.names or ())}")
            columns = host_columns("x", x)
            self._check_count(len(columns), np.ndim(x))
            return columns
        order = list(range(frame.shape[1]))
        if self.names and hasattr(x, "columns"):
            order = match_names("x", column_names(frame) or (), self.names)
        self._check_count(len(order), 2)
        return np.vstack(
            [
                _read_column(frame.iloc[:, j], levels)
                for j, levels in zip(order, self.levels, strict=True)
            ]
        )

    def _check_count(self, count: int, axes: int) -> None:
        if count != len(self.levels):
            hint = "; give a single row the shape (1, columns)" if axes == 1 else ""
            raise ValueError(f"x has {count} columns, but the model has {len(self.levels)}{hint}")

    @classmethod
    def from_record(cls, record: Record) -> Inputs:
        names, levels = record["names"], record["levels"]
        require(names is None or len(names) == len(levels))
        return cls(
            None if names is None else tuple(map(plain_name, names)),
            tuple(None if own is None else tuple(map(str, own)) for own in levels),
        )


def describe_inputs(x: Any) -> Inputs:
    frame = _as_frame(x)
    if frame is None:
        count = len(host_columns("x", x))
        check_columns("x", count, MAX_INPUTS)
        return Inputs(column_names(x), (None,) * count)
    if frame.size == 0:
        raise ValueError(f"x is empty: it has shape {frame.shape}")
    check_columns("x", frame.shape[1], MAX_INPUTS)
    columns = [frame.iloc[:, j] for j in range(frame.shape[1])]
    inputs = Inputs(column_names(x), tuple(map(_find_levels, columns)))
    check_columns("x, with a column for each level,", inputs.width, MAX_INPUTS)
    return inputs


def _as_frame(x: Any) -> Any:
    if not hasattr(x, "iloc"):
        return None
    return x if hasattr(x, "columns") else x.to_frame("x" if x.name is None else x.name)


def _find_levels(column: Any) -> tuple[str, ...] | None:
    from pandas.api.types import infer_dtype

    if infer_dtype(column) not in ("categorical", "string", "mixed", "mixed-integer"):
        return None
    codes, labels = _factorize(column)
    if column.dtype == object and any(isinstance(value, float) for value in column.unique()):
        text = next((value for value in column if isinstance(value, str)), None)
        raise TypeError(f"x column {column.name!r} mixes numbers with text such as {text!r}")
    commonest = np.argsort(-np.bincount(codes), kind="stable")[:MAX_LEVELS]
    if np.isin(codes, commonest).mean() < 0.5:
        warnings.warn(
            f"x column {column.name!r} is text with {len(labels)} levels, of which only the "
            f"{MAX_LEVELS} commonest are used; if it holds numbers, convert it",
            stacklevel=2,
        )
    return tuple(dict.fromkeys(labels[code] for code in commonest))


def _factorize(column: Any) -> tuple[Any, list[str]]:
    try:
        codes, uniques = column.factorize()
    except TypeError as error:
        raise TypeError(f"x column {column.name!r} must hold numbers or labels: {error}") from None
    if (codes < 0).any():
        raise ValueError(
            f"x column {column.name!r} has {(codes < 0).sum()} missing values "
            f"(first at row {codes.argmin()}); drop or fill them"
        )
    # 2.0 is the level 2: pandas turns whole numbers into floats on many occasions.
    whole = (int(u) if isinstance(u, float) and u.is_integer() else u for u in uniques)
    return codes, [str(label) for label in whole]


def _read_column(column: Any, levels: tuple[str, ...] | None) -> Floats:
    if levels is None:
        return host_columns(f"x column {column.name!r}", column)
    codes, labels = _factorize(column)
    indicators = np.array([[label == level for label in labels] for level in levels], float)
    unknown = [label for label in labels if label not in levels]
    if unknown and len(levels) < MAX_LEVELS:
        warnings.warn(
            f"x column {column.name!r} has levels that the fit did not see, such as "
            f"{unknown[0]!r}; they count as none of the known ones",
            stacklevel=2,
        )
    return indicators[:, codes]
