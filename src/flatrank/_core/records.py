"""A record is a part of a model as plain values and arrays. Reading one trusts nothing."""

from typing import Any, TypeAlias

import numpy as np

from .arrays import Floats

Record: TypeAlias = dict[str, Any]


def require(condition: object) -> None:
    if not condition:
        raise ValueError("its parts do not fit together")


def checked_array(value: Any, *shape: int, dtype: Any = np.float64) -> Floats:
    """An array of that shape, which is finite in that dtype."""
    require(isinstance(value, np.ndarray) and value.shape == shape)
    require((np.abs(value) <= np.finfo(dtype).max).all())
    return value
