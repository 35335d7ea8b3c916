"""Data and helpers that several test files use."""

import os
import subprocess
import sys
import textwrap

import numpy as np
from scipy import stats

import flatrank as fr

EFFORT = int(os.environ.get("FLATRANK_FUZZ", "1"))  # multiplies the number of random cases
TOLERANCE = {"float32": 1e-4, "float64": 1e-10}


def mixture(n, seed=0):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(n) < 0.5, rng.normal(-1, 0.5, n), rng.normal(-2, 0.4, n))


def mixture_cdf(values):
    return (stats.norm.cdf(values, -1, 0.5) + stats.norm.cdf(values, -2, 0.4)) / 2


def mixture_distance(net, theta):
    noise = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    return stats.kstest(net(theta, noise)[:, 0], mixture_cdf).statistic


def small_problem(n=300, dtype="float64", **options):
    net = fr.MLP([1, 6, 1], dtype=dtype)
    return fr.Objective(net, mixture(n), rng=0, **options), net.init(0)


def random_theta(net, rng):
    """Unlike `init`, leaves no bias at 0."""
    return (net.init(rng) + 0.1 * rng.standard_normal(net.n_params)).astype(net.dtype)


def as_custom(net):
    """The network as a user would wrap it."""

    def function(theta, inputs):
        out, pullback = net.vjp(theta, inputs)
        return out, lambda d_out: pullback(d_out)[0]

    return fr.CustomGenerator(function, net.n_params, net.widths[0], net.widths[-1])


def lognormal(theta, z):
    out = np.exp(theta[0] + theta[1] * z)
    return out, lambda d_out: [(d_out * out).sum(), (d_out * out * z).sum()]


def mean_gap(samples, y):
    gap = samples.mean() - y.mean()
    return gap**2, 0 * samples + 2 * gap / samples.size


def assert_same_bits(found, expected):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


def run_python(code, timeout=120, **environment):
    """The output of code run in a new interpreter, with no OpenMP settings but those given."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        capture_output=True,
        text=True,
        timeout=timeout,
        env={**inherited, **environment},
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def saved_draws(model, expected):
    """What the JSON beside a saved file asks for. A frame's rows are told by their densities."""
    if not expected.get("frame"):
        options = {"x": expected["x"]} if "x" in expected else {}
        return model.sample(*expected["arguments"], rng=0, **options)
    frame = model.sample_frame(*expected["arguments"], rng=0)
    return np.clip(model.logpdf(frame), -1e9, 1e9)


def coverage_of(paths, truth):
    """The share inside the central 90% of the last axis."""
    low, high = np.quantile(paths, [0.05, 0.95], axis=-1)
    return np.mean((low <= truth) & (truth <= high))
