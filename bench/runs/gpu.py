"""On a GPU: flatrank against jax.jit, PyTorch and torch.compile, in float32.

Each library runs alone in a process of its own, so that it has all the GPU's memory, and a peer
counts in its fastest layout. A peer must give flatrank's results at full precision, and is then
timed with its matrix products in TF32. The peers keep theta and their results on the device;
flatrank's time includes theta's trip from the host and the gradient's back.

--device cpu rehearses all of this without a GPU.
"""

import itertools
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np

import flatrank as fr
from flatrank._backends import select_backend

from ..datasets.networks import CASES, make_objective, make_problem
from ..peers import autodiff as peers
from ..peers.autodiff import check_agreement
from ..report import print_header, print_row
from ..sizes import size
from ..timing import median_seconds, timed
from .speed import ADAM_RATE

PEERS = ("jax.jit", "PyTorch", "torch.compile")
ADAM_STEPS = 200
EXACT, FAST = "highest", "high"  # both libraries' names for float32 and TF32 products

note = partial(print, file=sys.stderr, flush=True)


def problem_of(name, rows):
    case = replace(CASES[name], rows=rows)
    return case, *make_problem(case, "float32")


def time_call(call):
    return median_seconds({"call": call}, rounds=3, seconds=0.05)["call"]


def time_flatrank(device, cell):
    """The seconds, those without a table, and the value and gradient that the peers must give."""
    job, name, rows = cell
    (case, net, theta, noise, y), seconds = problem_of(name, rows), []
    for tabulates in (False, True):
        with mock.patch.object(type(select_backend(device, None)), "tabulates", tabulates):
            if job == "adam":
                objective = fr.Objective(net, y, fr.BumpLoss(), case.draws, rng=0, backend=device)
                run = partial(fr.minimize, objective, theta, "adam", ADAM_STEPS, ADAM_RATE)
                seconds.append(time_call(partial(run, progress=False)) / ADAM_STEPS)
            else:
                objective = make_objective(case, job, net, y, noise, backend=device)
                seconds.append(time_call(partial(objective, theta)))
    note("flatrank", *cell, *(f"{1e3 * own:.3g} ms" for own in seconds))
    return seconds[::-1], None if job == "adam" else objective(theta)


def time_layouts(label, prepare, precision, expected, steps=1):
    """The fastest layout's seconds, or None if every layout ran out of memory."""
    seconds = []
    for layout in peers.LAYOUTS:
        try:
            if expected:
                with precision(EXACT):
                    check_agreement((*label, layout), prepare(layout)(), expected, "float32")
            with precision(FAST):
                seconds.append(time_call(prepare(layout)) / steps)
            note(*label, layout, f"{1e3 * seconds[-1]:.3g} ms")
        except (RuntimeError, ValueError) as error:
            if "out of memory" not in str(error).lower():
                raise
            note(*label, layout, "out of memory")
    return min(seconds, default=None)


def time_jax(device, cell, expected):
    import jax

    if jax.default_backend() != {"cuda": "gpu"}.get(device, device):
        raise SystemExit(f"JAX runs on the {jax.default_backend()}, not on {device}")
    job, name, rows = cell
    case, _, theta, noise, y = problem_of(name, rows)
    if job == "adam":
        run = partial(peers.jax_adam, case, theta=theta, y=y, steps=ADAM_STEPS)
        prepare, steps = partial(run, learning_rate=ADAM_RATE), ADAM_STEPS
    else:
        prepare = partial(peers.jax_value_and_grad, case, job, theta=theta, noise=noise, y=y)
        steps = 1
    label, precision = ("jax.jit", *cell), jax.default_matmul_precision
    return {"jax.jit": time_layouts(label, prepare, precision, expected, steps)}


@contextmanager
def torch_precision(precision):
    import torch

    torch.set_float32_matmul_precision(precision)
    yield


def torch_call(device, job, problem, compiled, layout):
    import torch
    import torch._functorch.config
    import torch._inductor.config

    torch._functorch.config.force_non_lazy_backward_lowering = True
    torch._inductor.config.autotune_local_cache = False  # tune on an idle GPU, not in `precompile`
    torch.cuda.empty_cache()
    case, _, theta, noise, y = problem
    call = peers.torch_value_and_grad(case, job, layout, theta, noise, y, compiled, device)
    return lambda: (call(), torch.get_device_module(device).synchronize())[0]


