"""`python -m flatrank`: train a network on the rank loss through SciPy, and report how it did."""

import argparse
import time

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, stats

import flatrank as fr

MEANS, DEVIATIONS = np.array([32_000.0, 61_000.0]), np.array([6_000.0, 12_000.0])
OBSERVATIONS = 10_000


def true_cdf(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return stats.norm.cdf(values[:, None], MEANS, DEVIATIONS).mean(axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m flatrank", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="for the data and the training")
    rng = np.random.default_rng(abs(parser.parse_args().seed))
    part = rng.integers(2, size=OBSERVATIONS)
    y = rng.normal(MEANS[part], DEVIATIONS[part])

    fr.show_config()
    print(f"\nLearning N(32000, 6000) + N(61000, 12000) from {OBSERVATIONS:,} observations")
    started = time.perf_counter()
    net = fr.MLP([1, 10, 1]).scaled_to(y)
    objective, theta = fr.Objective(net, y, rng=rng), net.init(rng)
    result = optimize.minimize(objective, theta, jac=True, method="L-BFGS-B")
    print(f"trained in {time.perf_counter() - started:.2f} s, by {result.nit} steps of L-BFGS-B")
    print(f"rank loss: {objective.value(theta):.4g} at the start, {result.fun:.4g} at the end")
    draws = fr.to_model(objective, result).sample(100_000, rng=rng)
    print(f"KS distance to the truth: {stats.kstest(draws, true_cdf).statistic:.4f}")
    print(f"(the observations' own:   {stats.kstest(y, true_cdf).statistic:.4f})")


if __name__ == "__main__":
    main()
