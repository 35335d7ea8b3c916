"""Starting weights for a generator without x."""

from __future__ import annotations

import math

import numpy as np

from ..._core import Floats, special
from ..._engine import MLP
from ..clusters import ward_clusters

BRIDGE_SHARE = 0.004  # of the draws, left between clusters
FREE_UNITS = 24
GENTLE = 0.25  # a weight at which tanh is nearly linear over normal noise
SQUASHING = ("tanh", "sigmoid")


def clustered_start(points: Floats, rng: np.random.Generator) -> tuple[MLP, Floats]:
    """A network that draws from a mixture of like normals, fitted to points (n, d).

    A generator is continuous, so it must cross the space between modes, and gradients are slow to
    make those crossings steep. Here they start steep: noise column 0 steps from one cluster to the
    next, and the other d columns give the spread. Training then shapes each cluster.
    """
    dimensions = points.shape[1]
    shares, centres, covariance = ward_clusters(points, rng)
    steps = len(shares) - 1
    width = 8 * math.ceil((steps + dimensions + max(FREE_UNITS, 2 * dimensions)) / 8)
    net = MLP([1 + dimensions, width, width, dimensions], dtype="float32")
    theta = net.init(rng)
    (first, first_bias), (second, _), (last, last_bias) = net.unpack(theta)

    placed = steps + dimensions
    thresholds = special.ndtri(shares.cumsum()[:-1])
    steepness = np.exp(-(thresholds**2) / 2) * steps / BRIDGE_SHARE
    first[:, :placed] = 0
    first[0, :steps], first_bias[:steps] = steepness, -steepness * thresholds
    first[1:, steps:placed] = GENTLE * np.eye(dimensions)
    scatter_units(first[:, placed:], first_bias[placed:], rng.uniform(0.5, 2, width - placed), rng)
    second[:, :placed] = np.eye(width, placed)

    moves = np.diff(centres, axis=0) / 2
    values, vectors = np.linalg.eigh(covariance)
    spread = np.tanh(np.tanh(GENTLE * special.ndtri(np.linspace(0.001, 0.999, 500)))).std()
    last[:] = 0
    last[:steps], last_bias[:] = moves / math.tanh(1), centres[0] + moves.sum(axis=0)
    last[steps:placed] = (vectors * np.sqrt(values.clip(0))) @ vectors.T / spread
    return net, theta


def scatter_units(
    weights: Floats, bias: Floats, steepness: Floats, rng: np.random.Generator
) -> None:
    """Point first-layer units in random directions, centred on a standard normal's quantiles."""
    directions = rng.standard_normal(weights.shape)
    weights[:] = steepness * directions / np.linalg.norm(directions, axis=0)
    bias[:] = steepness * special.ndtri((rng.permutation(len(bias)) + 0.5) / len(bias))


def steep_start(net: MLP, noise: Floats, rng: np.random.Generator) -> Floats:
    """Parameters that turn noise (rows, n_in) into outputs of about the data's unit spread.

    Steep first-layer units are ready to jump between modes; shallow ones take long to.
    """
    theta = net.init(rng)
    layers = net.unpack(theta)
    if len(layers) > 1:
        weights, bias = layers[0]
        highest = 8 if net.activations[0] in SQUASHING else 2
        steepness = highest * rng.uniform(0.15, 1, len(bias))
        scatter_units(weights, bias, steepness, rng)
        if net.widths[0] == 1 and len(layers) == 2:  # a rising function has no folds to undo
            layers[1][0][:] = np.abs(layers[1][0]) * np.sign(weights.T)
    if net.activations[-1] == "identity":
        low, middle, high = np.quantile(net(theta, noise), [0.16, 0.5, 0.84], axis=0)
        spread = np.where(high > low, (high - low) / 2, 1)
        weights, bias = layers[-1]
        weights /= spread
        bias[:] = -middle / spread
    return theta
