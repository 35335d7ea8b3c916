"""`python -m flatrank`: learn a mixture of two normals, and report the time and the quality."""

import argparse
import time

import numpy as np
from numpy.typing import NDArray
from scipy import stats

import flatrank as fr

MEANS, DEVIATIONS = np.array([-1.0, -2.0]), np.array([0.5, 0.4])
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
    print(f"\nLearning N(-1, 0.5) + N(-2, 0.4) from {OBSERVATIONS:,} observations")
    started = time.perf_counter()
    model = fr.fit(y, rng=rng)
    print(f"trained in {time.perf_counter() - started:.2f} s")
    draws = model.sample(100_000, rng=rng)
    print(f"KS distance to the truth: {stats.kstest(draws, true_cdf).statistic:.4f}")
    print(f"(the observations' own:   {stats.kstest(y, true_cdf).statistic:.4f})")


if __name__ == "__main__":
    main()
