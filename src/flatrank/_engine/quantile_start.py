"""Parameters with which a network of one output follows a sample's quantile function."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._core import Floats
from .network import MLP

POINTS = 256  # quantiles
STEEPNESS = (0.4, 0.8, 1.6, 3.2, 6.4, 13, 26)  # of the candidate units, for normal noise
LINEAR_AT = {"elu": 1, "leaky_relu": 1, "silu": 12, "softplus": 12}  # inputs; the others' is 0
CLOSE_ENOUGH = 0.2  # times 1 / sqrt(n), in probability; the sample's own error is about 0.4


def quantile_start(net: MLP, y: Floats, size: float, noise: Any, column: int) -> Floats:
    """For a network with no units and a hidden layer, and y of about unit spread.

    Input `column` is the noise, and those before it are x.

    Gradient descent seldom finds the steep or flat stretches that gaps and narrow peaks need. So
    first-layer units are picked from many candidates by forward selection, and the last layer is
    their weighted least-squares fit. Any layers between pass them on.
    """
    from scipy.special import ndtr, ndtri

    levels = (np.arange(POINTS) + 0.5) / POINTS
    ppf = ndtri if noise is None else noise.ppf
    z, quantiles = ppf(levels), np.sort(y)[(levels * len(y)).astype(int)]
    steps = np.diff(quantiles)
    # An error counts as the probability that it spans. A median spacing passes over the gaps.
    spacings = np.median(sliding_window_view(np.pad(steps, (3, 4), "reflect"), 8)[:, :7], axis=1)
    finest = steps[steps > 0].min() / 10 if steps.any() else 1.0
    spacings = np.append(spacings, spacings[-1])[:POINTS].clip(max(finest, 1e-12))
    weights, count = 1 / (POINTS * spacings), min(net.widths[1:-1])

    gaps = np.argsort(steps / np.minimum(spacings[1:], spacings[:-1]))[-count:]
    centres, widths = [(z[gaps] + z[gaps + 1]) / 2] * 2, [np.diff(z)[gaps] / k for k in (3, 12)]
    if column:  # the gradient in x would rest on the few draws that fall on so steep a step
        widths = [
            own.clip(np.ptp(z[[POINTS // 6, -POINTS // 6]]) / STEEPNESS[-1]) for own in widths
        ]
    for steepness in STEEPNESS:
        grid = np.linspace(-3.2, 3.2, int(np.clip(12 * steepness, 9, 64)))
        centres.append(ppf(ndtr(grid)))
        widths.append((ppf(ndtr(grid + 0.1)) - ppf(ndtr(grid - 0.1))) / (0.2 * steepness))
    slopes = 1 / np.concatenate(widths).clip(1e-6)
    slopes, biases = np.append(slopes, -slopes), np.tile(np.concatenate(centres), 2)
    biases = -slopes * biases
    first = MLP([1, len(slopes)], output_activation=net.activations[0])
    candidates = first(np.append(slopes, biases), z, backend="cpu")
    enough = POINTS * CLOSE_ENOUGH**2 / max(size, 1000)
    chosen = _forward_selection(
        candidates * weights[:, None], quantiles * weights, weights, count, enough
    )

    theta, count = net.init(0), len(chosen)
    layers, hidden = net.unpack(theta), candidates[:, chosen]
    layers[0][0][:, :count] = 0
    layers[0][0][column, :count], layers[0][1][:count] = slopes[chosen], biases[chosen]
    for (matrix, bias), activation in zip(layers[1:-1], net.activations[1:-1], strict=True):
        matrix[:, :count] = 0
        matrix[:count, :count] = gains = np.diag(0.3 / np.abs(hidden).max(axis=0))
        bias[:count] = LINEAR_AT.get(activation, 0)
        layer = MLP([count, count], output_activation=activation)
        hidden = layer(np.append(gains, bias[:count]), hidden, backend="cpu")
    design = np.column_stack([hidden, np.ones(POINTS)]) * weights[:, None]
    heights = np.linalg.lstsq(design, quantiles * weights, rcond=1e-13)[0]
    layers[-1][0][:] = 0
    layers[-1][0][:count, 0], layers[-1][1][0] = heights[:-1], heights[-1]
    return theta


def _forward_selection(
    columns: Floats, target: Floats, constant: Floats, most: int, enough: float
) -> list[int]:
    """Adds the column that lowers the squared error most, until that is `enough`."""
    least, chosen = 1e-9 * np.linalg.norm(columns, axis=0) + 1e-300, list[int]()
    newest = constant / math.sqrt(constant @ constant)
    for _ in range(most):
        columns, target = (
            columns - np.outer(newest, newest @ columns),
            target - newest * (newest @ target),
        )
        if chosen and target @ target < enough:
            break
        lengths = np.maximum(np.linalg.norm(columns, axis=0), least)
        chosen.append(int(np.argmax(np.abs(target @ columns) / lengths)))
        newest = columns[:, chosen[-1]] / lengths[chosen[-1]]
    return chosen
