"""The training loop: Adam, with its state on the backend."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .._backends.base import AdamSettings, Backend, Scalar
from .._base_objective import BaseObjective, Steps
from .._validation import Array, finite_number
from .monitor import Monitor, Status, ending, interruptible, make_result

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

MAX_STEPS = 10**9


def run_adam(
    backend: Backend,
    dtype: str,
    start: NDArray[np.float64],
    plan: Callable[[int, Array], AdamSettings | None],
    value_and_grad: Steps,
    steps: int,
    monitor: Monitor,
) -> OptimizeResult:
    """Follow value_and_grad(step, theta), until plan(step, theta) gives None or the steps run out.

    Nothing here waits for a device until the end.
    """
    state = backend.asarray(np.stack([start, 0 * start, 0 * start, start]), "float64")
    theta = backend.asarray(start, dtype, copy=True)
    log = backend.xp.zeros(steps + 1, "float64")  # the host commits its pages only as they fill
    log[:1] = backend.asarray(np.array([math.inf]), "float64")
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


def minimize_by_adam(
    objective: BaseObjective,
    start: NDArray[np.float64],
    steps: int,
    learning_rate: float | Callable[[int], float],
    follow: Steps,
    monitor: Monitor,
) -> OptimizeResult:
    backend = objective._backend
    first: list[tuple[Scalar, Array]] = []

    def value_and_grad(step: int, theta: Array) -> tuple[Scalar, Array]:
        pair = follow(step, theta)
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
            with interruptible(result):
                result["fun"] = objective.value(result.x)
        # Adam's steps do not shrink with the gradient, so it can leave a start that SciPy cannot.
        if result.success and first and result["history"][-1] > 0.9 * result["history"][0]:
            value, gradient = first[0]
            if objective._is_stuck(float(value), backend.to_host(gradient)):
                result.update(ending(Status.STUCK))
    return result
