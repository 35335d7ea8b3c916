"""What `minimize` needs to know of a network's objective, to fit it with no settings."""

from __future__ import annotations

import numpy as np

from .._core import Floats
from .._losses import Dataset
from .network import MLP, with_units
from .problem import Problem
from .quantile_start import quantile_start
from .units import centres_and_scales, units_of

NOISE_SAMPLE = 4096


class NetworkSearch:
    """It works on `point`, the parameters that the network would have on standardised data.

    theta is an affine function of that: the units are folded into the first and last layers.
    """

    def __init__(self, net: MLP, problem: Problem, data: Dataset, scale: float) -> None:
        self.net, self._noise = with_units(net, None), problem.distribution
        (y, x), units = data.sample[:2], problem.generator.units
        if units is not None:
            y_centres, y_scales, x_centres, x_scales = (np.array(own)[:, None] for own in units)
            y = (y - y_centres) / y_scales
            x = (x - x_centres) / x_scales if x is not None and len(x) == len(x_scales) else x
        y_centres, y_scales, self._centres, scales = map(np.array, units_of(y, x, "identity"))
        self.features, has_array = len(scales), problem.pool is not None
        has_array |= problem.rows.noise is not None
        if x is not None and (has_array or self._noise is not None):
            noise_centres, noise_scales = _noise_units(problem, net.widths[0] - len(x))
            self._centres = np.append(self._centres, noise_centres)
            scales = np.append(scales, noise_scales)
        output = net.activations[-1]
        if output in ("tanh", "sigmoid") or (output == "softplus" and y_scales.min() < 1):
            y_centres, y_scales = np.zeros(len(y)), np.ones(len(y))  # its input is not in y's units
        self._factors, self._offsets = np.ones(net.n_params), np.zeros(net.n_params)
        layers = net.unpack(self._factors)
        layers[0][0][: len(scales)] /= scales[:, None]
        for part in layers[-1]:
            part *= y_scales
        net.unpack(self._offsets)[-1][1][:] = y_centres

        is_curve = len(y) == 1 and len(net.widths) > 2 and output == "identity"
        self.follows_data = is_curve and not has_array and not problem.criterion.traits.is_custom
        self._y = (y[0] - y_centres[0]) / y_scales[0]
        self.problem, self.size, self._scale = problem, data.size, scale

    def theta(self, point: Floats) -> Floats:
        theta = self._factors * point + self._offsets
        if len(self._centres):
            weights, bias = self.net.unpack(theta)[0]
            bias -= self._centres @ weights[: len(self._centres)]
        return theta

    def value_and_grad(self, point: Floats, problem: Problem | None = None) -> tuple[float, Floats]:
        """Either may fail to be finite."""
        value, gradient = (problem or self.problem).on_host(self.theta(point), self._scale, True)
        if len(self._centres):
            weights, bias = self.net.unpack(gradient)[0]
            weights[: len(self._centres)] -= np.outer(self._centres, bias)
        return value, gradient * self._factors

    def start_at(self, theta: Floats) -> Floats:
        """theta itself, or if that is worse, theta read as if the data were standardised."""
        moved = theta.copy()
        weights, bias = self.net.unpack(moved)[0]
        bias += self._centres @ weights[: len(self._centres)]
        points = [(moved - self._offsets) / self._factors, theta]
        values = [self.value(point) for point in points]
        return points[0] if values[0] <= values[1] else points[1]

    def start_from_data(self) -> Floats:
        """Only where `follows_data`. It gives y's marginal distribution, whatever x is."""
        point = quantile_start(self.net, self._y, self.size, self._noise, self.features)
        if len(self._centres) > self.features:  # the noise is standardised too
            weights, bias = self.net.unpack(point)[0]
            bias += self._centres[self.features] * weights[self.features]
            weights[self.features] /= self.net.unpack(self._factors)[0][0][self.features]
        return point

    def random_start(self, attempt: int) -> Floats:
        """Its first units are steep and spread over the inputs' range, which finds more detail."""
        rng = np.random.default_rng(attempt)
        point = self.net.init(rng)
        weights, bias = self.net.unpack(point)[0]
        weights[:] = rng.normal(0, 2 / np.sqrt(len(weights)), weights.shape)
        bias[:] = rng.normal(0, 1.5, bias.shape)
        return point

    def value(self, point: Floats, problem: Problem | None = None) -> float:
        return (problem or self.problem).on_host(self.theta(point), self._scale, False)[0]


def _noise_units(problem: Problem, columns: int) -> tuple[tuple[float, ...], ...]:
    noise = problem.fresh_noise((columns, NOISE_SAMPLE), np.random.default_rng(0))
    units = centres_and_scales(problem.backend.to_host(noise).astype(np.float64))
    return problem.shards.from_first_rank(units)
