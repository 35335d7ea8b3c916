"""Python threads, MPI ranks, the PyTorch bridge, and a custom loss against jax.jit."""

import json
import runpy
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import flatrank as fr

from ..datasets.laws import mixture
from ..datasets.networks import CASES
from ..peers import autodiff as peers
from ..report import print_header, print_row
from ..sizes import size
from ..timing import median_seconds


def report(what, against, calls, rounds=9):
    ours, *theirs = median_seconds(dict(enumerate(calls)), rounds).values()
    print_row(
        what, against, f"{1e3 * ours:.3g}", f"{1e3 * min(theirs):.3g}", f"{min(theirs) / ours:.2f}"
    )


def python_threads():
    for name in ("tiny", "mid"):
        case = CASES[name]
        net = fr.MLP(case.widths, case.activation, dtype="float32")
        y = mixture(case.rows, np.random.default_rng(0))
        objective, thetas = (
            fr.Objective(net, y, fr.RankLoss(), draws=case.draws, threads=1),
            [net.init(0)] * 20,
        )

        def work(_=None, objective=objective, thetas=thetas):
            return [objective(theta) for theta in thetas]

        with ThreadPoolExecutor(2) as pool:
            calls = [lambda: list(pool.map(work, range(2))), lambda: (work(), work())]
            report(f"40 calls from two Python threads, {name}", "one thread", calls)


def mpi_worker():
    from mpi4py import MPI

    comm, net = MPI.COMM_WORLD, fr.MLP([1, 10, 1])
    n = size(10**6, 1000)
    y, theta = mixture(n, np.random.default_rng(0)), net.init(0)
    sharded = fr.Objective(
        net, np.split(y, [n * 49 // 100])[comm.rank], fr.RankLoss(), rng=0, threads=1, comm=comm
    )
    whole, times = fr.Objective(net, y, fr.RankLoss(), rng=0, threads=1), []
    for _ in range(9):
        started = time.perf_counter()
        found = sharded(theta)[1]
        middle = time.perf_counter()
        expected = whole(theta)[1] if comm.rank == 0 else None
        times.append((middle - started, time.perf_counter() - middle))
        waiting = comm.Ibarrier()
        while not waiting.Test():  # a blocking wait would spin, and slow the other rank
            time.sleep(0.002)
    if comm.rank == 0:
        ours, alone = np.median(times, axis=0)
        error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
        against = f"one process, from which it differs by {error:.0e}"
        print(
            json.dumps([against, f"{1e3 * ours:.0f}", f"{1e3 * alone:.0f}", f"{alone / ours:.2f}"])
        )


def mpi_ranks():
    launcher = Path(sys.executable).with_name("mpiexec")
    command = ["-n", "2", sys.executable, "-m", __name__]
    cells = subprocess.check_output([launcher if launcher.exists() else "mpiexec", *command])
    print_row("two MPI ranks, n = 1 million", *json.loads(cells))


def torch_bridge():
    import torch

    from flatrank.torch import wrap

    torch.set_flush_denormal(True)
    samples, y = torch.randn(10_000, 10, requires_grad=True), 1.2 * torch.randn(10_000)
    bridged = wrap(fr.RankLoss(0.1, jitter=False))
    losses = [
        lambda: bridged(samples, y),
        lambda: peers.rank_loss(torch, torch.sigmoid, samples, y, 0.1, "rows"),
        lambda: peers.rank_loss(torch, torch.sigmoid, samples.T.contiguous(), y, 0.1, "columns"),
    ]
    calls = [lambda loss=loss: torch.autograd.grad(loss(), samples)[0] for loss in losses]
    for call in calls[1:]:
        assert (calls[0]() - call()).norm() < 1e-3 * call().norm()
    report("RankLoss through the bridge, 10,000 x 10", "PyTorch operations", calls)


def custom_loss(count):
    import jax

    example = runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/physics_loss.py"))
    rng, net = np.random.default_rng(0), example["NET"]
    inputs, owners, cosines, measured = example["make_experiments"](count, rng)
    theta = net.init(rng).astype("float32")
    objective = fr.CustomObjective(net, inputs, example["make_loss"](owners, cosines, measured))

    def in_jax(theta, hidden, rows_last):
        for index, (weights, bias) in enumerate(peers.unpack(theta, net.widths)):
            hidden = weights.T @ hidden + bias[:, None] if rows_last else hidden @ weights + bias
            hidden = jax.nn.relu(hidden) if index == 3 else jax.nn.leaky_relu(hidden)
        totals = (hidden.sum(0) if rows_last else hidden).reshape(count, -1).sum(1)
        return ((totals[owners] * cosines - measured) ** 2).mean()

    compiled, calls = jax.jit(jax.value_and_grad(in_jax), static_argnums=2), []
    for rows_last in (False, True):
        given = (*jax.device_put((theta, inputs.T if rows_last else inputs)), rows_last)
        calls.append(lambda given=given: jax.block_until_ready(compiled(*given)))
        gradient = objective(theta)[1]
        assert np.linalg.norm(calls[-1]()[1] - gradient) < 1e-3 * np.linalg.norm(gradient)
    report(
        f"the physics example, {count} experiments", "jax.jit", [lambda: objective(theta), *calls]
    )


def compare_all(_options):
    print_header("what", "against", "ms", "its ms", "speed-up")
    python_threads()
    mpi_ranks()
    torch_bridge()
    for count in size((3, 20, 200), (3,)):
        custom_loss(count)


PARTS = {"all": compare_all}

if __name__ == "__main__":
    mpi_worker()
