"""The arguments of `fit`, checked."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backends import Backend
from .._core import Floats
from .._data import Layout
from .._engine import MLP
from .._optimize import Callback
from .._transforms import Encoding, fit_encoding
from .conditional.model import ConditionalModel
from .unconditional.model import UnconditionalModel


@dataclass(frozen=True, eq=False, kw_only=True)
class FitArguments:
    y: Floats  # (d, n)
    layout: Layout
    bounds: list[tuple[float, float]]
    rounded: list[bool | None]
    net: MLP | None
    noise: Any
    overrides: dict[str, Any]  # those given of criterion, draws, steps, learning_rate, grow_k
    warm_start: UnconditionalModel | ConditionalModel | None
    callback: Callback | None
    progress: bool | None
    backend: Backend
    rng: np.random.Generator

    def encode(self, *, conditional: bool) -> tuple[Encoding, Floats]:
        """The encoding and t (f, n), with a free column for each of a given network's outputs."""
        free = self.warm_start._encoding.free if self.warm_start else ()
        keep_all = self.net is not None or len(free) == len(self.y)
        encoding, t = fit_encoding(
            self.y, self.bounds, self.rounded, self.rng, keep_all=keep_all, conditional=conditional
        )
        if free and encoding.free != free:
            raise ValueError("warm_start has constant or related columns that y does not")
        return encoding, t
