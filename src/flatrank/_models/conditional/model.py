"""The model of y given x."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._backends import deliver
from ..._backends.base import Backend
from ..._validation import Array, flag
from .. import records
from ..encoding import Encoding
from ..model import CHUNK_VALUES, CPU, Model, read_levels, read_values, refuse_overflow
from ..table import Layout, check_aligned, match_names, plain_name
from ..warp import Floats
from .ensemble import Ensemble
from .features import Expander, Features
from .inputs import Inputs

GRID_POINTS = 1000
MEAN_POINTS = 200


class ConditionalModel(Model):
    """latent = linear(x) + spreads * ensemble(features(x), noise), decoded to y's units.

    `mean`, `quantile`, `interval` and `cdf` are those of each column of y on its own. They come
    from evenly spread draws, so they repeat exactly, and resolve probabilities to about 0.001.
    """

    def __init__(
        self,
        layout: Layout,
        encoding: Encoding,
        inputs: Inputs,
        features: Features,
        linear: Floats,
        spreads: Floats,
        ensemble: Ensemble,
        history: Floats,
    ) -> None:
        self._layout, self._encoding, self._history = layout, encoding, history
        self._inputs, self._features, self._linear = inputs, features, linear
        self._spreads, self._ensemble, self._noise = spreads, ensemble, ensemble.noise

    def mean(self, x: Any) -> Array:
        """The expected value for each row: (len(x),), or (len(x), d) if `y` had two axes."""
        return self._summarise(
            self._read_x(x), lambda grid, _: grid.mean(axis=2), (), x, points=MEAN_POINTS
        )

    def quantile(self, q: ArrayLike, x: Any = None) -> Array:
        """Shaped (len(x), *q.shape), with a last axis d if `y` had one. They never cross."""
        levels = read_levels("q", q)
        position = np.clip(levels * GRID_POINTS - 0.5, 0, GRID_POINTS - 1)
        below = np.minimum(position.astype(int), GRID_POINTS - 2)

        def quantiles(grid: Floats, _: slice) -> Floats:
            low, high = grid[..., below], grid[..., below + 1]
            between = np.minimum(low + (position - below) * (high - low), high)
            for index, column in enumerate(self._encoding.columns):
                between[index] = column.restrict(between[index])
            return between

        return self._summarise(self._read_x(x), quantiles, levels.shape, x, q)

    def cdf(self, v: ArrayLike, x: Any = None, *, paired: bool = False) -> Array:
        """Shaped (len(x), *v.shape). With several columns in `y`, v's last axis runs over them.

        With `paired=True`, v has an entry for each row of x, and the result is shaped like v.
        """
        given, values, dimensions = self._read_x(x), read_values("v", v), self._layout.dimensions
        if flag("paired", paired):
            values = self._layout.read("v", v)
            check_aligned("v", v, x)
            if values.shape[1] != given.shape[1]:
                raise ValueError(f"x has {given.shape[1]} rows, but v has {values.shape[1]}")
        elif hasattr(v, "columns"):
            values = self._layout.read("v", v)[:, None]
        elif dimensions == 1:
            values = values[None, None]
        elif values.shape[-1:] == (dimensions,):
            if self.columns and hasattr(v, "iloc"):  # one row of a table
                names = [plain_name(label) for label in v.index]  # type: ignore[union-attr]
                if names != list(range(dimensions)) or set(names) == set(self.columns):
                    values = values[match_names("v", names, self.columns)]
            values = np.moveaxis(values, -1, 0)[:, None]
        else:
            raise ValueError(f"v must have a last axis of {dimensions}, not shape {values.shape}")
        values = np.broadcast_to(values, (dimensions, given.shape[1], *values.shape[2:]))

        def probabilities(grid: Floats, rows: slice) -> Floats:
            counts = [
                [np.searchsorted(*pair, "right") for pair in zip(draws, points, strict=True)]
                for draws, points in zip(grid, values[:, rows], strict=True)
            ]
            return np.array(counts) / GRID_POINTS

        return self._summarise(given, probabilities, values.shape[2:], x, v)

    def _summarise(
        self,
        x: Floats,
        summary: Callable[[Floats, slice], Floats],
        shape: tuple[int, ...],
        *given: object,
        points: int = GRID_POINTS,
    ) -> Array:
        """summary of each chunk of rows' sorted grid (d, rows, points), in the user's form."""
        # Allocated first, in case it cannot fit.
        out = np.empty((x.shape[1], *shape, self._layout.dimensions))
        columns = np.moveaxis(out, -1, 0)
        for rows in self._chunks(x, max(points, math.prod(shape))):
            grid = self._decode(CPU, x[:, rows], lambda f: self._ensemble.spread(CPU, f, points))
            columns[:, rows] = summary(np.sort(grid), rows)
        return deliver(CPU, self._layout.arrange(columns), *given)

    def _read_x(self, x: Any) -> Floats:
        if x is None:
            raise ValueError("this model was fitted with x, so it needs x")
        return self._inputs.read(x)

    def _draw(self, backend: Backend, x: Floats, size: int, rng: np.random.Generator) -> Floats:
        draws = np.empty((self._layout.dimensions, x.shape[1], size))
        step = max(1, 4 * CHUNK_VALUES // len(draws))
        for rows in self._chunks(x, size):
            for start in range(0, size, step):
                chunk = draws[:, rows, start : start + step]
                run = partial(self._ensemble.draw, backend, size=chunk.shape[2], rng=rng)
                chunk[:] = self._decode(backend, x[:, rows], run)
        return draws

    def _chunks(self, x: Floats, size: int) -> list[slice]:
        step = max(1, 4 * CHUNK_VALUES // (size * self._layout.dimensions + self._features.width))
        return [slice(start, start + step) for start in range(0, x.shape[1], step)]

    @refuse_overflow
    def _decode(self, backend: Backend, x: Floats, run: Callable[[Array], Floats]) -> Floats:
        scaled, dtype = self._features.standardise(x), self._ensemble.net.dtype.name
        with backend.active():
            residuals = run(
                Expander(self._features, backend, dtype)(backend.asarray(scaled, dtype))
            )
        line = self._linear[:, :-1] @ scaled + self._linear[:, -1:]
        latent = line[:, :, None] + self._spreads[:, None, None] * residuals
        y = self._encoding.decode(self._encoding.unwhiten(latent.reshape(len(latent), -1)))
        return y.reshape(len(y), *latent.shape[1:])

    def _record(self) -> records.Record:
        return {
            "kind": "conditional",
            **super()._record(),
            "inputs": asdict(self._inputs),
            "features": asdict(self._features),
            "linear": self._linear,
            "spreads": self._spreads,
            "net": records.net_record(self._ensemble.net),
            "thetas": self._ensemble.thetas,
            "calibration": np.array([self._ensemble.noise_scale, self._ensemble.tail_stretch]),
        }

    @classmethod
    def _from_record(cls, record: records.Record, noise: Any) -> ConditionalModel:
        net, inputs = records.read_net(record["net"]), Inputs.from_record(record["inputs"])
        outputs, features = net.widths[-1], Features.from_record(record["features"], inputs.width)
        layout, encoding, history = records.read_common(record, outputs)
        thetas = records.checked_array(
            record["thetas"], len(record["thetas"]), net.n_params, dtype=net.dtype
        )
        records.require(0 < len(thetas) <= MEAN_POINTS and features.width < net.widths[0])
        return cls(
            layout,
            encoding,
            inputs,
            features,
            records.checked_array(record["linear"], outputs, inputs.width + 1),
            records.checked_array(record["spreads"], outputs),
            Ensemble(net, thetas, noise, *records.checked_array(record["calibration"], 2).tolist()),
            history,
        )
