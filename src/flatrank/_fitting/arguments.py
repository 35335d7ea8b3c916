"""The arguments of a fit, once they are checked."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._backends import Backend
from .._core import Floats, Indices
from .._data import Inputs, Layout, Schema
from .._distributions.base import Distribution
from .._engine import MLP
from .._losses import Criterion
from .._optimize import Callback, Result, Status


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    backend: Backend
    rng: np.random.Generator
    steps: int | None
    learning_rate: float | None = None
    callback: Callback | None
    progress: bool | None

    def after(self, result: Result) -> Self:
        """Once a callback or Ctrl-C has ended one run, the later ones train no networks."""
        is_ended = result.status in (Status.STOPPED, Status.INTERRUPTED)
        return replace(self, steps=0) if is_ended else self


@dataclass(frozen=True, eq=False, kw_only=True)
class FitArguments:
    y: Floats  # (d, n)
    x: Floats  # (inputs, n)
    layout: Layout
    inputs: Schema | Inputs | None
    weights: Floats | None
    groupings: Indices  # (count, n): the rows' groups, by `groups` and by repeated identifiers
    owners: Indices  # likewise by those in x, whose effects are learned, so they choose no folds
    bounds: list[tuple[float, float]]
    rounded: list[bool | None]
    warm_start: Distribution | None
    options: TrainingOptions
    # These are for a generator.
    net: MLP | None
    noise: Any
    criterion: Criterion | None
    draws: int | None
    grow_k: bool

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.inputs.sizes if self.inputs else ()
