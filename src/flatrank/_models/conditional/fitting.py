"""Fitting one column given some inputs."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._backends import LEVEL_WEIGHTS, LEVELS, LOGITS, Outcome, Trunk
from ..._core import Array, Floats
from ..._optimize import Status
from ..._transforms import Column, Values, candidate_axes, place_outcomes, weighted_quantiles
from .calibration import calibrate, straighten_beyond
from .laws import UNCHANGED, Laws
from .link import Link
from .members import Effort, Members, Score, default_steps, first_theta, split_folds
from .rows import Rows, tamed
from .start import Groundwork, lay_groundwork

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

FARTHEST = 1e4  # a residual's, in spreads


def fit_link(
    rows: Rows, found: Values, bounds: tuple[float, float], effort: Effort, earlier: Link | None
) -> tuple[Link, OptimizeResult]:
    """A line suits few rows, collinear columns and new ranges of x. Elsewhere its errors get in the
    way. So trunks are trained with one and without, and held-out rows choose between the arms.
    """
    axes = candidate_axes(found, bounds)
    ground = lay_groundwork(rows, axes, earlier.coding if earlier else None, effort.rng)
    fit, steps = _Fit(rows, ground, effort), default_steps(len(rows.y))
    # With many rows a line helps only if it leaves little to learn, so its arm gets few steps.
    arm = fit.begin(with_line=earlier is None or earlier.line is not None)
    share = np.clip(2500 / len(rows.y), 0.2, 1) if arm.with_line else 1
    arm, result = fit.train(arm, share * steps, earlier.thetas if earlier else None)
    if earlier is None and result.nit and result.status == Status.FINISHED:
        history = result.history
        plain, result = fit.train(fit.begin(with_line=False), steps)
        if fit.line_wins(arm, plain):
            result["history"] = history
        else:
            arm = plain
    return fit.finish(arm), result


def fit_simplest_link(
    rows: Rows, ground: Groundwork, effort: Effort, *, with_line: bool
) -> tuple[Link, OptimizeResult]:
    """One run of the trunks, which stay only if they beat one law of residuals for all rows."""
    fit = _Fit(rows, ground, effort)
    line = fit.begin(with_line=with_line)
    arm, result = fit.train(line, default_steps(len(rows.y)))
    return fit.finish(arm if fit.beats(arm.knots, line.knots) else line), result


class _Arm(NamedTuple):
    with_line: bool
    centre: float
    spread: float
    shape: Floats
    thetas: Array
    first_knots: Floats
    knots: Floats


class _Fit:
    """Knots here are those of the held-out rows, each from the member that did not see it."""

    def __init__(self, rows: Rows, ground: Groundwork, effort: Effort) -> None:
        self._rows, self._ground, self._effort = rows, ground, effort
        self._axis, self._trunk = ground.axis, Trunk(ground.coding.tables)
        self._x = effort.backend.asarray(ground.encoded, "float32")
        self._outcomes = place_outcomes(ground.axis, rows.y)
        self._folds = split_folds(rows.folds, effort.rng)
        self._held = np.concatenate([fold.held_out for fold in self._folds])
        self._weights = rows.weights[self._held]
        self._middles = tamed(self._outcomes.middles[self._held])
        codes = np.unique(rows.y[self._held], return_inverse=True)[1]
        self._is_coarse = np.bincount(codes).max() > max(len(codes) / 3, 1)

    def begin(self, *, with_line: bool) -> _Arm:
        """With no trunks: all rows share the law of the residuals."""
        offsets = with_line * self._ground.predicted
        centre, spread, shape = self._summarise(offsets)
        knots = offsets[self._held] + centre + spread * shape[:, None]
        none = np.empty((0, self._trunk.size), np.float32)
        return _Arm(with_line, centre, spread, shape, none, knots, knots)

    def train(
        self, arm: _Arm, steps: float, thetas: Array | None = None
    ) -> tuple[_Arm, OptimizeResult]:
        effort, offsets = self._effort, arm.with_line * self._ground.predicted + arm.centre
        ends = ((np.array(self._outcomes[:2]) - offsets) / arm.spread).clip(-FARTHEST, FARTHEST)
        if thetas is None:
            thetas = np.array(
                [first_theta(self._trunk, arm.shape, effort.rng) for _ in self._folds]
            )
        base = offsets[self._held]
        members = Members(
            effort,
            self._trunk,
            self._x,
            np.column_stack([*ends, self._rows.weights]),
            Outcome.INTERVALS if (ends[0] < ends[1]).any() else Outcome.POINTS,
            self._folds,
            thetas[np.arange(len(self._folds)) % len(thetas)],
            lambda knots: self._score(base + arm.spread * knots),
        )
        result = members.train(steps)
        first, best = (base + arm.spread * own for own in (members.first_knots, members.best_knots))
        thetas = effort.backend.to_host(members.best)
        return arm._replace(thetas=thetas, first_knots=first, knots=best), result

    def beats(self, knots: Floats, simpler: Floats) -> bool:
        """The simpler model wins a tie."""
        gains = self._losses(simpler)[0] - self._losses(knots)[0]
        return self._rows.shows_gain(gains, self._held)

    def line_wins(self, on_line: _Arm, plain: _Arm) -> bool:
        helped, rival = (self._score(arm.knots).decisive for arm in (on_line, plain))
        return helped <= rival or not self.beats(plain.knots, on_line.first_knots)

    def finish(self, arm: _Arm) -> Link:
        y, (axis, coding, line, *_) = self._rows.y, self._ground
        ranks, edges = calibrate(arm.knots, axis, y[self._held], self._weights, self._effort.rng)
        if isinstance(axis, Column):
            edges = straighten_beyond(edges, axis, y.min(), y.max())
        kept = line if arm.with_line else None
        return Link(axis, coding, kept, arm.centre, arm.spread, arm.shape, arm.thetas, ranks, edges)

    def _losses(self, knots: Floats) -> tuple[Floats, Floats]:
        """Each row's decisive loss and its pinball loss.

        Quantiles say little of a y that is mostly one value, so there the likelihood decides.
        """
        misses = self._middles - knots[1::2]
        pinball = LEVEL_WEIGHTS[1::2] @ (misses * (LEVELS[1::2, None] - (misses < 0)))
        if not self._is_coarse:
            return (self._weights * pinball,) * 2
        laws = Laws(knots, self._axis, UNCHANGED, UNCHANGED)
        logs = laws.logpdf(self._rows.y[self._held, None])[:, 0]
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
