"""Fitting a quantile regression, and choosing by held-out rows how much of it to keep."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from ..._backends import LEVEL_WEIGHTS, LEVELS, LOGITS, Outcome
from ..._core import LARGEST, Array, Floats, special
from ..._distributions.regression import QuantileRegression
from ..._distributions.splines import FEW_ATOMS, QuantileSplines
from ..._distributions.transforms.column import ColumnTransform, TargetTransform
from ..._distributions.transforms.curve import Curve
from ..._optimize import Result, Status
from ..arguments import TrainingOptions
from ..robust import weighted_quantiles, winsorised
from ..rows import Mask, TrainingRows
from ..transforms.target import place_outcomes
from .calibration import calibrate, match_mean, straighten_beyond
from .ensemble import PATIENCE, CrossValidation, Ensemble, Score, default_steps
from .gaps import find_cut
from .preprocessing import Preprocessed, preprocess
from .trends import Residuals
from .unseen import fit_unseen

FARTHEST_RESIDUAL = 1e4  # in spreads
SCALING_EVIDENCE = 6.0  # in log-likelihood
TREND_ROWS = 5000  # at most, whose residuals judge the trends


class RegressionFit(NamedTuple):
    regression: QuantileRegression
    result: Result
    above_gap: Mask | None  # the rows of the upper branch, if y has two


def fit_regression(
    rows: TrainingRows,
    transforms: Sequence[TargetTransform],
    options: TrainingOptions,
    earlier: QuantileRegression | None = None,
) -> RegressionFit:
    """Trains the networks on a linear model's residuals and without it, and keeps the better.

    A linear model suits few rows, collinear columns and new ranges of x. Elsewhere its errors get
    in the way.
    """
    prepared = preprocess(rows, transforms, earlier.encoding if earlier else None, options.rng)
    fit, steps = _Fit(rows, prepared, options), default_steps(len(rows.y))
    # With many rows a linear model helps only if it leaves little to learn, so it gets few steps.
    candidate = fit.without_networks(is_linear=earlier is None or bool(earlier.linear))
    share = np.clip(2500 / len(rows.y), 0.2, 1) if candidate.is_linear else 1
    candidate, result = fit.train(candidate, share * steps, earlier.thetas if earlier else None)
    if earlier is None and result.nit and result.status == Status.FINISHED:
        history = result.history
        plain, result = fit.train(fit.without_networks(is_linear=False), steps)
        is_closer = fit.score(candidate.knots) <= fit.score(plain.knots)
        if is_closer or not fit.beats(plain.knots, candidate.first_knots):
            result["history"] = history
        else:
            candidate = plain
    return RegressionFit(fit.calibrated(candidate), result, fit.above_gap(candidate))


def fit_simplest_regression(
    rows: TrainingRows,
    prepared: Preprocessed,
    options: TrainingOptions,
) -> tuple[QuantileRegression, Result]:
    """One run of the networks, which stay only if they beat y's one distribution."""
    fit = _Fit(rows, prepared, options)
    simple = fit.without_networks(is_linear=False)
    trained, result = fit.train(simple, default_steps(len(rows.y)))
    return fit.calibrated(trained if fit.beats(trained.knots, simple.knots) else simple), result


def fit_step_regression(
    rows: TrainingRows,
    prepared: Preprocessed,
    options: TrainingOptions,
    patience: int,
    *,
    is_scaled: bool,
) -> tuple[QuantileRegression | None, Result]:
    """A linear model, and networks if they beat it; none if the inputs tell nothing.

    With `is_scaled`, the residuals' spread may grow with the first input.
    """
    fit = _Fit(rows, prepared, options, patience)
    independent = fit.without_networks(is_linear=False)
    if is_scaled:
        fit.scale_by_first_input()
    best = fit.without_networks(is_linear=True)
    trained, result = fit.train(best, default_steps(len(rows.y)))
    best = trained if fit.beats(trained.knots, best.knots) else best
    is_useful = fit.scaling or fit.beats(best.knots, independent.knots)
    return fit.calibrated(best) if is_useful else None, result


