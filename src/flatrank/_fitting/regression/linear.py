"""A ridge regression, with its penalty chosen on the same folds that the networks hold out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._core import Floats, Indices, Singles
from ..._distributions.regression import LinearModel
from ..._distributions.transforms.inputs import InputEncoding
from ..ridge import PENALTIES, Ridge

MAX_TERMS = 400  # a wider design is first reduced to its leading directions


class LinearFit(NamedTuple):
    linear: LinearModel
    out_of_fold: Floats  # each row's prediction from the other folds
    error: float  # their mean absolute error


def fit_linear_models(
    encoding: InputEncoding,
    scaled: Floats,
    encoded: Singles,
    targets: Floats,
    weights: Floats,
    folds: Indices,
) -> list[LinearFit]:
    """One for each of targets (count, n), on plain or saturated inputs as does best out of fold."""
    indicators = [
        encoded[:, 1, index] == knots + np.arange(count)[:, None]
        for index, (knots, count) in enumerate(encoding.tables)
    ]
    fits = (
        _cross_validated(np.vstack([values, *indicators]), targets, weights, folds, saturates)
        for values, saturates in ((scaled, False), (encoding.saturate(scaled), True))
    )
    return [min(pair, key=lambda fit: fit.error) for pair in zip(*fits, strict=True)]


def _cross_validated(
    design: Floats, targets: Floats, weights: Floats, folds: Indices, saturates: bool
) -> list[LinearFit]:
    shares = weights / weights.sum()
    centre, means = design @ shares, targets @ shares
    design -= centre[:, None]
    basis = _leading_directions(design) if len(design) > MAX_TERMS else None
    both = np.vstack([design if basis is None else basis.T @ design, targets - means[:, None]])
    terms, parts = len(both) - len(targets), [np.flatnonzero(folds == f) for f in np.unique(folds)]
    products = [root @ root.T for root in (both[:, rows] * np.sqrt(shares[rows]) for rows in parts)]
    whole = np.sum(products, axis=0)
    penalties = PENALTIES * (np.trace(whole[:terms, :terms]) / terms or 1)

    def solve(moments: Floats) -> Floats:
        """(targets, penalties, terms)"""
        return Ridge(moments[:terms, :terms], penalties).solve(moments[terms:, :terms])

    errors, fold_fits = np.zeros((len(targets), len(penalties))), []
    for rows, product in zip(parts, products, strict=True):
        mass = max(1 - shares[rows].sum(), 1e-300)
        mean = -(both[:, rows] @ shares[rows]) / mass  # of the other folds
        slopes = solve(whole - product - mass * np.outer(mean, mean))
        centred = both[:, rows] - mean[:, None]
        misses = (slopes.reshape(-1, terms) @ centred[:terms]).reshape(*errors.shape, -1)
        misses -= centred[terms:, None]
        errors += np.abs(misses, out=misses) @ shares[rows]
        fold_fits.append((slopes, mean))
    fits = []
    for index, path in enumerate(solve(whole)):
        best, predicted = errors[index].argmin(), np.empty(len(shares))
        for rows, (slopes, mean) in zip(parts, fold_fits, strict=True):
            chosen = slopes[index, best]
            predicted[rows] = (
                chosen @ both[:terms, rows] - chosen @ mean[:terms] + mean[terms + index]
            )
        chosen = path[best] if basis is None else basis @ path[best]
        linear = LinearModel(chosen, float(means[index] - chosen @ centre), saturates)
        fits.append(LinearFit(linear, predicted + means[index], float(errors[index, best])))
    return fits


def _leading_directions(design: Floats) -> Floats:
    """(terms, MAX_TERMS), by a randomised range finder."""
    probes = np.random.default_rng(0).standard_normal((len(design), MAX_TERMS))
    return np.linalg.qr(design @ (design.T @ probes))[0]
