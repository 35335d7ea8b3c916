"""The forecaster that `fit_forecaster` returns."""

from __future__ import annotations

import numbers
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._backends import CPU, deliver, select_backend
from ..._core import (
    MAX_HORIZON,
    MAX_SIZE,
    Array,
    Floats,
    Indices,
    Name,
    Seed,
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
    known_around,
    known_during,
    named_columns,
    names_in,
    read_panel,
    split_series,
    split_x,
)
from ..._optimize import single_threaded_blas
from ..._storage import pickled_part, save_part
from ..arguments import read_level
from ..summary import Text, listed, phrase_table
from .direct import DirectForecasts
from .histories import History, TrainingSeries
from .recursive import RecursiveForecasts
from .results import Backtest, Forecast, PanelForecast, fair_crps

SCORED_VALUES = 2**22  # in the paths that a backtest holds at a time


class _Case(NamedTuple):
    """One series of a backtest."""

    id: Any
    series: Series
    history: History

    def outcomes(self, horizon: int) -> Floats:
        """(d, origins, horizon)"""
        return self.series.values[:, self.history.ends[:, None] + np.arange(horizon)]

    def at(self, chosen: Any) -> _Case:
        return self._replace(history=self.history._replace(ends=self.history.ends[chosen]))


@stored("forecaster", "layout horizon calendar columns method missing training")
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
    _missing: str  # what a time that is left out means
    _training: TrainingSeries | None

    @property
    def horizon(self) -> int:
        """The steps in a path."""
        return self._horizon

    @property
    def lags(self) -> int:
        """The autoregression's window. A shorter history gets the base forecast alone."""
        return self._method.lags

    @property
    def columns(self) -> tuple[Name, ...] | None:
        """The variables' names, if they had any."""
        return self._layout.names

    def summary(self) -> str:
        """What was found in each variable, and what the forecasts use."""
        lines = [f"A forecaster of {self.horizon} steps.", ""]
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

        Several series come first. If the fit had inputs, `x` has them for the steps ahead, and may
        have them for the history too.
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
        panel, parts, tables = self._read("history", history, x)
        if names_in(history, x):
            parts = [
                _before_future(panel.name(key), part, self.horizon)
                for key, part in zip(panel.parts, parts, strict=True)
            ]
        pasts, histories = self._past_inputs(history, panel), []
        for key, part, table, past in zip(panel.parts, parts, tables, pasts, strict=True):
            known = np.empty((0, part.values.shape[1] + self.horizon))
            if inputs := self._method.inputs:
                known = known_around(inputs, table, past, part, self.horizon)
            end = part.index[-1] if part.is_dated else None
            histories.append(self._history(part, known, np.array([part.values.shape[1]]), end))
            self._check_history(panel.name(key), part.values, histories[-1].values)
        with single_threaded_blas():
            paths = self._method.paths(kernels, histories, self.horizon, size, generator)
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
        The forecaster is not fitted again, so `start` must come after the rows that it was fitted
        to. Origins with a missing value ahead are left out, unless most have one.
        """
        kernels, generator = select_backend(backend, threads, series), random_generator(rng)
        (panel, parts, tables), horizon = self._read("series", series, x), self.horizon
        stride = horizon if stride is None else whole_number("stride", stride)
        size, half = whole_number("size", size, 2, MAX_SIZE), read_level("level", level) / 2
        if not (parts[0].is_dated and not isinstance(start, numbers.Number)):
            start = whole_number("start", start, 0, max(len(part.positions) for part in parts) - 1)
        cases = self._cases(panel, parts, tables, start, stride)
        if not cases:
            raise ValueError(
                f"series has no origin from start={start} on with {self._method.needed} values "
                f"before it and {horizon} from it"
            )
        if all(np.isnan(case.outcomes(horizon)).all() for case in cases):
            raise ValueError(f"series has only missing values to score from start={start} on")
        scores, inside = [], []
        for batch in _in_batches(
            cases, SCORED_VALUES // (size * horizon * self._layout.dimensions)
        ):
            histories = [case.history for case in batch]
            with single_threaded_blas():
                paths = self._method.paths(kernels, histories, horizon, size, generator)
            outcomes = np.hstack([case.outcomes(horizon) for case in batch])
            low, high = np.quantile(paths, [0.5 - half, 0.5 + half], axis=3)
            scores.append(fair_crps(paths, outcomes))
            inside.append((low <= outcomes) & (outcomes <= high))
        times = [c.series.times(0, c.history.ends[-1] + 1)[c.history.ends] for c in cases]
        origins = (
            times[0].append(times[1:]) if hasattr(times[0], "append") else np.concatenate(times)
        )
        ids = None if panel.is_lone else [case.id for case in cases for _ in case.history.ends]
        arrange = self._layout.arrange
        return Backtest(origins, arrange(np.hstack(scores)), arrange(np.hstack(inside)), ids)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which `flatrank.load` reads. A failure leaves an earlier file intact."""
        save_part(path, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickled_part(self)

    def _cases(
        self, panel: Panel, parts: list[Series], tables: list[Any], start: Any, stride: int
    ) -> list[_Case]:
        inputs, cases = self._method.inputs, list[_Case]()
        for (key, given), part, table in zip(panel.parts.items(), parts, tables, strict=True):
            known = known_during(inputs, table, part, given) if inputs else part.values[:0]
            ends = np.arange(
                _place_of(start, part), part.values.shape[1] - self.horizon + 1, stride
            )
            place = self._training and self._training.locate(part.values)
            if place and len(ends) and ends[0] < place[1]:
                raise ValueError(
                    f"start={start} is inside the span of {panel.name(key)} that the fit saw, "
                    f"which flatters it; start at {part.times(place[1], place[1] + 1)[0]} or "
                    "later, or fit to fewer rows"
                )
            case = _Case(key, part, self._history(part, known, ends, len(cases)))
            cases.append(
                case.at(self._method.usable(case.history.values)[0][ends] >= self._method.needed)
            )
        complete = [~np.isnan(case.outcomes(self.horizon)).any(axis=(0, 2)) for case in cases]
        has_enough = 2 * sum(map(np.sum, complete)) >= sum(map(np.size, complete))
        if has_enough or isinstance(self._method, RecursiveForecasts):
            cases = list(map(_Case.at, cases, complete))
        return [case for case in cases if len(case.history.ends)]

    def _read(self, argument: str, series: Any, x: Any) -> tuple[Panel, list[Series], list[Any]]:
        """The series, and for each one its table of x."""
        if (x is None) != (self._method.inputs is None):
            raise ValueError("x is needed if, and only if, the forecaster was fitted with x")
        panel = split_series(argument, series, self._columns, self._layout.dimensions)
        parts = read_panel(panel, self._layout, self._calendar, self._missing)
        x = named_columns(series, x, self._columns)
        tables = [None] * len(parts) if x is None else split_x(x, panel, self._columns)
        return panel, parts, tables

    def _past_inputs(self, history: Any, panel: Panel) -> list[Any]:
        """For each series, the table of inputs that the history's own frame holds, if it does."""
        names = list(self._method.inputs.names or ()) if self._method.inputs else []
        if self._columns.target is None or not names_in(history, names, every=True):
            return [None] * len(panel.parts)
        return split_x(named_columns(history, names, self._columns), panel, self._columns)

    def _history(self, series: Series, known: Floats, ends: Indices, cohort: Any) -> History:
        is_lost = (series.values <= 0) & np.array(self._method.logs)[:, None]
        known = self._training.recall(series.values, known) if self._training else known
        values = np.where(is_lost, np.nan, series.values)
        return History(values, known, series.days(known.shape[1]), ends, cohort)

    def _check_history(self, name: str, given: Floats, values: Floats) -> None:
        if (np.isnan(values) > np.isnan(given))[:, -self.lags :].any():
            raise ValueError(
                f"{name} must be positive, since the fit found growth in proportion "
                "and took logs; to prevent that, fit with bounds="
            )
        counts, which = self._method.usable(values)
        if counts[-1] < self._method.needed:
            raise ValueError(
                f"{name} has {counts[-1]} values{which}, and a forecast needs {self._method.needed}"
            )
        if (self._method.floors > values.T).any():
            warnings.warn(
                f"{name} goes below the lower bound of the fit, which its paths "
                "keep to; to lift that, fit with bounds=(None, None)",
                stacklevel=3,
            )

    def _check_record(self) -> None:
        require(0 < self._horizon <= MAX_HORIZON, len(self._method.logs) == self._layout.dimensions)


def _before_future(name: str, series: Series, horizon: int) -> Series:
    """Without its last rows, which are there only for their inputs."""
    if series.values.shape[1] <= horizon or not np.isnan(series.values[:, -horizon:]).all():
        raise ValueError(
            f"x names columns, so {name} must end with a row for each of the {horizon} steps "
            "ahead, whose target is missing; or give x as a table of those steps"
        )
    return series.first(series.values.shape[1] - horizon)


def _in_batches(cases: list[_Case], most: int) -> Iterator[list[_Case]]:
    """Each with about so many origins at most."""
    batch: list[_Case] = []
    count, most = 0, max(1, most)
    for case in cases:
        for first in range(0, len(case.history.ends), most):
            batch.append(case.at(slice(first, first + most)))
            if (count := count + len(batch[-1].history.ends)) >= most:
                yield batch
                batch, count = [], 0
    if batch:
        yield batch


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
