"""Time and working memory of one value and gradient as n grows, for a 1-10-1 network."""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context

import numpy as np

import flatrank as fr
from common import print_header, print_row, timed


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def measure(n, dtype, loss):
    y = np.random.default_rng(0).standard_normal(n)
    net, before = fr.MLP([1, 10, 1], dtype=dtype), peak_megabytes()
    (objective, building), times = timed(fr.Objective, net, y, loss, rng=0), []
    for _ in range(5):
        objective.resample()  # so that every size pays for its noise
        started = time.perf_counter()
        objective(net.init(0))
        times.append(time.perf_counter() - started)
    return building, np.median(times), peak_megabytes() - before


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    print_header("loss", "dtype", "n", "to build, ms", "a call, ms", "working memory, MB")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh_processes:
        for loss, dtype, n in product(
            (fr.RankMoments(), fr.RankLoss()), ("float32", "float64"), (10**5, 10**7)
        ):
            *seconds, memory = fresh_processes.submit(measure, n, dtype, loss).result()
            times = (f"{1e3 * own:.3g}" for own in seconds)
            print_row(type(loss).__name__, dtype, f"{n:,}", *times, round(memory))


if __name__ == "__main__":
    main()
