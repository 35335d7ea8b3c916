"""BumpLoss's value and gradient against the hardware's floor, and what each option costs.

The floor is the time of the matrix products alone, at the best rate that NumPy's BLAS reaches on
one thread: two multiply-adds for each weight and draw, and a third beyond the first layer.
"""

from functools import partial
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from common import CASES, MORE_CASES, median_seconds, print_header, print_row, timed
from speed import make_objective, make_problem

VARIANTS = {
    "plain": ("bump", "float32", 1),
    "two threads": ("bump", "float32", 2),
    "float64": ("bump", "float64", 1),
    "rank": ("rank", "float32", 1),
}


def multiply_adds_per_second():
    matrix = np.ones((1536, 1536), "float32")
    with threadpool_limits(1, "blas"):
        return len(matrix) ** 3 / min(timed(np.matmul, matrix, matrix)[1] for _ in range(20))


def multiply_adds(case):
    first, *others = (n_in * n_out for n_in, n_out in pairwise(case.widths))
    return (2 * first + 3 * sum(others)) * case.rows * case.draws


def prepare(case, loss, dtype, threads):
    net, theta, noise, y = make_problem(case, dtype)
    return partial(make_objective(case, loss, net, y, noise, threads=threads), theta)


def main():
    rate = multiply_adds_per_second()
    print(f"BLAS reaches {2 * rate / 1e9:.0f} GFLOP/s in float32 on one thread")
    print_header("case", "the floor's share", "two threads' speed-up", "float64", "RankLoss")
    for name, case in (CASES | MORE_CASES).items():
        if case.widths[0] == 1 or case.features or case.rows <= 128:  # the floor does not apply
            continue
        calls = {key: prepare(case, *kind) for key, kind in VARIANTS.items()}
        times = median_seconds(calls, rounds=15, seconds=0.1)
        plain = times["plain"]
        ratios = (plain / times["two threads"], times["float64"] / plain, times["rank"] / plain)
        share = multiply_adds(case) / rate / plain
        print_row(name, f"{share:.0%}", *(f"{ratio:.2f}" for ratio in ratios))


if __name__ == "__main__":
    main()
