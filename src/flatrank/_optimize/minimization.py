"""Minimising an objective: with no settings, by Adam or by a SciPy method."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._core import (
    MAX_STEPS,
    Floats,
    TrainingWarning,
    as_result,
    one_of,
    positive_number,
    read_result,
    whole_number,
)
from .._engine import STUCK, Shards, Steps, Target, as_target, shards_of
from .blas import single_threaded_blas
from .convergence import converge
from .loop import Schedule, Start, train
from .monitor import Callback, Monitor, Status, check_reporting, ending, interruptible
from .scipy_methods import METHODS, VALUE_ONLY, minimize_by_scipy
from .search import Resampled
from .verdict import judge

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

DEFAULT_STEPS, DEFAULT_RATE = 200, 1e-3


def minimize(
    objective: Callable[[Any], Any],
    theta: ArrayLike | OptimizeResult,
    method: str | None = None,
    steps: int | None = None,
    learning_rate: float | Callable[[int], float] | None = None,
    batch_size: int | None = None,
    callback: Callback | None = None,
    *,
    options: Mapping[str, Any] | None = None,
    progress: bool | None = None,
) -> OptimizeResult:
    """Minimise an objective from `theta`. Neither is changed.

    With no settings it runs until it has converged, in any units of the data or the parameters.

    Parameters
    ----------
    objective : Objective, CustomObjective or callable
        Any function `theta -> (value, gradient)` will do.
    theta : array (n_params,), or an earlier result
        Adam goes on from a result of its own just where that ended, so with the same settings
        10 + 10 steps equal 20, and the history and the steps' numbers run on. Of any other
        result, `x` is the start. If the loss has changed, pass `result.x`.
    method : str, optional
        "adam", which draws fresh noise at each step, or any method of `scipy.optimize.minimize`,
        which runs on the objective's frozen noise. Without it, `options` ask for L-BFGS-B, and
        `steps`, `learning_rate`, `batch_size` or a result of Adam's ask for Adam.
    steps : int, optional
        Adam's steps, 200 by default, or the most iterations of a SciPy method.
    learning_rate : float or callable, optional
        Adam's step size, 1e-3 by default, or a function from the step's number, counted from 0.
    batch_size : int, optional
        Rows in each of Adam's steps, shuffled anew every epoch. By default all.
    callback : callable, optional
        Gets an `OptimizeResult` with `x`, `fun`, `nit` and `history` after each step, and may
        raise `StopIteration`. Under Adam `fun` is the loss from which the step was taken. A
        callback that gives the objective new data with `resample` asks for Adam too.
    options : dict, optional
        Passed on to a SciPy method. It may hold its `bounds` and `constraints` too.
    progress : bool, optional
        Whether to show a progress bar. By default only on a terminal.

    Returns
    -------
    OptimizeResult
        With `x` in float64, `fun`, `history` (each step's loss), `nit`, `nfev`, `success`,
        `status`, `message` and Adam's `moments`. For an `Objective` with built-in losses, `success`
        is False if the draws are still clearly far from `y`, and the message says what to do.
        After Ctrl-C, it warns and returns the best parameters so far.

    Examples
    --------
    >>> result = fr.minimize(lambda v: ((v - 3) @ (v - 3), 2 * (v - 3)), [0.0])
    >>> result.x.round(3)
    array([3.])
    """
    shards = shards_of(objective)
    with shards.together("theta and minimize's settings") as shared:
        earlier = as_result(theta)
        if method is not None:
            names = {name.lower(): name for name in ("adam", *METHODS)}
            method = one_of("method", names.get(str(method).lower(), method), names.values())
        elif options and learning_rate is None and batch_size is None:
            method = "L-BFGS-B"
        elif (steps, learning_rate, batch_size) != (None,) * 3 or "moments" in earlier:
            method = "adam"
        target = as_target(objective, earlier["x"], needs_gradient=method not in VALUE_ONLY)
        start = _read_start(target.start, earlier if method == "adam" else {})
        steps = DEFAULT_STEPS if steps is None else whole_number("steps", steps, 0, MAX_STEPS)
        learning_rate = DEFAULT_RATE if learning_rate is None else learning_rate
        if not callable(learning_rate):
            learning_rate = positive_number("learning_rate", learning_rate)
        if batch_size is not None:
            batch_size = whole_number("batch_size", batch_size)
            if method != "adam":
                raise ValueError(f"batch_size needs method='adam': {method} works on all the rows")
        if options is not None and not isinstance(options, Mapping):
            raise TypeError(f"options must be a dict, not {options!r}")
        if options and method == "adam":
            raise ValueError("options are for SciPy's methods, not for method='adam'")
        check_reporting(callback, progress)
        follow = target.steps(batch_size)
        rate = None if callable(learning_rate) else learning_rate
        shared += [start.theta, len(start.history), method, steps, rate, batch_size, options]
    if shards.comm is not None:
        callback = partial(_report_together, shards, callback)

    with single_threaded_blas():
        if method is None:
            try:
                with Monitor(None, callback, progress) as monitor:
                    result = converge(target, monitor)
            except Resampled:
                method = "adam"
        if method == "adam":
            schedule = Schedule(steps=steps, learning_rate=learning_rate)
            result = _minimize_by_adam(target, follow, start, schedule, callback, progress)
        elif method is not None:
            with Monitor(steps, callback, progress) as monitor:
                result = minimize_by_scipy(target, method, steps, options or {}, monitor)
        with interruptible(result):
            if steps:
                judge(result, target, method, options or {})
    if result.status in (Status.INTERRUPTED, Status.STUCK, Status.NOT_FINITE):
        message = STUCK if result.status == Status.STUCK else result.message
        warnings.warn(message, TrainingWarning, stacklevel=2)
    return result


def _read_start(theta: Floats, earlier: Mapping[str, Any]) -> Start:
    if "moments" not in earlier:
        return Start(theta)
    moments = read_result("the result's moments", earlier["moments"], (2, len(theta)))
    theta = read_result("the result's last_x", earlier.get("last_x", theta), theta.shape)
    return Start(theta, moments, np.asarray(earlier["history"], np.float64))


def _minimize_by_adam(
    target: Target,
    follow: Steps,
    start: Start,
    schedule: Schedule,
    callback: Callback | None,
    progress: bool | None,
) -> OptimizeResult:
    backend, dtype = target.backend, target.dtype
    with backend.active():
        result = train(
            backend, dtype, follow, start, schedule, callback=callback, progress=progress
        )
    if result.status == Status.FINISHED:
        with interruptible(result):
            result["fun"] = target.value(result.x)
            # Adam's steps do not shrink with the gradient, so it can leave a start SciPy cannot.
            losses = result.history[len(start.history) :]
            stalled = len(losses) and losses[-1] > 0.9 * losses[0]
            # A run that met steep slopes is on no plateau, which spares a pass over all the rows.
            is_flat = stalled and np.sqrt(result.moments[1].max()) < 0.01 * losses[0]
            if is_flat and target.is_stuck_at(start.theta, losses[0]):
                result.update(ending(Status.STUCK))
            elif stalled and result.fun - losses[0] > 10 * abs(losses[0]):
                result.update(ending(Status.POOR_FIT))
    return result


def _report_together(shards: Shards, callback: Callback | None, so_far: OptimizeResult) -> None:
    with shards.together():
        if callback is not None:
            callback(so_far)
