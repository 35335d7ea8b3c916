"""Networks of one shape whose draws are pooled."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._backends import Backend
from ..._core import Array, Floats
from ..._engine import MLP, as_generator, draw_noise, generate, spread_noise

CHUNK_BYTES = 2**23


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Each member maps [features, reshaped noise] to residuals."""

    net: MLP
    thetas: Floats  # (members, n_params)
    noise: Any  # a distribution, or None for the standard normal
    noise_scale: float = 1.0
    tail_stretch: float = 0.0

    def draw(
        self, backend: Backend, features: Array, size: int, rng: np.random.Generator
    ) -> Floats:
        """Independent draws (outputs, rows, size), each from a random member."""
        members = rng.integers(len(self.thetas), size=features.shape[1] * size)
        out = np.empty((self.net.widths[-1], len(members)))
        key, step = int(rng.integers(2**63)), max(1, CHUNK_BYTES // (4 * self.net.widths[0]))
        done = 0
        for member, theta in enumerate(self.thetas):
            chosen = np.flatnonzero(members == member)
            for start in range(0, len(chosen), step):
                slots = chosen[start : start + step]
                inputs = backend.xp.empty((self.net.widths[0], len(slots)), self.net.dtype)
                inputs[: len(features)] = features[:, backend.asarray(slots // size, "int64")]
                draw_noise(backend, inputs[len(features) :], self.noise, key, done)
                inputs[len(features) :] = self._reshape(inputs[len(features) :])
                out[:, slots] = backend.to_host(
                    generate(backend, as_generator(self.net), theta, inputs)
                )
                done += len(slots)
        return out.reshape(len(out), features.shape[1], size)

    def spread(self, backend: Backend, features: Array, size: int) -> Floats:
        """Outputs (outputs, rows, size) for evenly spread noise, dealt out among the members."""
        noise = self._reshape(even_noise(backend, self.net, len(features), self.noise, size))
        members = len(self.thetas)
        parts = [
            outputs_for(backend, self.net, theta, features, noise[:, member::members])
            for member, theta in enumerate(self.thetas)
        ]
        return np.concatenate([backend.to_host(part) for part in parts], axis=1).transpose(0, 2, 1)

    def _reshape(self, noise: Array) -> Array:
        return reshape_noise(noise, self.noise_scale, self.tail_stretch)


def reshape_noise(noise: Array, scale: float, stretch: float) -> Array:
    """Normal noise, with its outer tenth on each side stretched, and then scaled."""
    excess = noise - noise.clip(-1.3, 1.3)
    return scale * (noise + stretch * excess * abs(excess))


def even_noise(backend: Backend, net: MLP, features: int, noise: Any, size: int) -> Array:
    """(columns, size), the same at every call. The first column is its strata's midpoints."""
    pool = backend.xp.empty((net.widths[0] - features, size), net.dtype)
    spread_noise(backend, pool, noise)
    return pool


def outputs_for(backend: Backend, net: MLP, theta: Array, features: Array, noise: Array) -> Array:
    """(outputs, size, rows) on the backend: every row of features with every column of noise."""
    (width, rows), size = features.shape, noise.shape[1]
    out = backend.xp.empty((net.widths[-1], size, rows), net.dtype)
    step = max(1, CHUNK_BYTES // (4 * net.widths[0] * size))
    for start in range(0, rows, step):
        part = features[:, start : start + step]
        inputs = backend.xp.empty((net.widths[0], size, part.shape[1]), net.dtype)
        inputs[:width], inputs[width:] = part[:, None], noise[:, :, None]
        flat = generate(backend, as_generator(net), theta, inputs.reshape(len(inputs), -1))
        out[:, :, start : start + step] = flat.reshape(len(out), size, -1)
    return out
