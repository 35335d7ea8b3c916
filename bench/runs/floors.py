"""BumpLoss's value and gradient against the hardware's floor, and what each option costs.

The floor is the time of the matrix products alone, at the best rate that NumPy's BLAS reaches on
one thread: two multiply-adds for each weight and draw, and a third beyond the first layer. A
tabulated network can take less.
"""

from functools import partial
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from ..datasets.networks import CASES, make_objective, make_problem
from ..report import print_header, print_row
from ..sizes import each
from ..timing import median_seconds, timed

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
    shared = case.features * case.widths[1]  # x's part is worked out once a row
    return (
        2 * (first - shared) + 3 * sum(others)
    ) * case.rows * case.draws + 2 * shared * case.rows


def prepare(case, loss, dtype, threads):
    net, theta, noise, y = make_problem(case, dtype)
    return partial(make_objective(case, loss, net, y, noise, threads=threads), theta)


def report(_options):
    rate = multiply_adds_per_second()
    print_header("BLAS in float32 on one thread, GFLOP/s")
    print_row(f"{2 * rate / 1e9:.0f}")
    print_header("case", "the floor's share", "two threads' speed-up", "float64", "RankLoss")
    for name, case in each(CASES):
        calls = {key: prepare(case, *kind) for key, kind in VARIANTS.items()}
        times = median_seconds(calls, rounds=7, seconds=0.1)
        plain = times["plain"]
        ratios = (plain / times["two threads"], times["float64"] / plain, times["rank"] / plain)
        share = multiply_adds(case) / rate / plain
        print_row(name, f"{share:.0%}", *(f"{ratio:.2f}" for ratio in ratios))


PARTS = {"share": report}
