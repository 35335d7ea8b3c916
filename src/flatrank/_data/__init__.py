"""Reading users' tables, inputs and series."""

from .inputs import Inputs, describe_inputs
from .reader import Labels, Table, Times, match_names
from .schema import Schema, describe_x
from .series import Series, despike, read_series, split_series
from .table import Layout, read_bounds, read_table, read_whole_numbers

__all__ = [
    "Inputs",
    "Labels",
    "Layout",
    "Schema",
    "Series",
    "Table",
    "Times",
    "describe_inputs",
    "describe_x",
    "despike",
    "match_names",
    "read_bounds",
    "read_series",
    "read_table",
    "read_whole_numbers",
    "split_series",
]
