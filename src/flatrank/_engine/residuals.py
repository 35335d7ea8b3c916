"""A loss as a sum of squares, for least-squares methods."""

import math

import numpy as np

from .._core import Floats
from .problem import Problem


def residuals_at(problem: Problem, theta: Floats, scale: float) -> Floats:
    backend = problem.backend
    with backend.active():
        totals = problem.totals(backend.asarray(theta, problem.generator.dtype))
        totals = [backend.to_host(own) for own in totals]
    return _join(problem, totals, [np.empty((*own.shape, 0)) for own in totals], scale)[0]


def residuals_and_jacobian(problem: Problem, theta: Floats, scale: float) -> tuple[Floats, Floats]:
    backend = problem.backend
    with backend.active():
        both = problem.totals_and_slopes(backend.asarray(theta, problem.generator.dtype))
        totals, slopes = ([backend.to_host(own) for own in part] for part in both)
    return _join(problem, totals, slopes, scale)


def count_residuals(problem: Problem) -> int:
    """0 unless every term is a sum of squares."""
    counts = [term.residual_count(problem.draws) for term in problem.criterion.terms]
    return sum(counts) if all(counts) else 0


def _join(
    problem: Problem, totals: list[Floats], slopes: list[Floats], scale: float
) -> tuple[Floats, Floats]:
    criterion, residuals, rows = problem.criterion, [], []
    with np.errstate(all="ignore"):
        for term, factor, *own in zip(
            criterion.terms, criterion.factors, totals, slopes, strict=True
        ):
            values, jacobian = term.residuals(*own)
            residuals.append(math.sqrt(scale * factor) * values)
            rows.append(math.sqrt(scale * factor) * jacobian)
    return np.concatenate(residuals), np.vstack(rows)
