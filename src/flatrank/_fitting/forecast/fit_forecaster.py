"""`fit_forecaster`: from series to a forecaster in one call."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from ..._backends import select_backend
from ..._core import (
    MAX_HORIZON,
    MAX_LAGS,
    MAX_SEASONS,
    MAX_STEPS,
    Floats,
    Seed,
    TrainingWarning,
    is_whole,
    positive_number,
    random_generator,
    whole_number,
)
from ..._data import (
    Calendar,
    Layout,
    LongColumns,
    Panel,
    Schema,
    Series,
    describe_x,
    known_during,
    named_columns,
    names_in,
    read_bounds,
    read_frequency,
    read_panel,
    read_whole_numbers,
    split_series,
    split_x,
)
from ..._distributions.forecast.direct import Support
from ..._distributions.forecast.forecaster import Forecaster
from ..._distributions.forecast.histories import History, TrainingSeries, fingerprints_of
from ..._distributions.forecast.structural import StructuralModel
from ..._optimize import Callback, Status, check_reporting, single_threaded_blas
from ..arguments import TrainingOptions
from .direct import fit_direct
from .variables import SeriesData

LEAST_VALUES = 3
REMEMBERED_VALUES = 2**21  # of x, over all the series
YEAR = 365.25 * 86400
# Counts with rows left out are taken to have no zeros only if they are large and few are left out.
SMALL_COUNT, MANY_LEFT_OUT = 10, 0.1


def fit_forecaster(
    series: Any,
    horizon: int = 24,
    seasons: Sequence[float] | float = (),
    rng: Seed = None,
    *,
    x: Any = None,
    id_col: Any = None,
    time_col: Any = None,
    target_col: Any = None,
    freq: Any = None,
    missing: str | None = None,
    lags: int | None = None,
    bounds: Any = None,
    whole_numbers: Any = None,
    steps: int | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    backend: str | None = None,
    threads: int | None = None,
) -> Forecaster:
    """Learn to draw future paths of a time series.

    Parameters
    ----------
    series : array, Series or DataFrame, (n,) or (n, variables); or a list or dict of such
        Several series share one model, each in its own units. They may also come as a long frame
        or under a MultiIndex. NaN is a missing value.
    horizon : int
        The steps in a path.
    seasons : number or sequence of numbers
        The lengths of the cycles, in steps, such as 12 or 52.18. By default a series with dates
        has those of the day, the week and the year that fit in it; 1 is none.
    rng : seed or numpy.random.Generator, optional
    x : array, DataFrame or list of names, optional
        Inputs that are known ahead, joined by time if both have times, and else with a row for
        each row of `series`. For several series, a list, a dict or a long frame of those. Or the
        names of the columns of `series` that are inputs.
    id_col, time_col, target_col : names, optional
        A long frame's columns. `target_col` may be a list; by default it is all the others.
    freq : pandas frequency, optional
        The step, such as "B" or "SMS", where the times do not show it.
    missing : "unknown" or "zero", optional
        What a time with no row means. By default it is unknown, but for counts that are never 0,
        where it must be given.
    lags : int, optional
        The autoregression's window. A shorter history gets the base forecast alone.
    bounds, whole_numbers, steps, callback, progress, backend, threads
        As for `fit`. Giving `bounds` also keeps a positive series from being modelled in logs.

    Examples
    --------
    >>> series = np.tile([0, 10, 20, 10], 50) + 0.1 * rng.normal(size=200)
    >>> forecaster = fr.fit_forecaster(series, horizon=3, seasons=4, rng=0)
    >>> forecaster.forecast(series).mean().round().astype(int).tolist()
    [0, 10, 20]
    """
    horizon, generator = whole_number("horizon", horizon, most=MAX_HORIZON), random_generator(rng)
    cycles, kernels = _read_seasons(seasons), select_backend(backend, threads)
    check_reporting(callback, progress)
    steps = None if steps is None else whole_number("steps", steps, 0, MAX_STEPS)
    lags = None if lags is None else whole_number("lags", lags, most=MAX_LAGS)
    if missing not in (None, "unknown", "zero"):
        raise ValueError(f'missing must be "unknown", "zero" or None, not {missing!r}')
    columns = _read_columns(series, x, LongColumns.of(id_col, time_col, target_col))
    panel = split_series("series", series, columns)
    parts = read_panel(panel, None, step := read_frequency(freq), missing)
    if step is not None:
        _check_frequency(parts[0], step, freq)
    if missing is None:
        _refuse_lost_zeros(parts)
    inputs, known = _read_known(named_columns(series, x, columns), panel, parts, columns)
    longest, layout = max(parts, key=lambda part: len(part.positions)), parts[0].layout
    calendar = longest.calendar if longest.is_dated else None
    histories = _histories(parts, known, calendar)
    observed = np.hstack([history.values for history in histories])
    data = SeriesData(
        histories, inputs, *_read_supports(observed, layout, bounds, whole_numbers), bounds is None
    )
    cycles = tuple(sorted({s for s in cycles or _natural_seasons(longest) if s >= 2}))
    options = TrainingOptions(
        backend=kernels, rng=generator, steps=steps, callback=callback, progress=progress
    )
    with single_threaded_blas(), kernels.active():
        method, results = fit_direct(data, horizon, cycles, lags, options)
    for result in results:
        if result.status in (Status.INTERRUPTED, Status.NOT_FINITE):
            warnings.warn(result.message, TrainingWarning, stacklevel=2)
    training = _remember(histories, method.bases)
    return Forecaster(layout, horizon, calendar, columns, method, missing or "unknown", training)


def _read_columns(series: Any, x: Any, columns: LongColumns) -> LongColumns:
    """The targets are by default the columns that nothing else names."""
    if columns != LongColumns() and not hasattr(series, "columns"):
        raise TypeError("id_col, time_col and target_col need series to be one data frame")
    if columns.target is not None or not names_in(series, x):
        return columns
    names = getattr(series, "column_names", series.columns)
    rest = [name for name in names if name not in (columns.id, columns.time, *x)]
    return LongColumns.of(columns.id, columns.time, rest[0] if len(rest) == 1 else rest)


def _check_frequency(series: Series, step: Calendar, freq: Any) -> None:
    if not series.is_dated:
        raise ValueError("freq needs a series with times; convert them with pandas.to_datetime")
    index = series.index
    if not hasattr(index, "start_time") and not index.equals(
        step.times(index[0], len(index), index)
    ):
        raise ValueError(f"series's times, such as {index[0]}, do not keep to freq={freq!r}")


def _refuse_lost_zeros(parts: list[Series]) -> None:
    values = np.concatenate([part.values[~np.isnan(part.values)] for part in parts])
    left_out = np.concatenate([part.left_out for part in parts])
    if not (left_out.any() and len(values) and is_whole(values) and values.min() > 0):
        return
    if values.min() <= SMALL_COUNT or left_out.mean() > MANY_LEFT_OUT:
        raise ValueError(
            f"series holds counts that are never 0, and has no row for {left_out.sum()} of its "
            'times. Give missing="zero" if nothing happened then, or else missing="unknown"'
        )


def _histories(
    parts: list[Series], known: list[Floats], calendar: Calendar | None
) -> list[History]:
    """Of the series that are long enough to learn from. Slow ones have no calendar effects."""
    counts = np.array([(~np.isnan(part.values)).sum(axis=1) for part in parts])
    if counts.min(axis=1).max() < LEAST_VALUES:
        most, layout = counts.max(axis=0), parts[0].layout
        where = f" in {layout.label(most.argmin())}" * (layout.dimensions > 1)
        raise ValueError(
            f"series is too short: it has {counts.min(axis=1).max()} values{where} that are not "
            f"missing, and a fit needs {LEAST_VALUES}"
        )
    is_daily, histories = calendar and (calendar.typical or YEAR) < 1.5 * 86400, []
    for k in np.flatnonzero(counts.min(axis=1) >= LEAST_VALUES):
        n = parts[k].values.shape[1]
        days = parts[k].days(n) if is_daily else np.full(n, np.nan)
        histories.append(History(parts[k].values, known[k], days, np.array([n])))
    return histories


def _natural_seasons(series: Series) -> list[float]:
    """The day's, the week's and the year's, in steps. A long one must fit in the series twice."""
    if not hasattr(series.index, "day_of_week") or (n := len(series.index)) < 2:
        return []
    days = series.days(n)
    if days[-1] - days[0] > 1.5 * n:  # slower than weekdays
        year = 365.25 * (n - 1) / (days[-1] - days[0])
        seasons = [round(year) if abs(year - round(year)) < 0.005 * year and year < 50 else year]
    else:
        dates, counts = np.unique(days, return_counts=True)
        day = float(np.median(counts))
        week = day * len(np.unique(dates % 7))
        seasons = [day, week, week * 365.25 / 7][: 3 if len(dates) > 7 else 1]
    return [s for s in seasons if s <= MAX_LAGS // 2 and n > s * (1 if s <= 24 else 2)]


def _remember(histories: list[History], bases: tuple[StructuralModel, ...]) -> TrainingSeries:
    sources = {effect.source for base in bases for effect in base.effects}
    rows = sorted(source for source in sources if isinstance(source, int))
    length = min(bases[0].memory, max(100, REMEMBERED_VALUES // (len(histories) * len(rows) or 1)))
    prints, rests, known = [], [], []
    for history in histories:
        times, hashes = fingerprints_of(history.values)
        if len(times):
            prints.append(hashes[-1])
            rests.append(history.ends[0] - times[-1])
            known.append(history.known[rows, -length:])
    return TrainingSeries(np.array(prints), np.array(rests, float), tuple(rows), tuple(known))


def _read_supports(
    observed: Floats, layout: Layout, bounds: Any, whole_numbers: Any
) -> tuple[list[Support], list[bool]]:
    """Each variable's, and whether it may have a point mass."""
    supports, may_have_point_mass = [], []
    limits, choices = (
        read_bounds(bounds, observed, layout),
        read_whole_numbers(whole_numbers, observed, layout),
    )
    for row, ends, rounded in zip(observed, limits, choices, strict=True):
        values = row[~np.isnan(row)]
        whole = bool(is_whole(values) and np.median(np.abs(values)) < 2**52)
        ends = (0.0, 1.0) if bounds is None and np.array_equal(np.unique(values), (0, 1)) else ends
        supports.append((*ends, whole if rounded is None else rounded))
        may_have_point_mass.append(not (whole and rounded is False))
    return supports, may_have_point_mass


def _read_seasons(seasons: Any) -> tuple[float, ...]:
    seasons = seasons.tolist() if isinstance(seasons, np.ndarray) else seasons
    given = list(islice(seasons, MAX_SEASONS + 1)) if isinstance(seasons, Iterable) else [seasons]
    if len(given) > MAX_SEASONS:
        raise ValueError(f"seasons must have at most {MAX_SEASONS} entries")
    cycles = tuple(positive_number("each of seasons", season) for season in given)
    if odd := [s for s in cycles if not (s == 1 or 2 <= s <= MAX_LAGS // 2)]:
        raise ValueError(f"each of seasons must be from 2 to {MAX_LAGS // 2}, or 1, not {odd[0]:g}")
    return cycles


def _read_known(
    x: Any, panel: Panel, parts: list[Series], columns: LongColumns
) -> tuple[Schema | None, list[Floats]]:
    """x's description, and its values (inputs, length) for each series."""
    if x is None:
        return None, [np.empty((0, part.values.shape[1])) for part in parts]
    tables = split_x(x, panel, columns)
    together = tables[0]
    if all(hasattr(table, "iloc") for table in tables):  # to find a level that only one has
        import pandas as pd

        together = pd.concat({id(table): table for table in tables}.values())
    inputs = describe_x(together)
    triples = zip(tables, parts, panel.parts.values(), strict=True)
    return inputs, [known_during(inputs, *triple) for triple in triples]
