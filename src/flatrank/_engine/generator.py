"""What turns noise into draws: the protocol that networks and users' simulators meet alike."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._backends import Architecture, Backend, Feed, Pullback
from .._core import Array, check_length, column_array, finite_array
from .units import Units


class Parametrised(Protocol):
    @property
    def n_params(self) -> int: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...


class Generator(Parametrised, Protocol):
    """Its arrays are on the backend, in its dtype, with the rows last."""

    @property
    def n_inputs(self) -> int: ...

    @property
    def n_outputs(self) -> int: ...

    @property
    def architecture(self) -> Architecture | None:
        """For the backend's shortcuts; None if it calls a user's function."""

    @property
    def units(self) -> Units | None:
        """What lies between the architecture and the data, if anything."""

    def tape_size(self, backend: Backend, features: int, rows: int) -> int:
        """The entries that `run` can use to save work on the way back."""

    def run(
        self, backend: Backend, theta: Array, feed: Feed, tape: Array | None
    ) -> tuple[Array, Pullback]:
        """The outputs (n_outputs, draws * n), and their pullback."""


def generate(backend: Backend, generator: Generator, theta: Array, inputs: Array) -> Array:
    return generator.run(backend, backend.asarray(theta, generator.dtype), Feed(inputs), None)[0]


def new_tape(backend: Backend, size: int, dtype: np.dtype[Any]) -> Array | None:
    """None, which means recomputing, if it would be too large."""
    fits = 0 < size * dtype.itemsize <= backend.kept_bytes
    return backend.xp.empty(size, dtype) if fits else None


def read_theta(owner: Parametrised, theta: ArrayLike) -> Array:
    return check_length("theta", finite_array("theta", theta, owner.dtype), owner.n_params)


def read_inputs(inputs: ArrayLike, n_inputs: int, dtype: DTypeLike) -> Array:
    """(n_inputs, rows)"""
    columns = column_array("inputs", inputs, dtype)
    if len(columns) != n_inputs:
        raise ValueError(f"inputs must have shape (rows, {n_inputs}), not {np.shape(inputs)}")
    return columns
