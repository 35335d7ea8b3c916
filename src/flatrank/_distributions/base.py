"""What a model asks of its distribution, and of that distribution's single columns.

Levels are held as logits, which keep both tails exact.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import ClassVar, ParamSpec, Protocol

import numpy as np

from .._backends import Backend
from .._core import Floats, special
from .._data import Layout

CHUNK_VALUES = 2**20
NUDGE = 1e-9  # off a level's logit, so that rounding cannot carry a quantile past a jump
DAMAGED = (
    "this model's draws overflow or are NaN: its parameters are damaged or out of "
    "range, or its data are too large and need rescaling"
)
P = ParamSpec("P")


class Univariate(Protocol):
    """One column's distribution in each of some rows of x.

    Arguments and results are (rows, points). An argument may be (1, points), for all rows alike.
    """

    def quantile(self, logits: Floats) -> Floats: ...

    def cdf(self, y: Floats) -> Floats: ...

    def sf(self, y: Floats) -> Floats:
        """1 - cdf, with all its digits where it is small."""

    def logpdf(self, y: Floats) -> Floats:
        """Of a whole number's or a point mass's probability, and elsewhere of the density."""

    def nodes(self) -> tuple[Floats, Floats]:
        """Ascending values and their probabilities, for expectations by quadrature."""


class Distribution(ABC):
    """Of y's d columns given x (inputs, rows), all as numbers. No x is one row of no inputs."""

    kind: ClassVar[str]

    @abstractmethod
    def draw(self, backend: Backend, x: Floats, size: int, rng: np.random.Generator) -> Floats:
        """(d, rows, size), for as many as fit in memory."""

    @abstractmethod
    def marginals(self, x: Floats, *, for_mean: bool = False) -> Sequence[Univariate]:
        """One for each column. For a mean they may be coarser."""

    @abstractmethod
    def suits(self, layout: Layout, sizes: tuple[int, ...]) -> bool:
        """Whether it has y's columns, and takes an x with `Schema.sizes` like these."""

    @abstractmethod
    def findings(self, layout: Layout) -> list[list[str]]:
        """For each column, phrases that say what the fit found in it."""

    def example_x(self, rows: int, rng: np.random.Generator) -> Floats | None:
        """Independent inputs that are each spread about as in training, if that is known."""
        return None

    @property
    def values_per_row(self) -> int:
        """What it holds in memory for a row of x, beside the draws."""
        return 0

    @property
    def values_per_marginal(self) -> int:
        """What `marginals` holds for a row of x and a column."""
        return 0


def refuse_overflow(draw: Callable[P, Floats]) -> Callable[P, Floats]:
    """Makes a function that draws raise an error where it would give NaN or infinity."""

    @wraps(draw)
    def checked(*args: P.args, **kwargs: P.kwargs) -> Floats:
        with np.errstate(all="ignore"):
            draws = draw(*args, **kwargs)
        if not np.isfinite(draws).all():
            raise ValueError(DAMAGED)
        return draws

    return checked


def log_logistic_density(logits: Floats) -> Floats:
    return -np.abs(logits) - 2 * np.log1p(np.exp(-np.abs(logits)))


def log_mass(lower: Floats, upper: Floats) -> Floats:
    """log(expit(upper) - expit(lower))"""
    with np.errstate(divide="ignore", invalid="ignore"):
        both = -np.logaddexp(0, -upper) - np.logaddexp(0, lower)
        return np.where(lower < upper, both + np.log(-np.expm1(lower - upper)), -math.inf)


@cache
def quadrature(points: int) -> tuple[Floats, Floats]:
    """Logits that are evenly spaced in normal scores, and the probabilities of their cells."""
    above = special.ndtr(-np.linspace(-6, 6, 2 * points + 1))
    masses = -np.diff(above[::2])
    return np.log(above[::-1] / above)[1::2], masses / masses.sum()


def deviation_of(values: Floats, masses: Floats) -> Floats:
    """The standard deviations (rows, 1), from a distribution's `nodes`."""
    shifted = values - values[:, values.shape[1] // 2, None]  # so that a constant gives exactly 0
    misses = shifted - (shifted * masses).sum(axis=1, keepdims=True)
    return np.hypot.reduce(np.sqrt(masses) * misses, axis=1, keepdims=True)  # squares may overflow


def crps_of(values: Floats, masses: Floats, y: Floats) -> Floats:
    """From a distribution's `nodes`, for y (rows, 1), or for y (1, n) if there is one row."""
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
