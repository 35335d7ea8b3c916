"""Forward selection in a robust linear regression."""

from __future__ import annotations

import numpy as np

from ..._core import Floats, Indices
from ..ridge import solve_ridge

HUBER = 3.0  # standard deviations, beyond which a residual counts by its size
MOST_TERMS = 80


def robust_size(residuals: Floats) -> float:
    """A standard deviation of those that are not 0, which a few large ones do not move."""
    sizes = np.abs(residuals[residuals != 0])
    if not len(sizes):
        return 0.0
    return float(np.sqrt(np.mean(np.minimum(sizes, 2 * np.quantile(sizes, 0.9)) ** 2)))


def select_terms(
    design: Floats, target: Floats, costs: Floats, residuals: Floats | None
) -> tuple[Indices, Floats]:
    """The columns of design (rows, terms) whose squared t passes their cost, and their weights.

    `residuals`, if there are any yet, say which rows are outliers.
    """
    sizes = np.sqrt((design**2).sum(axis=0))
    design = design / np.where(sizes > 0, sizes, np.inf)
    shares = np.ones(len(target)) if residuals is None else _huber(residuals)
    both = np.column_stack([design, target]) * np.sqrt(shares)[:, None]
    chosen = _forward(both.T @ both, costs, len(target))
    design, weights = design[:, chosen], np.zeros(len(chosen))
    for _ in range(10 * bool(len(chosen))):
        gram = design.T * shares @ design
        weights = solve_ridge(gram, design.T @ (shares * target), 1e-12)
        shares = _huber(target - design @ weights)
    if len(chosen):  # James and Stein's shrinkage
        noise = (
            robust_size(target - design @ weights) ** 2 * len(target) / (len(target) - len(chosen))
        )
        errors = noise * np.diag(np.linalg.inv(design.T @ design + 1e-12 * np.eye(len(chosen))))
        weights = solve_ridge(
            gram, gram @ weights, noise / np.maximum(weights**2 - errors, errors + 1e-300)
        )
    return chosen, weights / sizes[chosen]


def _huber(residuals: Floats) -> Floats:
    return 1 / np.maximum(np.abs(residuals) / (HUBER * robust_size(residuals) + 1e-300), 1)


def _forward(gram: Floats, costs: Floats, rows: int) -> Indices:
    """By the sweep operator on the Gram matrix of the terms and, last, the target.

    A term that later ones have made needless is dropped again.
    """
    least, is_in = 1e-12 * gram[-1, -1], np.zeros(len(costs), bool)
    for _ in range(3 * MOST_TERMS):
        pivots, freedom = np.abs(np.diag(gram)[:-1]), rows - is_in.sum()
        changes = gram[-1, :-1] ** 2 / np.where(pivots > 1e-8, pivots, np.inf)
        left = np.maximum(gram[-1, -1] - changes * ~is_in, least) + 1e-300
        # Twice the log-likelihood ratio, which for many rows is the squared t.
        margins = (freedom - 2) * np.log1p(changes / left) - costs
        if (margins[is_in] < -1).any():
            j = np.where(is_in, margins, np.inf).argmin()
        elif (margins[~is_in] > 0).any() and is_in.sum() < min(MOST_TERMS, rows / 3):
            j = np.where(is_in, -np.inf, margins).argmax()
        else:
            break
        column, pivot = gram[:, j].copy(), gram[j, j]
        gram = gram - np.outer(column, column) / pivot
        gram[j] = gram[:, j] = column / abs(pivot)
        gram[j, j], is_in[j] = -1 / pivot, not is_in[j]
    return np.flatnonzero(is_in)
