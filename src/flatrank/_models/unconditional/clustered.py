"""A start for several dimensions, in which one noise column chooses among the data's clusters."""

import math

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats
from ..._engine import MLP
from .steep import scatter_units

MAX_CLUSTERS = 64
CLUSTERED_ROWS = 2500
BRIDGE_SHARE = 0.004  # of the draws, left between clusters
FREE_UNITS = 24
GENTLE = 0.25  # a weight at which tanh is nearly linear over normal noise


def clustered_start(points: Floats, rng: np.random.Generator) -> tuple[MLP, Floats]:
    """A network that draws from a mixture of like normals, fitted to points (n, d).

    A generator is continuous, so it must cross the space between modes, and gradients are slow to
    make those crossings steep. Here they start steep: noise column 0 steps from one cluster to the
    next, and the other d columns give the spread. Training then shapes each cluster.
    """
    from scipy.special import ndtri

    dimensions = points.shape[1]
    shares, centres, covariance = find_blobs(points, rng)
    steps = len(shares) - 1
    width = 8 * math.ceil((steps + dimensions + max(FREE_UNITS, 2 * dimensions)) / 8)
    net = MLP([1 + dimensions, width, width, dimensions], dtype="float32")
    theta = net.init(rng)
    (first, first_bias), (second, _), (last, last_bias) = net.unpack(theta)

    placed = steps + dimensions
    thresholds = ndtri(shares.cumsum()[:-1])
    steepness = np.exp(-(thresholds**2) / 2) * steps / BRIDGE_SHARE
    first[:, :placed] = 0
    first[0, :steps], first_bias[:steps] = steepness, -steepness * thresholds
    first[1:, steps:placed] = GENTLE * np.eye(dimensions)
    scatter_units(first[:, placed:], first_bias[placed:], rng.uniform(0.5, 2, width - placed), rng)
    second[:, :placed] = np.eye(width, placed)

    moves = np.diff(centres, axis=0) / 2
    values, vectors = np.linalg.eigh(covariance)
    spread = np.tanh(np.tanh(GENTLE * ndtri(np.linspace(0.001, 0.999, 500)))).std()
    last[:] = 0
    last[:steps], last_bias[:] = moves / math.tanh(1), centres[0] + moves.sum(axis=0)
    last[steps:placed] = (vectors * np.sqrt(values.clip(0))) @ vectors.T / spread
    return net, theta


def find_blobs(points: Floats, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """Shares, centres and the common covariance, at the best cut of Ward's tree.

    Best is by the likelihood with each point in its own cluster alone, less BIC's penalty.
    Cutting up a single blob does not raise that.
    """
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.cluster.vq import vq

    sample = points[rng.permutation(len(points))[:CLUSTERED_ROWS]]
    n, dimensions = sample.shape
    most = min(MAX_CLUSTERS, n // (2 * dimensions + 10))
    if most < 2:
        return _summarise(points, np.zeros(len(points), int))
    tree = linkage(sample, "ward")

    def score(labels: NDArray[np.intp]) -> float:
        shares, _, covariance = _summarise(sample, labels)
        volume = np.linalg.slogdet(covariance + 1e-9 * np.eye(dimensions))[1]
        penalty = len(shares) * (dimensions + 1) * math.log(n)
        return float(n * (2 * shares @ np.log(shares) - volume) - penalty)

    labels = max((fcluster(tree, count, "maxclust") for count in range(1, most + 1)), key=score)
    return _summarise(points, vq(points, _summarise(sample, labels)[1])[0])


def _summarise(points: Floats, labels: NDArray[np.intp]) -> tuple[Floats, Floats, Floats]:
    _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    centres = np.array([np.bincount(labels, column) / counts for column in points.T]).T
    residuals = points - centres[labels]
    return counts / len(points), centres, residuals.T @ residuals / len(points)
