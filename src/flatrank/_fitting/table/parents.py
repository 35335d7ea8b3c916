"""Which earlier columns each column is given."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, special
from ..._distributions.transforms.column import rank_scores

FEW_COLUMNS = 8  # so many are always tried, since a pair may say what neither does alone
MOST_PARENTS = 32
SCREENED_ROWS = 5000
FALSE_ALARMS = 0.02  # the share of independent columns that are tried for nothing


class DependenceScreen:
    """Tests each pair of columns for dependence: in their normal scores, sizes and missingness."""

    def __init__(self, y: Floats, has_labels: list[bool], rng: np.random.Generator) -> None:
        y = y[:, rng.permutation(y.shape[1])[:SCREENED_ROWS]]
        scores, missing = rank_scores(y).astype(np.float32), np.isnan(y).astype(np.float32)
        parts = [_unit(part) for part in (scores, np.abs(scores), missing) if part.any()]
        self._strengths = np.zeros((len(y), len(y)), np.float32)  # in standard errors
        for first in parts:
            for second in parts:
                strengths = np.abs(first @ second.T) * np.sqrt(y.shape[1])
                np.maximum(self._strengths, strengths, out=self._strengths)
        self._tests, self._has_labels = max(1, len(parts)) ** 2, np.array(has_labels)

    def order(self, columns: list[int]) -> list[int]:
        """The most connected first, and then always the one most tied to an earlier one (Prim)."""
        strengths = self._strengths[np.ix_(columns, columns)] * (1 - np.eye(len(columns)))
        scores, ties, order = (strengths**2).sum(axis=1), np.zeros(len(columns)), list[int]()
        while len(order) < len(columns):
            order.append(int(scores.argmax()))
            scores = ties = np.maximum(ties, strengths[order[-1]])
            scores[order] = -1
        return [columns[place] for place in order]

    def parents(self, column: int, earlier: list[int], *, always: bool) -> tuple[int, ...]:
        if len(earlier) <= FEW_COLUMNS:
            return tuple(earlier)
        bar = -special.ndtri(FALSE_ALARMS / (2 * self._tests * len(earlier)))
        # Labels have no order, so their scores can hide any dependence.
        unscreened = self._has_labels[earlier] | self._has_labels[column]
        strengths = np.maximum(self._strengths[column, earlier], bar * unscreened)
        if strengths.max() < bar * (1 - 1e-6) and not always:
            return ()
        best = np.argsort(-strengths, kind="stable")[:MOST_PARENTS]
        best = best[strengths[best] > bar - 1] if len(earlier) > MOST_PARENTS else best
        return tuple(earlier[index] for index in np.sort(best))


def _unit(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    rows = rows - rows.mean(axis=1, keepdims=True)
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-3))
