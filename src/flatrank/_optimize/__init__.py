"""Minimising an objective, by Adam or by a SciPy method."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from .._base_objective import BaseObjective
from .._errors import TrainingWarning
from .._objective import STUCK
from .._shards import Shards
from .._validation import one_of, positive_number, whole_number
from .adam import MAX_STEPS, minimize_by_adam
from .blas import single_threaded_blas
from .monitor import Callback, Monitor, Status, check_reporting
from .scipy_methods import METHODS, minimize_by_scipy

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult


def minimize(
    objective: BaseObjective,
    theta: ArrayLike,
    method: str = "adam",
    steps: int = 200,
    learning_rate: float | Callable[[int], float] = 1e-3,
    batch_size: int | None = None,
    callback: Callback | None = None,
    *,
    options: Mapping[str, Any] | None = None,
    progress: bool | None = None,
) -> OptimizeResult:
    """Minimise an objective from `theta`. Neither is changed.

    Parameters
    ----------
    objective : Objective or CustomObjective
    theta : array (n_params,)
    method : str
        "adam", which draws fresh noise at each step, or any method of `scipy.optimize.minimize`,
        which runs on the objective's frozen noise.
    steps : int
        Adam's steps, or the most iterations of a SciPy method.
    learning_rate : float or callable
        Adam's step size, or a function from the step's number, counted from 0, to it.
    batch_size : int, optional
        Rows in each of Adam's steps, shuffled anew every epoch. By default all.
    callback : callable, optional
        Gets an `OptimizeResult` with `x`, `fun`, `nit` and `history` after each step, and may
        raise `StopIteration`. Under Adam `fun` is the loss from which the step was taken, and
        the callback may give the objective new data with `resample`.
    options : dict, optional
        Passed on to a SciPy method.
    progress : bool, optional
        Whether to show a progress bar. By default only on a terminal.

    Returns
    -------
    OptimizeResult
        With `x` in float64, `fun`, `history` (each step's loss), `nit`, `nfev`, `success`,
        `status` and `message`. After Ctrl-C, it warns and returns the best parameters so far.
    """
    if not isinstance(objective, BaseObjective):
        raise TypeError(f"objective must be a flatrank.Objective, not {type(objective).__name__}")
    shards = objective._shards
    with shards.together("theta and minimize's settings") as shared:
        names = {name.lower(): name for name in ("adam", *METHODS)}
        method = one_of("method", names.get(str(method).lower(), method), names.values())
        start = objective._host_vector("theta", objective.net._check_theta(theta)).copy()
        steps = whole_number("steps", steps, 0, MAX_STEPS)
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
        follow = objective._steps(batch_size)
        rate = None if callable(learning_rate) else learning_rate
        shared += [start, method, steps, rate, batch_size, options]
    if shards.comm is not None:
        callback = partial(_report_together, shards, callback)

    with single_threaded_blas(), Monitor(steps, callback, progress) as monitor:
        if method == "adam":
            result = minimize_by_adam(objective, start, steps, learning_rate, follow, monitor)
        else:
            result = minimize_by_scipy(objective, start, method, steps, options or {}, monitor)
    if result.status in (Status.INTERRUPTED, Status.STUCK, Status.NOT_FINITE):
        message = STUCK if result.status == Status.STUCK else result.message
        warnings.warn(message, TrainingWarning, stacklevel=2)
    return result


def _report_together(shards: Shards, callback: Callback | None, so_far: OptimizeResult) -> None:
    with shards.together():
        if callback is not None:
            callback(so_far)
