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
from .search import MOST_STEPS, Fit, Point, Search, lowest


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
COST_OF_WIDENING = 0.3  # the most, as a share of the held-out loss
CLEARLY = 0.05  # a share of the loss, which a few held-out rows cannot gainsay
SHORTFALL = 0.1  # in coverage, which is a misfit unless chance explains it


class _Trial(NamedTuple):
    score: float  # the held-out loss
    decay: Decay
    points: list[Floats]  # one for each fold


def fit_given_x(search: Search, network: NetworkSearch, start: Floats) -> Fit:
    """At first the noise is held small, or it would grow to explain what x has yet to.

    Small weights do not lead to a rare second value. If the fit is then no better than y's marginal
    distribution, it starts again from that, which is also the centre of the prior.
    """
    fit = _fit(_Descent(search, network), start, HELD_NOISE * network.size)
    if not network.follows_data:
        return fit
    marginal = network.start_from_data()
    own, ignoring_x = network.value(fit.point), network.value(marginal)
    if not ignoring_x < own:
        return fit
    other = _fit(_Descent(search, network, marginal), marginal)
    return other if ignoring_x < own - CLEARLY * abs(own) else lowest(fit, other)


def refit_given_x(search: Search, network: NetworkSearch, start: Floats) -> Fit:
    """With the noise free from the start."""
    return _fit(_Descent(search, network), start)


def _fit(descent: _Descent, start: Floats, noise_decay: float = FIRST_DECAY.noise) -> Fit:
    network, problem = descent.network, descent.network.problem
    folds = make_folds(problem) if network.size < ROWS_FOR_A_PARAMETER * len(start) else []
    held = FIRST_DECAY._replace(noise=noise_decay)
    trainings = [fold.training for fold in folds] or [problem]
    points = [
        descent.run(rows, start, held, FIRST_STEPS, descent.first_moves)[1] for rows in trainings
    ]

    # The less that x leaves unexplained, the more each row says, and the less the prior does.
    left = _held_out_loss(network, folds, points) if folds else network.value(points[0])
    share = min(1.0, max(10.0**-DECADES, abs(left) / descent.unit))
    decay = Decay(*np.multiply(FIRST_DECAY, share))
    if not folds:
        return Fit(*descent.run(problem, points[0], decay, MOST_STEPS))
    best = _cross_validate(descent, folds, decay, points)
    point = descent.run(problem, best.points[0], best.decay, 3 * _steps(best.decay))[1]
    if problem.criterion.traits.is_custom:  # which may aim at something else
        return Fit(best.score, point)
    return _calibrated(network, folds, best, point)


class _Descent:
    """L-BFGS-B on the penalised loss. The penalty's unit is half an untrained network's loss."""

    def __init__(
        self, search: Search, network: NetworkSearch, centre: Floats | None = None
    ) -> None:
        self._search, self.network, net = search, network, network.net
        untrained = abs(network.value(net.init(0)))
        self.unit = untrained / 2 if 0 < untrained < math.inf else 1.0
        self._shares, self._of_noise = np.full(net.n_params, BIAS_SHARE), np.zeros(net.n_params)
        for weights, _ in net.unpack(self._shares):
            weights[:] = 1
        net.unpack(self._shares)[-1][1][:] = 0
        net.unpack(self._of_noise)[0][0][network.features :] = 1
        self._centre = np.zeros(net.n_params) if centre is None else centre
        # A steep unit needs weights as large as its slope for x to move it.
        slopes = np.abs(net.unpack(self._centre)[0][0]).max(axis=0).clip(1)
        for part in (*net.unpack(self._shares)[0], net.unpack(self._of_noise)[0][0]):
            part /= slopes**2
        # Draws on a point mass are at a kink of the loss, so their level is kept at first.
        self.first_moves = np.full(net.n_params, float(centre is None))
        for part in net.unpack(self.first_moves)[0]:
            part[:] = 1

    def run(
        self, rows: Problem, start: Floats, decay: Decay, steps: int, moves: Floats | int = 1
    ) -> Point:
        search, network = self._search, self.network
        decays = decay.weights * self._shares + decay.noise * self._of_noise
        decays *= self.unit / network.size

        patience = min(steps // 3, TRIAL_STEPS)  # until L-BFGS has learnt the curvature

        def penalised(point: Floats) -> Point:
            value, gradient = network.value_and_grad(point, rows)
            offsets = point - self._centre
            return value + decays @ offsets**2 / 2, (gradient + decays * offsets) * moves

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


def _calibrated(network: NetworkSearch, folds: list[Fold], trial: _Trial, point: Floats) -> Fit:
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
    point = widened(point, float(np.interp(wanted, reached, WIDENINGS[: len(reached)])))
    covered, count = max(curve)[0], sum(fold.held_out.shards.all_rows for fold in folds)
    if covered > COVERAGE - max(SHORTFALL, 3 * math.sqrt(COVERAGE * (1 - COVERAGE) / count)):
        return Fit(trial.score, point)
    misfit = f"{COVERAGE:.0%} intervals cover only {covered:.0%} of held-out rows"
    return Fit(trial.score, point, misfit)
