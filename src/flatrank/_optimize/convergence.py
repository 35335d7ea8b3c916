"""`minimize` with no settings: SciPy's methods in standardised coordinates, with restarts."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import Floats, NoDerivativeError
from .._engine import NetworkSearch, Target
from .monitor import Monitor, Status, ending, make_result
from .probing import MOST_PROBED, probe
from .regularised import fit_given_x, refit_given_x
from .search import MOST_STEPS, Fit, Point, Search, Stopped, lowest

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

FIRST_STEPS = 150  # from the given start, before one from the data is tried
RESTARTS, ROUNDS = 2, 12
# A network stops at this share of the true distribution's loss. Below it, it learns the noise.
OF_CHANCE = 0.15


def converge(target: Target, monitor: Monitor) -> OptimizeResult:
    search, outcome = Search(target, monitor), ending(Status.FINISHED) | {"message": "converged"}
    try:
        with np.errstate(all="ignore"):  # a search tries wild points on purpose
            search.best = search.value(target.start), target.start
            if search.best[0] == math.inf:
                outcome = ending(Status.NOT_FINITE)
            elif (network := target.network_search()) is not None:
                outcome |= _fit_network(search, network)
            else:
                outcome |= _fit_parameters(search)
    except Stopped:
        outcome = ending(Status.STOPPED)
    except KeyboardInterrupt:
        outcome = ending(Status.INTERRUPTED)
    return make_result(**outcome, **search.so_far(*search.best))


def _fit_network(search: Search, network: NetworkSearch) -> dict[str, Any]:
    """From the given start; if that falls short, from the data; if the fit is poor, at random."""
    target, start = search.target, network.start_at(search.target.start)

    def misfit_of(fit: Fit) -> str | None:
        return fit.misfit or target.misfit(network.theta(fit.point))

    best = (fit_given_x if network.features else _fit_without_x)(search, network, start)
    misfit, again = misfit_of(best), refit_given_x if network.features else _descend
    for restart in range(RESTARTS):
        if misfit is None:
            break
        if (found := again(search, network, network.random_start(restart))).score < best.score:
            best, misfit = found, misfit_of(found)
    theta = network.theta(best.point)
    search.best = search.value(theta), theta
    return {"misfit": misfit}


def _fit_without_x(search: Search, network: NetworkSearch, start: Floats) -> Fit:
    if not network.follows_data:
        return _descend(search, network, start)
    given = _descend(search, network, start, FIRST_STEPS)
    if given.score < OF_CHANCE * search.target.chance.value:
        return given
    best = lowest(_descend(search, network, network.start_from_data()), given)
    return lowest(given, _descend(search, network, given.point)) if best is given else best


def _descend(search: Search, network: NetworkSearch, start: Floats, steps: int = MOST_STEPS) -> Fit:
    def is_done(values: list[float], _point: Floats) -> bool:
        return values[-1] < OF_CHANCE * search.target.chance.value or search.has_stalled(values)

    found = Fit(*search.descend(network.value_and_grad, start, network.theta, is_done, steps))
    return found if found.score < math.inf else Fit(network.value(start), start)


def _fit_parameters(search: Search) -> dict[str, Any]:
    """A generator's loss has poles and plateaus, so it tries other ways until one fits well.

    The first keeps each parameter's sign at first, as a scale, a rate or a chance needs.
    """
    target, start = search.target, search.best
    if len(start[1]) > MOST_PROBED:
        search.descend(target.value_and_grad, start[1], np.copy, lambda v, _: search.has_stalled(v))
        return {}
    if not target.chance.is_simulator:
        return {} if _rounds(search, math.inf) else ending(Status.OUT_OF_STEPS)
    for way, reach in enumerate((None, math.inf, 0.03, 0)):
        best, search.best = search.best, start
        try:
            if reach is None:
                _round(search, 1, keeps_signs=True)
            has_ended = _rounds(search, math.inf if reach is None else reach)
        finally:
            search.best = lowest(search.best, best)
        misfit = target.misfit(search.best[1])
        if misfit is None and (
            search.best[0] < target.chance.limit or (way and not target.chance.limit)
        ):
            break
    return {"misfit": misfit} if has_ended else ending(Status.OUT_OF_STEPS)


def _rounds(search: Search, reach: float) -> bool:
    """Rounds of descent, each in the units that hold where it starts. Says whether they ended."""
    first = search.best[0]
    for round_ in range(ROUNDS):
        level = search.best[0]
        _round(search, math.inf if round_ else reach)
        small = 1e-3 * search.target.chance.share * abs(level)
        if level - search.best[0] <= max(small, 1e-9 * min(abs(level), first - level)):
            return True
    return False


def _round(search: Search, reach: float, keeps_signs: bool = False) -> None:
    """One descent. A unit is at most `reach` times a parameter's size, or times 1.

    Nelder-Mead takes over if the reach is 0, if there is no pullback, or if the finite steps that
    found the units did better than the gradient, as where the draws jump.
    """
    target, (level, origin) = search.target, search.best
    size, in_logs = len(origin), (origin != 0) & keeps_signs
    # Parameters that move the draws alike, such as an intercept and a slope, move together.
    axes = target.decorrelation(origin) if reach == math.inf else np.eye(size)

    def to_theta(point: Floats) -> Floats:
        return np.where(in_logs, origin * np.exp(point), origin + axes @ point)

    sizes = np.where(in_logs | (origin == 0), 1, np.abs(origin))
    sizes = 1 / np.abs(axes / sizes[:, None]).max(axis=0)
    found = probe(lambda at: search.value(to_theta(at)), sizes, level, range(size))
    units = np.minimum(found.units, (reach or math.inf) * np.maximum(sizes, 1))
    units = np.where(origin == 0, found.units, units) if keeps_signs else units
    search.best = found.lowest, to_theta(found.move)

    def value_and_grad(point: Floats) -> Point:
        value, gradient = target.value_and_grad(theta := to_theta(units * point))
        return value, units * np.where(in_logs, theta * gradient, gradient @ axes)

    def is_done(values: list[float], _point: Floats) -> bool:
        return len(values) > 3 and values[-4] - values[-1] <= 1e-10 * abs(values[-1])

    reached = math.inf
    if reach:
        try:
            reached = search.descend(
                value_and_grad, np.zeros(size), lambda at: to_theta(units * at), is_done
            )[0]
        except NoDerivativeError:
            reach = 0
    if not reach or found.lowest < min(reached, level) - 1e-9 * abs(level):
        search.crawl(size, lambda at: to_theta(found.move + units * at))
