"""Declaring the parts of which stored models are made. `_storage` writes and reads them."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats

Record: TypeAlias = dict[str, Any]  # a part as plain values and arrays
Singles: TypeAlias = NDArray[np.float32]
FloatsOrNaN: TypeAlias = Annotated[Floats, "with NaN"]  # other stored arrays are finite
Noise: TypeAlias = Annotated[Any, "noise"]  # a scipy.stats distribution; None is standard normal
T = TypeVar("T", bound=type)


class Declaration(NamedTuple):
    tag: str
    keys: list[str]


DECLARATIONS: dict[type, Declaration] = {}


def stored(tag: str, keys: str) -> Callable[[T], T]:
    """Declares a dataclass as a part: its name in a record, and its fields' keys in their order.

    The tag and the keys are the format, so the names in the code may change. The annotations say
    how to read each field. A method `_check_record` may then refuse fields that do not agree.
    """

    def declare(part: T) -> T:
        DECLARATIONS[part] = Declaration(tag, keys.split())
        return part

    return declare


def require(*conditions: object) -> None:
    if not all(conditions):
        raise ValueError("its parts do not fit together")


def checked_array(value: Any, *shape: int, dtype: Any = np.float64) -> Floats:
    """An array of that shape, which is finite in that dtype."""
    require(isinstance(value, np.ndarray) and value.shape == shape)
    require((np.abs(value) <= np.finfo(dtype).max).all())
    return value
