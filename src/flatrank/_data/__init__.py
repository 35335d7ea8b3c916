"""Reading users' tables, inputs and series."""

from .inputs import Inputs, describe_inputs
from .series import Series, despike, read_series, split_series
from .table import Layout, match_names, read_bounds, read_table, read_whole_numbers

__all__ = [
    "Inputs",
    "Layout",
    "Series",
    "describe_inputs",
    "despike",
    "match_names",
    "read_bounds",
    "read_series",
    "read_table",
    "read_whole_numbers",
    "split_series",
]
