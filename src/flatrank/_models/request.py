"""The arguments of `fit`, checked."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backends.base import Backend
from .._losses import Loss
from .._losses.base import WeightedSum
from .._losses.rank import HistogramLoss
from .._losses.sliced import SlicedTerm
from .._network import MLP
from .._optimize.monitor import Callback
from .encoding import Encoding, fit_encoding
from .model import Model
from .table import Layout
from .warp import Floats

SLICES = 8


@dataclass(frozen=True, eq=False)
class Request:
    y: Floats  # (d, n)
    layout: Layout
    bounds: list[tuple[float, float]]
    rounded: list[bool | None]
    net: MLP | None
    noise: Any
    overrides: dict[str, Any]  # of loss, draws, steps, learning_rate and grow_k, those given
    warm_start: Model | None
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


def slice_rank_terms(loss: Loss, dimensions: int) -> Loss:
    """The loss, made fit for that many dimensions."""
    if dimensions == 1:
        return loss
    return WeightedSum(
        tuple(
            (weight, SlicedTerm(term, SLICES) if isinstance(term, HistogramLoss) else term)
            for weight, term in loss._terms()
        )
    )
