"""Clocks and memory."""

import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from .sizes import size


def timed(function, *arguments, **keywords):
    started = time.perf_counter()
    return function(*arguments, **keywords), time.perf_counter() - started


def median_seconds(calls, rounds=7, seconds=0.15):
    """Each call's median time. They take turns, so a noisy spell slows all of them alike."""
    times = {name: [] for name in calls}
    for _ in range(size(rounds, 1)):
        for name, call in calls.items():
            time.sleep(0.03)  # lets the last library's threads stop spinning
            call()
            deadline = time.perf_counter() + size(seconds, 1e-3)
            while (started := time.perf_counter()) < deadline:
                call()
                times[name].append(time.perf_counter() - started)
    return {name: statistics.median(values) for name, values in times.items()}


def peak_megabytes():
    """Of this process, on Linux. `getrusage` would start from its parent's peak."""
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
