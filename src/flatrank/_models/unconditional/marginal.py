"""One encoded column's distribution: the network's in the body, exponential in the tails.

A rank loss hardly sees the outermost draws, so the network is not trusted there. The warp turns
a power law into an exponential, so an exponential tail here is a generalised Pareto one in y.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._core import Floats
from ..._transforms import Column, interval_of, mean_excess
from ..law import NUDGE, QUADRATURE


class Tail(NamedTuple):
    share: float = 0.0  # of the probability; 0 leaves the tail to the network
    scale: float = 1.0  # the mean excess


def fit_tails(ordered: Floats) -> tuple[Tail, Tail]:
    n = len(ordered)
    count = min(n // 4, math.isqrt(n))
    return _fit_tail(-ordered[count::-1], n), _fit_tail(ordered[n - 1 - count :], n)


def _fit_tail(tail: Floats, n: int) -> Tail:
    """From the sorted tail's outer part, halved until it looks exponential."""
    while len(tail) > 2:
        count, scale = len(tail) - 1, mean_excess(tail)
        if scale > 0:
            expected = -np.expm1((tail[0] - tail[1:]) / scale)
            distance = np.abs(expected - (np.arange(count) + 0.5) / count).max()
            if distance < 1.2 / math.sqrt(count) or count < 8:
                return Tail(count / n, scale)
        tail = tail[len(tail) // 2 :]
    return Tail()


class Marginal:
    """Built from the sorted outputs for evenly spread noise. `stride` thins noisy ones."""

    def __init__(self, outputs: Floats, tails: tuple[Tail, Tail], stride: int) -> None:
        self._outputs, (self._low, self._high) = outputs, tails
        levels = (np.arange(len(outputs)) + 0.5) / len(outputs)
        first, last = self._low.share, 1 - self._high.share
        inner = levels[stride // 2 :: stride]
        self._levels = np.concatenate([[first], inner[(inner > first) & (inner < last)], [last]])
        self._points = np.interp(self._levels, levels, outputs)

    def quantile(self, q: Floats) -> Floats:
        t = np.interp(q, self._levels, self._points)
        below, above = q < self._levels[0], q > self._levels[-1]
        with np.errstate(divide="ignore"):
            t[below] += self._low.scale * np.log(q[below] / self._low.share)
            t[above] -= self._high.scale * np.log((1 - q[above]) / self._high.share)
        return t

    def cdf(self, t: Floats) -> Floats:
        lower, upper = self._tail_masses(t)
        body = np.interp(t, self._points, self._levels)
        return np.where(t < self._points[0], lower, np.where(t > self._points[-1], 1 - upper, body))

    def sf(self, t: Floats) -> Floats:
        return np.where(t > self._points[-1], self._tail_masses(t)[1], 1 - self.cdf(t))

    def pdf(self, t: Floats) -> Floats:
        lower, upper = self._tail_masses(t)
        cell = np.searchsorted(self._points, t, "right")
        density = np.where(cell == 0, lower / self._low.scale, upper / self._high.scale)
        body = (cell > 0) & (cell < len(self._points))
        density[body] = (
            np.diff(self._levels)[cell[body] - 1] / np.diff(self._points)[cell[body] - 1]
        )
        return density

    def graft_tails(self, t: Floats, rng: np.random.Generator) -> None:
        """Move the network's outermost draws, in place and keeping their order, into the tails."""
        outer = np.zeros(len(t), bool)
        if self._low.share:
            outer |= t < self._points[0]
        if self._high.share:
            outer |= t > self._points[-1]
        below, through = (
            np.searchsorted(self._outputs, t[outer], side) for side in ("left", "right")
        )
        rank = below + (through - below + 1) * rng.uniform(1e-16, 1, len(below))
        t[outer] = self.quantile(np.minimum(rank / (len(self._outputs) + 1), 1 - 1e-16))

    def _tail_masses(self, t: Floats) -> tuple[Floats, Floats]:
        """The probability beyond t, for t in the lower tail and for t in the upper."""
        with np.errstate(over="ignore"):
            return (
                self._low.share * np.exp(np.minimum(t - self._points[0], 0) / self._low.scale),
                self._high.share * np.exp(np.minimum(self._points[-1] - t, 0) / self._high.scale),
            )


class MarginalLaw(NamedTuple):
    """A model of one column in format 1, whose network learned the point masses too."""

    column: Column
    marginal: Marginal

    def quantile(self, logits: Floats) -> Floats:
        from scipy.special import expit

        return self.column.decode(self.marginal.quantile(expit(logits[0] - NUDGE)))[None]

    def cdf(self, y: Floats) -> Floats:
        return self.marginal.cdf(self.column.threshold(y[0]))[None]

    def sf(self, y: Floats) -> Floats:
        return self.marginal.sf(self.column.threshold(y[0]))[None]

    def logpdf(self, y: Floats, *, atoms: bool = True) -> Floats:
        lower, upper = interval_of(self.column, y[0])
        mass = self.marginal.cdf(upper) - self.marginal.cdf(lower)
        density = self.marginal.pdf(upper) * self.column.slope(y[0])
        has_mass = (lower < upper) & atoms | self.column.rounded
        with np.errstate(divide="ignore"):
            return np.log(np.where(has_mass, mass, density))[None]

    def support(self) -> tuple[Floats, Floats]:
        return self.quantile(QUADRATURE[0][None]), QUADRATURE[1][None]
