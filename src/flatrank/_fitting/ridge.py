"""Ridge regression for many penalties at once. Its callers differ in how they choose one."""

from __future__ import annotations

import numpy as np

from .._core import Floats

PENALTIES = np.geomspace(1e-10, 1e2, 25)  # relative to the Gram matrix's mean eigenvalue


class Ridge:
    """From one eigendecomposition of the Gram matrix, design @ design.T."""

    def __init__(self, gram: Floats, penalties: Floats) -> None:
        values, self._vectors = np.linalg.eigh(gram)
        self._inverses = 1 / (values.clip(0) + penalties[:, None])

    def solve(self, moments: Floats) -> Floats:
        """Weights (..., penalties, terms), for moments (..., terms), which are design @ target."""
        return ((moments @ self._vectors)[..., None, :] * self._inverses) @ self._vectors.T

    def leave_one_out(self, design: Floats, target: Floats) -> Floats:
        """(penalties, rows): each row's residual under the fit to all the others."""
        rotated = self._vectors.T @ design
        residuals = target - (self._inverses * (rotated @ target)) @ rotated
        return residuals / np.maximum(1 - self._inverses @ rotated**2, 1e-6)


def solve_ridge(gram: Floats, moments: Floats, penalty: float | Floats) -> Floats:
    """The weights for one penalty, which may differ by term."""
    return np.asarray(np.linalg.solve(gram + penalty * np.eye(len(gram)), moments), np.float64)
