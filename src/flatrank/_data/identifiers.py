"""Which of a table's columns identify a row or a person, and which rows belong together."""

import warnings
from typing import Any

import numpy as np

from .._core import Floats, Indices, Name, is_whole, plain_name
from .personal import (
    are_contact_numbers,
    are_personal,
    heads_ids,
    heads_things,
    may_head_people,
)
from .reader import Field, Labels, Table, Times
from .rows import group_numbers
from .schema import FEW_GROUPS, FEW_LEVELS, groups_by_value
from .text import FEW_VALUES, refuse_amounts, refuse_unconverted

LEAST_ACCOUNT = 10**5  # shorter numbers of one length are more often postcodes or amounts
FAR_APART = 20  # the usual gap between whole numbers, from which their repeats are no chance


def find_identifiers(
    table: Table, named: Any, groups: Indices | None, *, by_default: bool
) -> tuple[set[int], list[Indices]]:
    """Their places, and the rows' groups under each one that repeats.

    Beside other columns, names, addresses and the like are identifiers even if not `by_default`.
    """
    chosen, texts = _places_of(named, table), {}
    for index in sorted(set(range(table.width)) - chosen):
        field, heading = table.field(index), table.names and table.names[index]
        if (by_default or table.width > 1) and _is_personal(field, heading):
            _warn(table.label(index))
            chosen.add(index)
        elif isinstance(field, Labels) and not field.is_declared and field.names:
            refuse_unconverted(table.label(index), field)
            refuse_amounts(table.label(index), field)
            texts[index] = field.codes[field.codes >= 0], field.codes >= 0
    groupings = _groupings(table, chosen | _keys(table, chosen) if by_default else chosen)
    others = [np.arange(table.rows), *([] if groups is None else [groups])] * by_default
    pending = [(each, True) for each in groupings] + [(each, False) for each in others]
    while pending:
        owners, is_of_people = pending.pop(0)
        are_many = owners.max() >= min(FEW_GROUPS, table.rows - 1)
        for index, (codes, present) in list(texts.items()):
            counts = groups_by_value(codes, owners[present])
            are_rare = len(counts) > FEW_LEVELS or np.mean(counts == 1) > 0.5
            if (by_default and are_many and are_rare) or (
                is_of_people and _are_own(codes, owners[present])
            ):
                _warn(table.label(index))
                del texts[index]
                chosen.add(index)
                groupings += (more := _groupings(table, {index}))
                pending += [(each, True) for each in more]
    return chosen, groupings


def owners_in_x(x: Any, used: tuple[Name, ...] | None) -> list[Indices]:
    """The rows' groups under each of x's used columns that repeats and identifies people."""
    table, personal = Table("x", x), set()
    for index in range(table.width if table.numbers is None else 0):
        heading = table.names and table.names[index]
        if not used or heading in used:
            field = table.field(index)
            if _is_personal(field, heading) or (may_head_people(heading) and _are_codes(field)):
                personal.add(index)
    return _groupings(table, personal)


def code_levels(table: Table, index: int, groupings: list[Indices]) -> tuple[int, ...]:
    """The values of a column of products' or places' numbers, if most repeat across groups."""
    if table.width == 1 or not heads_things(table.names and table.names[index]):
        return ()
    if not _are_codes(column := np.asarray(table.field(index))):
        return ()
    values, present = _repeated(column), ~np.isnan(column)
    codes = values.searchsorted(column[present])
    are_own = (np.mean(groups_by_value(codes, each[present]) == 1) > 0.5 for each in groupings)
    return () if any(are_own) else tuple(map(int, values))


def _are_codes(field: Field) -> bool:
    values = _repeated(field) if isinstance(field, np.ndarray) else np.empty(0)
    return len(values) > 0 and is_whole(values)


