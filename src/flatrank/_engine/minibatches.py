"""The rows and the noise of each step of training."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._backends import CPU, Backend, Descent, Epochs, shuffled
from .._core import Array
from .._losses import Batch
from .problem import Problem, derive_key


class Minibatches:
    """Each step's problem: fresh noise, and the next rows of an epoch's shuffle.

    Both follow from the step's number, so that a run can go on from any step.
    """

    def __init__(self, batch_size: int | None, key: int) -> None:
        self._size, self._key = batch_size, key
        self._rows: Batch | None = None  # those that the order is for
        self._order: Array = ()
        self._epoch_start: int | None = None

    def __call__(self, problem: Problem, step: int) -> Problem:
        key, size = derive_key(problem.key, step), self._size
        if size is not None and problem.shards.comm is not None:  # this rank's share of the batch
            size = max(1, round(size * problem.n / problem.shards.all_rows))
        if size is None or size >= problem.n or not problem.criterion.traits.reads_rows:
            return replace(problem, key=key)
        batch = self._take(problem, size, step, problem.backend)
        return replace(problem, key=key, rows=problem.rows.take(batch))

    def descent(self, problem: Problem, scale: float) -> Descent | None:
        """The same steps in compiled code, if the backend has that for this problem."""
        rows, size = problem.rows, self._size or problem.n
        size = size if size < problem.n and problem.criterion.traits.reads_rows else 0
        if problem.may_replay:
            return self._replayed(problem, size, scale)
        own_noise = problem.distribution, rows.noise, problem.pool
        if not problem.may_fuse or any(given is not None for given in own_noise):
            return None
        epochs = Epochs(_counted(problem), size, self._key, rows.x, rows.weights) if size else None
        # A problem of its own, since each step writes over its arrays.
        own = replace(problem, rows=rows if epochs is None else rows.take(epochs.rows[:size]))
        if own.fused is None:
            return None
        return problem.backend.descent(own.fused, rows.y, epochs, problem.key, scale)

    def _replayed(self, problem: Problem, size: int, scale: float) -> Descent | None:
        def function(theta: Array, key: Any, batch: Array) -> tuple[Array, Array]:
            rows = problem.rows.take(batch) if size else problem.rows
            return replace(problem, key=key, rows=rows).value_and_grad(theta, scale)

        def plan(first: int, count: int) -> tuple[NDArray[np.uint64], NDArray[np.intp]]:
            steps = range(first, first + count)
            keys = np.array([derive_key(problem.key, step) for step in steps], np.uint64)
            batches = [self._take(problem, size, step, CPU) if size else () for step in steps]
            return keys, np.array(batches, np.intp)

        return problem.backend.replayed_descent(function, plan)

    def _take(self, problem: Problem, size: int, step: int, backend: Backend) -> Array:
        if problem.rows is not self._rows:
            self._rows, self._counted, self._epoch_start = problem.rows, _counted(problem), None
        # A short last batch would have a noisier histogram, so its rows wait for the next epoch.
        position = step % max(1, len(self._counted) // size)
        if self._epoch_start != step - position:
            self._epoch_start = step - position
            order = shuffled(self._counted, derive_key(self._key, self._epoch_start))
            self._order = backend.asarray(order, "int64")
        return self._order[position * size : (position + 1) * size]


def _counted(problem: Problem) -> NDArray[np.intp]:
    """The rows of weight above 0, so that no batch is empty; all, if this rank has none."""
    if problem.rows.weights is not None:
        counted = np.flatnonzero(problem.backend.to_host(problem.rows.weights))
        if len(counted):
            return counted
    return np.arange(problem.n)
