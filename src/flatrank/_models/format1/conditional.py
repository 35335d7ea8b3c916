"""Evaluating a model of y given x whose networks take noise."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from ..._backends import CPU, Backend
from ..._core import Array, Floats, Record, checked_array, require
from ..._data import Inputs, Layout
from ..._engine import net_record, read_net
from ..._storage import register_kind
from ..._transforms import Encoding, Expander, Features
from ..encoded import read_common
from ..grid import MEAN_POINTS, GridModel
from ..model import read_given_x, refuse_overflow
from .ensemble import Ensemble


class EnsembleModel(GridModel):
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
        self._row_values = features.width

    def _grid(self, x: Floats, points: int) -> Floats:
        return np.sort(self._decode(CPU, x, lambda f: self._ensemble.spread(CPU, f, points)))

    def _between(self, column: int, low: Floats, high: Floats, share: Floats) -> Floats:
        return self._encoding.columns[column].restrict(np.minimum(low + share * (high - low), high))

    def _read_x(self, x: Any) -> Floats:
        return read_given_x(self._inputs, x)

    def _draw_chunk(
        self, backend: Backend, x: Floats, size: int, rng: np.random.Generator
    ) -> Floats:
        return self._decode(backend, x, partial(self._ensemble.draw, backend, size=size, rng=rng))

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

    def _record(self) -> Record:
        return {
            "kind": "conditional",
            **super()._record(),
            "encoding": asdict(self._encoding),
            "inputs": asdict(self._inputs),
            "features": asdict(self._features),
            "linear": self._linear,
            "spreads": self._spreads,
            "net": net_record(self._ensemble.net),
            "thetas": self._ensemble.thetas,
            "calibration": np.array([self._ensemble.noise_scale, self._ensemble.tail_stretch]),
        }

    @classmethod
    def _from_record(cls, record: Record, noise: Any) -> EnsembleModel:
        net, inputs = read_net(record["net"]), Inputs.from_record(record["inputs"])
        outputs, features = net.widths[-1], Features.from_record(record["features"], inputs.width)
        layout, encoding, history = read_common(record, outputs)
        thetas = checked_array(
            record["thetas"], len(record["thetas"]), net.n_params, dtype=net.dtype
        )
        require(0 < len(thetas) <= MEAN_POINTS and features.width < net.widths[0])
        return cls(
            layout,
            encoding,
            inputs,
            features,
            checked_array(record["linear"], outputs, inputs.width + 1),
            checked_array(record["spreads"], outputs),
            Ensemble(net, thetas, noise, *checked_array(record["calibration"], 2).tolist()),
            history,
        )


register_kind("conditional", EnsembleModel._from_record)