def time_torch(device, cell, expected):
    prepare = partial(torch_call, device, cell[0], problem_of(*cell[1:]))
    return {
        peer: time_layouts((peer, *cell), partial(prepare, compiled), torch_precision, expected)
        for peer, compiled in zip(PEERS[1:], (False, True), strict=True)
    }


def precompile(device, workers, cell, layout, precision):
    """Fills torch.compile's cache on disk. The run that follows the compiling need not fit."""
    import torch

    if device == "cuda":
        torch.cuda.set_per_process_memory_fraction(0.7 / workers)
    try:
        with torch_precision(precision):
            torch_call(device, cell[0], problem_of(*cell[1:]), True, layout)()
    except RuntimeError as error:
        if "out of memory" not in str(error).lower():
            raise


def in_processes(workers, function, *columns):
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(function, *columns))


def open_device(name):
    try:
        fr.MLP([1, 1])([1, 0], [0], backend=name)
    except fr.BackendUnavailableError as error:
        raise SystemExit(error) from None
    if name == "cuda":
        import cupy

        device = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())
        print_header("GPU", "CuPy")
        print_row(device["name"].decode(), f"version {cupy.__version__}")
    return name


def report(cell, ours, direct, theirs):
    """The operations are those of the three matrix products for each weight, not the recomputed."""
    job, name, rows = cell
    weights = sum(a * b for a, b in itertools.pairwise(CASES[name].widths))
    rate = 6 * weights * CASES[name].draws * rows / direct / 1e12
    cells = [
        f"{1e3 * theirs[peer]:.3g}" if theirs.get(peer) else "no memory" if peer in theirs else ""
        for peer in PEERS
    ]
    best = min(filter(None, theirs.values()), default=None)
    ratio = f"{best / ours:.1f}" if best else ""
    own = f"{1e3 * ours:.3g}", f"{1e3 * direct:.3g}", f"{rate:.2g}"
    print_row(job, name, f"{rows:,}", *own, *cells, ratio)


def time_fits(options):
    """`fit(y, x)` on the device, against the same on the CPU."""
    device = open_device(options.device)
    print_header("rows", f"fit on {device}, s", "on the CPU, s")
    for rows in size(options.rows, [500]):
        x = np.random.default_rng(0).standard_normal((rows, 21))
        y, x = np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3] + 0.3 * x[:, 0], x[:, 1:]
        fr.fit(y[:500], x[:500], rng=0, steps=5, backend=device)  # compiles
        times = (timed(fr.fit, y, x, rng=0, backend=name)[1] for name in (device, "cpu"))
        print_row(f"{rows:,}", *(f"{seconds:.2f}" for seconds in times))


def add_options(parser):
    parser.add_argument("--cases", nargs="+", default=["tiny", "paper", "mid"], choices=list(CASES))
    parser.add_argument("--rows", nargs="+", type=int, default=[10**power for power in range(4, 8)])
    parser.add_argument("--peers", nargs="*", default=["jax", "torch"], choices=["jax", "torch"])
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])


def compare(job, options):
    device = open_device(options.device)
    os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.95")
    cells = size(list(itertools.product([job], options.cases, options.rows)), [(job, "tiny", 100)])
    ours, expected = zip(*in_processes(1, partial(time_flatrank, device), cells), strict=True)
    columns = [[{}] * len(cells)]
    if "jax" in options.peers:
        columns.append(in_processes(1, partial(time_jax, device), cells, expected))
    if "torch" in options.peers and job != "adam":
        compiled = itertools.product(cells, peers.LAYOUTS, (EXACT, FAST))
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
        workers = min(12, len(os.sched_getaffinity(0)))
        in_processes(workers, partial(precompile, device, workers), *zip(*compiled, strict=True))
        columns.append(in_processes(1, partial(time_torch, device), cells, expected))

    times = (f"{peer}, ms" for peer in PEERS)
    own = "flatrank, ms", "with no table, ms", "its TFLOP/s"
    print_header("job", "case", "observations", *own, *times, "speed-up")
    for cell, seconds, *theirs in zip(cells, ours, *columns, strict=True):
        report(cell, *seconds, {peer: time for part in theirs for peer, time in part.items()})


PARTS = {job: partial(compare, job) for job in ("bump", "rank", "adam")} | {"fit": time_fits}
