"""Cases, data and timing that the benchmarks share."""

import importlib.util
import statistics
import sys
import time
from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Case:
    widths: tuple
    activation: str
    rows: int
    draws: int
    features: int = 0  # the columns of x
    temperature: float = 0.1


CASES = {
    "tiny": Case((1, 10, 1), "tanh", 10_000, 10),
    "paper": Case((1, 7, 13, 7, 1), "elu", 1_000, 10),
    "mid": Case((1, 32, 32, 1), "tanh", 4_096, 16),
    "wide": Case((8, 64, 64, 64, 1), "relu", 4_096, 16),
}
MORE_CASES = {
    "given-x": Case((40, 64, 64, 1), "tanh", 4_096, 16, features=36),
    "mid-silu": Case((1, 24, 40, 1), "silu", 5_000, 13),
    "mid-softplus": Case((1, 20, 20, 20, 1), "softplus", 6_001, 10),
    "mid-relu": Case((1, 32, 32, 1), "relu", 4_096, 16),
    "softplus": Case((2, 19, 1), "softplus", 5_003, 13),
    "sigmoid": Case((5, 50, 17, 1), "sigmoid", 2_000, 5),
    "silu": Case((3, 23, 41, 1), "silu", 3_001, 7),
    "leaky": Case((4, 100, 100, 1), "leaky_relu", 1_500, 9),
    "256-wide": Case((8, 256, 256, 1), "relu", 512, 8),
    "1024-wide": Case((8, 1024, 1024, 1), "relu", 256, 8),
    "batch-small": Case((1, 10, 1), "tanh", 128, 10),
    "batch-64": Case((1, 64, 64, 1), "tanh", 128, 10),
    "batch-4-64": Case((4, 64, 64, 1), "tanh", 128, 10),
}


def mixture(n, rng):
    """Equal parts of N(-1, 0.5) and N(-2, 0.4)."""
    return np.where(rng.random(n) < 0.5, rng.normal(-1, 0.5, n), rng.normal(-2, 0.4, n))


def mixture_cdf(values):
    return (stats.norm.cdf(values, -1, 0.5) + stats.norm.cdf(values, -2, 0.4)) / 2


def read_csv(folder, name):
    return np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1, ndmin=2)


def split(table, seed):
    """80% of the rows to train, the rest to test."""
    order = np.random.default_rng(seed).permutation(len(table))
    return np.split(table[order], [int(0.8 * len(table))])


def best_mixture(y):
    """scikit-learn's Gaussian mixture of 1 to 10 parts with the lowest BIC."""
    from sklearn.mixture import GaussianMixture

    rows = y.reshape(len(y), -1)
    fits = (GaussianMixture(parts, random_state=0).fit(rows) for parts in range(1, 11))
    return min(fits, key=lambda fit: fit.bic(rows))


def sample_mixture(fitted, size):
    return np.random.default_rng(0).permutation(fitted.sample(size)[0])


def crps_and_coverage(draws, observed):
    """The mean fair CRPS of draws (n, K), and the share of rows in their central 90%."""
    count = draws.shape[1]
    spread = np.sort(draws) @ (2 * np.arange(count) - count + 1) / (count * (count - 1))
    low, high = np.quantile(draws, [0.05, 0.95], axis=1)
    crps = np.abs(draws - observed[:, None]).mean() - spread.mean()
    return crps, np.mean((low <= observed) & (observed <= high))


def load_build(folder):
    """Another build of flatrank, such as an earlier commit's `src`, to time in the same process."""
    spec = importlib.util.spec_from_file_location("other_build", folder / "flatrank/__init__.py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def timed(function, *arguments, **keywords):
    started = time.perf_counter()
    return function(*arguments, **keywords), time.perf_counter() - started


def median_seconds(calls, rounds=7, seconds=0.15):
    """Each call's median time. They take turns, so a noisy spell slows all of them alike."""
    times = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(0.03)  # lets the last library's threads stop spinning
            call()
            deadline = time.perf_counter() + seconds
            while (started := time.perf_counter()) < deadline:
                call()
                times[name].append(time.perf_counter() - started)
    return {name: statistics.median(values) for name, values in times.items()}


def print_row(*cells):
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def print_header(*cells):
    print_row(*cells)
    print_row(*["---"] * len(cells))
