"""Reading a pandas index as times."""

from __future__ import annotations

import re
import warnings
from typing import Any

import numpy as np

YEARS = 1500, 2200  # numbers that may be years
OFFSET = r"(?<=:\d\d)(\.\d+)? ?(?:Z|[+-]\d\d:?\d*)$"
# Dates written as numbers, by their count of digits.
DATE_CODES = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
PARTS_OF_YEAR = {5: 4, 6: 53, 7: 366}  # as in 20243 for a quarter, 202452 for a week


def times_of(argument: str, index: Any) -> Any:
    """Dates, periods, durations or numbers; or None if the rows are to be read in their order."""
    times = as_times(argument, index)
    if times is None and index.dtype.kind in "iuf":
        times = _numbers(argument, index)
    elif times is None and index.inferred_type == "string":
        _refuse_unordered(argument, index)
    if times is not None and not times.is_unique:
        raise ValueError(
            f"{argument} has repeated times, such as {times[times.duplicated()][0]}; merge them, "
            "or give id_col if they are of several series"
        )
    return times


def as_times(argument: str, index: Any) -> Any:
    """As dates, periods or durations, or None if it holds other labels."""
    import pandas as pd

    if isinstance(index, pd.CategoricalIndex):
        index = index.astype(index.categories.dtype)
    if isinstance(index.dtype, pd.ArrowDtype):
        index = pd.Index(index.tolist(), name=index.name)
    if index.dtype == object and index.inferred_type == "datetime":  # maybe in several offsets
        index = index.map(str)
    if index.inferred_type in ("date", "datetime"):
        index = pd.DatetimeIndex(index)
    elif index.inferred_type == "string":
        is_code = index.str.fullmatch(r"\d{5,14}", na=False).all()
        decoded = _decode(argument, index.astype(np.int64)) if is_code else None
        index = _parse(argument, index) if decoded is None else decoded
    elif index.dtype.kind in "iuf" and len(index) and _are_whole(index):
        index = _decode(argument, index.astype(np.int64))
    if not isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        return None
    if index.hasnans:
        raise ValueError(f"{argument} has {index.isna().sum()} rows with no time; drop them")
    return index


def _are_whole(index: Any) -> bool:
    return not index.hasnans and bool(index.dtype.kind != "f" or (index.to_numpy() % 1 == 0).all())


def _numbers(argument: str, index: Any) -> Any:
    """Whole numbers are times if they rise or have a name. Otherwise they label shuffled rows."""
    if index.hasnans:
        raise ValueError(f"{argument} has {index.isna().sum()} rows with no time; drop them")
    if not index.is_unique:
        return None
    if index.dtype.kind == "f":  # a row's label is never one
        _refuse_decimal_codes(argument, index.to_numpy())
        return index.astype(np.int64 if _are_whole(index) else np.float64)
    if index.is_monotonic_increasing or index.name is not None:
        return index
    advice = "If it holds times, call sort_index(), and if not, reset_index(drop=True)"
    if YEARS[0] <= index.min() and index.max() <= YEARS[1]:
        raise ValueError(
            f"{argument}'s index may be years out of order, or rows' labels. {advice}. "
            "Dates from pandas.to_datetime may come in any order"
        )
    if index.is_monotonic_decreasing and index[-1] > 0:
        warnings.warn(
            f"{argument} is read in the order of its rows, although its index falls. {advice}",
            stacklevel=2,
        )
    return None


def _refuse_decimal_codes(argument: str, times: Any) -> None:
    """Such as 2024.03 for March, or 2024.3 for the third quarter."""
    parts = set((100 * (times % 1)).round(6))
    if (
        np.ptp(times // 1)
        and (parts <= set(range(1, 13)) or parts <= {10, 20, 30, 40})
        and len(parts) > 1
    ):
        raise ValueError(
            f"{argument}'s times, such as {times[0]}, look like years with a month or a quarter; "
            "convert them with pandas.to_datetime and a format"
        )


def _decode(argument: str, index: Any) -> Any:
    """Whole numbers such as 20240301 as dates, or None."""
    import pandas as pd

    digits = len(str(index.max()))
    if digits not in DATE_CODES | PARTS_OF_YEAR:
        return None
    years, parts = np.divmod(index.to_numpy(), 10 ** (digits - 4))
    if years.min() < YEARS[0] or years.max() > YEARS[1]:
        return None
    if digits in DATE_CODES and (digits > 6 or parts.max() == 12 or not np.ptp(years)):
        times = pd.to_datetime(index.astype(str), format=DATE_CODES[digits], errors="coerce")
        if not times.hasnans:
            return times
    if np.ptp(years) and parts.max() <= PARTS_OF_YEAR.get(digits, -1):
        raise ValueError(
            f"{argument}'s times, such as {index[0]}, look like years with a quarter, month, week "
            "or day, and do not count evenly; convert them with pandas.to_datetime and a format"
        )
    return None


def _parse(argument: str, text: Any) -> Any:
    """Only a year that comes first says whether the month or the day comes next."""
    import pandas as pd

    wall = text.str.replace(OFFSET, r"\1", regex=True)
    # Times at one hour of the day follow the clock on the wall, whatever its offset.
    is_utc = not wall.equals(text) and wall.str.extract(r"(\d\d:\d\d)")[0].nunique() > 1
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the very ambiguity that is settled below
        options = {"errors": "coerce", "utc": is_utc}
        orders = [False] if text.str.match(r"\d{4}", na=True).all() else [False, True]
        given = text if is_utc else wall
        readings = [pd.to_datetime(given, dayfirst=order, **options) for order in orders]
    whole = [times for times in readings if times.isna().sum() == text.isna().sum()]
    if len(whole) == 2 and not whole[0].equals(whole[1]):
        fault = "which can be read with the day first or the month first"
    elif whole or max(times.notna().mean() for times in readings) < 0.3:
        return whole[0] if whole and whole[0].year.min() > 1 else None
    else:
        fault = "and not all in that form, or within the years that this pandas has"
    raise ValueError(
        f"{argument}'s times are ambiguous text such as {text[0]!r}, {fault}; "
        "convert them with pandas.to_datetime and a format"
    )


def _refuse_unordered(argument: str, text: Any) -> None:
    """Labels with a year, such as "Q1 2000", are read in their order only if their numbers rise."""
    keys = []
    for label in text:
        numbers = [int(digits) for digits in re.findall(r"\d+", str(label))]
        years = [number for number in numbers if YEARS[0] <= number <= YEARS[1]]
        if not years:
            return
        keys.append((years[0], *numbers[: len(numbers) * (len(numbers) == 2)]))
    if keys != sorted(keys):
        raise ValueError(
            f"{argument}'s times are text such as {text[0]!r}, and not in order; "
            "convert them with pandas.to_datetime and a format"
        )
