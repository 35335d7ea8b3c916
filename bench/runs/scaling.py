"""Time and working memory of one value and gradient as n grows, for a 1-10-1 network."""

import time
from itertools import product

import numpy as np

import flatrank as fr

from ..report import print_header, print_row
from ..sizes import size
from ..timing import in_fresh_process, peak_megabytes, timed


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


def report(_options):
    print_header("loss", "dtype", "n", "to build, ms", "a call, ms", "working memory, MB")
    losses, rows = (fr.RankMoments(), fr.RankLoss()), size((10**5, 10**7), (1000,))
    for loss, dtype, n in product(losses, size(("float32", "float64"), ("float32",)), rows):
        *seconds, memory = in_fresh_process(measure, n, dtype, loss)
        times = (f"{1e3 * own:,.2f}" for own in seconds)
        print_row(type(loss).__name__, dtype, f"{n:,}", *times, round(memory))


PARTS = {"rows": report}
