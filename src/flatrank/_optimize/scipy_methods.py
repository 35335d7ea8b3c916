"""Running scipy.optimize.minimize with a history, a callback and a memory of the best point."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._base_objective import BaseObjective
from .monitor import Monitor, Status, ending, make_result

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

_VALUE_ONLY = ("Nelder-Mead", "Powell", "COBYLA", "COBYQA")
_GRADIENT = ("L-BFGS-B", "BFGS", "SLSQP", "CG", "TNC")
_HESSIAN_PRODUCT = ("Newton-CG", "trust-ncg", "trust-krylov", "trust-constr")
_HESSIAN = ("trust-exact", "dogleg")
METHODS = _GRADIENT + _HESSIAN_PRODUCT + _HESSIAN + _VALUE_ONLY
_LARGEST_INT = 2**31 - 1


class _Halt(Exception):
    """Leaves SciPy's loop. Not every method understands StopIteration."""


class _Run:
    def __init__(
        self, objective: BaseObjective, start: NDArray[np.float64], steps: int, monitor: Monitor
    ) -> None:
        self._objective = objective
        self._steps, self._monitor = steps, monitor
        self.best = self._latest = (math.inf, start)
        self.history: list[float] = []
        self.evaluations = 0

    def _note(self, value: float, x: NDArray[np.float64]) -> None:
        self.evaluations += 1
        self._latest = (value, x.copy())
        if value < self.best[0]:
            self.best = self._latest

    def value(self, x: NDArray[np.float64]) -> float:
        value = self._objective.value(x)
        self._note(value, x)
        return value

    def value_and_grad(self, x: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        value, gradient = self._objective._evaluate(x)
        self._note(value, x)
        return value, gradient

    def hessian(self, x: NDArray[np.float64]) -> NDArray[np.float64]:
        matrix = np.array([self._objective.hessp(x, unit) for unit in np.eye(len(x))])
        return (matrix + matrix.T) / 2

    def so_far(self, value: float, x: NDArray[np.float64]) -> OptimizeResult:
        history = np.array(self.history)
        return make_result(
            x=x.copy(), fun=value, nit=len(history), nfev=self.evaluations, history=history
        )

    def iterated(self, x: NDArray[np.float64], _state: object = None) -> None:
        if len(self.history) == self._steps:
            raise _Halt(None)
        known = (value for value, point in (self._latest, self.best) if np.array_equal(point, x))
        value = next(known, None)
        if value is None:
            value = self.value(x)
        self.history.append(value)
        try:
            self._monitor.report(value, lambda: self.so_far(value, x))
        except StopIteration:
            raise _Halt(Status.STOPPED) from None


def minimize_by_scipy(
    objective: BaseObjective,
    start: NDArray[np.float64],
    method: str,
    steps: int,
    options: Mapping[str, Any],
    monitor: Monitor,
) -> OptimizeResult:
    import scipy.optimize

    run = _Run(objective, start, steps, monitor)
    arguments: dict[str, Any] = {"fun": run.value_and_grad, "jac": True}
    if method in _VALUE_ONLY:
        arguments = {"fun": run.value}
    elif method in _HESSIAN_PRODUCT:
        arguments["hessp"] = objective.hessp
    elif method in _HESSIAN:
        arguments["hess"] = run.hessian
    # These two count evaluations, not iterations, so `iterated` ends them.
    limits = {
        "TNC": {"maxfun": min(100 * steps, _LARGEST_INT)},
        "COBYLA": {"maxiter": min((len(start) + 2) * (steps + 1), _LARGEST_INT)},
    }
    arguments["options"] = {**limits.get(method, {"maxiter": steps}), **options}

    outcome: dict[str, Any]
    try:
        value, gradient = run.value_and_grad(start)
        if value == math.inf:
            raise _Halt(Status.NOT_FINITE)
        if steps == 0:
            raise _Halt(Status.FINISHED)
        outcome = dict(
            scipy.optimize.minimize(x0=start, method=method, callback=run.iterated, **arguments)
        )
        if objective._is_stuck(value, gradient) and run.best[0] > 0.9 * value:
            outcome.update(ending(Status.STUCK))
        if not outcome["fun"] <= run.best[0]:
            outcome.pop("jac", None)  # it belongs to a worse point than the one returned
    except _Halt as halt:
        out_of_steps = {"status": 1, "success": False, "message": "reached the limit of steps"}
        outcome = out_of_steps if halt.args[0] is None else ending(halt.args[0])
    except KeyboardInterrupt:
        outcome = ending(Status.INTERRUPTED)
    return make_result(**{**outcome, **run.so_far(*run.best)})
