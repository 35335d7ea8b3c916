"""A column to the real line and back, features of x, and a series' units."""

from .atoms import Values, survey_values, weighted_quantiles
from .axis import Outcomes, candidate_axes, interval_of, place_outcomes
from .coding import Coding, fit_coding, level_codes, level_off
from .column import Column, fit_plain_column, restrict
from .encoding import (
    FARTHEST,
    Encoding,
    fit_encoding,
    some_rows,
    whitening_of,
    without_outliers,
)
from .features import LINEAR_REACH, Expander, Features, fit_features
from .relations import Relations, find_relations
from .scaling import Scaling, fit_scaling, grows_in_proportion
from .warp import Warp, mean_excess

__all__ = [
    "FARTHEST",
    "LINEAR_REACH",
    "Coding",
    "Column",
    "Encoding",
    "Expander",
    "Features",
    "Outcomes",
    "Relations",
    "Scaling",
    "Values",
    "Warp",
    "candidate_axes",
    "find_relations",
    "fit_coding",
    "fit_encoding",
    "fit_features",
    "fit_plain_column",
    "fit_scaling",
    "grows_in_proportion",
    "interval_of",
    "level_codes",
    "level_off",
    "mean_excess",
    "place_outcomes",
    "restrict",
    "some_rows",
    "survey_values",
    "weighted_quantiles",
    "whitening_of",
    "without_outliers",
]
