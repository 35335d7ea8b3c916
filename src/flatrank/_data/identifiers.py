"""Which of a table's columns identify a row or a person, and which rows belong together."""

import warnings
from typing import Any

import numpy as np

from .._core import Indices, plain_name
from .reader import Labels, Table
from .rows import group_numbers
from .schema import FEW_GROUPS, FEW_LEVELS, groups_by_value
from .text import refuse_amounts, refuse_unconverted


def find_identifiers(
    table: Table, named: Any, groups: Indices | None, *, by_default: bool
) -> tuple[set[int], list[Indices]]:
    """Their places, and the rows' groups under each one that repeats."""
    chosen, texts = _places_of(named, table), {}
    for index in sorted(set(range(table.width)) - chosen):
        field = table.field(index)
        if isinstance(field, Labels) and not field.is_declared and field.names:
            refuse_unconverted(table.label(index), field)
            refuse_amounts(table.label(index), field)
            texts[index] = field.codes[field.codes >= 0], field.codes >= 0
    groupings = _groupings(table, chosen)
    pending = [
        np.arange(table.rows),
        *groupings,
        *([] if groups is None else [groups]),
    ] * by_default
    while pending:
        if (owners := pending.pop(0)).max() < min(FEW_GROUPS, table.rows - 1):
            continue
        for index, (codes, present) in list(texts.items()):
            counts = groups_by_value(codes, owners[present])
            if len(counts) > FEW_LEVELS or np.mean(counts == 1) > 0.5:
                _warn(table.label(index))
                del texts[index]
                chosen.add(index)
                groupings += (more := _groupings(table, {index}))
                pending += more
    return chosen, groupings


def _places_of(named: Any, table: Table) -> set[int]:
    names = table.names or tuple(range(table.width))
    given = [] if named is None else named if isinstance(named, list | set) else [named]
    given = list(named) if isinstance(named, tuple) and plain_name(named) not in names else given
    if unknown := [name for name in given if plain_name(name) not in names]:
        raise ValueError(f"identifiers names {unknown}, but the columns are {list(names)}")
    return {index for index, name in enumerate(names) if name in map(plain_name, given)}


def _groupings(table: Table, columns: set[int]) -> list[Indices]:
    """A value in most of the rows, such as "unknown", makes no group."""
    groupings = []
    for index in sorted(columns):
        groups = group_numbers(table, index)
        alone = (np.bincount(groups) > table.rows / 2)[groups]
        groups = np.unique(
            np.where(alone, -1 - np.arange(table.rows), groups), return_inverse=True
        )[1]
        groupings += [groups] * int(groups.max() + 1 < table.rows)
    return groupings


def _warn(label: str) -> None:
    warnings.warn(
        f"{label} looks like an identifier, so its values are not kept and its draws are "
        "placeholders. To keep it, give it a categorical dtype, or convert it to numbers; to "
        "silence this, name it in identifiers=",
        stacklevel=5,
    )
