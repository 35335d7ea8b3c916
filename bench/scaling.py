"""Time and working memory of one value and gradient as n grows: 1-10-1 tanh, RankLoss, K = 10."""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

import flatrank as fr
from common import print_header, print_row


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def measure(n, dtype):
    y = np.random.default_rng(0).standard_normal(n)
    net, before = fr.MLP([1, 10, 1], dtype=dtype), peak_megabytes()
    objective, times = fr.Objective(net, y, rng=0), []
    for _ in range(5):
        objective.resample()  # so that every size pays for its noise
        started = time.perf_counter()
        objective(net.init(0))
        times.append(time.perf_counter() - started)
    return np.median(times), peak_megabytes() - before


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    print_header("dtype", "n", "seconds", "ns per observation", "working memory, MB")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh_processes:
        for dtype in ("float32", "float64"):
            for n in (10**5, 10**6, 3 * 10**6, 10**7):
                seconds, memory = fresh_processes.submit(measure, n, dtype).result()
                print_row(
                    dtype, f"{n:,}", f"{seconds:.3g}", round(1e9 * seconds / n), round(memory)
                )


if __name__ == "__main__":
    main()
