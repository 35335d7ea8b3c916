"""What x's columns held in training, and reading another x by that."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._core import MAX_INPUTS, Floats, Name, refuse_entries, require, stored
from .reader import Field, Labels, Table, Times, as_labels, check_columns, match_names

FEW_LEVELS = 100  # with more, a new level is to be expected
CALENDAR = (0, 7, 0, 0)  # the levels of what a time gives: itself, weekday, day of the year, hour


@stored("schema", "names levels zones")
@dataclass(frozen=True)
class Schema:
    names: tuple[Name, ...] | None
    levels: tuple[tuple[str, ...] | None, ...]  # a category's, commonest first
    zones: tuple[str | None, ...]  # a time's, or ""

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """For each row that `read` gives, its levels; 0 for numbers."""
        pairs = zip(self.levels, self.zones, strict=True)
        parts = (CALENDAR if zone is not None else (len(levels or ()),) for levels, zone in pairs)
        return tuple(size for part in parts for size in part)

    def read(self, x: Any) -> Floats:
        """(len(sizes), rows). NaN is missing, and a level that the fit did not see is its size."""
        table = Table("x", x)
        order = self._find_columns(table)
        if table.numbers is not None and not any(self.sizes):
            refuse_entries("x", np.isinf(table.numbers.T), "infinite")
            return table.numbers
        out, row = np.empty((len(self.sizes), table.rows)), 0
        for index, levels, zone in zip(order, self.levels, self.zones, strict=True):
            field, label = table.field(index, zone or ""), table.label(index)
            if zone is not None:
                part = _calendar(label, field)
            else:
                part = [_numbers(label, field) if levels is None else _codes(label, field, levels)]
            out[row : row + len(part)] = part
            row += len(part)
        return out

    def _find_columns(self, table: Table) -> list[int]:
        if self.names and table.by_name:
            return match_names("x", table.names or (), self.names, spare=True)
        if self.names and any(self.levels) and table.numbers is not None and table.width > 1:
            raise TypeError(f"x must be a DataFrame with the columns {list(self.names)}")
        if table.width != len(self.levels):
            hint = (
                "; give a single row the shape (1, columns)"
                if table.width == 1 and table.rows == len(self.levels)
                else ""
            )
            raise ValueError(
                f"x has {table.width} columns, but the model has {len(self.levels)}{hint}"
            )
        return list(range(table.width))

    @property
    def labels(self) -> list[str]:
        unnamed = ["x"] if len(self.levels) == 1 else [f"x{j}" for j in range(len(self.levels))]
        return list(map(str, self.names or unnamed))

    @property
    def widths(self) -> list[int]:
        """How many rows `read` gives for each column."""
        return [1 if zone is None else len(CALENDAR) for zone in self.zones]

    def _check_record(self) -> None:
        require(len(self.zones) == len(self.levels) > 0, () not in self.levels)
        require(self.names is None or len(self.names) == len(self.levels))


def describe_x(x: Any) -> Schema:
    table = Table("x", x)
    check_columns("x", table.width, MAX_INPUTS)
    levels: list[tuple[str, ...] | None] = [None] * table.width
    zones: list[str | None] = [None] * table.width
    for index in range(table.width if table.numbers is None else 0):
        field = table.field(index)
        if isinstance(field, Times):
            zones[index] = field.zone
        elif isinstance(field, Labels) and field.names:
            levels[index] = _commonest_first(table.label(index), field)
    return Schema(table.names, tuple(levels), tuple(zones))


def warn_of_unique_text(label: str, field: Labels, effect: str) -> None:
    counts = np.bincount(field.codes[field.codes >= 0])
    if len(counts) > FEW_LEVELS and np.mean(counts == 1) > 0.9:
        warnings.warn(
            f"{label} is text with {len(counts)} levels, nearly all of them seen once, so "
            f"{effect}; if it holds numbers, convert it, and likewise dates",
            stacklevel=2,
        )


def _commonest_first(label: str, field: Labels) -> tuple[str, ...]:
    warn_of_unique_text(label, field, "it tells little")
    counts = np.bincount(field.codes[field.codes >= 0])
    order = np.argsort(-counts, kind="stable")
    return tuple(dict.fromkeys(field.names[code] for code in order))


def _numbers(label: str, field: Field) -> Floats:
    if isinstance(field, Labels) and not field.names:
        return np.full(len(field.codes), np.nan)
    if not isinstance(field, np.ndarray):
        found = "dates" if isinstance(field, Times) else f"text such as {field.names[0]!r:.40}"
        raise TypeError(f"{label} must hold real numbers, not {found}")
    return field


def _codes(label: str, field: Field, levels: tuple[str, ...]) -> Floats:
    if isinstance(field, Times):
        raise TypeError(f"{label} must hold labels such as {levels[0]!r:.40}, not dates")
    codes, names, _ = as_labels(label, field) if isinstance(field, np.ndarray) else field
    places = {level: place for place, level in enumerate(levels)}
    unknown = [name for name in names if name not in places]
    if unknown and len(levels) < FEW_LEVELS:
        warnings.warn(
            f"{label} has levels that the fit did not see, such as {unknown[0]!r}; "
            "they count as none of the known ones",
            stacklevel=2,
        )
    return np.array([*(places.get(name, len(levels)) for name in names), np.nan])[codes]


def _calendar(label: str, field: Field) -> list[Floats]:
    if isinstance(field, Times):
        days = field.days
    elif isinstance(field, np.ndarray) and np.isnan(field).all():
        days = field
    else:
        raise TypeError(f"{label} must hold dates, as it did in the fit; convert it")
    dates = np.nan_to_num(np.floor(days)).astype(np.int64).view("M8[D]")
    year_start = dates.astype("M8[Y]").astype("M8[D]").view(np.int64)
    return [days, np.floor(days) % 7, np.floor(days) - year_start, (24 * (days % 1)).round(6)]
