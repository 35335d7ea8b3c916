"""Fitting one column given some inputs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._backends import LEVEL_WEIGHTS, LEVELS, LOGITS, Backend, Trunk
from ..._core import Array, Floats
from ..._optimize import Callback, Schedule, Status
from ..._transforms import Column, Values, candidate_axes, place_outcomes, weighted_quantiles
from ..law import Curve
from .calibration import calibrate, straighten_beyond
from .laws import UNCHANGED, Laws
from .link import Link
from .members import Fold, Members, Score, first_theta
from .rows import Rows, tamed
from .start import lay_groundwork

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

LEARNING_RATE = 0.009
HELD_OUT_ROWS = 2048  # for each member, at most
FARTHEST = 1e4  # a residual's, in spreads


@dataclass(frozen=True, kw_only=True)
class Effort:
    backend: Backend
    rng: np.random.Generator
    steps: int | None
    learning_rate: float | None
    callback: Callback | None
    progress: bool | None


def fit_link(
    rows: Rows, found: Values, bounds: tuple[float, float], effort: Effort, earlier: Link | None
) -> tuple[Link, OptimizeResult]:
    """A line suits few rows, collinear columns and new ranges of x. Elsewhere its errors get in the
    way. So trunks are trained with one and without, and held-out rows choose between the arms.
    """
    axes = candidate_axes(found, bounds)
    axis, coding, line, encoded, predicted = lay_groundwork(
        rows, axes, earlier.coding if earlier else None, effort.rng
    )
    fit = _Fit(rows, axis, Trunk(coding.tables), encoded, effort)
    with_line = earlier is None or earlier.line is not None
    arm = fit.train_arm(predicted if with_line else None, earlier.thetas if earlier else None)
    result = arm.result
    if earlier is None and result.nit and result.status == Status.FINISHED:
        plain = fit.train_arm(None, None)
        with_line, result = fit.line_wins(arm, plain), plain.result
        arm = arm if with_line else plain
    result["history"] = arm.result.history
    kept, curves = line if with_line else None, fit.calibrate(arm.knots)
    return Link(axis, coding, kept, arm.centre, arm.spread, arm.thetas, *curves), result


class _Arm(NamedTuple):
    centre: float
    spread: float
    thetas: Array
    first_knots: Floats
    knots: Floats
    result: OptimizeResult


class _Fit:
    """Knots here are those of the held-out rows, each from the member that did not see it."""

    def __init__(self, rows: Rows, axis: Column, trunk: Trunk, x: Array, effort: Effort) -> None:
        self._rows, self._axis, self._trunk, self._effort = rows, axis, trunk, effort
        self._x, self._outcomes = effort.backend.asarray(x, "float32"), place_outcomes(axis, rows.y)
        self._folds = [
            Fold(
                np.flatnonzero(~held), effort.rng.permutation(np.flatnonzero(held))[:HELD_OUT_ROWS]
            )
            for held in (rows.folds == fold for fold in np.unique(rows.folds))
        ]
        self._held = np.concatenate([fold.held_out for fold in self._folds])
        self._weights, self._middles = rows.weights[self._held], self._outcomes.middles[self._held]
        self._middles = tamed(self._middles)
        codes = np.unique(rows.y[self._held], return_inverse=True)[1]
        self._is_coarse = np.bincount(codes).max() > max(len(codes) / 3, 1)

    def train_arm(self, line: Floats | None, thetas: Array | None) -> _Arm:
        effort, n = self._effort, len(self._rows.y)
        offsets = np.zeros(n) if line is None else line
        centre, spread, shape = self._summarise(offsets)
        ends = ((np.array(self._outcomes[:2]) - offsets - centre) / spread).clip(
            -FARTHEST, FARTHEST
        )
        if thetas is None:
            thetas = np.array([first_theta(self._trunk, shape, effort.rng) for _ in self._folds])
        base = offsets[self._held] + centre
        members = Members(
            effort.backend,
            self._trunk,
            self._x,
            np.column_stack([*ends, self._rows.weights]),
            self._folds,
            thetas[np.arange(len(self._folds)) % len(thetas)],
            lambda knots: self._score(base + spread * knots),
            effort.rng,
        )
        steps = _default_steps(n, line is not None) if effort.steps is None else effort.steps
        rate = effort.learning_rate or LEARNING_RATE
        schedule = Schedule(
            steps=steps, learning_rate=rate, warm_up=20, cool_down=steps / 2, beta2=0.99
        )
        result = members.train(schedule, effort.callback, effort.progress)
        first, best = (base + spread * own for own in (members.first_knots, members.best_knots))
        return _Arm(centre, spread, effort.backend.to_host(members.best), first, best, result)

    def line_wins(self, on_line: _Arm, plain: _Arm) -> bool:
        """Also if, all alone, it is within a standard error: the simpler model wins a tie."""
        alone, helped, rival = (
            self._losses(knots)[0] for knots in (on_line.first_knots, on_line.knots, plain.knots)
        )
        error = (alone - rival).std() / np.sqrt(len(rival))
        return bool(min(helped.mean(), alone.mean() - error) <= rival.mean())

    def calibrate(self, knots: Floats) -> tuple[Curve, Curve]:
        y = self._rows.y
        ranks, edges = calibrate(knots, self._axis, y[self._held], self._weights, self._effort.rng)
        return ranks, straighten_beyond(edges, self._axis, y.min(), y.max())

    def _losses(self, knots: Floats) -> tuple[Floats, Floats]:
        """Each row's decisive loss and its pinball loss.

        Quantiles say little of a y that is mostly one value, so there the likelihood decides.
        """
        misses = self._middles - knots[1::2]
        pinball = LEVEL_WEIGHTS[1::2] @ (misses * (LEVELS[1::2, None] - (misses < 0)))
        if not self._is_coarse:
            return (self._weights * pinball,) * 2
        logs = Laws(knots, self._axis, UNCHANGED, UNCHANGED).logpdf(self._rows.y[self._held, None])[
            :, 0
        ]
        typical = np.median(logs.clip(-1e3, 1e3))
        return -self._weights * logs.clip(typical - 30), self._weights * pinball

    def _score(self, knots: Floats) -> Score:
        return Score(*(float(losses.mean()) for losses in self._losses(knots)))

    def _summarise(self, offsets: Floats) -> tuple[float, float, Floats]:
        """The residuals' median and spread, and in those units the knots of their law."""
        (lower, upper, middles, log_slopes), weights = self._outcomes, self._rows.weights
        widths = np.where(lower < upper, np.exp(log_slopes.clip(max=5)), 0)
        within = self._effort.rng.uniform(-0.5, 0.5, len(widths))
        residuals = tamed(middles + widths * within - offsets)
        order, middle = residuals.argsort(), len(LEVELS) // 2
        knots = weighted_quantiles(residuals[order], weights[order], LEVELS)
        spread = max(np.average(np.abs(residuals - knots[middle]), weights=weights), 1e-12)
        # Where few rows lie between two knots, their gap is drawn toward a logistic law's.
        between = len(widths) * np.diff(LEVELS)
        gaps = (between * np.diff(knots) / spread + 10 * np.diff(LOGITS) / 1.6) / (between + 10)
        shape = np.append(0, gaps.cumsum())
        return float(knots[middle]), float(spread), shape - shape[middle]


def _default_steps(n: int, on_line: bool) -> int:
    """With many rows a line helps only if it leaves little to learn, so its arm gets few steps."""
    steps = 2500 * float(np.clip((n / 10_000) ** 0.6, 1, 16))
    return int(steps * (np.clip(2500 / n, 0.2, 1) if on_line else 1))
