"""The forecaster that `fit_forecaster` returns."""

from __future__ import annotations

import numbers
import os
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._backends import CPU, deliver, select_backend
from ..._core import (
    MAX_HORIZON,
    MAX_SIZE,
    Array,
    Floats,
    Name,
    Seed,
    check_aligned,
    random_generator,
    require,
    stored,
    whole_number,
)
from ..._data import (
    Calendar,
    Layout,
    LongColumns,
    Panel,
    Series,
    known_ahead,
    known_during,
    read_series,
    split_series,
    split_x,
)
from ..._optimize import single_threaded_blas
from ..._storage import pickled_part, save_part
from ..arguments import read_level
from ..summary import Text, listed, phrase_table
from .direct import DirectForecasts
from .recursive import RecursiveForecasts
from .results import Backtest, Forecast, PanelForecast, fair_crps

SCORED_VALUES = 2**22  # in the paths that a backtest holds at a time


class _Case(NamedTuple):
    """One origin of a backtest."""

    id: Any
    time: Any
    past: Floats  # (d, length)
    known: Floats  # (inputs, horizon)
    outcomes: Floats  # (d, horizon)


@stored("forecaster", "layout horizon calendar columns method")
@dataclass(frozen=True, eq=False, repr=False)
class Forecaster:
    """Draws joint future paths. `fit_forecaster` and `load` make one; threads may share it.

    A history may be one series, or several in any form that `fit_forecaster` takes.

    Examples
    --------
    >>> walk = rng.normal(size=300).cumsum()
    >>> forecaster = fr.fit_forecaster(walk[:200], horizon=10, rng=0)
    >>> forecaster.sample(50, walk).shape, forecaster.backtest(walk, start=200).scores.shape
    ((10, 50), (10, 10))
    """

    _layout: Layout
    _horizon: int
    _calendar: Calendar | None
    _columns: LongColumns
    _method: DirectForecasts | RecursiveForecasts

    @property
    def horizon(self) -> int:
        """The steps in a path."""
        return self._horizon

    @property
    def lags(self) -> int:
        """How many values a forecast needs."""
        return self._method.lags

    @property
    def columns(self) -> tuple[Name, ...] | None:
        """The variables' names, if they had any."""
        return self._layout.names

    def summary(self) -> str:
        """What was found in each variable, and what the forecasts use."""
        lines = [
            f"A forecaster of {self.horizon} steps, which needs {self.lags} values or more.",
            "",
        ]
        lines += phrase_table(self._layout.labels, self._method.findings())
        if inputs := self._method.inputs:
            lines += ["", f"Inputs: {listed(inputs.labels)}"]
        return Text("\n".join(lines))

    def __repr__(self) -> str:
        names = listed(self._layout.labels)
        return f"<flatrank Forecaster of {names}: {self.horizon} steps>"

    def sample(
        self,
        size: int,
        history: Any,
        rng: Seed = None,
        *,
        x: Any = None,
        backend: str | None = None,
        threads: int | None = None,
    ) -> Array:
        """Paths that continue `history`: (horizon, size), with a last axis for several variables.

        Several series come first. `x` has the known inputs for the steps ahead, if the fit had any.
        """
        forecast = self.forecast(history, rng, x=x, size=size, backend=backend, threads=threads)
        return deliver(CPU, forecast.paths, history)

    def forecast(
        self,
        history: Any,
        rng: Seed = None,
        *,
        x: Any = None,
        size: int = 1000,
        backend: str | None = None,
        threads: int | None = None,
    ) -> Forecast | PanelForecast:
        """As `sample`, with the paths' times, their summaries and a fan chart."""
        size = whole_number("size", size, 1, MAX_SIZE)
        kernels, generator = select_backend(backend, threads, history), random_generator(rng)
        panel, parts = self._read("history", history)
        tables, known = self._split_x(x, panel), np.empty((0, len(parts), self.horizon))
        if inputs := self._method.inputs:
            pairs = zip(tables, parts, strict=True)
            known = np.stack([known_ahead(inputs, *pair, self.horizon) for pair in pairs], axis=1)
        pasts = [self._positive(part.values) for part in parts]
        for key, part, past in zip(panel.parts, parts, pasts, strict=True):
            if (np.isnan(past) > np.isnan(part.values))[:, -self.lags :].any():
                raise ValueError(
                    f"{panel.name(key)} must be positive, since the fit found growth in proportion "
                    "and took logs; to prevent that, fit with bounds="
                )
            if (self._method.floors > past.T).any():
                warnings.warn(
                    f"{panel.name(key)} goes below the lower bound of the fit, which its paths "
                    "keep to; to lift that, fit with bounds=(None, None)",
                    stacklevel=2,
                )
            count, where = self._method.usable(past)
            if count < self.lags:
                raise ValueError(
                    f"{panel.name(key)} has {count} values{where}, and a forecast needs "
                    f"{self.lags}; give more, or fit with a smaller lags="
                )
        with single_threaded_blas():
            paths = self._method.paths(kernels, pasts, known, size, generator)
        forecasts = [Forecast(part, paths[:, k], panel.source) for k, part in enumerate(parts)]
        return forecasts[0] if panel.is_lone else PanelForecast(panel, forecasts)

    def backtest(
        self,
        series: Any,
        start: Any,
        rng: Seed = None,
        *,
        x: Any = None,
        stride: int | None = None,
        size: int = 200,
        level: float = 0.9,
        backend: str | None = None,
        threads: int | None = None,
    ) -> Backtest:
        """Forecast from `start`, a row's number or a date, and every `stride` after it.

        The stride is by default a horizon. Each forecast sees only the values before its origin.
        The forecaster is not fitted again, so start after the rows that it was fitted to. Origins
        with a missing value ahead are left out, unless most have one.
        """
        kernels, generator = select_backend(backend, threads, series), random_generator(rng)
        (panel, parts), horizon = self._read("series", series), self.horizon
        stride = horizon if stride is None else whole_number("stride", stride)
        size, half = whole_number("size", size, 2, MAX_SIZE), read_level("level", level) / 2
        if not (parts[0].is_dated and not isinstance(start, numbers.Number)):
            start = whole_number("start", start, 0, max(len(part.positions) for part in parts) - 1)
        cases = self._cases(panel, parts, x, start, stride)
        if not cases:
            raise ValueError(
                f"series has no origin from start={start} on with {self.lags} values before it "
                f"and {horizon} from it"
            )
        ids, times, pasts, *futures = zip(*cases, strict=True)
        ahead, outcomes = (np.stack(arrays, axis=1) for arrays in futures)
        scores, inside = np.empty(outcomes.shape), np.empty(outcomes.shape, bool)
        step = max(1, SCORED_VALUES // (size * outcomes[:, 0].size))
        for first in range(0, len(cases), step):
            some = slice(first, first + step)
            with single_threaded_blas():
                paths = self._method.paths(kernels, pasts[some], ahead[:, some], size, generator)
            low, high = np.quantile(paths, [0.5 - half, 0.5 + half], axis=3)
            scores[:, some] = fair_crps(paths, outcomes[:, some])
            inside[:, some] = (low <= outcomes[:, some]) & (outcomes[:, some] <= high)
        is_index, arrange = hasattr(times[0], "append"), self._layout.arrange
        origins = times[0].append(list(times[1:])) if is_index else np.concatenate(times)
        return Backtest(
            origins, arrange(scores), arrange(inside), None if panel.is_lone else [*ids]
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which `flatrank.load` reads. A failure leaves an earlier file intact."""
        save_part(path, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickled_part(self)

    def _cases(
        self, panel: Panel, parts: list[Series], x: Any, start: Any, stride: int
    ) -> list[_Case]:
        tables, inputs, cases = self._split_x(x, panel), self._method.inputs, []
        for (key, given), part, table in zip(panel.parts.items(), parts, tables, strict=True):
            if not part.is_dated:
                check_aligned(panel.name(key), given, table)
            known = known_during(inputs, table, part) if inputs else part.values[:0]
            values = self._positive(part.values)
            for at in range(_place_of(start, part), values.shape[1] - self.horizon + 1, stride):
                past, ahead = values[:, :at], slice(at, at + self.horizon)
                if self._method.usable(past)[0] >= self.lags:
                    time = part.times(at, at + 1)
                    cases.append(_Case(key, time, past, known[:, ahead], part.values[:, ahead]))
        complete = [case for case in cases if not np.isnan(case.outcomes).any()]
        has_enough = 2 * len(complete) >= len(cases) or isinstance(self._method, RecursiveForecasts)
        return complete if has_enough else cases

    def _read(self, argument: str, series: Any) -> tuple[Panel, list[Series]]:
        panel = split_series(argument, series, self._columns, self._layout.dimensions)
        named = ((panel.name(key), part) for key, part in panel.parts.items())
        return panel, [read_series(*pair, self._layout, self._calendar) for pair in named]

    def _positive(self, values: Floats) -> Floats:
        """With NaN for each value that has no logarithm but needs one."""
        return np.where((values <= 0) & np.array(self._method.logs)[:, None], np.nan, values)

    def _split_x(self, x: Any, panel: Panel) -> list[Any]:
        if (x is None) != (self._method.inputs is None):
            raise ValueError("x is needed if, and only if, the forecaster was fitted with x")
        return [None] * len(panel.parts) if x is None else split_x(x, panel, self._columns)

    def _check_record(self) -> None:
        require(0 < self._horizon <= MAX_HORIZON, len(self._method.logs) == self._layout.dimensions)


def _place_of(start: Any, series: Series) -> int:
    """Of a row, counted in the order of time, or of the first step from a date on."""
    if isinstance(start, int):
        places = np.append(np.sort(series.positions), series.values.shape[1])
        return int(places[min(start, len(places) - 1)])
    try:
        return len(series.index[series.index < _as_time(start, series.index)])
    except (TypeError, ValueError) as error:
        raise TypeError(f"start must be a row's number or a time of the series: {error}") from None


def _as_time(start: Any, index: Any) -> Any:
    import pandas as pd

    if isinstance(index, pd.PeriodIndex):
        return pd.Period(start, index.freq)
    if isinstance(index, pd.TimedeltaIndex):
        return pd.Timedelta(start)
    time = pd.Timestamp(start)
    return time if time.tz else time.tz_localize(index.tz)
