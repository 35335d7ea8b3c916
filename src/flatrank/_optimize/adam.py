"""The training loop: Adam, with its state on the backend."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .._backends.base import AdamSettings, Backend, Scalar
from .._objective import Objective
from .._problem import Problem, derive_key
from .._validation import Array, finite_number
from .monitor import Monitor, Status, ending, make_result

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult


def run_adam(
    backend: Backend,
    dtype: str,
    start: NDArray[np.float64],
    plan: Callable[[int, Array], AdamSettings | None],
    value_and_grad: Callable[[int, Array], tuple[Scalar, Array]],
    steps: int,
    monitor: Monitor,
) -> OptimizeResult:
    """Follow value_and_grad(step, theta), until plan(step, theta) gives None or the steps run out.

    Nothing here waits for a device until the end.
    """
    state = backend.asarray(np.stack([start, 0 * start, 0 * start, start]), "float64")
    theta = backend.asarray(start, dtype, copy=True)
    log = backend.asarray(np.full(steps + 1, math.inf), "float64")
    done, status = 0, Status.FINISHED

    def so_far() -> OptimizeResult:
        history = backend.to_host(log[1 : done + 1])
        history.flags.writeable = False
        x = backend.to_host(state[0]).copy()
        fun = float(history[-1]) if done else math.nan
        return make_result(x=x, fun=fun, nit=done, nfev=done, history=history)

    try:
        for step in range(steps):
            if (settings := plan(step, theta)) is None:
                break
            value, gradient = value_and_grad(step, theta)
            backend.adam_step(state, theta, gradient, log, value, step, settings)
            done += 1
            monitor.report(value, so_far)
    except StopIteration:
        status = Status.STOPPED
    except KeyboardInterrupt:
        status = Status.INTERRUPTED
    result = so_far()
    result["history"] = result["history"].copy()
    if status == Status.FINISHED and done and not math.isfinite(result.fun):
        status = Status.NOT_FINITE
    if status in (Status.INTERRUPTED, Status.NOT_FINITE):
        result.update(x=backend.to_host(state[3]).copy(), fun=float(log[0]))
    result.update(ending(status))
    return result


class Minibatches:
    """Each step's problem: fresh noise, and the next rows of an epoch's shuffle."""

    def __init__(self, batch_size: int | None) -> None:
        self._size = batch_size
        self._order: Array = ()
        self._position = 0

    def __call__(self, problem: Problem, step: int) -> Problem:
        key, size = derive_key(problem.key, step), self._size
        if size is None or size >= problem.n:
            return replace(problem, key=key)
        # A short last batch would have a noisier histogram, so its rows wait for the next epoch.
        if len(self._order) != problem.n or self._position + size > problem.n:
            order = np.random.default_rng(key).permutation(problem.n)
            self._order, self._position = problem.backend.asarray(order, "int64"), 0
        rows = self._order[self._position : self._position + size]
        self._position += size
        return replace(problem, key=key, rows=problem.rows.take(rows))


def minimize_by_adam(
    objective: Objective,
    start: NDArray[np.float64],
    steps: int,
    learning_rate: float | Callable[[int], float],
    batch_size: int | None,
    monitor: Monitor,
) -> OptimizeResult:
    backend, batches = objective._problem.backend, Minibatches(batch_size)
    first: list[tuple[Scalar, Array]] = []

    def value_and_grad(step: int, theta: Array) -> tuple[Scalar, Array]:
        # The problem is read at every step, since the callback may have resampled it.
        pair = batches(objective._problem, step).value_and_grad(theta, objective.scale)
        if step == 0:
            first.append(pair)
        return pair

    def plan(step: int, _theta: Array) -> AdamSettings:
        if not callable(learning_rate):
            return AdamSettings(learning_rate)
        return AdamSettings(finite_number(f"learning_rate({step})", learning_rate(step)))

    with backend.active():
        dtype = objective.net.dtype.name
        result = run_adam(backend, dtype, start, plan, value_and_grad, steps, monitor)
        if result.status == Status.FINISHED:
            try:
                result["fun"] = objective.value(result.x)
            except KeyboardInterrupt:
                result.update(ending(Status.INTERRUPTED))
        # Adam's steps do not shrink with the gradient, so it can leave a start that SciPy cannot.
        if result.success and first and result["history"][-1] > 0.9 * result["history"][0]:
            value, gradient = first[0]
            if objective._is_stuck(float(value), backend.to_host(gradient)):
                result.update(ending(Status.STUCK))
    return result
