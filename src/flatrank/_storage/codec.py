"""Parts to records and back, as their `stored` declarations and annotations say."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import fields
from functools import cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from .._core import (
    DECLARATIONS,
    Floats,
    FloatsOrNaN,
    Noise,
    Record,
    Singles,
    checked_array,
    require,
)
from .._engine import MLP, CustomGenerator, as_distribution, net_record, read_net, read_noise

TAG = "part"


def to_record(value: Any, write_noise: Callable[[Any], Any]) -> Any:
    """Dicts, lists, plain values and arrays; a `CustomGenerator` keeps its function."""
    if type(value) in DECLARATIONS:
        tag, keys = DECLARATIONS[type(value)]
        entries = (getattr(value, field.name) for field in fields(value))
        pairs = zip(keys, entries, strict=False)
        return {TAG: tag} | {key: to_record(entry, write_noise) for key, entry in pairs}
    if isinstance(value, tuple):
        return [to_record(entry, write_noise) for entry in value]
    if isinstance(value, MLP):
        return net_record(value)
    if isinstance(value, CustomGenerator):
        return {field.name: getattr(value, field.name) for field in fields(CustomGenerator)}
    if isinstance(value, np.generic):
        return value.item()
    return value if isinstance(value, str | int | float | np.ndarray | None) else write_noise(value)


def from_record(record: Any, hint: Any) -> Any:
    """The value of that annotation. It trusts nothing, and raises if the record is not of one."""
    if hint == Noise:
        is_named = isinstance(record, dict)
        return read_noise(record) if is_named else as_distribution(record, "float64")
    if hint in (Floats, Singles):
        dtype = np.float64 if hint == Floats else np.float32
        return np.asarray(checked_array(record, *np.shape(record), dtype=dtype), dtype)
    if hint == FloatsOrNaN:
        require(isinstance(record, np.ndarray), not np.isinf(record).any())
        return np.asarray(record, np.float64)
    if hint is Any:  # a label
        return tuple(record) if isinstance(record, list) else record
    if get_origin(hint) is tuple:
        require(isinstance(record, list | tuple))
        hints = get_args(hint)
        hints = hints[:1] * len(record) if hints[-1] is Ellipsis else hints
        return tuple(from_record(*pair) for pair in zip(record, hints, strict=True))
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    if type(record) in options:  # None, or a plain value
        require(not (isinstance(record, float) and math.isnan(record)))
        require(hint is not int or abs(record) < 2**63)
        return record
    if isinstance(record, dict):
        return _read_part(record, tuple(option for option in options if option is not NoneType))
    if float in options and type(record) is int:
        return float(record)
    containers = [option for option in options if get_origin(option) or option in (Floats, Singles)]
    require(containers)
    return from_record(record, containers[0])


def _read_part(record: Record, options: tuple[Any, ...]) -> Any:
    """The tag may be left out where the annotation allows one part only."""
    if MLP in options:
        return CustomGenerator(**record) if "function" in record else read_net(record)
    part = _parts_by_tag()[record[TAG]] if TAG in record else options[0]
    require(issubclass(part, options), TAG in record or len(options) == 1)
    value = part(*(from_record(record[key], hint) for key, hint in _hints_by_key(part)))
    getattr(value, "_check_record", lambda: None)()
    return value


@cache
def _parts_by_tag() -> dict[str, type]:
    return {declaration.tag: part for part, declaration in DECLARATIONS.items()}


@cache
def _hints_by_key(part: Any) -> list[tuple[str, Any]]:
    hints = get_type_hints(part, include_extras=True)
    pairs = zip(DECLARATIONS[part].keys, fields(part), strict=False)
    return [(key, hints[field.name]) for key, field in pairs]
