"""The networks and sizes whose value and gradient are timed."""

from dataclasses import dataclass

import numpy as np

import flatrank as fr

from .laws import mixture


@dataclass(frozen=True)
class Case:
    widths: tuple
    activation: str
    rows: int
    draws: int
    features: int = 0  # the columns of x
    temperature: float = 0.1


CASES = {
    "tiny": Case((1, 10, 1), "tanh", 10_000, 10),
    "paper": Case((1, 7, 13, 7, 1), "elu", 1_000, 10),
    "mid": Case((1, 32, 32, 1), "tanh", 4_096, 16),
    "wide": Case((8, 64, 64, 64, 1), "relu", 4_096, 16),
    "given-x": Case((40, 64, 64, 1), "tanh", 4_096, 16, features=36),
    "many-x": Case((72, 24, 24, 1), "tanh", 4_096, 8, features=70),
    "mid-silu": Case((1, 24, 40, 1), "silu", 5_000, 13),
    "mid-softplus": Case((1, 20, 20, 20, 1), "softplus", 6_001, 10),
    "mid-relu": Case((1, 32, 32, 1), "relu", 4_096, 16),
    "softplus": Case((2, 19, 1), "softplus", 5_003, 13),
    "sigmoid": Case((5, 50, 17, 1), "sigmoid", 2_000, 5),
    "silu": Case((3, 23, 41, 1), "silu", 3_001, 7),
    "leaky": Case((4, 100, 100, 1), "leaky_relu", 1_500, 9),
    "256-wide": Case((8, 256, 256, 1), "relu", 512, 8),
    "500-wide": Case((8, 500, 500, 1), "relu", 384, 8),
    "1024-wide": Case((8, 1024, 1024, 1), "relu", 256, 8),
    "batch-small": Case((1, 10, 1), "tanh", 128, 10),
    "batch-64": Case((1, 64, 64, 1), "tanh", 128, 10),
    "batch-4-64": Case((4, 64, 64, 1), "tanh", 128, 10),
}


def make_problem(case, dtype):
    """A start whose draws overlap the data, as they do for most of a run."""
    rng = np.random.default_rng(0)
    net = fr.MLP(case.widths, case.activation, dtype=dtype)
    noise = rng.standard_normal((case.rows, case.draws, case.widths[0])).astype(dtype)
    theta = net.init(rng).astype(dtype)
    theta[-1] -= 1.5 + net(theta, noise[:1000, 0]).mean()
    if case.features:
        noise = noise[:, 0, : case.features].copy(), noise[..., case.features :].copy()
    return net, theta, noise, mixture(case.rows, rng).astype(dtype)


def make_objective(case, loss, net, y, noise, build=fr, **options):
    # The peers get no jitter. Its cost is one addition for each draw, as it is frozen.
    chosen = build.BumpLoss() if loss == "bump" else build.RankLoss(case.temperature, jitter=False)
    own_net = build.MLP(case.widths, case.activation, dtype=net.dtype)
    x, noise = noise if isinstance(noise, tuple) else (None, noise)
    objective = build.Objective(own_net, y, chosen, case.draws, x, noise, **options)
    objective.scale = 1
    return objective
