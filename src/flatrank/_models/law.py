"""What the laws of one column share. Levels are held as logits, which keep both tails exact."""

from __future__ import annotations

import math
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from .._core import Floats

NUDGE = 1e-9  # off a level's logit, so that rounding cannot carry a quantile past a jump
NO_DENSITY = (
    "this model is known only by its draws, so it has no density; for one, call fit, "
    "and leave out net, loss, noise and draws if there is an x or several columns"
)


class RowLaws(Protocol):
    """A law for each of some rows. Arrays are (rows, points), or (1, points) for all alike."""

    def quantile(self, logits: Floats) -> Floats: ...

    def cdf(self, y: Floats) -> Floats: ...

    def sf(self, y: Floats) -> Floats:
        """1 - cdf, with all its digits where it is small."""

    def logpdf(self, y: Floats, *, atoms: bool = True) -> Floats:
        """Of a whole number's probability, with `atoms` of a point mass's, else of the density."""

    def support(self) -> tuple[Floats, Floats]:
        """Ascending values and their probabilities, which stand for each law in a sum."""


def log_logistic_density(logits: Floats) -> Floats:
    return -np.abs(logits) - 2 * np.log1p(np.exp(-np.abs(logits)))


def log_mass(lower: Floats, upper: Floats) -> Floats:
    """log(expit(upper) - expit(lower))"""
    with np.errstate(divide="ignore", invalid="ignore"):
        both = -np.logaddexp(0, -upper) - np.logaddexp(0, lower)
        return np.where(lower < upper, both + np.log(-np.expm1(lower - upper)), -math.inf)


def search_rows(rows: Floats, points: Floats, side: Literal["left", "right"]) -> NDArray[np.intp]:
    """`searchsorted` in each sorted row, of its own points or of one row of them."""
    pairs = zip(rows, np.broadcast_to(points, (len(rows), points.shape[1])), strict=True)
    return np.array([row.searchsorted(own, side) for row, own in pairs])


def quadrature(points: int) -> tuple[Floats, Floats]:
    """Logits that are evenly spaced in normal scores, and the probabilities of their cells."""
    edges = np.linspace(-6, 6, 2 * points + 1)
    above = np.array([math.erfc(z / math.sqrt(2)) / 2 for z in edges])
    masses = -np.diff(above[::2])
    return np.log(above[::-1] / above)[1::2], masses / masses.sum()


def deviation_of(values: Floats, masses: Floats) -> Floats:
    """The standard deviations (rows, 1), from a law's `support`."""
    shifted = values - values[:, values.shape[1] // 2, None]  # so that a constant gives exactly 0
    misses = shifted - (shifted * masses).sum(axis=1, keepdims=True)
    return np.hypot.reduce(np.sqrt(masses) * misses, axis=1, keepdims=True)  # squares may overflow


def crps_of(values: Floats, masses: Floats, y: Floats) -> Floats:
    """From a law's `support`, for y (rows, 1), or (1, n) if there is one law."""
    levels = masses.cumsum(axis=1) - masses / 2
    if len(values) == len(levels) == 1 == len(y):  # sums up to each y serve for all of them
        shifted = values[0] - values[0, values.shape[1] // 2]
        y = y - values[0, values.shape[1] // 2]
        below = np.searchsorted(shifted, y)
        mass, moment = (np.append(0, part.cumsum())[below] for part in (masses, masses * shifted))
        spread = (masses * shifted * (2 * levels - 1)).sum()
        return y * (2 * mass - 1) + (masses * shifted).sum() - 2 * moment - spread
    misses = y - values
    return 2 * (masses * misses * (levels - (misses < 0))).sum(axis=1, keepdims=True)


QUADRATURE = quadrature(400)
