"""A ridge regression, with its penalty chosen on the same folds that the trunks hold out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, Record, checked_array, flag
from ..._transforms import Coding, level_off

PENALTIES = np.geomspace(1e-10, 1e2, 25)  # relative to the mean eigenvalue
MAX_TERMS = 400  # a wider design is first reduced to its leading directions


@dataclass(frozen=True, eq=False)
class Line:
    weights: Floats  # for each column, then each row of their tables that is no ramp
    intercept: float
    levels_off: bool  # whether it sees the columns as the trunk does, so that outliers do no harm

    def __call__(self, coding: Coding, scaled: Floats, encoded: NDArray[np.float32]) -> Floats:
        start = len(scaled)
        values = encoded[:, 0].T if self.levels_off else scaled
        total = self.weights[:start] @ values + self.intercept
        for index in np.flatnonzero(coding.alone):
            ramps, alone = coding.tables[index]
            own = np.append(np.zeros(ramps), self.weights[start : start + alone])
            total += own[encoded[:, 1, index].astype(np.intp)]
            start += alone
        return total

    @classmethod
    def from_record(cls, record: Record, coding: Coding) -> Line:
        weights = checked_array(record["weights"], len(coding.alone) + int(coding.alone.sum()))
        return cls(weights, float(record["intercept"]), flag("levels_off", record["levels_off"]))


class LineFit(NamedTuple):
    line: Line
    held_out: Floats  # each row's prediction from the other folds
    error: float  # their mean distance from the target


def fit_lines(
    coding: Coding,
    scaled: Floats,
    encoded: NDArray[np.float32],
    targets: Floats,
    weights: Floats,
    folds: NDArray[np.intp],
) -> list[LineFit]:
    """A ridge regression for each of targets (count, n), as does best on held-out rows."""
    indicators = [
        encoded[:, 1, index] == coding.tables[index, 0] + np.arange(coding.alone[index])[:, None]
        for index in np.flatnonzero(coding.alone)
    ]
    fits = []
    for levels_off in (False, True):
        design = np.vstack([level_off(scaled) if levels_off else scaled, *indicators])
        fits.append(
            [
                LineFit(Line(slopes, intercept, levels_off), held_out, error)
                for slopes, intercept, held_out, error in _ridge(design, targets, weights, folds)
            ]
        )
    return [min(pair, key=lambda fit: fit.error) for pair in zip(*fits, strict=True)]


def _ridge(
    design: Floats, targets: Floats, weights: Floats, folds: NDArray[np.intp]
) -> list[tuple[Floats, float, Floats, float]]:
    shares = weights / weights.sum()
    centre, means = design @ shares, targets @ shares
    design -= centre[:, None]
    basis = _leading_directions(design) if len(design) > MAX_TERMS else None
    both = np.vstack([design if basis is None else basis.T @ design, targets - means[:, None]])
    terms, parts = len(both) - len(targets), [np.flatnonzero(folds == f) for f in np.unique(folds)]
    roots = (both[:, rows] * np.sqrt(shares[rows]) for rows in parts)
    squares = [root @ root.T for root in roots]
    whole = np.sum(squares, axis=0)
    penalties = PENALTIES * (np.trace(whole[:terms, :terms]) / terms or 1)

    def solve(moments: Floats) -> Floats:
        """(targets, penalties, terms)"""
        values, vectors = np.linalg.eigh(moments[:terms, :terms])
        inverses = 1 / (values.clip(0) + penalties[:, None])
        return ((moments[terms:, :terms] @ vectors)[:, None] * inverses) @ vectors.T

    errors, fold_fits = np.zeros((len(targets), len(penalties))), []
    for rows, own in zip(parts, squares, strict=True):
        mass = max(1 - shares[rows].sum(), 1e-300)
        mean = -(both[:, rows] @ shares[rows]) / mass  # of the other folds
        slopes = solve(whole - own - mass * np.outer(mean, mean))
        centred = both[:, rows] - mean[:, None]
        misses = (slopes.reshape(-1, terms) @ centred[:terms]).reshape(*errors.shape, -1)
        misses -= centred[terms:, None]
        errors += np.abs(misses, out=misses) @ shares[rows]
        fold_fits.append((slopes, mean))
    results = []
    for index, final in enumerate(solve(whole)):
        best, held_out = errors[index].argmin(), np.empty(len(shares))
        for rows, (slopes, mean) in zip(parts, fold_fits, strict=True):
            own = slopes[index, best]
            held_out[rows] = own @ both[:terms, rows] - own @ mean[:terms] + mean[terms + index]
        own = final[best] if basis is None else basis @ final[best]
        intercept = float(means[index] - own @ centre)
        results.append((own, intercept, held_out + means[index], float(errors[index, best])))
    return results


def _leading_directions(design: Floats) -> Floats:
    """(terms, MAX_TERMS), by a randomised range finder."""
    probes = np.random.default_rng(0).standard_normal((len(design), MAX_TERMS))
    return np.linalg.qr(design @ (design.T @ probes))[0]
