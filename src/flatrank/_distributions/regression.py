"""One column given x, by an ensemble of quantile regression neural networks (QRNNs)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .._backends import CPU, LOGITS, QRNN, Backend
from .._core import Floats, Singles, checked_array, require, stored
from .._data import Layout
from .base import Distribution, Univariate, refuse_overflow
from .splines import QuantileSplines
from .transforms.column import TargetTransform
from .transforms.curve import Curve
from .transforms.inputs import InputEncoding

LEAST_CHANCE = 1e-7  # below which a difference of float32 knots says nothing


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
    "transform encoding linear centre spread shape thetas recalibration correction",
)
@dataclass(frozen=True, eq=False)
class QuantileRegression(Distribution):
    """A row's quantiles of t are linear(x) + centre + spread * the networks' mean quantiles.

    With no networks, `shape` stands for those. The last two parts are `QuantileSplines`'s.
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

    def given(self, backend: Backend, x: Floats) -> QuantileSplines:
        scaled = self.encoding.standardise(x)
        encoded = self.encoding.encode(x, scaled)
        knots = np.broadcast_to(self.shape[:, None], (len(LOGITS), x.shape[1]))
        if len(self.thetas):
            knots = _mean_knots(backend, self.encoding, self.thetas, encoded)
        line = 0 if self.linear is None else self.linear(self.encoding, scaled, encoded)
        knots = self.spread * knots + (line + self.centre)
        return QuantileSplines(knots, self.transform, self.recalibration, self.correction)

    @refuse_overflow
    def draw(self, backend: Backend, x: Floats, size: int, rng: np.random.Generator) -> Floats:
        return self.given(backend, x).quantile(rng.logistic(size=(x.shape[1], size)))[None]

    def marginals(self, x: Floats, *, for_mean: bool = False) -> Sequence[Univariate]:
        return [self.given(CPU, x)]

    def suits(self, layout: Layout, sizes: tuple[int, ...]) -> bool:
        return layout.dimensions == 1 and sizes == self.encoding.sizes

    def findings(self, layout: Layout) -> list[list[str]]:
        return [self.transform.column.phrases()]

    def example_x(self, rows: int, rng: np.random.Generator) -> Floats:
        return self.encoding.example_x(rows, rng)

    @property
    def values_per_row(self) -> int:
        return 4 * len(self.encoding.knots) + 100

    def _check_record(self) -> None:
        terms = len(self.encoding.knots) + self.encoding.indicators.sum()
        require((np.diff(checked_array(self.shape, len(LOGITS))) > 0).all())
        require(math.isfinite(self.centre), 0 < self.spread < math.inf)
        require(self.linear is None or self.linear.weights.shape == (terms,))
        _check_thetas(self.thetas, self.encoding)


@stored("classifier", "encoding thetas factors")
@dataclass(frozen=True, eq=False)
class Classifier:
    """The networks' mean chances, times factors that make each class as common as in the data."""

    encoding: InputEncoding
    thetas: Singles
    factors: Floats  # (classes,)

    def chances(self, backend: Backend, x: Floats) -> Floats:
        """(classes, rows)"""
        encoded = self.encoding.encode(x, self.encoding.standardise(x))
        members = (
            _mean_knots(backend, self.encoding, theta[None], encoded) for theta in self.thetas
        )
        total = np.sum([class_chances(knots, len(self.factors)) for knots in members], axis=0)
        return normalised(total * self.factors[:, None])

    def _check_record(self) -> None:
        require(len(self.thetas), self.factors.ndim == 1, (self.factors > 0).all())
        _check_thetas(self.thetas, self.encoding)


def class_chances(knots: Floats, classes: int) -> Floats:
    """(classes, rows): the steps between a network's first knots are a softmax's terms."""
    return normalised(np.diff(knots[: classes + 1], axis=0).clip(1e-30)).clip(LEAST_CHANCE)


def normalised(chances: Floats) -> Floats:
    return chances / chances.sum(axis=0)


def _mean_knots(backend: Backend, encoding: InputEncoding, thetas: Singles, x: Singles) -> Floats:
    with backend.active():
        arrays = (backend.asarray(array, "float32") for array in (thetas, x))
        return np.asarray(
            backend.to_host(backend.qrnn_knots(QRNN(encoding.tables), *arrays)), float
        )


def _check_thetas(thetas: Singles, encoding: InputEncoding) -> None:
    require(thetas.shape == (len(thetas), QRNN(encoding.tables).size))
