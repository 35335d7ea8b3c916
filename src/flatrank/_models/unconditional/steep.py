"""A start for any architecture."""

import numpy as np

from ..._core import Floats
from ..._engine import MLP

_SQUASHING = ("tanh", "sigmoid")


def scatter_units(
    weights: Floats, bias: Floats, steepness: Floats, rng: np.random.Generator
) -> None:
    """Point first-layer units in random directions, centred on a standard normal's quantiles."""
    from scipy.special import ndtri

    directions = rng.standard_normal(weights.shape)
    weights[:] = steepness * directions / np.linalg.norm(directions, axis=0)
    bias[:] = steepness * ndtri((rng.permutation(len(bias)) + 0.5) / len(bias))


def steep_start(net: MLP, noise: Floats, rng: np.random.Generator) -> Floats:
    """Parameters that turn noise (rows, n_in) into outputs of about the data's unit spread.

    Steep first-layer units are ready to open gaps between modes; shallow ones take long to.
    """
    theta = net.init(rng)
    layers = net.unpack(theta)
    if len(layers) > 1:
        weights, bias = layers[0]
        highest = 8 if net.activations[0] in _SQUASHING else 2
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
