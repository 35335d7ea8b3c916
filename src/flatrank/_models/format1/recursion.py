"""How a forecaster of format 1 draws its paths."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._backends import Backend
from ..._core import Floats, Record, checked_array, flag, require, whole_number
from ..._data import Inputs
from ..._transforms import restrict
from ..model import refuse_overflow
from .autoregression import Autoregression, Scaling, despike, fit_scaling
from .conditional import EnsembleModel

PATH_VALUES = 2**22  # in the windows of the paths that advance together


class Support(NamedTuple):
    bounds: tuple[tuple[float, float], ...]
    rounded: tuple[bool, ...]
    floors: tuple[float | None, ...]  # point masses that the series rest on, mostly lower bounds


@dataclass(frozen=True, eq=False)
class Recursion:
    """Each step is a linear prediction from the window, plus a draw from a conditional model of
    what that misses. The draw joins the window for the next step.
    """

    inputs: Inputs | None
    logs: tuple[bool, ...]
    _support: Support
    _scaling: Scaling | None  # None if each history sets its own
    _linear: Autoregression
    _seen: Floats  # (2, features): the least and the greatest in training
    _model: EnsembleModel

    @property
    def lags(self) -> int:
        return self._linear.lags

    @property
    def floors(self) -> tuple[float, ...]:
        return tuple(lower for lower, _ in self._support.bounds)

    def usable(self, past: Floats) -> tuple[int, str]:
        gaps = np.flatnonzero(np.append(True, np.isnan(past).any(axis=0)))
        return past.shape[1] - int(gaps[-1]), " after its last gap" * (len(gaps) > 1)

    def paths(
        self,
        backend: Backend,
        pasts: Sequence[Floats],
        known: Floats,
        size: int,
        rng: np.random.Generator,
    ) -> Floats:
        cleaned = (despike(np.where(np.isnan(own).any(axis=0), np.nan, own)) for own in pasts)
        pairs = zip(cleaned, known.swapaxes(0, 1), strict=True)
        return np.stack([self._paths(backend, *pair, size, rng) for pair in pairs], axis=1)

    @refuse_overflow
    def _paths(
        self, backend: Backend, past: Floats, known: Floats, size: int, rng: np.random.Generator
    ) -> Floats:
        """(d, horizon, size)"""
        scaling = self._scaling or fit_scaling(past, self.logs, self._support.floors)
        window, shift = self._linear.relocate(scaling.apply(past[:, : -self.lags - 1 : -1]))
        shift = shift[:, None]
        dimensions, horizon = len(past), known.shape[1]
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

    def record(self) -> Record:
        return {
            "kind": "forecaster",
            "support": self._support._asdict(),
            "logs": self.logs,
            "scaling": self._scaling and np.array(self._scaling[1:]).reshape(2, -1).tolist(),
            "inputs": self.inputs and asdict(self.inputs),
            "linear": asdict(self._linear),
            "seen": self._seen,
            "model": self._model._record(),
        }

    @classmethod
    def from_record(cls, record: Record, d: int) -> Recursion:
        model, line = EnsembleModel._from_record(record["model"], None), record["linear"]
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
        require(width == model._inputs.width and all(low < high for low, high in bounds))
        support = Support(bounds, flags(record["support"]["rounded"]), floors)
        seen = checked_array(record["seen"], 2, width)
        return cls(inputs, logs, support, scaling, linear, seen, model)
