"""`fit_forecaster`: from series to a forecaster in one call."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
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
    check_aligned,
    is_whole,
    random_generator,
    whole_number,
)
from ..._data import (
    Inputs,
    Series,
    describe_inputs,
    read_bounds,
    read_series,
    read_whole_numbers,
    split_series,
)
from ..._optimize import Callback, check_reporting, single_threaded_blas
from ..._transforms import fit_scaling, grows_in_proportion
from ..fit import fit
from .autoregression import fit_autoregression
from .forecaster import Forecaster, Support, read_known

LEAST_WINDOWS = 10
FLOOR_SHARE = 0.02  # of values at the lower bound, from which that is a point mass
LEAST_RETURNS = 5  # to the value that most have, from which that is a point mass
WINDOW_VALUES = 2**24  # with more than this in all windows, some of them are used


def fit_forecaster(
    series: Any,
    horizon: int = 24,
    seasons: Sequence[int] | int = (),
    rng: Seed = None,
    *,
    x: Any = None,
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
        Several series share one model, each in its own units. NaN and missing times are gaps,
        which no window crosses.
    horizon : int
        The steps in a path.
    seasons : int or sequence of int
        The lengths of the cycles, in steps.
    rng : seed or numpy.random.Generator, optional
    x : array or DataFrame, optional
        Inputs that are known ahead, with a row for each row of `series`. For several
        series, a list or dict of those.
    lags : int, optional
        The window's length, which is also the shortest history that a forecast needs.
    bounds, whole_numbers, steps, callback, progress, backend, threads
        As for `fit`. Giving `bounds` also keeps a growing series from being modelled in logs.
    """
    horizon, generator = whole_number("horizon", horizon, most=MAX_HORIZON), random_generator(rng)
    cycles = _read_seasons(seasons)
    select_backend(backend, threads)  # fit checks these too, but only after the linear fit
    check_reporting(callback, progress)
    if steps is not None:
        whole_number("steps", steps, 0, MAX_STEPS)
    named = split_series("series", series)
    layout = read_series(*named[0]).layout
    parts = [read_series(name, part, layout) for name, part in named]
    inputs, known = _read_known(x, series, named, parts)
    lags = (
        _choose_lags(parts, cycles) if lags is None else whole_number("lags", lags, most=MAX_LAGS)
    )
    ends = [_window_ends(part.values, lags) for part in parts]
    if (count := sum(map(len, ends))) < LEAST_WINDOWS:
        raise ValueError(
            f"series is too short: windows of {lags} lags need {lags + LEAST_WINDOWS} values in a "
            f"row, without gaps, and it gives only {count} of the {LEAST_WINDOWS} windows needed"
        )
    used = [index for index, own in enumerate(ends) if len(own)]
    observed = np.hstack([parts[index].values for index in used])
    observed = observed[:, ~np.isnan(observed[0])]
    limits = read_bounds(bounds, observed, layout)
    choices = read_whole_numbers(whole_numbers, observed, layout)
    rounded = [
        is_whole(y) if choice is None else choice
        for y, choice in zip(observed, choices, strict=True)
    ]
    floors = tuple(_point_mass(y, lower) for y, (lower, _) in zip(observed, limits, strict=True))
    floored = [floor is not None for floor in floors]
    logs = tuple(
        bounds is None
        and not floored[variable]
        and not (
            rounded[variable] and observed[variable].min() < 10
        )  # small counts may well reach 0
        and grows_in_proportion([parts[index].values[variable] for index in used])
        for variable in range(len(observed))
    )
    for variable in np.flatnonzero(logs):  # a path must keep a logarithm
        limits[variable] = (max(limits[variable][0], sys.float_info.min), limits[variable][1])
    support = Support(tuple(limits), tuple(rounded), floors)

    share = min(1, max(WINDOW_VALUES // (lags * len(observed)), 2 * lags) / count)
    pieces, known_pieces = [], []
    for index in used:
        scaling = fit_scaling(parts[index].values, logs, floors)
        at = ends[index] if share == 1 else ends[index][generator.random(len(ends[index])) < share]
        pieces.append(scaling.apply(parts[index].values)[:, at - np.arange(lags + 1)[:, None]])
        known_pieces.append(known[index][:, at])
    stacked, given = np.concatenate(pieces, axis=2), np.hstack(known_pieces)
    targets, windows = stacked[:, 0], stacked[:, 1:]
    with single_threaded_blas():
        linear, residuals = fit_autoregression(windows, targets, given, cycles, floored)
    # Not the left-out prediction, which would give its own residual away.
    features = linear.describe(windows, linear.predict(windows, given), given)
    residuals[floored] = targets[floored]  # subtracting a prediction would smear the point mass
    model = fit(
        residuals.T,
        features.T,
        generator,
        bounds=(None, None),
        whole_numbers=False,
        steps=steps,
        callback=callback,
        progress=progress,
        backend=backend,
        threads=threads,
    )
    seen = np.array([features.min(axis=1), features.max(axis=1)])
    step = parts[0].frequency
    shared = scaling if len(parts) == 1 else None
    return Forecaster(layout, horizon, step, support, logs, shared, inputs, linear, seen, model)


def _read_seasons(seasons: Any) -> tuple[int, ...]:
    seasons = seasons.tolist() if isinstance(seasons, np.ndarray) else seasons
    given = list(islice(seasons, MAX_SEASONS + 1)) if isinstance(seasons, Iterable) else [seasons]
    if len(given) > MAX_SEASONS:
        raise ValueError(f"seasons must have at most {MAX_SEASONS} entries")
    return tuple(whole_number("each of seasons", season, 1, MAX_LAGS // 2) for season in given)


def _point_mass(y: Floats, lower: float) -> float | None:
    """The lower bound if y often rests on it, or a value that most of y has and returns to."""
    if (y == lower).mean() > FLOOR_SHARE:
        return lower
    median = float(np.median(y))
    at = y == median
    return median if at.mean() > 0.5 and (at[1:] & ~at[:-1]).sum() >= LEAST_RETURNS else None


def _read_known(
    x: Any, series: Any, named: list[tuple[str, Any]], parts: list[Series]
) -> tuple[Inputs | None, list[Floats]]:
    """x's description, and its values (inputs, length) for each series, gaps filled in."""
    if x is None:
        return None, [np.empty((0, part.values.shape[1])) for part in parts]
    if isinstance(series, Mapping):
        if not isinstance(x, Mapping) or x.keys() != series.keys():
            raise ValueError("x must be a dict with the same keys as series")
        x = [x[key] for key in series]
    several = named[0][0] != "series"
    if several and not isinstance(x, list | tuple | np.ndarray):
        raise TypeError(f"x must be a list with a table for each series, not {type(x).__name__}")
    tables = list(x) if several else [x]
    if len(tables) != len(parts):
        raise ValueError(f"x has {len(tables)} tables for {len(parts)} series")
    for (name, part), table in zip(named, tables, strict=True):
        check_aligned(name, part, table)
    together = tables[0]
    if all(hasattr(table, "iloc") for table in tables):  # to find a level that only one has
        import pandas as pd

        together = pd.concat(tables)
    inputs = describe_inputs(together)
    return inputs, [read_known(inputs, *pair) for pair in zip(tables, parts, strict=True)]


def _window_ends(values: Floats, lags: int) -> Any:
    """The positions that have a value, and `lags` values just before it."""
    positions = np.arange(values.shape[1])
    last_gap = np.maximum.accumulate(np.where(np.isnan(values[0]), positions, -1))
    return np.flatnonzero(positions - last_gap > lags)


def _choose_lags(parts: list[Series], seasons: tuple[int, ...]) -> int:
    """As long as the data afford, since the prior shrinks needless lags away."""
    total = sum(np.count_nonzero(~np.isnan(part.values[0])) for part in parts)
    plain, longest = int(np.clip(total // 8, 2, 112)), max(seasons, default=0)
    cycles = 3 if longest <= 100 else 2 if longest <= 500 else 1
    wishes = [extra * longest + sum(seasons) + 8 for extra in reversed(range(cycles))] + [
        longest + 2
    ]
    wishes = [min(max(wish, plain), MAX_LAGS) for wish in wishes]
    least = longest + 1
    # Each series should be able to serve as a history, unless its last run is hopelessly short.
    runs = [int(np.argmax(np.append(np.isnan(part.values[0, ::-1]), True))) for part in parts]
    room = min((run for run in runs if run >= max(least, 6)), default=MAX_LAGS)
    for lags in [*wishes, *(wish for wish in (48, 24, 12, 6, 3, 2) if least < wish < plain)]:
        if (
            lags <= room
            and sum(len(_window_ends(part.values, lags)) for part in parts) >= 0.7 * total
        ):
            return lags
    return least
