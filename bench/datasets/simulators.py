"""Simulators with known parameters, wide bounds and, where there is one, a log-likelihood."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, signal, special, stats


@dataclass(frozen=True)
class Case:
    simulate: Callable
    parameters: dict  # name: (truth, low, high)
    log_likelihood: Callable | None = None  # of (params, y, x)
    inputs: int = 0
    series: bool = False

    @property
    def truth(self):
        return {name: truth for name, (truth, *_) in self.parameters.items()}

    @property
    def bounds(self):
        return {name: tuple(ends) for name, (_, *ends) in self.parameters.items()}

    def data(self, n, seed):
        rng = np.random.default_rng([seed, 2024])
        x = rng.normal(size=(n, self.inputs)) if self.inputs else None
        return self.simulate(self.truth, n if x is None else x, rng), x


def normal(p, size, rng):
    return rng.normal(p["mean"], p["sd"], size)


def student(p, size, rng):
    return p["loc"] + p["scale"] * rng.standard_t(p["df"], size)


def censored_weibull(p, size, rng):
    return np.minimum(p["scale"] * rng.weibull(p["shape"], size), 12)


def censored_weibull_likelihood(p, y, _):
    law = stats.weibull_min(p["shape"], scale=p["scale"])
    return np.where(y < 12, law.logpdf(y), law.logsf(y))


def gamma_poisson(p, size, rng):
    return rng.poisson(rng.gamma(p["size"], p["mean"] / p["size"], size))


def inflated_poisson(p, size, rng):
    return rng.poisson(p["rate"], size) * (rng.random(size) > p["zeros"])


def inflated_poisson_likelihood(p, y, _):
    return np.log(p["zeros"] * (y == 0) + (1 - p["zeros"]) * stats.poisson.pmf(y, p["rate"]))


def mixture_parts(p):
    """Shares by breaking a stick, and means that rise, so that no two labels can swap."""
    if "share2" not in p:
        return [p["share"], 1 - p["share"]], np.cumsum([p["mean"], p["gap"]]), [p["sd"], p["sd2"]]
    shares = np.array([p["share"], p["share2"], 1 - p["share2"]]) * [1, *[1 - p["share"]] * 2]
    return shares, np.cumsum([p["mean"], p["gap"], p["gap2"]]), [p["sd"], p["sd2"], p["sd3"]]


def mixture(p, size, rng):
    shares, means, sds = map(np.array, mixture_parts(p))
    part = np.searchsorted(shares.cumsum()[:-1], rng.random(size))
    return means[part] + sds[part] * rng.normal(size=size)


def mixture_likelihood(p, y, _):
    shares, means, sds = mixture_parts(p)
    return special.logsumexp(stats.norm.logpdf(y[:, None], means, sds), axis=1, b=shares)


def bivariate(p, size, rng):
    a, b = rng.normal(size=(2, size))
    b = p["rho"] * a + np.sqrt(1 - p["rho"] ** 2) * b
    return np.column_stack([p["mean"] + p["sd"] * a, p["mean2"] + p["sd2"] * b])


def bivariate_likelihood(p, y, _):
    centre, spread = p["mean2"] + p["rho"] * p["sd2"] * (y[:, 0] - p["mean"]) / p["sd"], p["sd2"]
    given = stats.norm.logpdf(y[:, 1], centre, spread * np.sqrt(1 - p["rho"] ** 2))
    return stats.norm.logpdf(y[:, 0], p["mean"], p["sd"]) + given


def line(p, x):
    return p["base"] + p["slope"] * x[:, 0] + p["slope2"] * x[:, 1]


def regression(p, x, rng):
    return rng.normal(line(p, x), p["sd"] * np.exp(p["widening"] * x[:, 0]))


def regression_likelihood(p, y, x):
    return stats.norm.logpdf(y, line(p, x), p["sd"] * np.exp(p["widening"] * x[:, 0]))


def poisson_regression(p, x, rng):
    return rng.poisson(np.exp(line(p, x)))


def arma(p, size, rng):
    shocks = rng.normal(0, p["sd"], size + 200)
    return signal.lfilter([1, p["ma"]], [1, -p["ar"]], shocks)[200:]


def arma_likelihood(p, y, _):
    """Exact, from the banded covariance of y[t] - ar y[t - 1]."""
    ar, ma, n = p["ar"], p["ma"], len(y)
    differenced = np.append(y[0], y[1:] - ar * y[:-1])
    band = np.array([np.full(n, 1 + ma**2), np.full(n, ma)])
    band[0, 0] = (1 + 2 * ar * ma + ma**2) / (1 - ar**2)
    root = linalg.cholesky_banded(band * p["sd"] ** 2, lower=True)
    solved = linalg.cho_solve_banded((root, True), differenced)
    return -np.log(root[0]) - differenced * solved / 2


def queue(p, size, rng):
    """An M/G/1 queue: a row is the times between its first five departures."""
    arrivals = rng.exponential(1 / p["rate"], (size, 5)).cumsum(axis=1)
    services, left = p["least"] + p["range"] * rng.random((size, 5)), np.zeros((size, 6))
    for turn in range(5):
        left[:, turn + 1] = np.maximum(left[:, turn], arrivals[:, turn]) + services[:, turn]
    return np.diff(left)


def epidemic(p, size, rng):
    """SIR in 200 people, 5 of them ill: a row is an outbreak's size, its peak, and that day."""
    healthy, ill = np.full(size, 195), np.full(size, 5)
    peak, peak_day = ill, np.zeros(size)
    for day in range(1, 31):
        caught = rng.binomial(healthy, -np.expm1(-p["contact"] * ill / 200))
        healthy, ill = healthy - caught, ill + caught - rng.binomial(ill, -np.expm1(-p["recovery"]))
        peak, peak_day = np.maximum(peak, ill), np.where(ill > peak, day, peak_day)
    return np.column_stack([200 - healthy, peak, peak_day])


