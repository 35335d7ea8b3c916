"""One variable's predictive distribution at a step ahead."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._backends import Backend
from ..._core import Floats, Indices, require, special, stored
from ..regression import Classifier, QuantileRegression
from .features import StepFeatures
from .variable import Variable


@stored("step_weights", "weights")
@dataclass(frozen=True, eq=False)
class StepWeights:
    """A linear model with weights at the steps 1, 2, 4, ..., interpolated in the step's log."""

    weights: Floats  # (knots, terms)

    def __call__(self, terms: Floats, steps: Indices) -> Floats:
        return np.asarray((self.weights @ terms * hat_basis(steps, len(self.weights))).sum(axis=0))

    def _check_record(self) -> None:
        require(self.weights.ndim == 2, len(self.weights))


def hat_basis(steps: Indices, knots: int) -> Floats:
    """(knots, rows)"""
    places = np.log2(steps).clip(max=knots - 1)
    return np.asarray((1 - np.abs(places - np.arange(knots)[:, None])).clip(0))


@stored(
    "predictive",
    "centre spread farthest regression share mixture classifier spread_reach least_chance reaches",
)
@dataclass(frozen=True, eq=False)
class Predictive:
    """A hurdle model: the variable's point mass, or else centre + spread * a residual."""

    centre: StepWeights  # on the base forecasts
    spread: StepWeights  # on the sizes of past errors
    farthest: float  # the last step that it was trained on
    regression: QuantileRegression | None  # of the residual; none if there is only the point mass
    share: float  # of the point mass
    mixture: StepWeights  # of that share and recent rates, for when no classifier shows a gain
    classifier: Classifier | None
    spread_reach: float  # in logs: how far the spread may be from the long run's
    least_chance: float  # within the bounds, below which the residual is clipped and not truncated
    reaches: Floats | None  # (terms,): how far from 0 the training's `departures` went

    def is_unlike_training(self, features: StepFeatures, growth: Floats) -> NDArray[np.bool_]:
        """For each row, whether its forecasts disagree as they never did, as after a level shift.

        Not while it is mostly at its point mass, which the base forecast knows nothing of.
        """
        if self.reaches is None:
            return np.zeros(len(growth), bool)
        is_far = (departures(features, growth) > self.reaches[:, None]).any(axis=0)
        is_resting = 2 * features.point_mass_rates.sum(axis=0) > len(features.point_mass_rates)
        return np.asarray(is_far & ~is_resting & (features.steps <= self.farthest))

    def locate(self, features: StepFeatures, growth: Floats) -> tuple[Floats, Floats]:
        """The centre and the spread. `growth` is the autoregression's spread, over one step's."""
        factor = self.spread(spread_terms(features), features.steps)
        factor = factor.clip(-self.spread_reach, self.spread_reach)
        centre = features.base + self.centre(features.terms, features.steps)
        return centre, np.exp(features.errors[0] + factor) * growth

    def inputs(self, features: StepFeatures, centre: Floats, spread: Floats) -> Floats:
        """x for the regression and the classifier. The known inputs come last."""
        terms = np.arcsinh(np.vstack([features.terms, features.base - centre, -centre]) / spread)
        step, recent = (
            np.log(np.minimum(features.steps, self.farthest)),
            np.arcsinh(features.recent),
        )
        return np.vstack(
            [step, terms, features.errors, recent, features.point_mass_rates, features.known]
        )

    def quantiles(
        self,
        backend: Backend,
        variable: Variable,
        features: StepFeatures,
        growth: Floats,
        highest: Floats,
        levels: Floats,
    ) -> Floats:
        """At levels (rows, size). `highest` is the history's highest value, in logs if it is."""
        if self.regression is None:
            return np.full(levels.shape, variable.point_mass)
        centre, spread = self.locate(features, growth)
        x, atom = self.inputs(features, centre, spread), variable.point_mass
        residuals = self.regression.given(backend, x)
        if features.doubt.any():  # in the residuals' units, if those were normal
            quartiles = residuals.quantile(np.tile(special.logit([0.25, 0.75]), (len(spread), 1)))
            spread = np.hypot(spread, 1.35 * features.doubt / np.diff(quartiles)[:, 0].clip(0.1))
        shift = (features.latest + features.unit * centre)[:, None]
        scale = (features.unit * spread)[:, None]

        def cdf(y: float) -> Floats:
            y = (math.log(y) if y > 0 else -math.inf) if variable.logged else y
            return residuals.cdf((y - shift) / scale)

        # It is truncated at the bounds, and short of a point mass that is one of them.
        half = 0.5 * variable.rounded
        low = cdf(variable.lower + (half if atom == variable.lower else -half))
        high = cdf(variable.upper - (half if atom == variable.upper else -half))
        low, high = np.where(high - low > self.least_chance, [low, high], [0 * low, 0 * low + 1])
        is_atom = np.zeros(levels.shape, bool)
        if atom is not None:
            chance = self.mixture(rate_terms(features, self.share), features.steps)[:, None]
            if self.classifier:
                chance[:, 0] = self.classifier.chances(backend, x)[1]
            below = (1 - chance) * ((cdf(atom) - low) / (high - low)).clip(0, 1)
            is_atom = (levels >= below) & (levels < below + chance)
            levels = np.where(levels < below, levels, levels - chance) / (1 - chance)
        logits = special.logit((low + (high - low) * levels).clip(1e-12, 1 - 1e-12))
        y = shift + scale * residuals.quantile(logits)
        return np.where(
            is_atom, atom or 0.0, variable.from_levels(y, np.fmax(highest[:, None], shift))
        )

    def suits(
        self, variable: Variable, example: StepFeatures, known_sizes: tuple[int, ...]
    ) -> bool:
        width = len(self.inputs(example, *self.locate(example, example.unit)))
        sizes = (0,) * (width - len(known_sizes)) + known_sizes
        return (
            all(part.encoding.sizes == sizes for part in (self.regression, self.classifier) if part)
            and self.mixture.weights.shape[1] == 1 + len(example.point_mass_rates)
            and (self.reaches is None or self.reaches.shape == example.terms.shape[:1])
            and (self.regression is not None or variable.point_mass is not None)
        )

    def _check_record(self) -> None:
        require(1 <= self.farthest < math.inf, 0 <= self.share <= 1, self.spread_reach > 0)
        require(not self.classifier or len(self.classifier.factors) == 2)


def departures(features: StepFeatures, growth: Floats) -> Floats:
    """(terms, rows): their sizes, in spreads."""
    return np.abs(features.terms) / (np.exp(features.errors[0]) * growth)


def rate_terms(features: StepFeatures, share: float) -> Floats:
    return np.vstack([np.full(len(features.steps), share), features.point_mass_rates])


def spread_terms(features: StepFeatures) -> Floats:
    return np.vstack([np.ones(len(features.steps)), features.errors[1:]])
