"""Ridge regression, with its penalty chosen by leave-one-out error."""

from typing import NamedTuple

import numpy as np

from ..._core import Floats

PENALTIES = np.geomspace(1e-10, 1e2, 37)  # relative to the mean eigenvalue


class Ridge(NamedTuple):
    weights: Floats  # (inputs,)
    intercept: float
    residuals: Floats  # each row's, from the fit that leaves it out


def fit_ridge(x: Floats, y: Floats) -> Ridge:
    """x is (inputs, n) and y (n,). The intercept is not penalised."""
    means = x.mean(axis=1)
    centred, target = x - means[:, None], y - y.mean()
    values, vectors = np.linalg.eigh(centred @ centred.T)
    rotated = vectors.T @ centred
    inverses = 1 / (values.clip(0) + PENALTIES[:, None] * (values.sum() / max(1, len(values)) or 1))
    solutions = inverses * (rotated @ target)
    leverages = inverses @ rotated**2 + 1 / len(y)
    residuals = (target - solutions @ rotated) / np.maximum(1 - leverages, 1e-6)
    best = (residuals**2).sum(axis=1).argmin()
    weights = vectors @ solutions[best]
    return Ridge(weights, float(y.mean() - weights @ means), residuals[best].copy())