def volatility(p, size, rng):
    shocks = rng.normal(0, p["spread"] * np.sqrt(1 - p["memory"] ** 2), size + 300)
    logs = signal.lfilter([1], [1, -p["memory"]], shocks)[300:]
    return p["scale"] * np.exp(logs / 2) * rng.normal(size=size)


TWO_PARTS = {
    "share": (0.3, 0.02, 0.98),
    "mean": (0, -10, 10),
    "gap": (3.5, 0, 15),
    "sd": (0.7, 0.1, 10),
    "sd2": (1.2, 0.1, 10),
}
LINE = {"base": (1, -5, 5), "slope": (0.5, -3, 3), "slope2": (-0.3, -3, 3)}
CASES = {
    "normal, in dollars": Case(
        normal,
        {"mean": (52_000, 0, 2e5), "sd": (9000, 100, 5e4)},
        lambda p, y, _: stats.norm.logpdf(y, p["mean"], p["sd"]),
    ),
    "Student's t": Case(
        student,
        {"loc": (1, -20, 20), "scale": (2, 0.1, 20), "df": (3, 0.5, 50)},
        lambda p, y, _: stats.t.logpdf(y, p["df"], p["loc"], p["scale"]),
    ),
    "censored Weibull": Case(
        censored_weibull,
        {"shape": (1.5, 0.2, 10), "scale": (10, 0.5, 100)},
        censored_weibull_likelihood,
    ),
    "gamma-Poisson counts": Case(
        gamma_poisson,
        {"mean": (4, 0.1, 30), "size": (2, 0.1, 20)},
        lambda p, y, _: stats.nbinom.logpmf(y, p["size"], p["size"] / (p["size"] + p["mean"])),
    ),
    "zero-inflated Poisson": Case(
        inflated_poisson,
        {"rate": (2.5, 0.1, 30), "zeros": (0.3, 0, 0.99)},
        inflated_poisson_likelihood,
    ),
    "two normals": Case(mixture, TWO_PARTS, mixture_likelihood),
    "three normals": Case(
        mixture,
        TWO_PARTS | {"share2": (0.6, 0.02, 0.98), "gap2": (5, 0, 15), "sd3": (1, 0.1, 10)},
        mixture_likelihood,
    ),
    "bivariate normal": Case(
        bivariate,
        {
            "mean": (40, 0, 100),
            "mean2": (5e4, 0, 2e5),
            "sd": (10, 1, 50),
            "sd2": (1e4, 500, 1e5),
            "rho": (0.6, -0.99, 0.99),
        },
        bivariate_likelihood,
    ),
    "regression with a changing spread": Case(
        regression,
        LINE | {"sd": (0.3, 0.02, 5), "widening": (0.4, -1, 1)},
        regression_likelihood,
        inputs=2,
    ),
    "Poisson regression": Case(
        poisson_regression,
        LINE,
        lambda p, y, x: stats.poisson.logpmf(y, np.exp(line(p, x))),
        inputs=2,
    ),
    "ARMA(1, 1)": Case(
        arma,
        {"ar": (0.7, -0.95, 0.95), "ma": (0.4, -0.9, 0.9), "sd": (2, 0.1, 20)},
        arma_likelihood,
        series=True,
    ),
    "M/G/1 queue": Case(queue, {"least": (1, 0, 10), "range": (4, 0, 10), "rate": (0.2, 0.01, 1)}),
    "SIR epidemic": Case(epidemic, {"contact": (0.6, 0.05, 3), "recovery": (0.25, 0.02, 2)}),
    "stochastic volatility": Case(
        volatility,
        {"scale": (0.01, 1e-3, 0.1), "memory": (0.9, 0, 0.99), "spread": (1, 0.05, 3)},
        series=True,
    ),
}
