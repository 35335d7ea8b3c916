"""The rows to which a column is fitted."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class Rows:
    x: Floats  # (columns, n), as `Schema.read` gives it
    sizes: tuple[int, ...]
    y: Floats  # (n,)
    weights: Floats  # with a mean of 1
    folds: NDArray[np.intp]
    blocks: NDArray[np.intp] | None = None  # of rows whose errors go together

    def shows_gain(self, gains: Floats, held: NDArray[np.intp]) -> bool:
        """Whether those rows' mean gain is over a standard error, or over two for a few blocks."""
        if self.blocks is None:
            return bool(gains.mean() > gains.std() / np.sqrt(len(gains)))
        return bool(
            gains.sum() > 2 * np.linalg.norm(np.bincount(self.blocks[held], gains - gains.mean()))
        )


def tamed(t: Floats) -> Floats:
    """With outliers brought near, since least squares would follow them."""
    low, high = np.quantile(t, [0.01, 0.99], axis=-1, keepdims=True, method="nearest")
    reach = np.where(high > low, 5 * (high - low), np.inf)
    return t.clip(low - reach, high + reach)
