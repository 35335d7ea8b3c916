"""What `RankMoments` keeps of the data: its maps, the mean features, and their weights."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._backends import CPU, Moments, RankMap
from .._core import Array, Floats
from .batch import Batch
from .dataset import Dataset
from .features import FeatureSet, legendre_variances
from .rank_map import normal_scores, uniform_ranks

X_ORDERS = 3  # of each input's rank, with which the features are crossed
MOST_WHITENED = 512  # features
COARSE = 0.1  # a value with this share of the rows would mislead whitened moments
LEAST_VARIANCE = 0.02  # of a whitened direction, where a single feature's is 1


class Summary(NamedTuple):
    """Its arrays are on the backend, but for `root`."""

    moments: Moments
    root: Floats  # the weights' square roots, or the whitening matrix
    precision: Array | None = None  # root.T @ root, in place of the weights, if whitened
    chance_value: float = math.nan
    x_ranks: RankMap | None = None
    scores: RankMap | None = None  # y's normal scores, for the energy score


def summarise(data: Dataset, sliced: bool) -> Summary:
    backend, dtype, (y, x) = data.backend, data.rows.y.dtype, data.sample[:2]
    columns, inputs, cube_root = len(y), 0 if x is None else len(x), data.size ** (1 / 3)
    features = FeatureSet(columns, int(np.clip(round(0.8 * cube_root), 4, 12)))
    whitens = x is None and not sliced and _suits_whitening(features, data)
    if not whitens:
        orders, pairs = int(np.clip(round(3 * cube_root), 6, 48)), columns * (columns - 1) / 2
        crossed = int(np.clip(math.sqrt(256 / pairs), 2, min(orders, 12))) if pairs else 2
        features = FeatureSet(
            columns, orders, 2 if inputs else crossed, not sliced, X_ORDERS * inputs
        )
    knots, basis = min(2 * features.orders, 63), features.basis(backend)
    ranks = uniform_ranks(backend, y, knots, dtype)

    # Anderson and Darling's statistic weighs the orthonormal order j by 1 / (j (j + 1)).
    j, variances = np.arange(1.0, features.orders + 1), legendre_variances(features.orders)
    own = 1 / (j * (j + 1) * variances)
    weights = features.for_each(own, np.repeat(2 * own[:X_ORDERS], inputs)) / (
        columns if sliced else 1
    )

    def sums(rows: Batch) -> Array:
        return backend.legendre_sums(
            backend.smooth_ranks(rows.y, ranks)[0], basis, None, rows.weights
        )

    # With x, each chunk of draws is set against its own rows instead.
    target = np.zeros(len(features)) if inputs else data.mean(sums)[0]
    moments = Moments(ranks, basis, *(backend.asarray(a, "float64") for a in (target, weights)))
    summary = Summary(moments, np.sqrt(weights))
    if x is not None:
        x_ranks, scores = uniform_ranks(backend, x, 15, dtype), normal_scores(backend, y, 7, dtype)
        return summary._replace(x_ranks=x_ranks, scores=scores)
    variances = features.for_each(variances)
    if not whitens:
        return summary._replace(chance_value=float(weights @ variances))
    rows = features.of_rows(CPU.smooth_ranks(y, uniform_ranks(CPU, y, knots, "float64"))[0])
    spreads = np.sqrt(variances)
    rows = (rows - rows.mean(axis=1, keepdims=True)) / spreads[:, None]
    along, axes = np.linalg.eigh(rows @ rows.T / rows.shape[1])
    root = (axes / np.sqrt(along.clip(LEAST_VARIANCE))) @ axes.T / spreads
    precision = backend.asarray(root.T @ root, "float64")
    return summary._replace(root=root, precision=precision, chance_value=len(features))


def _suits_whitening(features: FeatureSet, data: Dataset) -> bool:
    """Whitening is efficient for a few parameters, given rows enough for the covariance.

    It stresses the fine detail in which a smooth generator differs from coarsely rounded data.
    """
    if data.n_params is None or not data.n_params < len(features) <= min(
        MOST_WHITENED, data.size / 5
    ):
        return False
    ordered = np.sort(data.sample.y)
    span = math.ceil(COARSE * ordered.shape[1])
    return not (ordered[:, span:] == ordered[:, :-span]).any()
