"""Small clean arguments, and small fitted models, for tests that visit every public entry."""

from functools import cache
from importlib import import_module

import numpy as np
import pytest

import flatrank as fr

NET = fr.MLP([2, 3, 1], dtype="float32")
THETA = NET.init(0)
# Only 0 and 1, which every dtype holds exactly.
Y = np.array([0.0, 1, 1, 0, 1, 0, 1])
PAIRS = np.array([[0.0, 1], [1, 1], [0, 0], [1, 0], [0, 1], [1, 1], [1, 0]])
BITS = np.arange(NET.n_params) % 2.0
SERIES, KNOWN = np.random.default_rng(0).integers(2, size=(2, 16)).astype(float)
UNTRAINED = {"rng": 0, "steps": 0}


def objective(y=Y, **options):
    return fr.Objective(NET, y, rng=0, **options)


def squares(out):
    with np.errstate(over="ignore"):
        return (out**2).sum(), 2 * out


def custom(inputs=PAIRS, **options):
    return fr.CustomObjective(NET, inputs, squares, **options)


def fit_series(series=SERIES, x=KNOWN, **options):
    return fr.fit_forecaster(series, len(Y), x=x, lags=2, **UNTRAINED | options)


@cache
def model():
    return fr.fit(np.sin(np.arange(30)), **UNTRAINED)


@cache
def conditional():
    return fr.fit(np.sin(np.arange(7)), PAIRS, **UNTRAINED)


@cache
def forecaster():
    return fit_series(np.sin(np.arange(16)))


def bridge(name):
    pytest.importorskip(name)
    return import_module(f"flatrank.{name}")


def regressor(**options):
    return bridge("sklearn").RankRegressor(**{"steps": 0, "random_state": 0} | options)


@cache
def fitted_regressor():
    return regressor().fit(PAIRS, np.sin(np.arange(7)))


@cache
def wrapped(name, obj):
    return bridge(name).wrap(obj)
