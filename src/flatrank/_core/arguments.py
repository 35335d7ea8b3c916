"""Checks on users' numbers, choices, seeds and functions."""

import math
import numbers
import sys
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from .arrays import Array, real_array

Seed: TypeAlias = Any  # whatever np.random.default_rng takes


def finite_number(name: str, value: object, allowed: str = "a finite number") -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be {allowed}, not {value!r}")
    if (isinstance(value, int) and abs(value) > sys.float_info.max) or not math.isfinite(value):
        raise ValueError(f"{name} must be {allowed}, not {value!r}")
    return float(value)


def positive_number(name: str, value: object) -> float:
    allowed = "a finite number above 0"
    number = finite_number(name, value, allowed)
    if number <= 0:
        raise ValueError(f"{name} must be {allowed}, not {value!r}")
    return number


def whole_number(name: str, value: object, least: int = 1, most: int | None = None) -> int:
    if type(value) is int and least <= value and (most is None or value <= most):
        return value
    allowed = f"of at least {least}" if most is None else f"from {least} to {most}"
    message = f"{name} must be a whole number {allowed}, not {value!r}"
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(message)
    number = int(value)
    if number < least or (most is not None and number > most):
        raise ValueError(message)
    return number


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def one_of(name: str, value: object, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(allowed)}, not {value!r}")
    return value


def random_generator(rng: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"rng must be None, a whole number from 0 or a NumPy Generator, not {rng!r}"
        ) from None


def draw_key(rng: Seed) -> int:
    """A 64-bit key for the kernels' noise."""
    return int(random_generator(rng).integers(2**64, dtype="uint64"))


def as_result(theta: object) -> Mapping[str, Any]:
    """An optimiser's result as it is, and anything else as the `x` of one."""
    return theta if isinstance(theta, Mapping) and "x" in theta else {"x": theta}


def check_callable(name: str, value: object) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be callable, not {value!r}")


def read_pair(pair: Any, shape: tuple[int, ...], name: str) -> tuple[Array, Array]:
    """What a user's function returned, as a 0-d value and a gradient of that shape."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError(f"function must return (value, {name}), not {type(pair).__name__}")
    return read_value(pair[0]), read_result(f"function's {name}", pair[1], shape)


def read_value(value: object) -> Array:
    array = real_array("function's value", value)
    if array.size != 1:
        raise ValueError(f"function's value must be one number, not shape {array.shape}")
    return array.reshape(())


def read_result(name: str, value: object, shape: tuple[int, ...]) -> Array:
    """An array of that shape from a user's function. It need not be finite."""
    if value is None:
        raise TypeError(f"{name} must be an array of shape {shape}, not None")
    array = real_array(name, value)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
    return array


@lru_cache(maxsize=256)
def overridden(kind: type, methods: tuple[str, ...]) -> tuple[str, ...]:
    """Those of a public class's methods that a user's subclass, `kind`, replaces."""

    def is_replaced(name: str) -> bool:
        owners = [base.__module__ for base in kind.__mro__ if name in vars(base)]
        ours = [module.startswith("flatrank.") for module in owners]
        return any(ours) and not ours[0]

    return tuple(filter(is_replaced, methods))


def refuse_overrides(name: str, value: object, methods: tuple[str, ...], cure: str) -> None:
    """For methods that the kernels go around, so that a subclass's own would be ignored."""
    if own := overridden(type(value), methods):  # type: ignore[arg-type]
        raise TypeError(
            f"{name} is a {type(value).__name__} with its own {' and '.join(own)}, "
            f"which would not be called; {cure}"
        )
