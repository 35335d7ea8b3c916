"""A network given x: weight decay, chosen by cross-validation, and noise that is calibrated.

Scores hardly see a tail, so the rows alone do not hold one. While the noise's weights are small the
network is nearly affine in its noise, so their decay makes the data pay for any other shape.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._core import Floats
from .._engine import COVERAGE, Fold, NetworkSearch, Problem, coverage_and_width, make_folds
from .search import MOST_STEPS, Point, Search


class Decay(NamedTuple):
    """Precisions of normal priors, where the loss stands for a mean log-likelihood."""

    weights: float
    noise: float  # more, for the weights of the noise


ROWS_FOR_A_PARAMETER = 50  # with fewer, the network may learn the rows by heart
FIRST_DECAY = Decay(2.0, 8.0)
DECADES, BIAS_SHARE = 3, 0.1  # how far from 1 a decay may go; the biases' share of it
HELD_NOISE = 0.3  # its decay at first, for each row
FIRST_STEPS, TRIAL_STEPS, WINDOW = 400, 150, 20
WIDENINGS = np.exp(np.linspace(0, 1.5, 14) ** 2)  # 1 to 9.5
COST_OF_WIDENING = 0.1  # the most, as a share of the held-out loss


class _Trial(NamedTuple):
    score: float  # the held-out loss
    decay: Decay
    points: list[Floats]  # one for each fold


def fit_given_x(
    search: Search, network: NetworkSearch, start: Floats, *, is_restart: bool
) -> Point:
    """The point, with a score that compares it with another start's.

    At first the noise is held small, or it would grow to explain what x has yet to. A restart
    leaves it free, for shapes that small weights do not lead to.
    """
    problem, is_small = network.problem, network.size < ROWS_FOR_A_PARAMETER * len(start)
    folds = make_folds(problem) if is_small else []
    descent = _Descent(search, network)
    held = FIRST_DECAY if is_restart else FIRST_DECAY._replace(noise=HELD_NOISE * network.size)
    trainings = [fold.training for fold in folds] or [problem]
    points = [descent.run(rows, start, held, FIRST_STEPS)[1] for rows in trainings]

    # The less that x leaves unexplained, the more each row says, and the less the prior does.
    left = _held_out_loss(network, folds, points) if folds else network.value(points[0])
    share = min(1.0, max(10.0**-DECADES, abs(left) / descent.unit))
    decay = Decay(*np.multiply(FIRST_DECAY, share))
    if not folds:
        return descent.run(problem, points[0], decay, MOST_STEPS)
    best = _cross_validate(descent, folds, decay, points)
    point = descent.run(problem, best.points[0], best.decay, 3 * _steps(best.decay))[1]
    if not problem.criterion.traits.is_custom:  # which may aim at something else
        point = _calibrated(network, folds, best, point)
    return best.score, point


class _Descent:
    """L-BFGS-B on the penalised loss. The penalty's unit is half an untrained network's loss."""

    def __init__(self, search: Search, network: NetworkSearch) -> None:
        self._search, self.network, net = search, network, network.net
        untrained = abs(network.value(net.init(0)))
        self.unit = untrained / 2 if 0 < untrained < math.inf else 1.0
        self._shares, self._is_noise = np.full(net.n_params, BIAS_SHARE), np.zeros(net.n_params)
        for weights, _ in net.unpack(self._shares):
            weights[:] = 1
        net.unpack(self._shares)[-1][1][:] = 0
        net.unpack(self._is_noise)[0][0][network.features :] = 1

    def run(self, rows: Problem, start: Floats, decay: Decay, steps: int) -> Point:
        search, network = self._search, self.network
        decays = decay.weights * self._shares + decay.noise * self._is_noise
        decays *= self.unit / network.size

        patience = min(steps // 3, TRIAL_STEPS)  # until L-BFGS has learnt the curvature

        def penalised(point: Floats) -> Point:
            value, gradient = network.value_and_grad(point, rows)
            return value + decays @ point**2 / 2, gradient + decays * point

        def is_done(values: list[float], _point: Floats) -> bool:
            return len(values) > patience and search.has_stalled(values, WINDOW)

        found = search.descend(penalised, start, network.theta, is_done, steps)
        return found if found[0] < math.inf else (penalised(start)[0], start)


def _cross_validate(
    descent: _Descent, folds: list[Fold], decay: Decay, starts: list[Floats]
) -> _Trial:
    """Each decay is multiplied for as long as that gains, and starts from the last one's points."""
    network = descent.network

    def trial(decay: Decay, starts: list[Floats]) -> _Trial:
        pairs = zip(folds, starts, strict=True)
        points = [descent.run(fold.training, own, decay, _steps(decay))[1] for fold, own in pairs]
        return _Trial(_held_out_loss(network, folds, points), decay, points)

    def improved(best: _Trial, *factors: float) -> _Trial:
        while all(abs(np.log10(decay := np.multiply(best.decay, factors))) < DECADES):
            found = trial(Decay(*decay), best.points)
            if not found.score < best.score - abs(best.score) / network.size:  # one row's loss
                break
            best = found
        return best

    first = trial(decay, starts)
    best = min(improved(first, 4, 1), improved(first, 1 / 4, 1), key=lambda own: own.score)
    return improved(best, 1, 1 / 8)


def _steps(decay: Decay) -> int:
    """A weaker decay leaves a problem worse conditioned."""
    return int(TRIAL_STEPS * max(1, FIRST_DECAY.weights / decay.weights) ** 0.4)


def _held_out_loss(network: NetworkSearch, folds: list[Fold], points: list[Floats]) -> float:
    pairs = zip(folds, points, strict=True)
    return float(np.mean([network.value(point, fold.held_out) for fold, point in pairs]))


def _calibrated(network: NetworkSearch, folds: list[Fold], trial: _Trial, point: Floats) -> Floats:
    """Widened to the intervals that cover the held-out rows, as the others look less noisy."""

    def widened(own: Floats, factor: float) -> Floats:
        own = own.copy()
        network.net.unpack(own)[0][0][network.features :] *= factor
        return own

    def measured(points: list[Floats]) -> tuple[float, float]:
        return coverage_and_width(folds, [network.theta(own) for own in points])

    curve, least = [measured(trial.points)], trial.score
    for factor in WIDENINGS[1:]:
        points = [widened(own, factor) for own in trial.points]
        least = min(least, score := _held_out_loss(network, folds, points))
        if curve[-1][0] >= COVERAGE or not score <= least + COST_OF_WIDENING * abs(least):
            break
        curve.append(measured(points))
    wanted = np.interp(COVERAGE, *np.maximum.accumulate(curve).T)
    widths: list[float] = []
    for factor in WIDENINGS:
        widths.append(measured([widened(point, factor)] * len(folds))[1])
        if not widths[-1] < wanted:
            break
    reached = np.maximum.accumulate(widths)[: np.argmax(widths) + 1]
    return widened(point, float(np.interp(wanted, reached, WIDENINGS[: len(reached)])))
