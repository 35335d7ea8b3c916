"""What `minimize` needs to know of a network's objective, to fit it with no settings."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from .._core import Floats
from .._losses import Dataset
from .network import MLP, with_units
from .problem import Problem, derive_key
from .quantile_start import quantile_start
from .units import units_of

ROWS_FOR_A_PARAMETER = 50  # with fewer, a network given x may learn the rows by heart
HELD_OUT = 7  # one row in so many


class NetworkSearch:
    """It works on `point`, the parameters that the network would have on standardised data.

    theta is an affine function of that: the units are folded into the first and last layers.
    """

    def __init__(self, net: MLP, problem: Problem, data: Dataset, scale: float) -> None:
        self._net, self._noise, self._size = with_units(net, None), problem.distribution, data.size
        (y, x), units = data.sample[:2], problem.generator.units
        if units is not None:
            y_centres, y_scales, x_centres, x_scales = (np.array(own)[:, None] for own in units)
            y = (y - y_centres) / y_scales
            x = (x - x_centres) / x_scales if x is not None and len(x) == len(x_scales) else x
        y_centres, y_scales, self._x_centres, x_scales = map(np.array, units_of(y, x, "identity"))
        output = net.activations[-1]
        if output in ("tanh", "sigmoid") or (output == "softplus" and y_scales.min() < 1):
            y_centres, y_scales = np.zeros(len(y)), np.ones(len(y))  # its input is not in y's units
        self._factors, self._offsets = np.ones(net.n_params), np.zeros(net.n_params)
        layers = net.unpack(self._factors)
        layers[0][0][: len(x_scales)] /= x_scales[:, None]
        for part in layers[-1]:
            part *= y_scales
        net.unpack(self._offsets)[-1][1][:] = y_centres

        is_curve = len(y) == 1 and x is None and len(net.widths) > 2 and output == "identity"
        has_array = problem.pool is not None or problem.rows.noise is not None
        self.follows_data = is_curve and not has_array and not problem.criterion.traits.is_custom
        self._y = (y[0] - y_centres[0]) / y_scales[0]
        self.held_out: Callable[[Floats], float] | None = None
        if x is not None and data.size < ROWS_FOR_A_PARAMETER * net.n_params:
            problem, held = _split(problem)
            self.held_out = None if held is None else partial(self._value, held, scale)
        self._problem, self._scale = problem, scale

    def theta(self, point: Floats) -> Floats:
        theta = self._factors * point + self._offsets
        if len(self._x_centres):
            weights, bias = self._net.unpack(theta)[0]
            bias -= self._x_centres @ weights[: len(self._x_centres)]
        return theta

    def value_and_grad(self, point: Floats) -> tuple[float, Floats]:
        """Either may fail to be finite."""
        value, gradient = self._problem.on_host(self.theta(point), self._scale, True)
        if len(self._x_centres):
            weights, bias = self._net.unpack(gradient)[0]
            weights[: len(self._x_centres)] -= np.outer(self._x_centres, bias)
        return value, gradient * self._factors

    def start_at(self, theta: Floats) -> Floats:
        """theta itself, or if that is worse, theta read as if the data were standardised."""
        moved = theta.copy()
        weights, bias = self._net.unpack(moved)[0]
        bias += self._x_centres @ weights[: len(self._x_centres)]
        points = [(moved - self._offsets) / self._factors, theta]
        values = [self._value(self._problem, self._scale, point) for point in points]
        return points[0] if values[0] <= values[1] else points[1]

    def start_from_data(self) -> Floats:
        """Only where `follows_data`."""
        return quantile_start(self._net, self._y, self._size, self._noise)

    def random_start(self, attempt: int) -> Floats:
        """Its first units are steep and spread over the inputs' range, which finds more detail."""
        rng = np.random.default_rng(attempt)
        point = self._net.init(rng)
        weights, bias = self._net.unpack(point)[0]
        weights[:] = rng.normal(0, 2 / np.sqrt(len(weights)), weights.shape)
        bias[:] = rng.normal(0, 1.5, bias.shape)
        return point

    def with_noise_times(self, point: Floats, factor: float) -> Floats:
        widened = point.copy()
        self._net.unpack(widened)[0][0][len(self._x_centres) :] *= factor
        return widened

    def _value(self, problem: Problem, scale: float, point: Floats) -> float:
        return problem.on_host(self.theta(point), scale, False)[0]


def _split(problem: Problem) -> tuple[Problem, Problem | None]:
    """The rows to train on, and those held out if every rank has some."""
    backend, shards, weights = problem.backend, problem.shards, problem.rows.weights
    with backend.active():
        rows = np.arange(problem.n) if weights is None else np.flatnonzero(backend.to_host(weights))
        if shards.largest(-len(rows)) > -2 * HELD_OUT:
            return problem, None
        held, kept = np.split(np.random.default_rng(0).permutation(rows), [len(rows) // HELD_OUT])
        training, held_out = (
            replace(
                problem,
                rows=problem.rows.take(backend.asarray(np.sort(own), "int64")),
                key=derive_key(problem.key, index),
                shards=shards.holding(len(own)),
            )
            for index, own in enumerate((kept, held))
        )
    return training, held_out
