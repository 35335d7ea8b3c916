"""The one check of a fit: whether observations' hard ranks among draws are uniform, given x."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._core import Floats, draw_key
from .._losses import directions

Counts = NDArray[np.int64]
MOST_PAIRS = 1000  # of two columns, or of a column and an input; with more, some are picked
# A gap between two cdfs is a misfit if it matters in practice, and chance does not explain it.
MATTERS, MATTERS_GIVEN_X, CHANCE = 0.03, 0.15, 0.02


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
        The chance of such ranks from a perfect model, with Bonferroni's correction. With x, it
        also tests whether each column's ranks depend on any input.
    band : (int, int)
        A perfect model keeps all of a histogram's counts within it about 95 times in 100.
    names : tuple of str
        What each histogram ranks.
    misfit : str or None
        Where the model is furthest from the data, if that is far enough to matter.

    Examples
    --------
    >>> fr.fit(rng.normal(size=500), rng=0).check(rng.normal(2, 1, 200), rng=0).pvalue < 0.01
    True
    """

    counts: Counts
    statistic: float
    pvalue: float
    band: tuple[int, int]
    names: tuple[str, ...] = ()
    misfit: str | None = None


class Views:
    """What is ranked: columns, directions across their normal scores, and pairs' products."""

    def __init__(self, labels: Sequence[str], observed: Floats, rng: np.random.Generator) -> None:
        self.columns = d = len(observed)
        self.names = tuple(labels)
        if d == 1:
            return
        self._ordered = np.sort(_gaps_first(observed[:, :20_000]))
        self._onto = directions(draw_key(rng), d, min(2 * d, 8)).T
        self._pairs = _some_of(np.transpose(np.triu_indices(d, 1)), rng)
        self.names += (
            *(f"direction {index}" for index in range(len(self._onto))),
            *(f"{labels[first]} with {labels[second]}" for first, second in self._pairs),
        )

    def __call__(self, columns: Floats) -> Floats:
        from scipy.special import ndtri

        columns = _gaps_first(columns)
        if len(columns) == 1:
            return columns
        n = self._ordered.shape[1]
        ranks = np.array([mid_ranks(*pair) for pair in zip(self._ordered, columns, strict=True)])
        scores = ndtri(ranks.clip(0.25 / n, 1 - 0.25 / n))
        return np.vstack([columns, (self._onto @ scores).round(9), scores[self._pairs.T].prod(0)])


