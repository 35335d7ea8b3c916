"""A sum of rank losses as a sum of squares: r = sqrt(factor / slices) (share - 1 / bins)."""

import math

import numpy as np

from .._core import Floats
from .problem import Problem


def residuals_at(problem: Problem, theta: Floats, scale: float) -> Floats:
    backend = problem.backend
    with backend.active():
        totals = problem.totals(backend.asarray(theta, problem.generator.dtype))
        counts = [backend.to_host(own) for own in totals]
    return _residuals(problem, counts, scale)


def residuals_and_jacobian(problem: Problem, theta: Floats, scale: float) -> tuple[Floats, Floats]:
    backend, rows = problem.backend, []
    with backend.active():
        both = problem.counts_and_slopes(backend.asarray(theta, problem.generator.dtype))
        counts, slopes = ([backend.to_host(own) for own in part] for part in both)
    with np.errstate(all="ignore"):
        for own, d_own, factor in zip(counts, slopes, problem.criterion.factors, strict=True):
            per_count = _per_count(own)[..., None]
            d_shares = (
                d_own - own[..., None] * per_count * d_own.sum(1, keepdims=True)
            ) * per_count
            rows.append(math.sqrt(scale * factor / len(own)) * d_shares.reshape(own.size, -1))
    return _residuals(problem, counts, scale), np.vstack(rows)


def count_residuals(problem: Problem) -> int:
    return sum(term.histogram_size(problem.draws) for term in problem.criterion.terms)


def _residuals(problem: Problem, counts: list[Floats], scale: float) -> Floats:
    return np.concatenate(
        [
            math.sqrt(scale * factor / len(own))
            * (own * _per_count(own) - 1 / own.shape[1]).ravel()
            for own, factor in zip(counts, problem.criterion.factors, strict=True)
        ]
    )


def _per_count(counts: Floats) -> Floats:
    """As in `Backend.flatness`, a slice whose counts all underflowed has shares of 0."""
    total = counts.sum(axis=1, keepdims=True)
    return 1 / np.where(total < 1e-300, math.inf, total)
