"""Joining the inputs that are known ahead to a series, by time or else by position."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import Floats, Indices, check_aligned
from .inputs import Inputs
from .schema import Schema
from .series import Series
from .times import times_of


def known_during(inputs: Inputs | Schema, x: Any, series: Series, given: Any) -> Floats:
    """x as (inputs, length), with NaN where it has no row. `given` is the series as it came."""
    needed = series.positions[~np.isnan(series.values[:, series.positions]).all(axis=0)]
    known = _by_time(inputs, x, series, series.values.shape[1], needed)
    if known is None:
        check_aligned("series", given, x)
        columns = inputs.read(x)
        if columns.shape[1] != len(series.positions):
            raise ValueError(
                f"x has {columns.shape[1]} rows, but its series has {len(series.positions)}"
            )
        known = _placed(columns, series.positions, series.values.shape[1])
    return known


def known_around(
    inputs: Inputs | Schema, x: Any, past: Any, series: Series, horizon: int
) -> Floats:
    """(inputs, length + horizon). x is for the steps ahead, and may be for the history too.

    `past` is None, or a table for the history alone.
    """
    length, rows = (
        series.values.shape[1],
        series.positions[series.positions < series.values.shape[1]],
    )
    ahead = length + np.arange(horizon)
    known = _by_time(inputs, x, series, length + horizon, ahead)
    if known is None:
        columns = inputs.read(x)
        if columns.shape[1] not in (horizon, len(rows) + horizon):
            raise ValueError(
                f"x must have a row for each of the {horizon} steps ahead, not {columns.shape[1]}; "
                f"or {len(rows) + horizon}, with the history's first"
            )
        known = _placed(columns, np.append(rows, ahead)[-columns.shape[1] :], length + horizon)
    if past is not None and np.isnan(known[:, rows]).any():
        earlier = _placed(inputs.read(past), series.positions, length + horizon)
        known = np.where(np.isnan(known), earlier, known)
    return known


def _placed(columns: Floats, places: Indices, length: int) -> Floats:
    known = np.full((len(columns), length), np.nan)
    known[:, places] = columns
    return known


def _by_time(
    inputs: Inputs | Schema, x: Any, series: Series, length: int, needed: Indices
) -> Floats | None:
    """At the series' first so many times, or None unless both have times."""
    if (
        series.index is None
        or not hasattr(x, "iloc")
        or _is_default(x.index)
        or _is_default(series.index)
    ):
        return None
    is_counted = x.index.dtype.kind in "iu" and x.index.is_unique and not series.is_dated
    own = x.index if is_counted else times_of("x", x.index)
    if own is None or (own.dtype.kind in "iuf") == series.is_dated:
        return None
    times = wanted = series.index.append(series.times(len(series.index), length))
    if hasattr(own, "to_timestamp") != hasattr(times, "to_timestamp"):
        own, wanted = (t.to_timestamp() if hasattr(t, "to_timestamp") else t for t in (own, times))
    if times.dtype.kind == "f":  # they may be rounded
        own, wanted = (np.rint((t - times[0]) / (times[1] - times[0])) for t in (own, times))
    rows = own.get_indexer(wanted)
    if len(lacking := needed[rows[needed] < 0]):
        raise ValueError(
            f"x must be for the steps from {times[needed.min()]} to {times[needed.max()]}, "
            f"and lacks {len(lacking)} of them, the first being {times[lacking.min()]}"
        )
    return _placed(inputs.read(x.iloc[rows[rows >= 0]]), np.flatnonzero(rows >= 0), length)


def _is_default(index: Any) -> bool:
    """Whether it only numbers the rows, from 0."""
    return index.name is None and index.dtype.kind in "iu" and bool(index.min() == 0)
