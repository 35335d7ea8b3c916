"""Reading users' tables, inputs and series."""

from .forms import Form
from .inputs import Inputs, describe_inputs
from .reader import Labels, Table, Times, match_names
from .schema import Schema, describe_x
from .series import Series, despike, read_series, split_series
from .table import Layout, read_bounds, read_table, read_whole_numbers, read_y

__all__ = [
    "Form",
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
    "read_y",
    "split_series",
]
