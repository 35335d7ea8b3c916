"""Where a conditional model's networks start."""

import numpy as np

from ..._core import Floats
from ..._engine import MLP
from ..._transforms import Features
from ..arguments import FitArguments
from .ensemble import Ensemble

MEMBERS = 5
WIDTH = 64
CLUMPED = 0.8  # of the variance, between two groups: a normal law has 0.64, a uniform one 0.75
STEPS, STEEPNESS = 5, 10


def first_members(
    arguments: FitArguments, features: Features, x: Floats, residuals: Floats
) -> Ensemble:
    """Members that give about standard normal residuals, whatever x is."""
    outputs = len(residuals)
    clumped = [index for index in range(outputs) if _falls_in_clumps(residuals[index])]
    rng, width = arguments.rng, max(WIDTH, 8 * outputs)
    net = arguments.net or MLP(
        [features.width + outputs, width, width, outputs], "silu", dtype="float32"
    )
    thetas = np.array([net.init(rng) for _ in range(min(MEMBERS, x.shape[1]))])
    for theta in thetas if arguments.net is None else ():
        (first, first_bias), (second, _), (last, _) = net.unpack(theta)
        first[features.width :] *= 0.3
        rows = x[:, rng.integers(x.shape[1], size=width)]  # each unit bends near some row
        first_bias[:] = -0.5 * (first[: len(x)] * rows).sum(axis=0)
        last *= 0.1
        # silu(z) - silu(-z) = z, so a pair of units in each layer passes a noise column through.
        pairs, both = 2 * outputs, np.kron(np.eye(outputs), [1, -1])
        first[:, :pairs], first_bias[:pairs], second[:, :pairs] = 0, 0, 0
        first[features.width : features.width + outputs, :pairs] = both
        second[:pairs, :pairs], last[:pairs] = both.T @ both, both.T
        _add_steps(net, theta, features.width, clumped)
    return Ensemble(net, thetas, arguments.noise)


def _falls_in_clumps(residuals: Floats) -> bool:
    """Whether the best split in two explains most of the variance, and is more than outliers."""
    ordered, n = np.sort(residuals - residuals.mean()), len(residuals)
    below = np.arange(1, n)
    between = np.cumsum(ordered)[:-1] ** 2 * n / (below * (n - below))
    usable = np.minimum(below, n - below) >= max(10, n // 50)
    return bool(usable.any() and between[usable].max() > CLUMPED * (ordered @ ordered))


def _add_steps(net: MLP, theta: Floats, features: int, columns: list[int]) -> None:
    """Makes pairs of units step at quantiles of those noise columns, as silu(s + 1) - silu(s - 1).

    A network is slow to learn a jump between branches from smooth units. Where there is none,
    steep units only let it overfit its spread.
    """
    from scipy.special import ndtri

    (first, bias), (second, _), _ = net.unpack(theta)
    unit = 2 * net.widths[-1]
    count = min(STEPS, len(bias) // (4 * max(1, len(columns))))
    for column in columns:
        for place in ndtri((np.arange(count) + 0.5) / count):
            pair = slice(unit, unit + 2)
            first[:, pair] = 0
            first[features + column, pair] = STEEPNESS
            bias[pair] = np.array([1, -1]) - STEEPNESS * place
            second[pair] = np.outer([0.5, -0.5], second[unit])
            unit += 2
