"""A network with its parameters and its noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._backends.base import Backend
from ..._network import MLP
from ..._noise import draw_noise, draw_pool
from ..._validation import Array
from ..warp import Floats


@dataclass(frozen=True, eq=False)
class Generator:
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
        from scipy.special import ndtri

        with backend.active():
            if self.net.widths[0] > 1:
                inputs = backend.xp.empty((self.net.widths[0], count), self.net.dtype)
                draw_pool(backend, inputs, self.noise, 0)
            else:
                quantile = ndtri if self.noise is None else self.noise.ppf
                midpoints = (np.arange(count)[None] + 0.5) / count
                inputs = backend.asarray(quantile(midpoints), self.net.dtype)
            return self._run(backend, inputs)

    def _run(self, backend: Backend, inputs: Array) -> Floats:
        net = self.net._architecture
        out = backend.xp.empty((net.widths[-1], inputs.shape[1]), net.dtype)
        backend.forward(net, backend.asarray(self.theta, net.dtype), inputs, out, None)
        return np.asarray(backend.to_host(out), np.float64)
