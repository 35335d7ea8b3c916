"""Reading time series: gaps, several series, and pandas' time indexes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

from .._core import MAX_TARGETS, Floats, to_numpy
from .table import Layout, read_table

MAX_STRETCH = 100  # filling gaps may lengthen a series so many times


@dataclass(frozen=True, eq=False)
class Series:
    """Evenly spaced values, with NaN in the gaps."""

    values: Floats  # (d, length), without wild spikes
    observed: Floats  # with them
    layout: Layout
    positions: Any  # where each of the given rows is, once missing times are filled in
    index: Any  # the filled pandas index, or None

    def times(self, start: int, stop: int) -> Any:
        """The index from start to stop, which may lie past the end."""
        if self.index is None:
            return np.arange(start, stop)
        return _regular(self.index[0], self.step, stop, self.index)[start:]

    @property
    def frequency(self) -> str | None:
        """The index's, if pandas can read it back from text."""
        name = getattr(self.index, "freqstr", None)
        return name if name and not name.startswith(("<", "C")) else None

    @property
    def step(self) -> Any:
        return getattr(self.index, "freq", None) or self.index.step


def split_series(argument: str, series: Any) -> list[tuple[str, Any]]:
    """Each series with its name for errors. Several come as a dict, or a list of arrays."""
    if isinstance(series, Mapping):
        parts = [(f"{argument}[{key!r}]", part) for key, part in series.items()]
    elif isinstance(series, list | tuple) and (
        any(getattr(part, "ndim", 0) for part in series)
        or len({len(part) for part in series if isinstance(part, list | tuple)}) > 1
    ):
        parts = [(f"{argument}[{number}]", part) for number, part in enumerate(series)]
    else:
        parts = [(argument, series)]
    if not parts:
        raise ValueError(f"{argument} is empty")
    return parts


def read_series(
    argument: str, series: Any, layout: Layout | None = None, step: Any = None
) -> Series:
    """With a layout, columns are matched to it. step is the frequency that times must have."""
    filled, missing = _fill_missing(series)
    if layout is None:
        values, layout = read_table(argument, filled, MAX_TARGETS)
    else:
        values = layout.read(argument, filled)
    index, positions = None, np.arange(values.shape[1])
    if hasattr(series, "iloc"):
        index, positions = _even_index(argument, series.index, step)
    spread = np.full((len(values), positions[-1] + 1), np.nan)
    spread[:, positions[~missing]] = values[:, ~missing]
    return Series(despike(spread), spread, layout, positions, index)


def despike(values: Floats) -> Floats:
    """With each lone value far wilder than all the others replaced by its neighbours' median."""
    from scipy.ndimage import median_filter

    values, present = values.copy(), np.flatnonzero(~np.isnan(values[0]))
    for row in values if len(present) >= 20 else ():
        smooth = median_filter(row[present], 5, mode="nearest")
        distances = np.abs(row[present] - smooth)
        usual = np.sort(distances)[min(int(0.99 * len(present)), len(present) - 2)]
        spikes = (distances > 10 * usual) & (usual > 0)
        row[present[spikes]] = smooth[spikes]
    return values


def _fill_missing(series: Any) -> tuple[Any, Any]:
    """The series with 0 for what is missing, so that it passes the checks, and those rows."""
    if hasattr(series, "iloc"):
        missing = series.isna().to_numpy()
        filled = series.astype(object).where(~missing, 0) if missing.any() else series
    else:
        try:
            array = np.ma.asarray(to_numpy(series))
        except ValueError:
            return series, None  # read_table says what is wrong with it
        data = np.asarray(array.data)
        if data.dtype.kind not in "biufO" or data.ndim == 0:
            return data, None
        missing = (
            np.vectorize(_is_missing, [bool])(data) if data.dtype.kind == "O" else data != data
        )
        missing |= np.asarray(np.ma.getmaskarray(array))
        filled = np.where(missing, 0, data) if missing.any() else data
    return filled, missing.any(axis=tuple(range(1, missing.ndim)))


def _is_missing(value: object) -> bool:
    if isinstance(value, Number):
        return value != value
    return value is None or type(value).__name__ == "NAType"


def _regular(first: Any, step: Any, length: int, like: Any) -> Any:
    import pandas as pd

    if isinstance(like, pd.PeriodIndex):
        return pd.period_range(first, periods=length, freq=step, name=like.name)
    if isinstance(like, pd.DatetimeIndex):
        return pd.date_range(first, periods=length, freq=step, name=like.name)
    return pd.RangeIndex(first, first + length * step, step, name=like.name)


def _even_index(argument: str, index: Any, step: Any) -> tuple[Any, Any]:
    """The index with its missing times put in, and where the given ones are in it."""
    import pandas as pd

    if index.inferred_type in ("date", "datetime"):
        index = pd.DatetimeIndex(index)
    in_order = index.is_monotonic_increasing and index.is_unique
    if not isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
        if not (pd.api.types.is_integer_dtype(index) and in_order):
            return None, np.arange(len(index))  # labels, not times
        steps = [int(np.gcd.reduce(np.diff(index))) or 1]
    elif not in_order:
        raise ValueError(f"{argument}'s times must increase; sort them, and merge repeated ones")
    else:
        steps = [step] if step else [index.freq] if index.freq else _likely_steps(index)
    for candidate in filter(None, steps):
        for length in (len(index), 2 * len(index), MAX_STRETCH * len(index)):
            try:
                full = _regular(index[0], candidate, length, index)
            except (ValueError, OverflowError):  # past the last date that pandas can hold
                break
            if full[-1] >= index[-1]:
                positions = full.get_indexer(index)
                if (positions >= 0).all():
                    return full[: positions[-1] + 1], positions
                break
    spacing = f"spaced as in training ({step})" if step else "evenly spaced"
    raise ValueError(f"{argument}'s times are not {spacing}, gaps aside; resample it")


def _likely_steps(index: Any) -> list[Any]:
    """Frequencies that pandas finds in the whole index or in stretches of it, likeliest first."""
    import pandas as pd

    if len(index) < 2:
        return []
    found: list[Any] = []
    for length in (len(index), 12, 3):
        starts = np.unique(np.linspace(0, max(0, len(index) - length), 25).astype(int))
        stretches = (index[start : start + length] for start in starts)
        votes = Counter(
            pd.DatetimeIndex(part, freq="infer").freq for part in stretches if len(part) > 2
        )
        found += [step for step, _ in votes.most_common()]
    days = (index[1:] - index[:-1]).min().days
    months = [pd.DateOffset(months=round(days / 30))] if days >= 28 else []  # such as each 15th
    return [*found, *months, (index[1:] - index[:-1]).min()]
