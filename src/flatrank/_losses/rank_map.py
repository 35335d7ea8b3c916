"""Smooth rising maps through a sample's quantiles."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from .._backends import Backend, RankMap
from .._core import Floats, column_scale

SCORE_TAIL = 8.0  # how far normal scores go on past the last knot


def uniform_ranks(
    backend: Backend, sample: Floats, knots: int, dtype: DTypeLike, squeeze: float = 1
) -> RankMap:
    """The map of each column of sample (columns, n) to about 2 F - 1, for its cdf F.

    A squeeze above 1 divides F's normal scores, which leaves the tails more room.
    """
    from scipy.special import ndtr, ndtri

    def heights(p: Floats) -> Floats:
        return np.concatenate(
            [[-1], 2 * (p if squeeze == 1 else ndtr(ndtri(p) / squeeze)) - 1, [1]]
        )

    return _fit(backend, sample, knots, dtype, heights)


def normal_scores(backend: Backend, sample: Floats, knots: int, dtype: DTypeLike) -> RankMap:
    """The map of each column to about ndtri(F)."""
    from scipy.special import ndtri

    def heights(p: Floats) -> Floats:
        scores = ndtri(p)
        return np.concatenate([scores[:1] - SCORE_TAIL, scores, scores[-1:] + SCORE_TAIL])

    return _fit(backend, sample, knots, dtype, heights)


def _fit(
    backend: Backend,
    sample: Floats,
    count: int,
    dtype: DTypeLike,
    heights: Callable[[Floats], Floats],
) -> RankMap:
    """heights(mid-ranks) gives the map at minus infinity, at each knot, and at infinity."""
    n, places = sample.shape[1], 2 ** count.bit_length()
    # The knots are closer toward the ends, as the polynomials' zeros are. The outermost values lie
    # beyond them, so that an outlier leaves no flat stretch.
    edge = math.asin(math.sqrt(min(0.1, 0.5 / math.sqrt(n))))
    levels = np.sin(np.linspace(edge, math.pi / 2 - edge, count)) ** 2
    places_of_knots = (levels * n + 1e-6).astype(int)  # so that no last digit decides
    knots, pieces = np.full((len(sample), places), np.nan), np.zeros((len(sample), places, 8))
    steepest = float(np.finfo(dtype).max) ** 0.75
    for column, ordered in enumerate(np.sort(sample.astype(dtype)).astype(np.float64)):
        own = np.unique(ordered[places_of_knots])
        own = own[np.append(True, np.diff(own / 2) > 1 / steepest)]
        mid_ranks = (ordered.searchsorted(own) + ordered.searchsorted(own, "right")) / (2 * n)
        spread = math.nan
        if len(own) == 1:  # a constant is held to a small share of its size
            spread = column_scale(np, ordered) or 0.01 * (abs(own[0]) or 1)
        knots[column, : len(own)] = own
        pieces[column, : len(own) + 1] = _pieces(own, heights(mid_ranks), max(spread, 1 / steepest))
    return RankMap(backend.asarray(knots, dtype), backend.asarray(pieces, dtype))


def _pieces(knots: Floats, heights: Floats, spread: float) -> Floats:
    """A rising cubic Hermite spline. A lone knot's slope is 1 / spread.

    Its slope at a knot is the harmonic mean of the secants beside it, which keeps it above 0.
    """
    rises, rates = np.diff(heights), 0.5 / np.diff(knots / 2)
    secants = rises[1:-1] * rates if len(rates) else np.array([1 / spread])
    runs = 1 / np.concatenate([secants[:1], secants, secants[-1:]])[: len(knots) + 1]
    slopes = 2 / (runs[:-1] + runs[1:])
    first, last, rise = slopes[:-1] / rates, slopes[1:] / rates, rises[1:-1]
    pieces = np.zeros((8, len(knots) + 1))
    pieces[0, 0], pieces[0, 1:] = knots[0], knots
    pieces[4, 0], pieces[4, 1:] = heights[1], heights[1:-1]
    pieces[1, 1:-1] = rates
    pieces[5:, 1:-1] = first, 3 * rise - 2 * first - last, first + last - 2 * rise
    pieces[1, 0], pieces[2, 0], pieces[5, 0] = -slopes[0] / rises[0], 1, -rises[0]
    pieces[1, -1], pieces[2, -1], pieces[5, -1] = slopes[-1] / rises[-1], 1, rises[-1]
    return pieces.T