def best_scaling(sizes: Floats, errors: Floats, weights: Floats) -> tuple[float, Curve]:
    """The likeliest spread (1 + size / knee) ** power, after its gain in normal log-likelihood."""
    squares = (errors - np.average(errors, weights=weights)) ** 2 + 1e-300

    def gain(knee: float, power: float) -> float:
        logs = power * np.log1p(sizes / knee)
        ratio = weights @ (squares * np.exp(-2 * logs)) / (weights @ squares)
        return float(-len(sizes) / 2 * math.log(ratio) - weights @ logs)

    options = product((0.1, 0.4, 1.5, 5), (0, 0.1, 0.2, 0.35, 0.5, 0.7, 1))
    best, knee, power = max((gain(*option), *option) for option in options)
    points = np.append(0, np.geomspace(0.02, 1000, 45))
    return best, Curve(points, (1 + points / knee) ** power)


class _Candidate(NamedTuple):
    is_linear: bool  # whether it starts from the linear model
    centre: float
    spread: float
    shape: Floats
    thetas: Array
    first_knots: Floats  # before training
    knots: Floats


class _Fit:
    """Knots here are out-of-fold: those of held-out rows, from the member that did not see them."""

    def __init__(
        self,
        rows: TrainingRows,
        prepared: Preprocessed,
        options: TrainingOptions,
        patience: int = PATIENCE,
    ) -> None:
        self._rows, self._prepared, self._options = rows, prepared, options
        self._outcomes = place_outcomes(prepared.transform, rows.y)
        self._folds = CrossValidation(rows, prepared, options, patience)
        self._held, self._factors = self._folds.held_out, np.ones(len(rows.y))
        self.scaling: Curve | None = None
        self._weights = rows.weights[self._held]
        self._middles = winsorised(self._outcomes.middles[self._held])
        codes = np.unique(rows.y[self._held], return_inverse=True)[1]
        self._is_coarse = np.bincount(codes).max() > max(len(codes) / 3, 1)

    def scale_by_first_input(self) -> None:
        """If the evidence is clear."""
        sizes, errors = self._rows.x[0], self._outcomes.middles - self._prepared.predicted
        gain, curve = best_scaling(sizes, winsorised(errors), self._rows.weights)
        self.scaling = curve if gain > SCALING_EVIDENCE else None
        self._factors = self.scaling.at(sizes) if self.scaling else self._factors

    def without_networks(self, *, is_linear: bool) -> _Candidate:
        """All rows share one distribution of the residuals."""
        offsets = is_linear * self._prepared.predicted
        centre, spread, shape = self._residual_quantiles(offsets)
        knots = offsets[self._held] + self._factors[self._held] * (centre + spread * shape[:, None])
        none = np.empty((0, self._folds.network.size), np.float32)
        return _Candidate(is_linear, centre, spread, shape, none, knots, knots)

    def train(
        self, start: _Candidate, steps: float, thetas: Array | None = None
    ) -> tuple[_Candidate, Result]:
        offsets = start.is_linear * self._prepared.predicted + self._factors * start.centre
        spreads = self._factors * start.spread
        ends = (np.array(self._outcomes[:2]) - offsets) / spreads
        ends, base = ends.clip(-FARTHEST_RESIDUAL, FARTHEST_RESIDUAL), offsets[self._held]
        ensemble = Ensemble(
            self._folds,
            np.column_stack([*ends, self._rows.weights]),
            Outcome.INTERVALS if (ends[0] < ends[1]).any() else Outcome.POINTS,
            self._folds.first_thetas(start.shape) if thetas is None or not len(thetas) else thetas,
            lambda knots: self.score(base + spreads[self._held] * knots),
        )
        result = ensemble.train(steps)
        first, best = base + spreads[self._held] * np.array([ensemble.first, ensemble.best])
        return start._replace(thetas=ensemble.best_thetas, first_knots=first, knots=best), result

    def score(self, knots: Floats) -> Score:
        return Score(*(float(losses.mean()) for losses in self._losses(knots)))

    def beats(self, knots: Floats, simpler: Floats) -> bool:
        """The simpler model wins a tie."""
        return self._rows.shows_gain(self._losses(simpler)[0] - self._losses(knots)[0], self._held)

    def calibrated(self, chosen: _Candidate) -> QuantileRegression:
        y, (transform, encoding, linear, *_) = self._rows.y, self._prepared
        splines = calibrate(
            QuantileSplines(chosen.knots, transform),
            y[self._held],
            self._weights,
            self._options.rng,
        )
        if isinstance(transform, ColumnTransform):
            straight = straighten_beyond(splines.correction, transform, y.min(), y.max())
            splines = replace(splines, correction=straight)
        for sign, is_closed in (
            (1, transform.column.closed_above),
            (-1, transform.column.closed_below),
        ):
            if self._rows.given and not is_closed:
                splines = replace(
                    splines, recalibration=match_mean(splines, y[self._held], self._weights, sign)
                )
        levels, correction = splines.recalibration, splines.correction
        parts = linear if chosen.is_linear else None, chosen.centre, chosen.spread, chosen.shape
        regression = QuantileRegression(
            transform, encoding, *parts, chosen.thetas, levels, correction, None, self.scaling
        )

        def level(x: Floats) -> Floats:
            knots, middle = regression.knots(self._options.backend, x), len(LOGITS) // 2
            low, high = middle - len(LOGITS) // 5, middle + len(LOGITS) // 5
            width = (knots[high] - knots[low]) / np.ptp(special.ndtri(LEVELS[[low, high]]))
            return np.array([knots[middle], width])

        to_y = _decoding(splines, self._middles)
        some = slice(None, None, 1 + len(self._held) // TREND_ROWS)
        x = self._rows.x[: self._rows.given, self._held[some]]
        errors = winsorised(self._middles - chosen.knots[len(LOGITS) // 2])
        residuals = Residuals(x, errors[some], self._weights[some], to_y)
        unseen = fit_unseen(self._rows, encoding, level, self._options.rng, residuals)
        return replace(regression, unseen=unseen)

    def above_gap(self, chosen: _Candidate) -> Mask | None:
        column, lines, held = self._prepared.transform.column, self._prepared.predicted, self._held
        cells = np.exp(self._outcomes.log_slopes[held].clip(max=5)) * column.whole
        if (
            self._is_coarse
            or len(column.atoms) > FEW_ATOMS
            or (column.closed_below and column.closed_above)
        ):
            return None
        gap = find_cut(chosen.knots, self._outcomes.middles[held], lines[held], cells)
        return None if gap is None else self._outcomes.middles > gap[0] + gap[1] * lines

    def _losses(self, knots: Floats) -> tuple[Floats, Floats]:
        """Each row's selection loss and its pinball loss.

        Quantiles say little of a y that is mostly one value, so there the likelihood decides.
        """
        misses = self._middles - knots[1::2]
        pinball = LEVEL_WEIGHTS[1::2] @ (misses * (LEVELS[1::2, None] - (misses < 0)))
        if not self._is_coarse:
            return (self._weights * pinball,) * 2
        splines = QuantileSplines(knots, self._prepared.transform)
        logs = splines.logpdf(self._rows.y[self._held, None])[:, 0]
        typical = np.median(logs.clip(-1e3, 1e3))
        return -self._weights * logs.clip(typical - 30), self._weights * pinball

    def _residual_quantiles(self, offsets: Floats) -> tuple[float, float, Floats]:
        """The residuals' median and spread, and in those units their quantiles at the LEVELS."""
        (lower, upper, middles, log_slopes), weights = self._outcomes, self._rows.weights
        widths = np.where(lower < upper, np.exp(log_slopes.clip(max=5)), 0)
        within = self._options.rng.uniform(-0.5, 0.5, len(widths))
        residuals = winsorised((middles + widths * within - offsets) / self._factors)
        order, middle = residuals.argsort(), len(LEVELS) // 2
        knots = weighted_quantiles(residuals[order], weights[order], LEVELS)
        spread = max(np.average(np.abs(residuals - knots[middle]), weights=weights), 1e-12)
        # Where few rows lie between two knots, their distance is drawn toward the logistic's.
        between = len(widths) * np.diff(LEVELS)
        rises = (between * np.diff(knots) / spread + 10 * np.diff(LOGITS) / 1.6) / (between + 10)
        shape = np.append(0, rises.cumsum())
        return float(knots[middle]), float(spread), shape - shape[middle]


def _decoding(splines: QuantileSplines, t: Floats) -> Curve | None:
    """From the networks' scale to y before rounding, to far beyond `t`, the outcomes' places."""
    if not isinstance(splines.transform, ColumnTransform):
        return None
    grid = t.mean() + np.ptp(t) * np.sinh(np.linspace(-7, 7, 281)) / 4
    with np.errstate(over="ignore"):
        y = replace(splines.transform, rounded=False).decode(splines.correction.at(grid))
    y, firsts = np.unique(y.clip(-LARGEST, LARGEST), return_index=True)
    return Curve(grid[firsts], y) if len(y) > 2 and (np.diff(firsts) > 0).all() else None
