"""Fitting one column: its point masses are counted, and a generator learns the rest."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ..._core import Floats
from ..._transforms import (
    FARTHEST,
    Column,
    Values,
    Warp,
    fit_plain_column,
    survey_values,
    weighted_quantiles,
    whitening_of,
)
from ..arguments import FitArguments
from ..unconditional.fitting import train_generator
from .model import ColumnModel

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

MOST_POINTS = 2**20  # order statistics, which stand for any larger sample


def fit_one_column(arguments: FitArguments) -> tuple[ColumnModel, OptimizeResult]:
    from scipy.special import ndtri

    y, weights = arguments.y[0], arguments.weights
    if weights is not None:
        y, weights = y[weights > 0], weights[weights > 0]
    found = survey_values(y, weights, arguments.rounded[0])
    masses = np.append(found.weights[found.is_atom], found.weights[~found.is_atom].sum())
    if found.is_atom.all():  # the generator has no share, but `net` and `steps` keep their meaning
        column = Column(Warp(), -math.inf, math.inf, found.whole, found.rounded)
        rest = ndtri((np.arange(100) + 0.5) / 100)
    else:
        column, rest = fit_rest(found, arguments.bounds[0], arguments.rng)
    t = column.warp.forward(rest).clip(-FARTHEST, FARTHEST)[None]
    encoding = whitening_of(column, t)
    sampler, tails, result = train_generator(arguments, encoding, t)
    if found.is_atom.all():
        result.pop("warning", None)
    atoms, shares = found.values[found.is_atom], masses / masses.sum()
    parts = encoding, sampler, tails, result.history, atoms, shares
    return ColumnModel(arguments.layout, *parts), result


def fit_rest(
    found: Values, bounds: tuple[float, float], rng: np.random.Generator
) -> tuple[Column, Floats]:
    """A warp for the values that are no atoms, and an ascending sample of them.

    A least or greatest value that is an atom, such as a timeout, is a bound for the others.
    """
    lower, upper = np.where(found.is_atom[[0, -1]], found.values[[0, -1]], bounds).tolist()
    support = Column(Warp(), lower, upper, found.whole, found.rounded)
    return fit_plain_column(_sample_of(found), support, rng, hard_edges=True)


def _sample_of(found: Values) -> Floats:
    """The values that are no atoms, as an ascending sample of the size that they are worth."""
    values, weights = found.values[~found.is_atom], found.weights[~found.is_atom]
    size = int(np.clip(round(found.rows * weights.sum() / found.weights.sum()), 2, MOST_POINTS))
    sample = weighted_quantiles(values, weights, (np.arange(size) + 0.5) / size)
    if sample[0] == sample[-1]:  # one heavy value must not hide the others
        sample[[0, -1]] = values[[0, -1]]
    return sample
