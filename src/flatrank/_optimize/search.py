"""Several runs of SciPy's methods as one search, with one history and one best point."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from .._core import Floats
from .._engine import Barrier, Target
from .monitor import Monitor, make_result

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

MOST_STEPS = 3000  # from one start
WINDOW = 50  # steps, over which progress is measured

Point = tuple[float, Floats]  # a value, and where it is
ToTheta = Callable[[Floats], Floats]
IsDone = Callable[[list[float], Floats], bool]  # given a run's values so far, and its latest point


class Fit(NamedTuple):
    """Where a network's search from one start has ended."""

    score: float  # which compares it with another start's
    point: Floats
    misfit: str | None = None  # if held-out rows have shown one


Scored = TypeVar("Scored", Point, Fit)


class Resampled(Exception):
    """The callback gave the objective new data or noise, which only Adam can follow."""


class Stopped(Exception):
    """The callback raised StopIteration."""


class Search:
    def __init__(self, target: Target, monitor: Monitor) -> None:
        self.target, self._monitor, self._version = target, monitor, target.version()
        self.best: Point = (math.inf, target.start)
        self._history: list[float] = []
        self._evaluations = 0

    def so_far(self, value: float, theta: Floats) -> OptimizeResult:
        history = np.array(self._history)
        return make_result(
            x=theta.copy(), fun=value, nit=len(history), nfev=self._evaluations, history=history
        )

    def value(self, theta: Floats) -> float:
        self._evaluations += 1
        return self.target.value(theta)

    def has_stalled(self, values: list[float], window: int = WINDOW) -> bool:
        least = self.target.chance.share * abs(values[-1]) * window / WINDOW
        return len(values) > window and values[-window] - values[-1] < least

    def descend(
        self,
        value_and_grad: Callable[[Floats], Point],
        start: Floats,
        to_theta: ToTheta,
        is_done: IsDone,
        steps: int = MOST_STEPS,
    ) -> Point:
        """By L-BFGS-B, without its absolute tolerances."""
        barrier = Barrier()
        options = {"maxiter": steps, "maxfun": 20 * steps, "maxcor": 30, "ftol": 0, "gtol": 0}
        method = {"jac": True, "method": "L-BFGS-B", "options": options}
        return self._run(lambda at: barrier(*value_and_grad(at)), start, to_theta, is_done, method)

    def crawl(self, size: int, to_theta: ToTheta) -> Point:
        """By Nelder-Mead, from a simplex with edges of 1 at 0."""
        simplex = np.eye(size + 1, size, -1)
        options = {
            "initial_simplex": simplex,
            "xatol": 1e-3,
            "fatol": math.inf,
            "adaptive": size > 2,
        }
        method = {"method": "Nelder-Mead", "options": options}
        return self._run(
            lambda at: self.target.value(to_theta(at)),
            simplex[0],
            to_theta,
            lambda *_: False,
            method,
        )

    def _run(
        self,
        function: Callable[[Floats], Any],
        start: Floats,
        to_theta: ToTheta,
        is_done: IsDone,
        method: dict[str, Any],
    ) -> Point:
        import scipy.optimize

        values: list[float] = []

        def iterated(intermediate_result: OptimizeResult) -> None:
            value, point = float(intermediate_result.fun), intermediate_result.x
            values.append(value)
            self._history.append(value)
            if value < self.best[0]:
                self.best = value, to_theta(point)
            if not self._monitor.report(value, lambda: self.so_far(value, to_theta(point))):
                raise Stopped
            if self.target.version() is not self._version:
                raise Resampled
            if is_done(values, point):
                raise StopIteration

        found = scipy.optimize.minimize(function, start, callback=iterated, **method)
        self._evaluations += found.nfev
        return (values[-1], found.x) if values else (math.inf, start)


def lowest(*points: Scored) -> Scored:
    return min(points, key=lambda point: math.inf if math.isnan(point[0]) else point[0])
