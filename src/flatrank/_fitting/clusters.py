"""Gaussian clusters with one covariance, from Ward's hierarchical clustering."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .._core import Floats, Indices, special
from .._data import ColumnType
from .robust import bulk_rows

MAX_CLUSTERS = 64
CLUSTERED_ROWS = 2500
MOST_COLUMNS = 8  # in more, distances tell too little
DOMINANT = 0.9  # with a share so large in one cluster, the others are its tails
DOUBT = 0.02  # the chance that a cluster's row belongs to another, at most, on average


def find_clusters(
    y: Floats, forms: Sequence[ColumnType], rng: np.random.Generator
) -> Floats | None:
    """Each row's cluster, if a table's continuous columns fall into well separated ones.

    A quantile function puts a few draws between two modes. Given the cluster, there is only one.
    """
    from scipy.spatial.distance import cdist

    smooth = [
        row / np.abs(row).max()
        for row, form in zip(y, forms, strict=True)
        if form.kind != "label" and not np.isnan(row).any() and len(np.unique(row[:2000])) > 50
    ]
    if not 2 <= len(smooth) <= MOST_COLUMNS:
        return None
    points = np.array(smooth)
    bulk = bulk_rows(points)
    spreads = points[:, bulk].std(axis=1, keepdims=True)
    if not (spreads > 1e-100).all():
        return None
    points = ((points - points[:, bulk].mean(axis=1, keepdims=True)) / spreads).T
    shares, centres, covariance = ward_clusters(points[bulk][:: 1 + len(points) // 50_000], rng)
    root = np.linalg.cholesky(np.linalg.inv(covariance + 1e-9 * np.eye(len(smooth))))
    chances = special.softmax(
        np.log(shares) - cdist(points @ root, centres @ root, "sqeuclidean") / 2, 1
    )
    chosen = chances.argmax(axis=1)
    doubts = np.bincount(chosen, 1 - chances.max(axis=1)) / np.bincount(chosen).clip(1)
    if shares.max() > DOMINANT or doubts.mean() > DOUBT:
        return None
    return np.asarray(chosen, np.float64)


def ward_clusters(points: Floats, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """Shares, centres and the common covariance, at the best cut of Ward's tree.

    Best is by the likelihood with each point in its own cluster alone, less BIC's penalty.
    Cutting up a single Gaussian does not raise that.
    """
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.cluster.vq import vq

    sample = points[rng.permutation(len(points))[:CLUSTERED_ROWS]]
    n, dimensions = sample.shape
    most = min(MAX_CLUSTERS, n // (2 * dimensions + 10))
    if most < 2:
        return _summarise(points, np.zeros(len(points), int))
    tree = linkage(sample, "ward")

    def score(labels: Indices) -> float:
        shares, _, covariance = _summarise(sample, labels)
        volume = np.linalg.slogdet(covariance + 1e-9 * np.eye(dimensions))[1]
        penalty = len(shares) * (dimensions + 1) * math.log(n)
        return float(n * (2 * shares @ np.log(shares) - volume) - penalty)

    labels = max((fcluster(tree, count, "maxclust") for count in range(1, most + 1)), key=score)
    return _summarise(points, vq(points, _summarise(sample, labels)[1])[0])


def _summarise(points: Floats, labels: Indices) -> tuple[Floats, Floats, Floats]:
    _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    centres = np.array([np.bincount(labels, column) / counts for column in points.T]).T
    residuals = points - centres[labels]
    return counts / len(points), centres, residuals.T @ residuals / len(points)
