"""Value and gradient against jax.jit, PyTorch and torch.compile, and Adam against lax.scan.

Each thread count runs in its own process, pinned to that many cores, since XLA sizes its pool by
the affinity. A peer is timed only once it has given flatrank's value and gradient.
"""

import argparse
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from unittest import mock

import numpy as np

import flatrank as fr
import peers
from common import CASES, MORE_CASES, load_build, median_seconds, mixture, print_header, print_row
from flatrank._backends.cpu import CpuBackend

ADAM_STEPS, ADAM_RATE = 50, 1e-2
ALL_CASES = CASES | MORE_CASES
PEERS = ("jax.jit", "PyTorch", "torch.compile")


def make_problem(case, dtype):
    """A start whose draws overlap the data, as they do for most of a run."""
    rng = np.random.default_rng(0)
    net = fr.MLP(case.widths, case.activation, dtype=dtype)
    noise = rng.standard_normal((case.rows, case.draws, case.widths[0])).astype(dtype)
    theta = net.init(rng).astype(dtype)
    theta[-1] -= 1.5 + net(theta, noise[:1000, 0]).mean()
    if case.features:
        noise = noise[:, 0, : case.features].copy(), noise[..., case.features :].copy()
    return net, theta, noise, mixture(case.rows, rng).astype(dtype)


def check_agreement(name, theirs, ours, dtype):
    tolerance = 2e-3 if dtype == "float32" else 1e-9
    for what, their, our in zip(("value", "gradient"), theirs, ours, strict=True):
        their = np.asarray(their.cpu() if hasattr(their, "cpu") else their)
        error = np.linalg.norm(their - our) / np.linalg.norm(our)
        if not error < tolerance:
            raise SystemExit(f"{name}: the {what} differs from flatrank's by {error:.1e}")


def make_objective(case, loss, net, y, noise, build=fr, **options):
    # The peers get no jitter. Its cost is one addition for each draw, as it is frozen.
    chosen = build.BumpLoss() if loss == "bump" else build.RankLoss(case.temperature, jitter=False)
    own_net = build.MLP(case.widths, case.activation, dtype=net.dtype)
    x, noise = noise if isinstance(noise, tuple) else (None, noise)
    objective = build.Objective(own_net, y, chosen, case.draws, x, noise, **options)
    objective.scale = 1
    return objective


def at_next_theta(objective, thetas):
    return objective(next(thetas))


def compare_gradients(case, loss, dtype, threads, builds, with_peers):
    net, theta, noise, y = make_problem(case, dtype)
    ours, calls = {}, {}
    nudges = 1e-3 * np.arange(3)[:, None] * np.sin(np.arange(len(theta)))
    for name, build in builds.items():
        objective = make_objective(case, loss, net, y, noise, build, threads=threads)
        ours[name] = partial(at_next_theta, objective, cycle(theta + nudges))
    for layout in peers.LAYOUTS if with_peers else ():
        problem = (case, loss, layout, theta, noise, y)
        calls["jax.jit", layout] = peers.jax_value_and_grad(*problem)
        calls["PyTorch", layout] = peers.torch_value_and_grad(*problem, compiled=False)
        calls["torch.compile", layout] = peers.torch_value_and_grad(*problem, compiled=True)
    expected = ours["flatrank"]()
    for name, call in calls.items():
        check_agreement(name, call(), expected, dtype)
    if case.widths[0] == 1:
        with mock.patch.object(CpuBackend, "tabulates", False):
            direct = make_objective(case, loss, net, y, noise, threads=threads)
            check_agreement("the direct path", direct(theta), expected, dtype)
        ours["direct path"] = partial(at_next_theta, direct, cycle(theta + nudges))
    return race(calls, ours)


def compare_adam(case, dtype, threads, builds, with_peers):
    """A small case's steps are on minibatches of its size, from a hundred times as many rows."""
    batch_size = case.rows if case.rows <= 128 else None
    net, theta, _, y = make_problem(
        replace(case, rows=100 * case.rows) if batch_size else case, dtype
    )
    steps = ADAM_STEPS * (6 if batch_size else 1)
    options, ours = {"steps": steps, "learning_rate": ADAM_RATE, "progress": False}, {}
    for name, build in builds.items():
        objective = make_objective(case, "bump", net, y, None, build, rng=0, threads=threads)
        ours[name] = partial(build.minimize, objective, theta, batch_size=batch_size, **options)
    calls = {
        ("jax.jit", layout): peers.jax_adam(case, layout, theta, y, steps, ADAM_RATE)
        for layout in (peers.LAYOUTS if with_peers else ())
    }
    return race(calls, ours, rounds=3)


def race(calls, ours, rounds=7):
    """Seconds for each of our builds, and for each peer in its fastest layout."""
    finalists = {}
    heats = median_seconds(calls, rounds=min(2, rounds // 2))
    for peer, layout in sorted(heats, key=heats.get):
        finalists.setdefault(peer, calls[peer, layout])
    return median_seconds(ours | finalists, rounds)


def report(labels, seconds, builds):
    best = min(seconds.get(peer, np.inf) for peer in PEERS)
    times = (f"{1e3 * seconds[name]:.3g}" if name in seconds else "" for name in (*builds, *PEERS))
    ratios = (
        f"{best / seconds[name]:.2f}" if best < np.inf and name in seconds else ""
        for name in builds
    )
    print_row(*labels, *times, *ratios)


def run_pinned(arguments, threads, builds):
    import jax
    import torch

    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # as flatrank and XLA do
    setting = (threads, builds, not arguments.no_peers)
    for job in arguments.jobs:
        kind, dtype = job.split("-")
        jax.config.update("jax_enable_x64", dtype == "float64")
        for name in arguments.cases:
            if kind == "adam":
                seconds = compare_adam(ALL_CASES[name], dtype, *setting)
            else:
                seconds = compare_gradients(ALL_CASES[name], kind, dtype, *setting)
            report((job, name, threads), seconds, [*builds, "direct path"])


def main():
    jobs = ["bump-float32", "bump-float64", "rank-float32", "adam-float32"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", default=jobs, choices=[*jobs, "rank-float64"])
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=list(ALL_CASES))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--against", type=Path, help="the folder that holds another build")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--pinned", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    builds = {"flatrank": fr}
    if arguments.against:
        builds["other build"] = load_build(arguments.against)
    if arguments.pinned:
        run_pinned(arguments, arguments.pinned, builds)
        return
    fr.show_config()
    ours = (*builds, "direct path")
    times = (f"{name}, ms" for name in (*ours, *PEERS))
    print_header("job", "case", "threads", *times, *(f"{name}'s speed-up" for name in ours))
    cores = sorted(os.sched_getaffinity(0))
    for threads in arguments.threads:
        os.sched_setaffinity(0, cores[:threads])
        command = [sys.executable, *sys.argv, "--pinned", str(threads)]
        subprocess.run(command, check=True, env={**os.environ, "JAX_PLATFORMS": "cpu"})


if __name__ == "__main__":
    main()
