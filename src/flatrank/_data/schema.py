"""What x's columns held in training, and reading another x by that."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from .._core import MAX_INPUTS, Floats, Indices, Name, refuse_entries, require, stored
from .personal import are_contact_numbers, are_personal, digest
from .reader import Field, Labels, Table, Times, as_labels, check_columns, match_names
from .text import WHOLE_NUMBER, are_whole_numbers, refuse_unconverted

FEW_LEVELS = 100  # with more, a new level is to be expected
FEW_GROUPS = 20  # fewer are sites or batches, and no people
CALENDAR = (0, 7, 0, 0)  # the levels of what a time gives: itself, weekday, day of the year, hour
DAY_OF_YEAR = 2  # its place among those


@stored("schema", "names levels zones numbered partial")
@dataclass(frozen=True)
class Schema:
    names: tuple[Name, ...] | None
    levels: tuple[tuple[str, ...] | None, ...]  # a category's, commonest first
    zones: tuple[str | None, ...]  # a time's, or ""
    numbered: tuple[int, ...] = ()  # the categories of whole numbers, which are read both ways
    partial: tuple[int, ...] = ()  # those with levels that were seen once, and so are not kept

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """For each row that `read` gives, its levels; 0 for numbers."""
        return tuple(size for j in range(len(self.levels)) for size in self._sizes_of(j))

    def read(self, x: Any) -> Floats:
        """(len(sizes), rows). NaN is missing, and a level that the fit did not see is its size."""
        table = Table("x", x)
        order = self._find_columns(table)
        if table.numbers is not None and not any(self.sizes):
            refuse_entries("x", np.isinf(table.numbers.T), "infinite")
            return table.numbers
        out, row = np.empty((len(self.sizes), table.rows)), 0
        for j, (index, levels, zone) in enumerate(zip(order, self.levels, self.zones, strict=True)):
            field, label = table.field(index, zone or ""), table.label(index)
            if zone is not None:
                part = _calendar(label, field)
            elif levels is None:
                part = [_numbers(label, field)]
            else:
                part = _category(label, field, levels, j in self.partial)[: len(self._sizes_of(j))]
            out[row : row + len(part)] = part
            row += len(part)
        return out

    def _sizes_of(self, column: int) -> tuple[int, ...]:
        if self.zones[column] is not None:
            return CALENDAR
        return (len(self.levels[column] or ()), 0)[: 1 + (column in self.numbered)]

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
        return [len(self._sizes_of(j)) for j in range(len(self.levels))]

    @property
    def dates(self) -> tuple[int, ...]:
        """The rows that `read` gives for times themselves."""
        starts = zip(accumulate(self.widths, initial=0), self.zones, strict=False)
        return tuple(start for start, zone in starts if zone is not None)

    def _check_record(self) -> None:
        require(len(self.zones) == len(self.levels) > 0, () not in self.levels)
        require(self.names is None or len(self.names) == len(self.levels))
        require(all(self.levels[j] for j in self.numbered))


def describe_x(x: Any, groups: Indices | None = None) -> Schema:
    """A level that only one row has, or one group, is not kept; a personal one, as a digest."""
    table = Table("x", x)
    check_columns("x", table.width, MAX_INPUTS)
    levels: list[tuple[str, ...] | None] = [None] * table.width
    zones: list[str | None] = [None] * table.width
    numbered, partial = [], []
    for index in range(table.width if table.numbers is None else 0):
        field, heading = table.field(index), table.names and table.names[index]
        if is_contact := isinstance(field, np.ndarray) and are_contact_numbers(field, heading):
            field = table.labels(index)
        if isinstance(field, Times):
            zones[index] = field.zone
        elif isinstance(field, Labels) and field.names:
            refuse_unconverted(table.label(index), field)
            counts = np.bincount(field.codes[field.codes >= 0])
            seen = counts
            if groups is not None and len(groups) == table.rows and groups.max() >= FEW_GROUPS:
                seen = groups_by_value(field.codes[field.codes >= 0], groups[field.codes >= 0])
            order = np.argsort(-counts * (seen > 1), kind="stable")[: np.count_nonzero(seen > 1)]
            levels[index] = tuple(dict.fromkeys(field.names[code] for code in order)) or ("",)
            is_personal = is_contact or are_personal(field, heading)
            if not is_personal and are_whole_numbers(field):
                numbered.append(index)
            elif is_personal or (len(counts) > FEW_LEVELS and not field.is_declared):
                levels[index] = tuple(map(digest, levels[index] or ()))
            partial += [index] * (len(order) < len(counts))
    return Schema(table.names, tuple(levels), tuple(zones), tuple(numbered), tuple(partial))


def groups_by_value(codes: Indices, groups: Indices) -> Indices:
    """In how many groups each code occurs."""
    count = int(groups.max()) + 1
    return np.bincount(np.unique(codes * count + groups) // count)


def _numbers(label: str, field: Field) -> Floats:
    if isinstance(field, Labels) and not field.names:
        return np.full(len(field.codes), np.nan)
    if not isinstance(field, np.ndarray):
        found = "dates" if isinstance(field, Times) else f"text such as {field.names[0]!r:.40}"
        raise TypeError(f"{label} must hold real numbers, not {found}")
    return field


def _category(label: str, field: Field, levels: tuple[str, ...], is_partial: bool) -> list[Floats]:
    """The levels' codes, and the whole numbers that they spell."""
    if isinstance(field, Times):
        raise TypeError(f"{label} must hold labels such as {levels[0]!r:.40}, not dates")
    codes, names, *_ = as_labels(label, field) if isinstance(field, np.ndarray) else field
    places = {level: place for place, level in enumerate(levels)}
    if levels[0].startswith("#"):
        places |= {name: places[key] for name in names if (key := digest(name)) in places}
    unknown = [name for name in names if name not in places]
    if unknown and len(levels) < FEW_LEVELS and not is_partial:
        warnings.warn(
            f"{label} has levels that the fit did not see, such as {unknown[0]!r}; "
            "they count as any of the known ones",
            stacklevel=2,
        )
    numbers = (float(name) if WHOLE_NUMBER.fullmatch(name) else np.nan for name in names)
    known = (places.get(name, len(levels)) for name in names)
    return [np.array([*values, np.nan])[codes] for values in (known, numbers)]


def _calendar(label: str, field: Field) -> list[Floats]:
    if isinstance(field, Times):
        days = field.days
    elif isinstance(field, np.ndarray) and np.isnan(field).all():
        days = field
    else:
        raise TypeError(f"{label} must hold dates, as it did in the fit; convert it")
    return [days, np.floor(days) % 7, day_of_year(days), (24 * (days % 1)).round(6)]


def day_of_year(days: Floats) -> Floats:
    dates = np.nan_to_num(np.floor(days)).astype(np.int64).view("M8[D]")
    return np.floor(days) - dates.astype("M8[Y]").astype("M8[D]").view(np.int64)
