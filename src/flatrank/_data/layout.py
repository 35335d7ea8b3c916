"""The form in which a user gave y: its shape, its columns' names and their kinds."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._core import (
    LARGEST,
    MAX_WIDTH,
    Floats,
    Indices,
    Name,
    column_array,
    column_names,
    finite_array,
    plain_name,
    require,
    stored,
    to_numpy,
)
from .column_types import (
    PANDAS,
    ColumnType,
    describe_column,
    describe_identifier,
    library_of,
    refuse_collapse,
)
from .frames import LIBRARIES, build_frame
from .identifiers import code_levels, find_identifiers
from .reader import Table, check_columns, match_names
from .rows import read_groups


def host_columns(name: str, value: object) -> Floats:
    """A checked (n,) or (n, d) array as (d, n) in float64 on the host. Not always a copy."""
    columns = column_array(name, value)
    return np.asarray(to_numpy(columns), np.float64)


@stored("layout", "dimensions flat names library forms mixed given_names")
@dataclass(frozen=True)
class Layout:
    """The form in which the observations were given."""

    dimensions: int
    flat: bool  # (n,) and not (n, 1)
    names: tuple[Name, ...] | None
    library: str = PANDAS
    forms: tuple[ColumnType, ...] = ()  # none for an array of numbers
    mixed: bool = False  # whether it held more than numbers: labels, times or NaN
    given_names: tuple[Any, ...] = ()  # if some were floats or tuples, which `names` has as text

    def form(self, index: int) -> ColumnType:
        return self.forms[index] if self.forms else ColumnType()

    def frame(self, columns: Floats, rng: np.random.Generator) -> Any:
        """It gives the identifiers in `columns` their serial numbers."""
        names = (
            self.given_names
            or self.names
            or (("y",) if self.library != PANDAS else range(self.dimensions))
        )
        for column, form in zip(columns, self.forms, strict=False):
            if form.kind == "identifier":
                column += rng.integers(10**8, 10**9) + np.arange(len(column))
        return build_frame(self.library, names, [*map(self.form, range(len(columns)))], columns)

    def read(self, argument: str, table: object) -> Floats:
        """Another table of this form as (d, n), with a data frame's columns matched by name."""
        if self.mixed:
            return self.read_table(Table(argument, table))
        columns, names = host_columns(argument, table), column_names(table)
        if self.names and names and hasattr(table, "columns"):
            return columns[match_names(argument, names, self.names)]
        if len(columns) != self.dimensions:
            raise ValueError(
                f"{argument} has {len(columns)} columns, but the model has {self.dimensions}"
            )
        return columns

    def read_table(self, table: Table) -> Floats:
        """As `read`, with NaN for a missing value."""
        order: Any = range(table.width)
        if self.names and table.by_name:
            order = match_names(table.argument, table.names or (), self.names)
        if len(order) != self.dimensions:
            raise ValueError(
                f"{table.argument} has {table.width} columns, but the model has {self.dimensions}"
            )
        return np.array([self.form(j).read(table, index) for j, index in enumerate(order)])

    def read_points(self, argument: str, given: Any, values: Floats) -> Floats:
        """Points of any shape as (d, ...). With several columns, the last axis runs over them."""
        if hasattr(given, "columns"):
            return self.read(argument, given)
        if self.dimensions == 1:
            return values[None]
        if values.shape[-1:] != (self.dimensions,):
            raise ValueError(
                f"{argument} must have a last axis of {self.dimensions}, not shape {values.shape}"
            )
        if self.names and hasattr(given, "iloc"):  # one row of a table
            names = [plain_name(label) for label in given.index]
            if names != list(range(self.dimensions)) or set(names) == set(self.names):
                values = values[match_names(argument, names, self.names)]
        return np.moveaxis(values, -1, 0)

    def arrange(self, columns: Floats) -> Floats:
        """(d, ...) in the form that was given: (...) or (..., d)."""
        return columns[0] if self.flat else np.ascontiguousarray(np.moveaxis(columns, 0, -1))

    def label(self, index: int) -> str:
        if self.names:
            return str(self.names[index])
        return "y" if self.dimensions == 1 else f"column {index}"

    @property
    def labels(self) -> list[str]:
        return list(map(self.label, range(self.dimensions)))

    def _check_record(self) -> None:
        d = self.dimensions
        require(0 < d <= MAX_WIDTH, d == 1 or not self.flat, self.library in LIBRARIES)
        require(self.names is None or len(self.names) == d, len(self.forms) in (0, d))
        require(len(self.given_names) in (0, d))


