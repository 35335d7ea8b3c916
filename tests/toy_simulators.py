"""Simulators for the tests, at the top level of a module so that workers can unpickle them."""

import numpy as np
from scipy import signal

import flatrank as fr

R = np.random.default_rng
BOX = {"mean": (-20, 20), "sd": (0.05, 10)}
TRUTH = {"mean": 3, "sd": 2}


def normal(p, size, rng):
    return rng.normal(p["mean"], p["sd"], size)


def counts(p, size, rng):
    return rng.poisson(rng.gamma(p["size"], p["mean"] / p["size"], size))


def line(p, x, rng):
    return rng.normal(p["base"] + p["slope"] * np.asarray(x), p["sd"])


def autoregression(p, size, rng):
    return signal.lfilter([1], [1, -p["memory"]], rng.normal(0, p["sd"], size + 100))[100:]


def fit_normal(simulate=normal, bounds=BOX, n=1000, **options):
    return fr.fit_simulator(simulate, normal(TRUTH, n, R(1)), bounds, rng=0, **options)


def assert_near(result, expected, errors=None, within=3.5):
    """The estimate is so many standard errors from what is expected, and those are right to 30%."""
    assert result.success, result
    for name, value in expected.items():
        assert abs(result.params[name] - value) < within * result.stderr[name], result
    for name, error in (errors or {}).items():
        assert 0.7 < result.stderr[name] / error < 1.3, result


def assert_like_normal_likelihood(result, y):
    errors = {"mean": y.std() / len(y) ** 0.5, "sd": y.std() / (2 * len(y)) ** 0.5}
    assert_near(result, {"mean": y.mean(), "sd": y.std()}, errors, within=1.2)
