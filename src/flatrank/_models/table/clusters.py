"""A hidden first column that says which island a row is on.

A rising head puts a few draws between two branches. Given the island, there is only one.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..._core import Floats
from ..._data import Form
from ..._transforms import bulk_rows
from ..unconditional.clustered import find_blobs

MOST_COLUMNS = 8  # in more, distances tell too little
MAINLAND = 0.9  # with a share so large in one island, the others are its tails
DOUBT = 0.02  # the chance that an island's row belongs to another, at most, on average


def find_clusters(y: Floats, forms: Sequence[Form], rng: np.random.Generator) -> Floats | None:
    """Each row's, if the columns that vary smoothly fall into islands."""
    from scipy.spatial.distance import cdist
    from scipy.special import softmax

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
    shares, centres, covariance = find_blobs(points[bulk][:: 1 + len(points) // 50_000], rng)
    root = np.linalg.cholesky(np.linalg.inv(covariance + 1e-9 * np.eye(len(smooth))))
    chances = softmax(np.log(shares) - cdist(points @ root, centres @ root, "sqeuclidean") / 2, 1)
    chosen = chances.argmax(axis=1)
    doubts = np.bincount(chosen, 1 - chances.max(axis=1)) / np.bincount(chosen).clip(1)
    if shares.max() > MAINLAND or doubts.mean() > DOUBT:
        return None
    return np.asarray(chosen, np.float64)