def _read_numbers(argument: str, table: Any, most: int) -> tuple[Floats, Layout]:
    columns = host_columns(argument, table)
    check_columns(argument, len(columns), most)
    check_range(argument, columns)
    return columns, Layout(len(columns), np.ndim(table) == 1, column_names(table))


def read_y(
    y: Any, most: int, *, given_x: bool, identifiers: Any, groups: Any, is_tally: bool
) -> tuple[Floats, Layout, list[Indices]]:
    """y, its layout, and the rows' groups: by `groups`, and by each identifier that repeats.

    A data frame may hold anything, and with x so may one column. Other arrays hold numbers.
    NaN in a lone column of numbers is refused, since it is more likely a mistake than a value.
    `is_tally` says that the rows are counted by weights, so that a lone column's labels repeat.
    """
    is_frame = hasattr(y, "columns") or hasattr(y, "to_frame") or hasattr(y, "chunks")
    kind = getattr(getattr(y, "dtype", None), "kind", "O")
    if not is_frame and not (given_x and kind in "OUTM" and np.ndim(np.asarray(y, object)) == 1):
        if identifiers is not None:
            raise TypeError("identifiers needs y to be a data frame")
        columns, layout = _read_numbers("y", y, most)
        return columns, layout, [] if groups is None else [read_groups(groups, y, columns.shape[1])]
    table = Table("y", y)
    check_columns("y", table.width, most)
    owners = None if groups is None else read_groups(groups, y, table.rows)
    by_default = not given_x and not (is_tally and table.width == 1)
    hidden, groupings = find_identifiers(table, identifiers, owners, by_default=by_default)
    groupings = [*([] if owners is None else [owners]), *sorted(groupings, key=lambda g: -g.max())]
    forms = tuple(
        describe_identifier(table, j) if j in hidden else _describe(table, j, groupings)
        for j in range(table.width)
    )
    numeric, library = all(form.kind == "number" for form in forms), library_of(table)
    library = library if library in LIBRARIES else PANDAS
    layout = Layout(
        table.width, not table.by_name, table.names, library, forms, True, _given_names(y)
    )
    columns = layout.read_table(table)
    if numeric and table.width == 1:
        finite_array("y", columns[0])
    check_range("y", columns)
    for index, form in enumerate(forms):
        refuse_collapse(table, index, form, columns[index])
        _refuse_unwritable(table.label(index), library, form, columns[index])
    layout = replace(layout, mixed=not numeric or bool(np.isnan(columns).any()))
    return columns, layout, groupings


def _describe(table: Table, index: int, groupings: list[Indices]) -> ColumnType:
    """Codes have no order, so they are learned as a category of numbers is."""
    form = describe_column(table, index)
    is_plain = form.kind == "number" and not form.levels
    return replace(form, levels=code_levels(table, index, groupings)) if is_plain else form


def _given_names(y: Any) -> tuple[Any, ...]:
    names = (
        (y.columns.tolist() if hasattr(y, "columns") else [y.name]) if hasattr(y, "iloc") else []
    )
    if not any(isinstance(name, float | tuple) for name in names):
        return ()

    def plain(part: Any) -> Any:
        return part if isinstance(part, float) else plain_name(part)

    return tuple(
        tuple(map(plain, name)) if isinstance(name, tuple) else plain(name) for name in names
    )


def _refuse_unwritable(label: str, library: str, form: ColumnType, values: Floats) -> None:
    """So that whatever fits can be drawn from."""
    if form.dtype.lower() not in ("", "float64", "float32", "int64", "object", "str"):
        try:
            build_frame(library, ["y"], [form], values[None, :20])
        except Exception as error:
            raise TypeError(
                f"{label} has the dtype {form.dtype}, which cannot be drawn; convert it to plain "
                "numbers, times, text or a category"
            ) from error


def check_range(argument: str, columns: Floats) -> None:
    if (np.fmax.reduce(columns, 1) / 2 - np.fmin.reduce(columns, 1) / 2 > LARGEST / 2).any():
        raise ValueError(f"{argument} has a range too large for float64; rescale it")
