"""`rank_test`: whether two samples come from one distribution."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import Floats, Seed, column_array, finite_array, random_generator, to_numpy
from .._losses import FeatureSet
from .observations import as_table, read_columns

PERMUTATIONS = 1999
LARGE = 1000  # rows in the smaller sample, from which the statistic is a chi-square
FEW_ROWS = 4000  # up to which all the permutations are made at once
CHUNK_VALUES = 2**22


@dataclass(frozen=True)
class RankTestResult:
    """The `statistic` and the `pvalue` from `rank_test`.

    Examples
    --------
    >>> fr.rank_test([1, 2, 2, 3], [1, 2, 2, 3], rng=0).pvalue
    1.0
    """

    statistic: float
    pvalue: float


def rank_test(a: Any, b: Any, rng: Seed = None) -> RankTestResult:
    """Test whether two samples, of one column or several, come from the same distribution.

    It is Neyman's smooth test on the pooled mid-ranks, so it sees a change of location, spread,
    skew or tails, and of any pair's dependence. The p-value is from 1,999 permutations, which is
    right for ties and for any sizes. From 1,000 rows in both samples it is the chi-square's.

    Parameters
    ----------
    a, b : array, Series, DataFrame or dict of columns, (n,) or (n, d)
        Named columns are matched by name.
    rng : seed or numpy.random.Generator, optional
        For the permutations.

    Examples
    --------
    >>> fr.rank_test(rng.normal(size=300), rng.normal(0, 1.5, size=200), rng=0).pvalue < 0.01
    True
    """
    from scipy import stats

    (names, table), generator = as_table("a", a), random_generator(rng)
    first = np.asarray(to_numpy(column_array("a", table)), np.float64)
    second = finite_array("b", read_columns("b", b, names, len(first)).T).T
    pooled = np.hstack(sorted([first, second], key=lambda own: own.shape[1]))
    is_single = _is_single(first) | _is_single(second)  # then 0.1 must tie with float32's 0.1
    pooled[is_single] = pooled[is_single].clip(-1e38, 1e38).astype(np.float32)
    (d, n), size = pooled.shape, min(first.shape[1], second.shape[1])
    ranks = (2 * stats.rankdata(pooled, axis=1) - 1) / n - 1
    crossed = 2 if 2 * d * (d - 1) <= size / 4 else 1
    features = FeatureSet(d, 2 if size < 10 * d else 4 if size < LARGE else 8, crossed)

    def rows(chosen: Any) -> Floats:
        return features.of_rows(ranks[:, chosen])

    step = max(1, CHUNK_VALUES // len(features))
    chunks = [slice(start, start + step) for start in range(0, n, step)]
    mean = sum(rows(chunk).sum(axis=1) for chunk in chunks) / n
    deviations = (rows(chunk) - mean[:, None] for chunk in chunks)
    variances, axes = np.linalg.eigh(sum(own @ own.T for own in deviations) / max(n - 1, 1))
    # The ridge damps directions that only a few rows have, or that too few rows could estimate.
    ridge = 20 / size if size >= LARGE else (5 + len(features)) / n * 0.2
    shares = variances.clip(0) / (variances.clip(0) + ridge)
    root = axes * np.sqrt(shares / variances.clip(1e-12) * n / (size * (n - size)))

    def statistic(sums: Any) -> Floats:
        return (((sums - size * mean) @ root) ** 2).sum(axis=-1)

    smaller = (rows(slice(start, min(start + step, size))) for start in range(0, size, step))
    found = float(statistic(sum(own.sum(axis=1) for own in smaller)))
    if size >= LARGE:  # a chi-square with the same mean has the heavier tail
        return RankTestResult(found, float(stats.chi2.sf(found, max(shares.sum(), 1))))
    if n <= FEW_ROWS:
        is_first = generator.permuted(np.tile(np.arange(n) < size, (PERMUTATIONS, 1)), axis=1)
        sums = is_first @ rows(slice(None)).T
    else:
        picks = (generator.choice(n, size, replace=False) for _ in range(PERMUTATIONS))
        sums = np.array([rows(own).sum(axis=1) for own in picks])
    as_large = np.count_nonzero(statistic(sums) >= found * (1 - 1e-9) - 1e-9)
    return RankTestResult(found, (1 + int(as_large)) / (1 + PERMUTATIONS))


def _is_single(columns: Floats) -> NDArray[np.bool_]:
    """For each, whether it has fractions, and only such as float32 holds."""
    exact = columns.clip(-1e38, 1e38).astype(np.float32) == columns
    return np.asarray(exact.all(axis=1) & (columns % 1 != 0).any(axis=1))
