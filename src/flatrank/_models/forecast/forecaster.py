"""The forecaster that `fit_forecaster` returns."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._backends import CPU, Backend, deliver, select_backend
from ..._core import (
    MAX_HORIZON,
    MAX_SIZE,
    Array,
    Floats,
    Name,
    Record,
    Seed,
    check_aligned,
    checked_array,
    flag,
    random_generator,
    require,
    whole_number,
)
from ..._data import Inputs, Layout, Series, despike, read_series
from ..._storage import pickled_record, register_kind, save_record
from ..._transforms import Scaling, fit_scaling, restrict
from ..conditional.model import ConditionalModel
from ..model import Model, read_level, refuse_overflow
from ..table.model import TableModel
from .autoregression import Autoregression
from .results import Backtest, Forecast, fair_crps

PATH_VALUES = 2**22  # in the windows of the paths that advance together


class Support(NamedTuple):
    bounds: tuple[tuple[float, float], ...]
    rounded: tuple[bool, ...]
    floors: tuple[float | None, ...]  # point masses that the series rest on, mostly lower bounds


def read_known(inputs: Inputs, x: Any, series: Series) -> Floats:
    """x, which has a row for each given row of the series, as (inputs, length)."""
    given = inputs.read(x)
    if given.shape[1] != len(series.positions):
        raise ValueError(f"x has {given.shape[1]} rows, but its series has {len(series.positions)}")
    known = np.zeros((len(given), series.values.shape[1]))
    known[:, series.positions] = given
    return known


@dataclass(frozen=True, eq=False, repr=False)
class Forecaster:
    """Draws joint future paths. `fit_forecaster` and `load` make one; threads may share it.

    Each step is a linear prediction from the window, plus a draw from a conditional model of what
    that misses. The draw joins the window for the next step.
    """

    _layout: Layout
    _horizon: int
    _step: str | None  # the time index's frequency
    _support: Support
    _logs: tuple[bool, ...]
    _scaling: Scaling | None  # None if each history sets its own
    _inputs: Inputs | None
    _linear: Autoregression
    _seen: Floats  # (2, features): the least and the greatest in training
    _model: Model

    @property
    def horizon(self) -> int:
        return self._horizon

    @property
    def lags(self) -> int:
        """How many of the latest values a forecast needs."""
        return self._linear.lags

    @property
    def columns(self) -> tuple[Name, ...] | None:
        return self._layout.names

    def __repr__(self) -> str:
        return f"<flatrank Forecaster: {self.horizon} steps from {self.lags} lags>"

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

        `x` has the known inputs for the steps ahead, if the fit had any.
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
    ) -> Forecast:
        """As `sample`, with the paths' times, their summaries and a fan chart."""
        size = whole_number("size", size, 1, MAX_SIZE)
        kernels = select_backend(backend, threads, history)
        past, known = self._read("history", history), np.empty((0, self.horizon))
        if self._needs_x(x):
            assert self._inputs is not None
            known = self._inputs.read(x)
            if known.shape[1] != self.horizon:
                raise ValueError(
                    f"x must have a row for each of the {self.horizon} steps ahead, "
                    f"not {known.shape[1]}"
                )
            if hasattr(getattr(x, "index", None), "freq") and hasattr(past.index, "freq"):
                ahead = past.times(past.values.shape[1], past.values.shape[1] + self.horizon)
                if not (x.index == ahead).all():
                    raise ValueError(f"x must be for the steps from {ahead[0]}, not {x.index[0]}")
        present = np.flatnonzero(np.append(True, np.isnan(past.values[0])))
        if (available := past.values.shape[1] - present[-1]) < self.lags:
            gap = " after its last gap" if len(present) > 1 else ""
            raise ValueError(
                f"history has {available} values{gap}, and a forecast needs {self.lags}; "
                "give more, or fit with a smaller lags="
            )
        return Forecast(past, self._paths(kernels, past.values, known, size, random_generator(rng)))

    def backtest(
        self,
        series: Any,
        start: int,
        rng: Seed = None,
        *,
        x: Any = None,
        stride: int | None = None,
        size: int = 200,
        level: float = 0.9,
        backend: str | None = None,
        threads: int | None = None,
    ) -> Backtest:
        """Forecast from row `start` of the series and every `stride` after, by default a horizon.

        Each forecast sees only the values before its origin. The forecaster is not fitted again, so
        start after the rows that it was fitted to. Origins next to a gap are left out.
        """
        kernels, generator = select_backend(backend, threads, series), random_generator(rng)
        whole, horizon = self._read("series", series), self.horizon
        start = whole_number("start", start, 0, len(whole.positions) - 1)
        stride = horizon if stride is None else whole_number("stride", stride)
        size, half = whole_number("size", size, 2, MAX_SIZE), read_level("level", level) / 2
        values, known = whole.values, np.empty((0, whole.values.shape[1]))
        if self._needs_x(x):
            assert self._inputs is not None
            check_aligned("series", series, x)
            known = read_known(self._inputs, x, whole)
        origins = [
            origin
            for origin in range(whole.positions[start], values.shape[1] - horizon + 1, stride)
            if origin >= self.lags
            and not np.isnan(values[0, origin - self.lags : origin + horizon]).any()
        ]
        if not origins:
            raise ValueError(
                f"series has no origin from start={start} on with {self.lags} values before it "
                f"and {horizon} from it"
            )
        scores, inside, usable = [], [], np.where(np.isnan(values), np.nan, whole.observed)
        for origin in origins:
            ahead = slice(origin, origin + horizon)
            # Cleaned anew, since telling a spike from a level shift takes the values after it.
            past = despike(usable[:, :origin])
            paths = self._paths(kernels, past, known[:, ahead], size, generator)
            came = whole.observed[:, ahead]
            low, high = np.quantile(paths, [0.5 - half, 0.5 + half], axis=2)
            scores.append(fair_crps(paths, came))
            inside.append((low <= came) & (came <= high))
        by_origin = (self._layout.arrange(np.stack(part, axis=1)) for part in (scores, inside))
        return Backtest(whole.times(0, values.shape[1])[origins], *by_origin)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which `flatrank.load` reads. A failure leaves an earlier file intact."""
        save_record(path, self._record(), None)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickled_record(self._record(), None)

    def _read(self, argument: str, series: Any) -> Series:
        read = read_series(argument, series, self._layout, self._step)
        unusable = np.asarray((read.values[list(self._logs)] <= 0).any(axis=0))
        if argument == "history" and unusable[-self.lags :].any():
            raise ValueError(
                "history must be positive, since the fit found growth in proportion and took logs; "
                "to prevent that, fit with bounds="
            )
        read.values[:, unusable] = np.nan
        return read

    def _needs_x(self, x: Any) -> bool:
        if (x is None) != (self._inputs is None):
            raise ValueError("x is needed if, and only if, the forecaster was fitted with x")
        return x is not None

    @refuse_overflow
    def _paths(
        self, backend: Backend, past: Floats, known: Floats, size: int, rng: np.random.Generator
    ) -> Floats:
        """(d, horizon, size)"""
        scaling = self._scaling or fit_scaling(past, self._logs, self._support.floors)
        window, shift = self._linear.relocate(scaling.apply(past[:, : -self.lags - 1 : -1]))
        shift = shift[:, None]
        dimensions, horizon = len(past), self.horizon
        paths = np.empty((dimensions, horizon, size))
        together = max(1, PATH_VALUES // (dimensions * (self.lags + horizon)))
        for first in range(0, size, together):
            count = min(together, size - first)
            tape = np.empty((dimensions, horizon + self.lags, count))  # time runs backward
            tape[:, horizon:] = window[:, :, None]
            for step in range(horizon):
                windows = tape[:, horizon - step : horizon - step + self.lags]
                now = np.broadcast_to(known[:, step, None], (len(known), count))
                values = scaling.undo(self._advance(backend, windows, now, rng) + shift)
                for row, bounds, rounded in zip(values, *self._support[:2], strict=True):
                    row[:] = restrict(row, *bounds, rounded)
                paths[:, step, first : first + count] = values
                tape[:, horizon - step - 1] = scaling.apply(values) - shift
        return paths

    def _advance(
        self, backend: Backend, windows: Floats, known: Floats, rng: np.random.Generator
    ) -> Floats:
        predicted = self._linear.predict(windows, known)
        # Held to what training saw, or one wild draw could feed on itself.
        features = self._linear.describe(windows, predicted, known).clip(*self._seen[:, :, None])
        predicted[[floor is not None for floor in self._support.floors]] = 0  # drawn whole
        return predicted + self._model._draw(backend, features, 1, rng)[:, :, 0]

    def _record(self) -> Record:
        return {
            "kind": "forecaster",
            "layout": asdict(self._layout),
            "horizon": self._horizon,
            "step": self._step,
            "support": self._support._asdict(),
            "logs": self._logs,
            "scaling": self._scaling and np.array(self._scaling[1:]).reshape(2, -1).tolist(),
            "inputs": self._inputs and asdict(self._inputs),
            "linear": asdict(self._linear),
            "seen": self._seen,
            "model": self._model._record(),
        }

    @classmethod
    def _from_record(cls, record: Record, noise: None) -> Forecaster:
        layout, line = Layout.from_record(record["layout"]), record["linear"]
        kind = TableModel if record["model"]["kind"] == "table" else ConditionalModel
        model, d = kind._from_record(record["model"], noise), layout.dimensions
        inputs = None if record["inputs"] is None else Inputs.from_record(record["inputs"])
        known, lags = inputs.width if inputs else 0, whole_number("lags", line["weights"].shape[-1])

        def flags(values: Any) -> tuple[bool, ...]:
            require(len(values) == d)
            return tuple(flag("a flag", value) for value in values)

        logs, scaling = flags(record["logs"]), None
        if record["scaling"] is not None:
            scaling = Scaling(logs, *checked_array(np.array(record["scaling"], float), 2, d))
            require((scaling.scales > 0).all())
        bounds = tuple((float(low), float(high)) for low, high in record["support"]["bounds"])
        floors = tuple(at if at is None else float(at) for at in record["support"]["floors"])
        linear = Autoregression(
            checked_array(line["weights"], d, d, lags),
            checked_array(line["known_weights"], d, known),
            checked_array(line["intercepts"], d),
            checked_array(line["levels"], 2, d),
            checked_array(line["extremes"], 2, d),
            flags(line["reverts"]),
            tuple(whole_number("a season", season) for season in line["seasons"]),
        )
        width = len(linear.describe(np.zeros((d, lags, 1)), np.zeros((d, 1)), np.zeros((known, 1))))
        require(len(bounds) == len(floors) == d == model._layout.dimensions)
        require(all(low < high for low, high in bounds) and isinstance(record["step"], str | None))
        return cls(
            layout,
            whole_number("horizon", record["horizon"], most=MAX_HORIZON),
            record["step"],
            Support(bounds, flags(record["support"]["rounded"]), floors),
            logs,
            scaling,
            inputs,
            linear,
            checked_array(record["seen"], 2, width),
            model,
        )


register_kind("forecaster", Forecaster._from_record)
