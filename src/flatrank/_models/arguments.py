"""The arguments of `fit`, checked."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._backends import Backend
from .._core import Floats
from .._data import Layout
from .._engine import MLP
from .._optimize import Callback
from .._transforms import Encoding, fit_encoding


@dataclass(frozen=True, eq=False, kw_only=True)
class FitArguments:
    y: Floats  # (d, n)
    layout: Layout
    weights: Floats | None
    groups: NDArray[np.intp] | None
    bounds: list[tuple[float, float]]
    rounded: list[bool | None]
    net: MLP | None
    noise: Any
    overrides: dict[str, Any]  # those given of criterion, draws, steps, learning_rate, grow_k
    warm_start: Any  # a model from fit, or None
    callback: Callback | None
    progress: bool | None
    backend: Backend
    rng: np.random.Generator

    def rows_by_weight(self) -> slice | NDArray[np.intp]:
        """For fits that take no weights: rows repeated in proportion to theirs."""
        if self.weights is None:
            return slice(None)
        passed = self.weights.cumsum()
        size = int(np.clip(passed[-1], len(passed), max(4 * len(passed), 10_000)))
        return np.searchsorted(passed, (np.arange(size) + 0.5) / size * passed[-1])

    def encode(self, *, conditional: bool) -> tuple[Encoding, Floats]:
        """The encoding and t (f, n), with a free column for each of a given network's outputs."""
        free = self.warm_start._encoding.free if hasattr(self.warm_start, "_encoding") else ()
        keep_all = self.net is not None or len(free) == len(self.y)
        encoding, t = fit_encoding(
            self.y, self.bounds, self.rounded, self.rng, keep_all=keep_all, conditional=conditional
        )
        if free and encoding.free != free:
            raise ValueError("warm_start has constant or related columns that y does not")
        return encoding, t


def check_rows(arguments: FitArguments, x_rows: int) -> None:
    n = arguments.y.shape[1]
    if x_rows != n:
        raise ValueError(f"x has {x_rows} rows, but y has {n}")
    if n < 2:
        raise ValueError("y has 1 sample; with x, fit needs at least 2 so as to hold some out")
    if "grow_k" in arguments.overrides:
        raise ValueError("grow_k cannot go with x: flat ranks do not show that a model uses x")
