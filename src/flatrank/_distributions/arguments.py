"""Reading the points and levels at which a model is asked."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .._core import Floats, finite_array, real_array, to_numpy


def read_values(name: str, argument: ArrayLike) -> Floats:
    """An array of any shape, in float64 on the host. Infinities are allowed."""
    values = np.asarray(to_numpy(real_array(name, argument)), np.float64)
    if np.isnan(values).any():
        finite_array(name, values)  # says how many, and where
    return values


def read_levels(name: str, argument: ArrayLike) -> Floats:
    levels = read_values(name, argument)
    outside = levels[(levels < 0) | (levels > 1)]
    if outside.size:
        raise ValueError(f"{name} must be from 0 to 1, not {outside[0]}")
    return levels


def read_level(name: str, argument: ArrayLike) -> float:
    levels = read_levels(name, argument)
    if levels.ndim:
        raise ValueError(f"{name} must be one number, not shape {levels.shape}")
    return float(levels)
