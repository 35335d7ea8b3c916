"""A column to the real line and back, and features of x."""

from .atoms import Values, survey_values, weighted_quantiles
from .axis import (
    Axis,
    Outcomes,
    Scores,
    candidate_axes,
    column_of,
    interval_of,
    place_outcomes,
    read_axis,
)
from .coding import Coding, fit_coding, level_codes, level_off
from .column import Column, fit_plain_column, restrict
from .curve import Curve
from .encoding import (
    FARTHEST,
    Encoding,
    affine_relations,
    bulk_rows,
    fit_encoding,
    some_rows,
    whitening_of,
    without_outliers,
)
from .features import LINEAR_REACH, Expander, Features, fit_features
from .warp import Warp, mean_excess

__all__ = [
    "FARTHEST",
    "LINEAR_REACH",
    "Axis",
    "Coding",
    "Column",
    "Curve",
    "Encoding",
    "Expander",
    "Features",
    "Outcomes",
    "Scores",
    "Values",
    "Warp",
    "affine_relations",
    "bulk_rows",
    "candidate_axes",
    "column_of",
    "fit_coding",
    "fit_encoding",
    "fit_features",
    "fit_plain_column",
    "interval_of",
    "level_codes",
    "level_off",
    "mean_excess",
    "place_outcomes",
    "read_axis",
    "restrict",
    "some_rows",
    "survey_values",
    "weighted_quantiles",
    "whitening_of",
    "without_outliers",
]