def _repeated(column: Floats) -> Floats:
    """Its distinct values, if they are more than a few and most of them repeat; or else none."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    return values if len(values) > FEW_VALUES and np.mean(counts == 1) < 0.5 else values[:0]


def _is_personal(field: Field, heading: object) -> bool:
    if isinstance(field, np.ndarray):
        values = np.unique(field[~np.isnan(field)]) if heads_ids(heading) else field[:0]
        return (len(values) > 2 and is_whole(values)) or are_contact_numbers(field, heading)
    return isinstance(field, Labels) and are_personal(field, heading)


def _keys(table: Table, identifiers: set[int]) -> set[int]:
    """Columns of whole numbers that repeat because several rows have one owner.

    Such a key has many values, or long ones, with no favourite last digit. They lie too far apart
    to repeat by chance, or go one to one, in no order, with another column's. Or the heading tells.
    """
    keys, columns = set(), {}
    for index in sorted(set(range(table.width if table.width > 1 else 0)) - identifiers):
        if not isinstance(field := table.field(index), Labels):
            column = field.days if isinstance(field, Times) else field
            if len(values := _repeated(column)):
                columns[index] = column, values, not isinstance(field, Times) and is_whole(values)
    many = {index: each[0] for index, each in columns.items() if len(each[1]) > FEW_LEVELS}
    for index, (column, values, are_whole) in columns.items():
        if not are_whole or heads_things(heading := table.names and table.names[index]):
            continue
        is_like_an_account = values[0] >= max(LEAST_ACCOUNT, values[-1] / 10)
        if may_head_people(heading):
            keys.add(index)
        elif (index in many or is_like_an_account) and _have_even_endings(values):
            others = [other for place, other in many.items() if place != index]
            if np.median(np.diff(values)) > FAR_APART or _decides_one(column, others):
                keys.add(index)
                warnings.warn(
                    f"{table.label(index)} looks like a key to people, so its values are not kept, "
                    "nor any that belong to one key. To keep them, give it a categorical dtype",
                    stacklevel=5,
                )
    return keys


def _have_even_endings(values: Floats) -> bool:
    return bool(np.unique(values % 10, return_counts=True)[1].max() < len(values) / 4 + 3)


def _decides_one(key: Floats, others: list[Floats]) -> bool:
    """Whether one of them is the same in rows of one key, and jumps about from key to key."""
    order = np.argsort(key)[: np.count_nonzero(~np.isnan(key))]
    is_same = np.diff(key[order]) == 0
    pairs = np.flatnonzero(is_same)[:: 1 + np.count_nonzero(is_same) // 100]
    for other in others:
        if np.mean(other[order[pairs]] == other[order[pairs + 1]]) > 0.8:
            steps = np.diff(other[order])[~is_same]
            if min(np.mean(steps > 0), np.mean(steps < 0)) > 0.3:
                return True
    return False


def _places_of(named: Any, table: Table) -> set[int]:
    names = table.names or tuple(range(table.width))
    given = [] if named is None else named if isinstance(named, list | set) else [named]
    given = list(named) if isinstance(named, tuple) and plain_name(named) not in names else given
    if unknown := [name for name in given if plain_name(name) not in names]:
        raise ValueError(
            f"identifiers names {unknown}, but y's columns are {list(names)}. "
            "Leave an identifier out of x, and give it as groups="
        )
    return {index for index, name in enumerate(names) if name in map(plain_name, given)}


def _are_own(codes: Indices, owners: Indices) -> bool:
    """Whether nearly every value is one owner's, and nearly every owner has one value."""
    if not len(codes):
        return False
    counts = groups_by_value(codes, owners), groups_by_value(owners, codes)
    return len(codes) > 1.5 * counts[0].sum() > 3 and all(
        np.mean(c[c > 0] == 1) > 0.8 for c in counts
    )


def _groupings(table: Table, columns: set[int]) -> list[Indices]:
    """A row with no value, or with that of most rows, such as "unknown", has no owner."""
    groupings = []
    for index in sorted(columns):
        groups = group_numbers(table, index)
        is_ownerless = _are_missing(table, index) | (np.bincount(groups) > table.rows / 2)[groups]
        groups = _completed(table, np.where(is_ownerless, -1, groups))
        groups = np.where(groups < 0, -1 - np.arange(table.rows), groups)
        groups = np.unique(groups, return_inverse=True)[1]
        groupings += [groups] * int(groups.max() + 1 < table.rows)
    return groupings


def _completed(table: Table, owners: Indices) -> Indices:
    """A row with no owner joins those that have its value in a column of owners' own values."""
    for index in range(table.width if (owners < 0).any() else 0):
        codes, is_present = group_numbers(table, index), ~_are_missing(table, index)
        is_told = is_present & (owners >= 0)
        if _are_own(codes[is_told], owners[is_told]):
            by_code = owners.max() + 1 + np.arange(codes.max() + 1)
            by_code[codes[is_told]] = owners[is_told]
            owners = np.where(is_present & ~is_told, by_code[codes], owners)
    return owners


def _are_missing(table: Table, index: int) -> Any:
    field = table.field(index)
    if isinstance(field, Labels):
        return field.codes < 0
    return np.isnan(field.days if isinstance(field, Times) else field)


def _warn(label: str) -> None:
    warnings.warn(
        f"{label} looks like an identifier, so its values are not kept and its draws are "
        "placeholders. To keep it, give it a categorical dtype; to silence this, name it in "
        "identifiers=",
        stacklevel=5,
    )
