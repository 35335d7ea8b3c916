"""Observations, and all that belongs to them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._backends import Backend
from .._core import (
    Array,
    Floats,
    check_aligned,
    finite_array,
    refuse_entries,
    robust_scale,
    to_numpy,
    weighted_scale,
)


class Form(NamedTuple):
    """How the user gave the data, which is how a function of theirs gets it back."""

    flat: bool = True  # whether a single column has no axis of its own
    on_device: bool = False
    weight_unit: float = 1.0  # their weights over the batch's


class Batch(NamedTuple):
    """Arrays on a backend, with the rows last."""

    y: Array  # (dimensions, n)
    x: Array | None = None  # (features, n)
    noise: Array | None = None  # (columns, K, n), where the user gave it
    weights: Array | None = None  # (n,), under 2 so that sums stay within float32
    lower: Array | None = None  # (dimensions, n): the edges of the cell in which each y lies
    upper: Array | None = None
    form: Form = Form()

    def take(self, rows: slice | Array) -> Batch:
        arrays: list[Array] = [a if a is None else a[..., rows] for a in self[:-1]]
        return Batch._make([*arrays, self.form])


def read_weights(weights: object, y: object, rows: int) -> Floats:
    check_aligned("y", y, weights, "weights")
    given = np.asarray(to_numpy(finite_array("weights", weights)), np.float64)
    if given.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"weights must have shape ({rows},), one for each row, not {given.shape}")
    refuse_entries("weights", given < 0, "negative")
    return given.ravel()


def weight_unit(largest: float) -> float:
    """The power of two at or below the largest weight. Dividing by it rounds nothing."""
    if largest == 0:
        raise ValueError("weights are all zero; at least one row must count")
    return math.ldexp(0.5, math.frexp(largest)[1])


def batch_scale(
    backend: Backend, batch: Batch, add: Callable[[Floats], Floats] | None = None
) -> float:
    """y's robust scale. `add` sums over the ranks, if others hold rows too."""
    if batch.weights is None and add is None:
        return robust_scale(backend.xp, batch.y, backend.to_host)
    y = backend.to_host(batch.y)
    weights = np.ones(y.shape[1]) if batch.weights is None else backend.to_host(batch.weights)
    return weighted_scale(y, weights.astype(float), batch.form.weight_unit, add or np.asarray)
