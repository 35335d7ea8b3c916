"""A generator with its parameters and its noise."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._backends import Backend
from ..._core import Array, Floats
from ..._engine import MLP, as_generator, draw_noise, draw_pool, generate, spread_noise


@dataclass(frozen=True, eq=False)
class Sampler:
    net: MLP
    theta: Floats
    noise: Any = None  # a distribution, or None for the standard normal

    def draw(self, backend: Backend, count: int, key: int) -> Floats:
        """Independent outputs (n_out, count), on the host."""
        with backend.active():
            inputs = backend.xp.empty((self.net.widths[0], count), self.net.dtype)
            draw_noise(backend, inputs, self.noise, key, 0)
            return self._run(backend, inputs)

    def pool(self, backend: Backend, count: int) -> Floats:
        """Outputs (n_out, count) for evenly spread noise, the same at every call."""
        with backend.active():
            inputs = backend.xp.empty((self.net.widths[0], count), self.net.dtype)
            if len(inputs) > 1:
                draw_pool(backend, inputs, self.noise, 0)
            else:
                spread_noise(backend, inputs, self.noise)
            return self._run(backend, inputs)

    def _run(self, backend: Backend, inputs: Array) -> Floats:
        out = generate(backend, as_generator(self.net), self.theta, inputs)
        return np.asarray(backend.to_host(out), np.float64)
