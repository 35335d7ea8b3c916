"""A column to the real line and back, features of x, and a series' units."""

from .column import Column, restrict
from .encoding import (
    FARTHEST,
    SAMPLE_ROWS,
    Encoding,
    bulk_rows,
    fit_encoding,
    some_rows,
    without_outliers,
)
from .features import LINEAR_REACH, Expander, Features, fit_features
from .scaling import Scaling, fit_scaling, grows_in_proportion
from .warp import mean_excess

__all__ = [
    "FARTHEST",
    "LINEAR_REACH",
    "SAMPLE_ROWS",
    "Column",
    "Encoding",
    "Expander",
    "Features",
    "Scaling",
    "bulk_rows",
    "fit_encoding",
    "fit_features",
    "fit_scaling",
    "grows_in_proportion",
    "mean_excess",
    "restrict",
    "some_rows",
    "without_outliers",
]
