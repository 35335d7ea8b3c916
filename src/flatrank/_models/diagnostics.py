"""How well a model's draws match observations, by hard ranks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._core import Floats, draw_key
from .._data import Layout
from .._losses import directions

Counts = NDArray[np.int64]
MOST_PAIRS = 1000  # with more, so many are picked at random


@dataclass(frozen=True, eq=False)
class RankCheck:
    """The result of `check`: each observation's rank among K draws, which should be uniform.

    Attributes
    ----------
    counts : array (K + 1,), or (histograms, K + 1) for several columns
        How many observations had each rank. With d columns there is a histogram for each, then
        one for each of a few random directions and each pair, which test the dependence.
    statistic : float
        Pearson's chi-square against a flat histogram; the largest, if there are several.
    pvalue : float
        The chance of a statistic as large from a perfect model, with Bonferroni's correction.
    band : (int, int)
        A perfect model keeps all of a histogram's counts within it about 95 times in 100.
    names : tuple of str
        What each histogram ranks.
    """

    counts: Counts
    statistic: float
    pvalue: float
    band: tuple[int, int]
    names: tuple[str, ...] = ()


class Views:
    """What `check` ranks: columns, directions across their normal scores, and pairs' products."""

    def __init__(self, layout: Layout, observed: Floats, rng: np.random.Generator) -> None:
        d, self._ordered = len(observed), np.sort(_gaps_first(observed[:, :20_000]))
        self._onto = directions(draw_key(rng), d, min(2 * d, 8)).T if d > 1 else np.empty((0, 1))
        pairs = np.transpose(np.triu_indices(d, 1))
        self._pairs = pairs[np.sort(rng.permutation(len(pairs))[:MOST_PAIRS])]
        self.names = (
            *map(layout.label, range(d)),
            *(f"direction {index}" for index in range(len(self._onto))),
            *(" with ".join(map(layout.label, pair)) for pair in self._pairs),
        )

    def __call__(self, columns: Floats) -> Floats:
        from scipy.special import ndtri

        columns, n = _gaps_first(columns), self._ordered.shape[1]
        if len(columns) == 1:
            return columns
        ranks = np.array([mid_ranks(*pair) for pair in zip(self._ordered, columns, strict=True)])
        scores = ndtri(ranks.clip(0.25 / n, 1 - 0.25 / n))
        return np.vstack([columns, (self._onto @ scores).round(9), scores[self._pairs.T].prod(0)])


def _gaps_first(columns: Floats) -> Floats:
    return np.where(np.isnan(columns), -np.inf, columns)


def default_draws(n: int) -> int:
    """Up to 19 draws, but few enough that each bin expects five observations."""
    return max(1, min(19, n // 5 - 1))


def rank_counts(samples: Floats, observed: Floats, rng: np.random.Generator) -> Counts:
    """Histograms (c, K + 1) from samples (c, n, K) and observed (c, n). Ties break at random."""
    below = (samples < observed[..., None]).sum(axis=2)
    ranks = below + rng.integers((samples == observed[..., None]).sum(axis=2) + 1)
    return np.array([np.bincount(row, minlength=samples.shape[2] + 1) for row in ranks])


def judge_flatness(counts: Counts, names: tuple[str, ...] = ()) -> RankCheck:
    from scipy import stats

    histograms, bins = counts.shape
    test = stats.chisquare(counts, axis=1)
    low, high = stats.binom.interval(1 - 0.05 / bins, counts[0].sum(), 1 / bins)
    return RankCheck(
        counts[0] if histograms == 1 else counts,
        float(test.statistic.max()),
        min(1.0, histograms * float(test.pvalue.min())),
        (int(low), int(high)),
        names,
    )


def rank_distance(draws: Floats, observed: Floats) -> float:
    """The largest gap between two samples' cdfs, over the rows of (c, m) and (c, n).

    It is taken at the middle of the observations' jumps, so rounded data do not inflate it.
    """
    distance = 0.0
    for pool, values in zip(np.sort(draws), np.sort(observed), strict=True):
        gaps = mid_ranks(pool, values) - mid_ranks(values, values)
        distance = max(distance, float(np.abs(gaps).max()))
    return distance


def mid_ranks(ordered: Floats, values: Floats) -> Floats:
    twice = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
    return twice / (2 * len(ordered))
