"""One column given x, by an ensemble of quantile regression neural networks (QRNNs)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from .._backends import CPU, LOGITS, QRNN, Backend
from .._core import MAX_WIDTH, Floats, Singles, checked_array, require, stored
from .._data import Layout
from .base import Distribution, Univariate, refuse_overflow
from .splines import QuantileSplines
from .transforms.column import TargetTransform
from .transforms.curve import Curve
from .transforms.inputs import InputEncoding
from .unseen import Unseen

LEAST_CHANCE = 1e-7  # of a class, by the networks


@stored("linear_model", "weights intercept saturates")
@dataclass(frozen=True, eq=False)
class LinearModel:
    weights: Floats  # for each column, and then for each of their indicators
    intercept: float
    saturates: bool  # whether it sees the columns as the networks do, so that outliers do no harm

    def __call__(self, encoding: InputEncoding, scaled: Floats, encoded: Singles) -> Floats:
        """(rows,), from x as `encoding` standardises and encodes it."""
        start = len(scaled)
        values = encoded[:, 0].T if self.saturates else scaled
        total = self.weights[:start] @ values + self.intercept
        for index in np.flatnonzero(encoding.indicators):
            knots, indicators = encoding.tables[index]
            by_place = np.append(np.zeros(knots), self.weights[start : start + indicators])
            total += by_place[encoded[:, 1, index].astype(np.intp)]
            start += indicators
        return total


@stored(
    "quantile_regression",
    "transform encoding linear centre spread shape thetas recalibration correction unseen scaling",
)
@dataclass(frozen=True, eq=False)
class QuantileRegression(Distribution):
    """A row's quantiles of t are linear(x) + centre + spread * the networks' mean quantiles.

    With no networks, `shape` stands for those. `QuantileSplines` describes the next two parts.
    """

    kind: ClassVar[str] = "conditional"
    transform: TargetTransform
    encoding: InputEncoding
    linear: LinearModel | None
    centre: float
    spread: float
    shape: Floats  # (len(LOGITS),)
    thetas: Singles  # (members, size)
    recalibration: Curve
    correction: Curve
    unseen: Unseen | None
    scaling: Curve | None  # from the first input to a factor on all but the linear model

    def given(self, backend: Backend, x: Floats) -> QuantileSplines:
        knots_of = partial(self.knots, backend)
        knots = self.unseen.quantiles(knots_of, x) if self.unseen else knots_of(x)
        return QuantileSplines(knots, self.transform, self.recalibration, self.correction)

    def knots(self, backend: Backend, x: Floats) -> Floats:
        """(len(LOGITS), rows), for inputs like those of training."""
        scaled = self.encoding.standardise(x)
        encoded = self.encoding.encode(x, scaled)
        knots = np.broadcast_to(self.shape[:, None], (len(LOGITS), x.shape[1]))
        if len(self.thetas):
            knots = _ensemble_mean(backend, QRNN(self.encoding.tables), self.thetas, encoded)
        line = 0 if self.linear is None else self.linear(self.encoding, scaled, encoded)
        factors = 1 if self.scaling is None else self.scaling.at(x[0])
        return factors * self.spread * knots + (line + factors * self.centre)

    @refuse_overflow
    def draw(self, backend: Backend, x: Floats, size: int, rng: np.random.Generator) -> Floats:
        return self.given(backend, x).quantile(rng.logistic(size=(x.shape[1], size)))[None]

    def marginals(self, x: Floats, *, for_mean: bool = False) -> Sequence[Univariate]:
        return [self.given(CPU, x)]

    def suits(self, layout: Layout, sizes: tuple[int, ...]) -> bool:
        return layout.dimensions == 1 and sizes == self.encoding.sizes

    def findings(self, layout: Layout) -> list[list[str]]:
        return [self.transform.column.phrases()]

    def example_x(self, rows: int, rng: np.random.Generator) -> Floats | None:
        return self.unseen.example_x(rows, rng) if self.unseen else None

    @property
    def values_per_row(self) -> int:
        return 4 * len(self.encoding.knots) + 100

    def _check_record(self) -> None:
        require((np.diff(checked_array(self.shape, len(LOGITS))) > 0).all())
        require(math.isfinite(self.centre), 0 < self.spread < math.inf)
        _check_parts(self, QRNN(self.encoding.tables))


@stored("classifier", "encoding thetas factors sharpness linear link unseen")
@dataclass(frozen=True, eq=False)
class Classifier:
    """A class's chance is in proportion to its factor times the networks' mean chance ** sharpness.

    Of two classes, the second's log-odds also gain link(a linear probability model).
    """

    encoding: InputEncoding
    thetas: Singles
    factors: Floats  # (classes,), which make each as common as in the data
    sharpness: float
    linear: LinearModel | None
    link: Curve
    unseen: Unseen | None

    def chances(self, backend: Backend, x: Floats) -> Floats:
        """(classes, rows)"""
        chances_of = partial(self._chances, backend)
        return self.unseen.chances(chances_of, x) if self.unseen else chances_of(x)

    @property
    def _network(self) -> QRNN:
        return QRNN(self.encoding.tables, len(self.factors))

    def _chances(self, backend: Backend, x: Floats) -> Floats:
        scaled = self.encoding.standardise(x)
        encoded = self.encoding.encode(x, scaled)
        chances = _ensemble_mean(backend, self._network, self.thetas, encoded).clip(LEAST_CHANCE)
        chances = chances**self.sharpness * self.factors[:, None]
        if self.linear is not None:
            score = self.link.at(self.linear(self.encoding, scaled, encoded))
            chances[-1] *= np.exp(score.clip(-30, 30))
        return normalised(chances)

    def _check_record(self) -> None:
        require(len(self.thetas), self.factors.ndim == 1, (self.factors > 0).all())
        require(0 < self.sharpness < 10, 1 < len(self.factors) <= MAX_WIDTH)
        _check_parts(self, self._network)


def normalised(chances: Floats) -> Floats:
    return chances / chances.sum(axis=0)


def _ensemble_mean(backend: Backend, network: QRNN, thetas: Singles, x: Singles) -> Floats:
    with backend.active():
        arrays = (backend.asarray(array, "float32") for array in (thetas, x))
        return np.asarray(backend.to_host(backend.qrnn_predict(network, *arrays)), float)


def _check_parts(model: QuantileRegression | Classifier, network: QRNN) -> None:
    terms = len(model.encoding.knots) + model.encoding.indicators.sum()
    require(model.thetas.shape == (len(model.thetas), network.size))
    require(model.linear is None or model.linear.weights.shape == (terms,))
    require(model.unseen is None or model.unseen.suits(model.encoding.sizes))
