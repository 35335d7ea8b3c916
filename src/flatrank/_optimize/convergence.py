"""`minimize` with no settings: SciPy's methods in standardised coordinates, with restarts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import Floats, NoDerivativeError
from .._engine import Barrier, NetworkSearch, Target
from .monitor import Monitor, Status, ending, make_result
from .probing import MOST_PROBED, probe

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

MOST_STEPS = 3000  # from one start
FIRST_STEPS = 150  # from the given start, before one from the data is tried
WINDOW = 50  # steps, over which progress is measured
PATIENCE, HELD_OUT_EVERY = 150, 5  # steps
RESTARTS, ROUNDS = 2, 12
WIDENINGS = 1.1 ** np.arange(12)
REACHES = math.inf, 1, 0.03
# A network stops at this share of the true distribution's loss. Below it, it learns the noise.
OF_CHANCE = 0.15

Point = tuple[float, Floats]


class Resampled(Exception):
    """The callback gave the objective new data or noise, which only Adam can follow."""


class _Stopped(Exception):
    """The callback raised StopIteration."""


class _Search:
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

    def run(
        self,
        function: Callable[[Floats], Any],
        start: Floats,
        to_theta: Callable[[Floats], Floats],
        is_done: Callable[[list[float], Floats], bool],
        **arguments: Any,
    ) -> Point:
        """One run of a SciPy method. `is_done` sees its values so far, and its latest point."""
        import scipy.optimize

        values: list[float] = []

        def iterated(intermediate_result: OptimizeResult) -> None:
            value, point = float(intermediate_result.fun), intermediate_result.x
            values.append(value)
            self._history.append(value)
            if value < self.best[0]:
                self.best = value, to_theta(point)
            if not self._monitor.report(value, lambda: self.so_far(value, to_theta(point))):
                raise _Stopped
            if self.target.version() is not self._version:
                raise Resampled
            if is_done(values, point):
                raise StopIteration

        with np.errstate(all="ignore"):
            found = scipy.optimize.minimize(function, start, callback=iterated, **arguments)
        self._evaluations += found.nfev
        return (values[-1], found.x) if values else (math.inf, start)

    def descend(
        self,
        value_and_grad: Callable[[Floats], Point],
        start: Floats,
        to_theta: Callable[[Floats], Floats],
        is_done: Callable[[list[float], Floats], bool],
        steps: int = MOST_STEPS,
    ) -> Point:
        """By L-BFGS-B, without its absolute tolerances."""
        barrier = Barrier()
        options = {"maxiter": steps, "maxfun": 20 * steps, "maxcor": 30, "ftol": 0, "gtol": 0}
        method = {"jac": True, "method": "L-BFGS-B", "options": options}
        return self.run(lambda at: barrier(*value_and_grad(at)), start, to_theta, is_done, **method)


def converge(target: Target, monitor: Monitor) -> OptimizeResult:
    search, outcome = _Search(target, monitor), ending(Status.FINISHED) | {"message": "converged"}
    try:
        search.best = search.value(target.start), target.start
        if search.best[0] == math.inf:
            outcome = ending(Status.NOT_FINITE)
        elif (network := target.network_search()) is not None:
            outcome |= _fit_network(search, network)
        else:
            outcome |= _fit_parameters(search)
    except _Stopped:
        outcome = ending(Status.STOPPED)
    except KeyboardInterrupt:
        outcome = ending(Status.INTERRUPTED)
    return make_result(**outcome, **search.so_far(*search.best))


def _fit_network(search: _Search, network: NetworkSearch) -> dict[str, Any]:
    """From the given start; if that falls short, from the data; if the fit is poor, at random."""
    target, best = search.target, (math.inf, search.target.start)
    enough = OF_CHANCE * target.chance.value

    def attempt(start: Floats, steps: int = MOST_STEPS) -> Point:
        held_out = network.held_out
        kept, age = (math.inf if held_out is None else held_out(start), start), 0

        def is_done(values: list[float], point: Floats) -> bool:
            nonlocal kept, age
            if held_out is not None and len(values) % HELD_OUT_EVERY == 0:
                score = held_out(point)
                kept, age = (
                    ((score, point.copy()), 0) if score < kept[0] else (kept, age + HELD_OUT_EVERY)
                )
            stalled = len(values) > WINDOW and (
                values[-WINDOW] - values[-1] < target.chance.share * abs(values[-1])
            )
            return values[-1] < enough or stalled or age > PATIENCE

        found = search.descend(network.value_and_grad, start, network.theta, is_done, steps)
        if held_out is None:
            return found if found[0] < math.inf else (network.value_and_grad(start)[0], start)
        point = min(kept, (held_out(found[1]), found[1]), key=_by_value)[1]
        # The rows that it trained on look less noisy than new ones do.
        widened = (network.with_noise_times(point, factor) for factor in WIDENINGS)
        return min(((held_out(own), own) for own in widened), key=_by_value)

    best = attempt(
        network.start_at(target.start), FIRST_STEPS if network.follows_data else MOST_STEPS
    )
    if network.follows_data and best[0] >= enough:
        ends = attempt(network.start_from_data()), best
        best = min(ends, key=_by_value)
        if best is ends[1]:
            best = min(best, attempt(best[1]), key=_by_value)
    misfit = target.misfit(network.theta(best[1]))
    for restart in range(RESTARTS):
        if misfit is not None and (found := attempt(network.random_start(restart)))[0] < best[0]:
            best, misfit = found, target.misfit(network.theta(found[1]))
    theta = network.theta(best[1])
    search.best = search.value(theta), theta
    return {"misfit": misfit}


def _fit_parameters(search: _Search) -> dict[str, Any]:
    """If the fit is poor, a long first step may have led onto a plateau, so it tries shorter."""
    start = search.best
    for reach in REACHES:
        best, search.best = search.best, start
        try:
            has_ended = _rounds(search, reach)
        finally:
            search.best = min(search.best, best, key=_by_value)
        misfit = search.target.misfit(search.best[1])
        if misfit is None:
            break
    return {"misfit": misfit} if has_ended else ending(Status.OUT_OF_STEPS)


def _rounds(search: _Search, reach: float) -> bool:
    """Rounds of descent, each in the units that hold where it starts. Says whether they ended.

    At first, a parameter's unit is at most `reach` times its size, or times 1.
    If finite steps find a lower point than the gradient did, as where the draws jump or there is no
    pullback, Nelder-Mead takes over.
    """
    target, size = search.target, len(search.target.start)
    first, trusts_gradient = search.best[0], True
    for round_ in range(ROUNDS):
        level, origin = search.best
        found = probe(search.value, origin, level, range(size if size <= MOST_PROBED else 0))
        units = found.units if size <= MOST_PROBED else np.ones(size)
        if round_ == 0:
            units = np.minimum(units, reach * np.maximum(np.abs(origin), 1))
        small = 1e-9 * min(abs(level), first - level) if round_ else 0
        search.best = found.lowest, found.point

        def to_theta(point: Floats, origin: Floats = origin, units: Floats = units) -> Floats:
            return origin + units * point

        def value_and_grad(point: Floats, units: Floats = units) -> Point:
            value, gradient = target.value_and_grad(to_theta(point))
            return value, gradient * units

        def is_done(values: list[float], _point: Floats) -> bool:
            if len(values) > WINDOW and size > MOST_PROBED:
                return values[-WINDOW] - values[-1] < target.chance.share * abs(values[-1])
            return len(values) > 3 and values[-4] - values[-1] <= 1e-12 * abs(values[-1])

        try:
            if trusts_gradient:
                reached = search.descend(value_and_grad, np.zeros(size), to_theta, is_done)[0]
                trusts_gradient = reached < level - small or not found.lowest < level - small
        except NoDerivativeError:
            trusts_gradient = False
        if not trusts_gradient:
            start = (search.best[1] - origin) / units
            simplex = start + np.eye(size + 1, size, -1)
            options = {
                "initial_simplex": simplex,
                "xatol": 1e-3,
                "fatol": math.inf,
                "adaptive": size > 2,
            }
            method = {"method": "Nelder-Mead", "options": options}
            search.run(
                lambda at: target.value(to_theta(at)), start, to_theta, lambda *_: False, **method
            )
        if (
            level - search.best[0] <= max(small, 1e-3 * target.chance.share * abs(level))
            or size > MOST_PROBED
        ):
            return True
    return False


def _by_value(point: Point) -> float:
    return point[0] if point[0] == point[0] else math.inf
