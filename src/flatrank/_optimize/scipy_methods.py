"""Running scipy.optimize.minimize with a history, a callback and a memory of the best point."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import Floats
from .._engine import Barrier, Target
from .monitor import Monitor, Status, ending, make_result

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

VALUE_ONLY = ("Nelder-Mead", "Powell", "COBYLA", "COBYQA")
_GRADIENT = ("L-BFGS-B", "BFGS", "SLSQP", "CG", "TNC")
_HESSIAN_PRODUCT = ("Newton-CG", "trust-ncg", "trust-krylov", "trust-constr")
_HESSIAN = ("trust-exact", "dogleg")
METHODS = _GRADIENT + _HESSIAN_PRODUCT + _HESSIAN + VALUE_ONLY
_LARGEST_INT = 2**31 - 1
# The status by which each method says that it ran out of iterations or evaluations; else 1.
_LIMIT_STATUS = {
    "SLSQP": (9,),
    "TNC": (3,),
    "Nelder-Mead": (1, 2),
    "Powell": (1, 2),
    "COBYLA": (2, 3, 20),
    "COBYQA": (5, 6),
    "trust-constr": (0,),
}


class _Halt(Exception):
    """Leaves SciPy's loop. Not every method understands StopIteration."""


class _Run:
    def __init__(self, target: Target, steps: int, monitor: Monitor) -> None:
        self._target = target
        self._steps, self._monitor = steps, monitor
        self.best = self._latest = (math.inf, target.start)
        self.history: list[float] = []
        self.evaluations, self._barrier = 0, Barrier()

    def _note(self, value: float, x: Floats) -> None:
        self.evaluations += 1
        self._latest = (value, x.copy())
        if value < self.best[0]:
            self.best = self._latest

    def value(self, x: Floats) -> float:
        value = self._target.value(x)
        self._note(value, x)
        return value

    def value_and_grad(self, x: Floats) -> tuple[float, Floats]:
        value, gradient = self._target.value_and_grad(x)
        self._note(value, x)
        return self._barrier(value, gradient)

    def hessian(self, x: Floats) -> Floats:
        matrix = np.array([self._target.hessp(x, unit) for unit in np.eye(len(x))])
        return (matrix + matrix.T) / 2

    def so_far(self, value: float, x: Floats) -> OptimizeResult:
        history = np.array(self.history)
        return make_result(
            x=x.copy(), fun=value, nit=len(history), nfev=self.evaluations, history=history
        )

    def iterated(self, x: Floats, _state: object = None) -> None:
        if len(self.history) == self._steps:
            raise _Halt(Status.OUT_OF_STEPS)
        known = (value for value, point in (self._latest, self.best) if np.array_equal(point, x))
        value = next(known, None)
        if value is None:
            value = self.value(x)
        self.history.append(value)
        if not self._monitor.report(value, lambda: self.so_far(value, x)):
            raise _Halt(Status.STOPPED)


def minimize_by_scipy(
    target: Target,
    method: str,
    steps: int,
    options: Mapping[str, Any],
    monitor: Monitor,
) -> OptimizeResult:
    import scipy.optimize

    run, start = _Run(target, steps, monitor), target.start
    arguments: dict[str, Any] = {"fun": run.value_and_grad, "jac": True}
    if method in VALUE_ONLY:
        arguments = {"fun": run.value}
    elif method in _HESSIAN_PRODUCT:
        arguments["hessp"] = target.hessp
    elif method in _HESSIAN:
        arguments["hess"] = run.hessian
    # A cap on evaluations must not end a run before its steps do. The first two have no other.
    limits = {
        "TNC": {"maxfun": min(100 * steps, _LARGEST_INT)},
        "COBYLA": {"maxiter": min((len(start) + 2) * (steps + 1), _LARGEST_INT)},
        "L-BFGS-B": {"maxiter": steps, "maxfun": _LARGEST_INT},
        "COBYQA": {"maxiter": steps, "maxfev": _LARGEST_INT},
    }
    arguments["options"] = own = {**limits.get(method, {"maxiter": steps}), **options}
    arguments |= {name: own.pop(name) for name in ("bounds", "constraints") if name in own}

    outcome: dict[str, Any]
    try:
        value = run.value(start) if method in VALUE_ONLY else run.value_and_grad(start)[0]
        if value == math.inf:
            raise _Halt(Status.NOT_FINITE)
        if steps == 0:
            raise _Halt(Status.FINISHED)
        outcome = dict(
            scipy.optimize.minimize(x0=start, method=method, callback=run.iterated, **arguments)
        )
        if not outcome["success"]:
            outcome["message"] = _explain(method, outcome["status"], str(outcome["message"]))
        if run.best[0] > 0.9 * value and target.is_stuck_at(start, value):
            outcome.update(ending(Status.STUCK))
        if "bounds" in arguments or "constraints" in arguments:  # a lower point may break them
            run.best = (float(outcome["fun"]), outcome["x"])
        if not outcome["fun"] <= run.best[0]:
            outcome.pop("jac", None)  # it belongs to a worse point than the one returned
    except _Halt as halt:
        outcome = ending(halt.args[0])
    except KeyboardInterrupt:
        outcome = ending(Status.INTERRUPTED)
    return make_result(**{**outcome, **run.so_far(*run.best)})


def _explain(method: str, status: int, message: str) -> str:
    """SciPy's reason for a failure, which may be just "ABNORMAL: ", with what to do."""
    said = f'{method} says "{message.strip(" :.")}"'
    if status in _LIMIT_STATUS.get(method, (1,)):
        return f"{ending(Status.OUT_OF_STEPS)['message']} ({said})"
    return (
        f"the line search or trust region found no lower point ({said}). If the loss is low "
        "enough, rounding or a kink (EnergyScore has many) ended the run, and x is good. If not, "
        "avoid float32, test your own gradient with check_gradient, or go on with adam"
    )
