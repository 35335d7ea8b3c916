"""The two-pass protocol, which built-in losses and users' own meet alike.

No gradient is known until the whole histogram is. So a term first adds up `totals` over the rows,
then scores them, and then pulls the score's gradient back to each row's samples. Both passes are
plain sums over rows, which lets them run in chunks. Arrays are laid out as the backends' are.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from .._backends import Backend, FusableLoss, Scalar
from .._core import Array, Floats
from .batch import Batch
from .dataset import Dataset


class Traits(NamedTuple):
    pooled: bool | None = False  # one pool of draws, or K for each row; None takes either
    least_pool: int = 0
    counts_ranks: bool = False  # whether the totals are histograms (slices, bins)
    summarises: bool = False  # whether it matches moments that it works out from all the data
    is_whitened: bool = False  # whether n times its value is a chi-square statistic
    reads_rows: bool = True  # whether it still needs the observations after that
    splits_by_rows: bool = True  # whether the totals are a sum over the observations
    is_custom: bool = False  # whether it calls a user's function
    reads_key: bool = False  # whether it needs the key's value on the host
    copies: int = 1  # how many times over it holds the samples in memory


class Comparison(NamedTuple):
    """Some rows' samples set against their observations. Either pass runs when called."""

    totals: Callable[[], Array]
    pull_back: Callable[[Array], Array]  # d_totals -> d_samples
    by_slice: Callable[[Array], Iterable[Array]] | None = None  # each slice's part of pull_back


class Term(ABC):
    """A loss that is not a sum."""

    @property
    def traits(self) -> Traits:
        return Traits()

    @abstractmethod
    def check(self, dimensions: int, draws: int, weighted: bool) -> None:
        """Raises if it cannot take such data."""

    def at_scale(self, scale: Callable[[], float]) -> Term:
        """This term with the defaults that depend on y's robust scale filled in."""
        return self

    def prepared(self, data: Dataset) -> Term:
        """This term with whatever it works out from all the observations."""
        return self

    @property
    def chance_value(self) -> float:
        """n times the loss that the true distribution has on average; NaN if it is not known."""
        return math.nan

    def residual_count(self, draws: int) -> int:
        """The squares of which it is the sum; 0 if it is no such sum."""
        return 0

    def residuals(self, totals: Floats, slopes: Floats) -> tuple[Floats, Floats]:
        """Their roots and Jacobian, from the totals and those totals' slopes (..., n_params)."""
        raise NotImplementedError

    def on_slices(self) -> Term:
        """This term as the mean over the leading axis, as the rank losses are already."""
        return self

    def for_fusing(self, batch: Batch, observed: Any) -> FusableLoss | None:
        """The term on these rows, if it is one that a backend may fuse with a network."""
        return None

    @abstractmethod
    def observe(self, backend: Backend, batch: Batch, key: int, first_row: int) -> Any:
        """Whatever `compare` needs that does not depend on the samples."""

    @abstractmethod
    def compare(self, backend: Backend, samples: Array, observed: Any) -> Comparison:
        """samples is (dimensions, K, n), or (dimensions, m) for a pool."""

    @abstractmethod
    def score(self, backend: Backend, totals: Array, factor: float) -> tuple[Scalar, Array]:
        """factor times the loss, and its gradient in the totals."""
