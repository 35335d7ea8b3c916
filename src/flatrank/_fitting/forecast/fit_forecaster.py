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
    check_aligned,
    is_whole,
    random_generator,
    whole_number,
)
from ..._data import (
    Layout,
    LongColumns,
    Panel,
    Schema,
    Series,
    describe_x,
    known_during,
    read_bounds,
    read_series,
    read_whole_numbers,
    split_series,
    split_x,
)
from ..._distributions.forecast.direct import Support
from ..._distributions.forecast.forecaster import Forecaster
from ..._optimize import Callback, Status, check_reporting, single_threaded_blas
from ..arguments import TrainingOptions
from .direct import fit_direct
from .variables import SeriesData

LEAST_WINDOWS = 10
PLAIN_LAGS = 112  # with no season: four weeks of six-hour steps, or two years of weeks
TRAINED_SHARE = 0.85  # of the values, that the default lags leave as targets


def fit_forecaster(
    series: Any,
    horizon: int = 24,
    seasons: Sequence[int] | int = (),
    rng: Seed = None,
    *,
    x: Any = None,
    id_col: Any = None,
    time_col: Any = None,
    target_col: Any = None,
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
        or under a MultiIndex. NaN and skipped times are missing values.
    horizon : int
        The steps in a path.
    seasons : int or sequence of int
        The lengths of the cycles, in steps.
    rng : seed or numpy.random.Generator, optional
    x : array or DataFrame, optional
        Inputs that are known ahead, joined by date if both have dates, and else with a row for
        each row of `series`. For several series, a list, a dict or a long frame of those.
    id_col, time_col, target_col : names, optional
        A long frame's columns. `target_col` may be a list; by default it is all the others.
    lags : int, optional
        The autoregression's window, which is also the shortest history that a forecast needs.
    bounds, whole_numbers, steps, callback, progress, backend, threads
        As for `fit`. Giving `bounds` also keeps a growing series from being modelled in logs.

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
    columns = LongColumns.of(id_col, time_col, target_col)
    if columns != LongColumns() and not hasattr(series, "columns"):
        raise TypeError("id_col, time_col and target_col need series to be one data frame")
    panel = split_series("series", series, columns)
    parts = _read_parts(panel)
    inputs, known = _read_known(x, panel, parts, columns)
    counts = np.array([(~np.isnan(part.values)).sum(axis=1).min() for part in parts])
    lags = lags or _choose_lags(counts, cycles)
    if (count := (counts - lags).clip(0).sum()) < LEAST_WINDOWS:
        raise ValueError(
            f"series is too short: windows of {lags} lags need {lags + LEAST_WINDOWS} values in a "
            f"row, missing ones aside, and it gives only {count} of the {LEAST_WINDOWS} windows "
            "needed"
        )
    used, layout = np.flatnonzero(counts > lags), parts[0].layout
    values = [parts[k].values for k in used]
    supports, may_have_point_mass = _read_supports(np.hstack(values), layout, bounds, whole_numbers)
    data = SeriesData(
        values, [known[k] for k in used], inputs, supports, may_have_point_mass, bounds is None
    )
    options = TrainingOptions(
        backend=kernels, rng=generator, steps=steps, callback=callback, progress=progress
    )
    with single_threaded_blas(), kernels.active():
        method, results = fit_direct(data, horizon, cycles, lags, options)
    for result in results:
        if result.status in (Status.INTERRUPTED, Status.NOT_FINITE):
            warnings.warn(result.message, TrainingWarning, stacklevel=2)
    longest = max(parts, key=lambda part: len(part.positions))
    calendar = longest.calendar if parts[0].is_dated else None
    return Forecaster(layout, horizon, calendar, columns, method)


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
        ends = (0.0, 1.0) if bounds is None and np.isin(values, (0, 1)).all() else ends
        supports.append((*ends, whole if rounded is None else rounded))
        may_have_point_mass.append(not (whole and rounded is False))
    return supports, may_have_point_mass


def _read_seasons(seasons: Any) -> tuple[int, ...]:
    seasons = seasons.tolist() if isinstance(seasons, np.ndarray) else seasons
    given = list(islice(seasons, MAX_SEASONS + 1)) if isinstance(seasons, Iterable) else [seasons]
    if len(given) > MAX_SEASONS:
        raise ValueError(f"seasons must have at most {MAX_SEASONS} entries")
    return tuple(whole_number("each of seasons", season, 1, MAX_LAGS // 2) for season in given)


def _read_parts(panel: Panel) -> list[Series]:
    """The longest one's calendar serves any that are too short or sparse to show their own."""
    first = next(iter(panel.parts))
    layout = read_series(panel.name(first), panel.parts[first]).layout
    dated = {key: part for key, part in panel.parts.items() if hasattr(part, "iloc")}
    calendar = None
    if panel.source is not None and len(dated) > 1:
        key = max(dated, key=lambda key: len(dated[key]))
        longest = read_series(panel.name(key), dated[key])
        calendar = longest.calendar if longest.is_dated else None
    return [
        read_series(panel.name(key), part, layout, calendar) for key, part in panel.parts.items()
    ]


def _read_known(
    x: Any, panel: Panel, parts: list[Series], columns: LongColumns
) -> tuple[Schema | None, list[Floats]]:
    """x's description, and its values (inputs, length) for each series."""
    if x is None:
        return None, [np.empty((0, part.values.shape[1])) for part in parts]
    tables = split_x(x, panel, columns)
    for (key, given), part, table in zip(panel.parts.items(), parts, tables, strict=True):
        if not part.is_dated:
            check_aligned(panel.name(key), given, table)
    together = tables[0]
    if all(hasattr(table, "iloc") for table in tables):  # to find a level that only one has
        import pandas as pd

        together = pd.concat({id(table): table for table in tables}.values())
    inputs = describe_x(together)
    return inputs, [known_during(inputs, *pair) for pair in zip(tables, parts, strict=True)]


def _choose_lags(counts: Any, seasons: tuple[int, ...]) -> int:
    """As long as the data afford, since the prior shrinks needless lags away."""
    longest, total = max(seasons, default=0), counts.sum()
    wish = max(2 * longest + sum(seasons) + 8, min(total // 8, PLAIN_LAGS))
    # Each series should be able to serve as a history, unless it is hopelessly short.
    room = min(counts[counts > max(longest, 5)], default=0)
    options = np.arange(min(wish, room, MAX_LAGS), longest + 1, -1)
    afforded = (lags for lags in options if (counts - lags).clip(0).sum() >= TRAINED_SHARE * total)
    return int(next(afforded, longest + 1))
