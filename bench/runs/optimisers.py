"""SciPy's optimisers, with default tolerances, on the two-normal mixture and a 1-10-1 network."""

import time

import numpy as np
from scipy import optimize, stats
from threadpoolctl import threadpool_limits

import flatrank as fr

from ..datasets.laws import mixture, mixture_cdf
from ..report import print_header, print_row
from ..sizes import size

FIRST_ORDER = ("L-BFGS-B", "BFGS", "SLSQP", "CG", "TNC")
SECOND_ORDER = ("Newton-CG", "trust-ncg", "trust-krylov", "trust-constr")


def run(method, objective, theta, seed):
    if method == "basinhopping":
        local = {"jac": True, "method": "L-BFGS-B", "options": {"maxiter": 50}}
        return optimize.basinhopping(objective, theta, 3, minimizer_kwargs=local, seed=seed)
    if method == "differential_evolution":
        options = {"maxiter": 20, "popsize": 3, "polish": False, "seed": seed}
        return optimize.differential_evolution(objective.value, [(-2, 2)] * len(theta), **options)
    hessp = objective.hessp if method in SECOND_ORDER else None
    options = {"maxfun" if method == "TNC" else "maxiter": 50 if hessp else 200}
    return optimize.minimize(
        objective, theta, jac=True, method=method, hessp=hessp, options=options
    )


def trial(method, seed):
    rng, net = np.random.default_rng(seed), fr.MLP([1, 10, 1])
    objective, theta = fr.Objective(net, mixture(10_000, rng), rng=rng), net.init(rng)
    started = time.perf_counter()
    result = run(method, objective, theta, seed)
    seconds = time.perf_counter() - started
    draws = net(result.x, rng.standard_normal(100_000))[:, 0]
    return stats.kstest(draws, mixture_cdf).statistic, result.fun / objective.value(theta), seconds


def report(_options):
    seeds = range(size(5, 1))
    print_header("method", "median KS", "worst KS", "worst final / first loss", "median seconds")
    for method in (*FIRST_ORDER, *SECOND_ORDER, "basinhopping", "differential_evolution"):
        with threadpool_limits(1, "blas"):
            distances, ratios, seconds = np.transpose([trial(method, seed) for seed in seeds])
        figures = (np.median(distances), distances.max(), ratios.max(), np.median(seconds))
        print_row(method, *(f"{figure:.2g}" for figure in figures))


PARTS = {"methods": report}
