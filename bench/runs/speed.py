"""Value and gradient against jax.jit, PyTorch and torch.compile, and Adam against lax.scan.

Each case runs in its own process, pinned to as many cores as threads, since XLA sizes its pool by
the affinity. A peer is timed only once it has given flatrank's value and gradient.
"""

import importlib.util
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
from flatrank._backends.cpu import CpuBackend

from ..datasets.laws import mixture
from ..datasets.networks import CASES, make_objective, make_problem
from ..peers import autodiff as peers
from ..peers.autodiff import check_agreement
from ..report import print_header, print_row
from ..sizes import size
from ..timing import in_fresh_process, median_seconds

ADAM_STEPS, ADAM_RATE = 50, 1e-2
PEERS = ("jax.jit", "PyTorch", "torch.compile")


def builds_of(options):
    """With --against, another build too, such as an earlier commit's `src`, in the same process."""
    if not options.against:
        return {"flatrank": fr}
    source = options.against / "flatrank/__init__.py"
    spec = importlib.util.spec_from_file_location("other_build", source)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return {"flatrank": fr, "other build": module}


def at_next_theta(objective, thetas):
    return objective(next(thetas))


def compare_gradients(loss, case, dtype, threads, builds, with_peers):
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
    return race(calls, ours)


def race(calls, ours):
    """Seconds for each of our builds, and for each peer in its fastest layout."""
    finalists = {}
    heats = median_seconds(calls, rounds=2)
    for peer, layout in sorted(heats, key=heats.get):
        finalists.setdefault(peer, calls[peer, layout])
    return median_seconds(ours | finalists)


def run_pinned(compare, name, options):
    import jax
    import torch

    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)  # as flatrank and XLA do
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", options.dtype == "float64")
    setting = options.dtype, options.threads, builds_of(options), not options.no_peers
    return compare(CASES[name], *setting)


def report(compare, default_cases, options):
    ours = ["flatrank", *["other build"] * bool(options.against), "direct path"]
    titles = (f"{name}, ms" for name in (*ours, *PEERS))
    print_header("case", *titles, *(f"{name}'s speed-up" for name in ours))
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[: options.threads])
    for name in options.cases or default_cases[: size(None, 1)]:
        seconds = in_fresh_process(run_pinned, compare, name, options)
        best = min((seconds[peer] for peer in PEERS if peer in seconds), default=None)
        times = (f"{1e3 * seconds[own]:.3g}" if own in seconds else "" for own in (*ours, *PEERS))
        ratios = (f"{best / seconds[own]:.2f}" if best and own in seconds else "" for own in ours)
        print_row(name, *times, *ratios)
    os.sched_setaffinity(0, cores)


def report_steps(options):
    """A step of Adam on 128 rows, for each loss and ten hidden units in the data's units."""
    print_header("loss", "µs", "µs with each step called from Python")
    rng = np.random.default_rng(0)
    y, x = mixture(10_000, rng), rng.normal(size=(10_000, 3))
    names = ("RankMoments", "RankLoss", "BumpLoss", "EnergyScore", "PooledRankLoss")
    cases = {name: (getattr(fr, name)(), y, None) for name in names} | {
        "RankMoments with x": (fr.RankMoments(), y, x),
        "RankLoss + EnergyScore": (fr.RankLoss() + fr.EnergyScore(), y, None),
        "Sliced(RankLoss(), 8), two columns": (fr.Sliced(fr.RankLoss(), 8), x[:, :2], None),
    }
    for name, (loss, observed, inputs) in cases.items():
        widths = [observed.ndim + (0 if inputs is None else 3), 10, observed.ndim]
        net = fr.MLP(widths, dtype=options.dtype).scaled_to(observed, inputs)
        objective = fr.Objective(net, observed, loss, x=inputs, rng=0)
        run = partial(fr.minimize, objective, net.init(0), "adam", 1000, ADAM_RATE, 128)
        calls = {"compiled": run, "single": partial(without_compiled_steps, run)}
        times = (f"{1e3 * seconds:.0f}" for seconds in median_seconds(calls, 3).values())
        print_row(name, *times)


def without_compiled_steps(run):
    with mock.patch.object(CpuBackend, "descent", return_value=None):
        run()


def report_threads(options):
    """The mean time of a call of tiny, on a quiet machine and beside a busy process."""
    builds, (net, theta, noise, y) = builds_of(options), make_problem(CASES["tiny"], options.dtype)
    calls = {
        (name, threads): partial(
            repeat,
            make_objective(CASES["tiny"], "bump", net, y, noise, build, threads=threads),
            theta,
        )
        for name, build in builds.items()
        for threads in (1, 2)
    }
    print_header("machine", *(f"{name}: two threads' speed-up" for name in builds))
    for machine, command in {"quiet": "input()", "busy": "while True: pass"}.items():
        with subprocess.Popen([sys.executable, "-c", command], stdin=subprocess.PIPE) as other:
            try:
                seconds = median_seconds(calls, 15)
            finally:
                other.kill()
        print_row(machine, *(f"{seconds[name, 1] / seconds[name, 2]:.2f}" for name in builds))


def repeat(objective, theta):
    for _ in range(200):
        objective(theta)


def add_options(parser):
    parser.add_argument("--cases", nargs="+", choices=list(CASES))
    parser.add_argument("--loss", default="bump", choices=["bump", "rank"])
    parser.add_argument("--dtype", default="float32", choices=["float32", "float64"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--against", type=Path, help="the folder that holds another build")
    parser.add_argument("--no-peers", action="store_true")


SMALL = [name for name, case in CASES.items() if case.rows <= 128]
LARGE = [name for name in CASES if name not in SMALL]
PARTS = {
    "gradients": lambda options: report(partial(compare_gradients, options.loss), LARGE, options),
    "adam": partial(report, compare_adam, SMALL),
    "steps": report_steps,
    "threads": report_threads,
}
