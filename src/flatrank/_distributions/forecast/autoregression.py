"""A vector autoregression. It is one of the base forecasts, and its errors give the copula."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._core import MAX_LAGS, Floats, require, stored


@stored("autoregression", "lags weights cross known shocks")
@dataclass(frozen=True, eq=False)
class Autoregression:
    """On windows less their drift and mean. A variable's weights sum to 1 unless it reverts."""

    lags: Floats  # ascending from 1
    weights: Floats  # (d, lags): of each variable's own past
    cross: Floats  # (d, d, the first few lags)
    known: Floats  # (d, inputs)
    shocks: Floats  # (d, d): times independent normals, the errors of a step

    def run(self, windows: Floats, pushes: Floats) -> Floats:
        """Windows (d, length, n) carried on, with pushes (d, steps, n) added to each step."""
        lags, longest = self.lags.astype(np.intp), int(self.lags[-1])
        padding = (0, 0), (max(0, longest - windows.shape[1]), 0), (0, 0)
        tape = np.concatenate([np.pad(windows[:, -longest:], padding, "edge"), pushes], axis=1)
        for now in range(longest, tape.shape[1]):
            earlier = tape[:, now - lags]
            tape[:, now] += (self.weights[:, None] @ earlier)[:, 0]
            if len(tape) > 1:
                tape[:, now] += np.tensordot(self.cross, earlier[:, : self.cross.shape[2]], 2)
        return tape[:, longest:]

    def errors(self, noise: Floats) -> Floats:
        """Paths of forecast errors, from standard normal noise (d, steps, n)."""
        start = np.zeros((len(noise), 1, noise.shape[2]))
        return self.run(start, np.tensordot(self.shocks, noise, 1))

    def spreads(self, steps: int) -> Floats:
        """(d, steps): the standard deviations of those, from the impulse responses."""
        pulses = np.zeros((len(self.weights), steps, len(self.weights)))
        pulses[:, 0] = np.eye(len(self.weights))
        with np.errstate(over="ignore", invalid="ignore"):
            return np.sqrt((self.errors(pulses) ** 2).sum(axis=2).cumsum(axis=1))

    def _check_record(self) -> None:
        d, lags, crossed = len(self.known), self.lags, self.cross.shape[-1]
        require(lags.ndim == 1, lags[0] == 1, lags[-1] <= MAX_LAGS, (np.diff(lags) >= 1).all())
        require(self.weights.shape == (d, len(lags)), self.shocks.shape == (d, d))
        require(self.cross.shape == (d, d, crossed), crossed <= len(lags))