class RankTally:
    """Histograms of ranks 0 to K: of each view, and of each column within groups of an input."""

    def __init__(
        self, views: Views, x: Floats, draws: int, rng: np.random.Generator, bins: int | None = None
    ) -> None:
        """x is (inputs, n). `bins` divides K + 1, and joins neighbouring ranks."""
        self._views, self._draws, self._rng = views, draws, rng
        self._bins = bins = bins or draws + 1
        self._x, self._size = x, int(np.clip(x.shape[1] // 50, 2, 16))
        self._crossed = _some_of(np.argwhere(np.ones((views.columns, len(x)))), rng)
        levels = np.arange(1, self._size) / self._size
        self._edges = {
            index: np.quantile(_gaps_first(x[index]), levels, method="lower")
            for index in set(self._crossed[:, 1])
        }
        self._counts = np.zeros((len(views.names), bins), np.int64)
        self._by_group = np.zeros((len(self._crossed), 2 * self._size, bins), np.int64)

    def add(self, samples: Floats, observed: Floats, rows: slice = slice(None)) -> None:
        """Ranks observed (d, n) among samples (d, n, K), or among one pool (d, K)."""
        seen, drawn = self._views(observed), self._views(samples.reshape(len(samples), -1))
        ranks = hard_ranks(drawn.reshape(len(seen), *samples.shape[1:]), seen, self._rng)
        ranks = ranks * self._bins // (self._draws + 1)
        self._counts += [np.bincount(row, minlength=self._bins) for row in ranks]
        for counts, (column, index) in zip(self._by_group, self._crossed, strict=True):
            # A value that fills several quantiles, as a rare flag's 0 does, is a group of its own.
            values, edges = _gaps_first(self._x[index, rows]), self._edges[index]
            group = (edges.searchsorted(values) + edges.searchsorted(values, "right")) // 2 * 2
            group += np.isin(values, edges[1:][edges[1:] == edges[:-1]])
            cells = group * self._bins + ranks[column]
            counts += np.bincount(cells, minlength=counts.size).reshape(counts.shape)

    def misfit(self, worth: float = 1.0, leeway: float = 0.0) -> str | None:
        """Describes the worst gap between the ranks' cdf and a uniform one, if it is too wide.

        A row counts as `worth` independent ones. The allowance for chance is the bound of
        Dvoretzky, Kiefer and Wolfowitz, with Bonferroni's correction. `leeway` adds to it.
        """
        excess, found = 0.0, None
        for counts, matters, describe in (
            (self._counts, MATTERS, lambda at: self._views.names[at]),
            (self._by_group.reshape(-1, self._bins), MATTERS_GIVEN_X, self._describe_group),
        ):
            sizes = counts.sum(axis=1)
            if not sizes.any():
                continue
            cdfs = counts.cumsum(axis=1) / np.maximum(sizes, 1)[:, None]
            gaps = np.abs(cdfs - np.arange(1, self._bins + 1) / self._bins).max(axis=1)
            tests = np.count_nonzero(sizes) * (2 if len(self._crossed) else 1)
            chance = np.sqrt(math.log(2 * tests / CHANCE) / (2 * worth * np.maximum(sizes, 1e-9)))
            excesses = gaps - np.maximum(matters, chance) - leeway
            if excesses[worst := int(excesses.argmax())] > excess:
                excess = excesses[worst]
                found = f"the cdf of {describe(worst)} is up to {gaps[worst]:.2f} from the data's"
        return found

    def result(self) -> RankCheck:
        from scipy import stats

        counts, bins = self._counts, self._bins
        test = stats.chisquare(counts, axis=1)
        pvalues = [len(counts) * float(test.pvalue.min())]
        if len(self._crossed):
            tails = [stats.chi2.sf(*pair) for pair in self._dependence()]
            pvalues = [2 * pvalues[0], 2 * len(tails) * float(min(tails))]
        low, high = stats.binom.interval(1 - 0.05 / bins, counts[0].sum(), 1 / bins)
        return RankCheck(
            counts[0] if len(counts) == 1 else counts,
            float(test.statistic.max()),
            min(1.0, *pvalues),
            (int(low), int(high)),
            self._views.names,
            self.misfit(),
        )

    def _dependence(self) -> Iterator[tuple[float, int]]:
        """Chi-squares and degrees of freedom, for the ranks' level and spread between groups."""
        powers = np.vander(np.linspace(-1, 1, self._bins), min(3, self._bins), increasing=True)
        scores = np.linalg.qr(powers)[0][:, 1:] * math.sqrt(self._bins)
        for counts in self._by_group:
            sizes = counts.sum(axis=1, keepdims=True)
            sums, sizes = (counts @ scores)[sizes[:, 0] > 0], sizes[sizes[:, 0] > 0]
            between = (sums**2 / sizes).sum() - (sums.sum(axis=0) ** 2).sum() / sizes.sum()
            yield float(between), max(1, (len(sizes) - 1) * scores.shape[1])

    def _describe_group(self, at: int) -> str:
        column, index = self._crossed[at // self._by_group.shape[1]]
        return f"{self._views.names[column]}, over part of the range of x's input {index},"


def hard_ranks(samples: Floats, observed: Floats, rng: np.random.Generator) -> Counts:
    """Of observed (c, n) among samples (c, n, K) or a pool (c, K). Ties break at random."""
    if samples.ndim == 3:
        below = (samples < observed[..., None]).sum(axis=2)
        ties = (samples == observed[..., None]).sum(axis=2)
    else:
        pairs = list(zip(np.sort(samples), observed, strict=True))
        below = np.array([pool.searchsorted(values) for pool, values in pairs])
        ties = np.array([pool.searchsorted(values, "right") for pool, values in pairs]) - below
    return below + rng.integers(ties + 1) if ties.any() else below


def mid_ranks(ordered: Floats, values: Floats) -> Floats:
    twice = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
    return twice / (2 * len(ordered))


def default_draws(n: int) -> int:
    """Up to 19 draws, but few enough that each bin expects five observations."""
    return max(1, min(19, n // 5 - 1))


def _gaps_first(columns: Floats) -> Floats:
    return np.where(np.isnan(columns), -np.inf, columns)


def _some_of(pairs: NDArray[np.intp], rng: np.random.Generator) -> NDArray[np.intp]:
    return pairs[np.sort(rng.permutation(len(pairs))[:MOST_PAIRS])]
