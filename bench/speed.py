"""Value and gradient against jax.jit, PyTorch and torch.compile, and Adam against lax.scan.

Each thread count runs in its own process, pinned to that many cores, since XLA sizes its pool by
the affinity. A peer is timed only once it has given flatrank's value and gradient.
"""

import argparse
import os
import subprocess
import sys

import numpy as np

import flatrank as fr
import peers
from common import CASES, MORE_CASES, median_seconds, mixture, print_header, print_row

ADAM_STEPS, ADAM_RATE = 50, 1e-2
ALL_CASES = CASES | MORE_CASES


def make_problem(case, dtype):
    """A start whose draws overlap the data, as they do for most of a run."""
    rng = np.random.default_rng(0)
    net = fr.MLP(case.widths, case.activation, dtype=dtype)
    noise = rng.standard_normal((case.rows, case.draws, case.widths[0])).astype(dtype)
    theta = net.init(rng).astype(dtype)
    theta[-1] -= 1.5 + net(theta, noise[:1000, 0]).mean()
    return net, theta, noise, mixture(case.rows, rng).astype(dtype)


def check_agreement(name, theirs, ours, dtype):
    tolerance = 2e-3 if dtype == "float32" else 1e-9
    for what, their, our in zip(("value", "gradient"), theirs, ours, strict=True):
        their = np.asarray(their.cpu() if hasattr(their, "cpu") else their)
        error = np.linalg.norm(their - our) / np.linalg.norm(our)
        if not error < tolerance:
            raise SystemExit(f"{name}: the {what} differs from flatrank's by {error:.1e}")


def make_objective(case, loss, net, y, noise, **options):
    # The peers get no jitter. Its cost is one addition for each draw, as it is frozen.
    chosen = fr.BumpLoss() if loss == "bump" else fr.RankLoss(case.temperature, jitter=False)
    objective = fr.Objective(net, y, chosen, noise=noise, **options)
    objective.scale = 1
    return objective


def compare_gradients(case, loss, dtype, threads):
    net, theta, noise, y = make_problem(case, dtype)
    objective = make_objective(case, loss, net, y, noise, threads=threads)
    calls = {}
    for layout in peers.LAYOUTS:
        problem = (case, loss, layout, theta, noise, y)
        calls["jax.jit", layout] = peers.jax_value_and_grad(*problem)
        calls["PyTorch", layout] = peers.torch_value_and_grad(*problem, compiled=False)
        calls["torch.compile", layout] = peers.torch_value_and_grad(*problem, compiled=True)
    for name, call in calls.items():
        check_agreement(name, call(), objective(theta), dtype)
    return race(calls, lambda: objective(theta))


def compare_adam(case, dtype, threads):
    net, theta, _, y = make_problem(case, dtype)
    objective = fr.Objective(net, y, fr.BumpLoss(), case.draws, rng=0, threads=threads)
    calls = {
        ("jax.jit", layout): peers.jax_adam(case, layout, theta, y, ADAM_STEPS, ADAM_RATE)
        for layout in peers.LAYOUTS
    }
    options = {"steps": ADAM_STEPS, "learning_rate": ADAM_RATE, "progress": False}
    return race(calls, lambda: fr.minimize(objective, theta, **options), rounds=3)


def race(calls, ours, rounds=7):
    """Seconds for flatrank, each peer in its fastest layout, and the best in the usual layout."""
    finalists = {}
    heats = median_seconds(calls, rounds=min(2, rounds // 2))
    for peer, layout in sorted(heats, key=heats.get):
        finalists.setdefault(peer, calls[peer, layout])
        if layout == "rows":
            finalists.setdefault("usual layout", calls[peer, layout])
    return median_seconds({"flatrank": ours, **finalists}, rounds)


def report(labels, seconds):
    ours = seconds.pop("flatrank")
    theirs = [seconds.get(peer) for peer in ("jax.jit", "PyTorch", "torch.compile")]
    cells = ["" if time is None else f"{1e3 * time:.3g}" for time in (ours, *theirs)]
    ratios = (min(seconds.values()) / ours, seconds["usual layout"] / ours)
    print_row(*labels, *cells, *(f"{ratio:.1f}" for ratio in ratios))


def run_pinned(arguments, threads):
    import jax
    import torch

    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # as flatrank and XLA do
    for job in arguments.jobs:
        kind, dtype = job.split("-")
        jax.config.update("jax_enable_x64", dtype == "float64")
        for name in arguments.cases:
            if kind == "adam":
                seconds = compare_adam(ALL_CASES[name], dtype, threads)
            else:
                seconds = compare_gradients(ALL_CASES[name], kind, dtype, threads)
            report((job, name, threads), seconds)


def main():
    jobs = ["bump-float32", "bump-float64", "rank-float32", "adam-float32"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", default=jobs, choices=[*jobs, "rank-float64"])
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=list(ALL_CASES))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--pinned", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.pinned:
        run_pinned(arguments, arguments.pinned)
        return
    fr.show_config()
    times = (f"{name}, ms" for name in ("flatrank", "jax.jit", "PyTorch", "torch.compile"))
    print_header("job", "case", "threads", *times, "speed-up", "in the usual layout")
    cores = sorted(os.sched_getaffinity(0))
    for threads in arguments.threads:
        os.sched_setaffinity(0, cores[:threads])
        command = [sys.executable, *sys.argv, "--pinned", str(threads)]
        subprocess.run(command, check=True, env={**os.environ, "JAX_PLATFORMS": "cpu"})


if __name__ == "__main__":
    main()
