"""Reading users' tables, inputs and series."""

from .calendar import Calendar, read_frequency
from .column_types import ColumnType
from .frames import from_pandas
from .identifiers import owners_in_x
from .inputs import Inputs, describe_inputs
from .known import known_around, known_during
from .layout import Layout, read_y
from .panel import LongColumns, Panel, named_columns, names_in, read_panel, split_series, split_x
from .reader import Labels, Table, Times, match_names
from .rows import read_groups, repeat_rows
from .schema import (
    CALENDAR,
    DAY_OF_YEAR,
    FEW_GROUPS,
    Schema,
    day_of_year,
    describe_x,
    groups_by_value,
)
from .series import Series
from .supports import read_bounds, read_whole_numbers

__all__ = [
    "CALENDAR",
    "DAY_OF_YEAR",
    "FEW_GROUPS",
    "Calendar",
    "ColumnType",
    "Inputs",
    "Labels",
    "Layout",
    "LongColumns",
    "Panel",
    "Schema",
    "Series",
    "Table",
    "Times",
    "day_of_year",
    "describe_inputs",
    "describe_x",
    "from_pandas",
    "groups_by_value",
    "known_around",
    "known_during",
    "match_names",
    "named_columns",
    "names_in",
    "owners_in_x",
    "read_bounds",
    "read_frequency",
    "read_groups",
    "read_panel",
    "read_whole_numbers",
    "read_y",
    "repeat_rows",
    "split_series",
    "split_x",
]
