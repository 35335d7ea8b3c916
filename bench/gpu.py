"""On a machine with a GPU: the contract suite, then flatrank against jax.jit, PyTorch and
torch.compile, in float32.

Each library runs alone in a process of its own, so that it has all the GPU's memory, and a peer
counts in its fastest layout. The peers keep theta and their results on the device and may multiply
matrices in TF32; flatrank's time includes theta's trip from the host and the gradient's back.
"""

import argparse
import importlib.util
import itertools
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import flatrank as fr
import peers
from common import CASES, median_seconds, print_header, print_row
from speed import ADAM_RATE, make_objective, make_problem

PEERS = ("jax.jit", "PyTorch", "torch.compile")
ADAM_STEPS = 200
TF32_TOLERANCE = 2e-2  # its products have 11 significant bits

note = partial(print, file=sys.stderr, flush=True)


def problem_of(name, rows):
    case = replace(CASES[name], rows=rows)
    return case, *make_problem(case, "float32")


def time_call(call):
    return median_seconds({"call": call}, rounds=3, seconds=0.05)["call"]


def time_flatrank(cell):
    """The seconds, and the value and gradient that the peers must give."""
    job, name, rows = cell
    case, net, theta, noise, y = problem_of(name, rows)
    if job == "adam":
        objective = fr.Objective(net, y, fr.BumpLoss(), case.draws, rng=0, backend="cuda")
        options = {"steps": ADAM_STEPS, "learning_rate": ADAM_RATE, "progress": False}
        seconds = time_call(partial(fr.minimize, objective, theta, **options)) / ADAM_STEPS
    else:
        objective = make_objective(case, job, net, y, noise, backend="cuda")
        seconds = time_call(partial(objective, theta))
    note("flatrank", *cell, f"{1e3 * seconds:.3g} ms")
    return seconds, None if job == "adam" else objective(theta)


def time_layouts(label, prepare, expected, steps=1):
    """The fastest layout's seconds, or None if every layout ran out of memory."""
    seconds = []
    for layout in peers.LAYOUTS:
        try:
            call = prepare(layout)
            results = call()
        except (RuntimeError, ValueError) as error:
            if "out of memory" not in str(error).lower():
                raise
            note(*label, layout, "out of memory")
            continue
        errors = [
            np.linalg.norm(np.asarray(their.cpu() if hasattr(their, "cpu") else their) - our)
            / np.linalg.norm(our)
            for their, our in (zip(results, expected, strict=True) if expected else ())
        ]
        if not all(error < TF32_TOLERANCE for error in errors):
            raise RuntimeError(f"{label}, {layout}: the results differ from flatrank's by {errors}")
        seconds.append(time_call(call) / steps)
        details = (f"{1e3 * seconds[-1]:.3g} ms", *(f"{error:.0e}" for error in errors))
        note(*label, layout, *details)
        del call, results
    return min(seconds, default=None)


def time_jax(cell, expected):
    job, name, rows = cell
    case, _, theta, noise, y = problem_of(name, rows)
    if job == "adam":
        run = partial(peers.jax_adam, case, theta=theta, y=y, steps=ADAM_STEPS)
        prepare, steps = partial(run, learning_rate=ADAM_RATE), ADAM_STEPS
    else:
        prepare = partial(peers.jax_value_and_grad, case, job, theta=theta, noise=noise, y=y)
        steps = 1
    return {"jax.jit": time_layouts(("jax.jit", *cell), prepare, expected, steps)}


def torch_call(job, problem, compiled, layout):
    import torch
    import torch._functorch.config
    import torch._inductor.config

    torch.set_float32_matmul_precision("high")  # TF32, as JAX has by default
    torch._functorch.config.force_non_lazy_backward_lowering = True
    torch._inductor.config.autotune_local_cache = False  # tune on an idle GPU, not in `precompile`
    torch.cuda.empty_cache()
    case, _, theta, noise, y = problem
    call = peers.torch_value_and_grad(case, job, layout, theta, noise, y, compiled, "cuda")
    return lambda: (call(), torch.cuda.synchronize())[0]


def time_torch(cell, expected):
    if cell[0] == "adam":
        return {}
    prepare = partial(torch_call, cell[0], problem_of(*cell[1:]))
    return {
        peer: time_layouts((peer, *cell), partial(prepare, peer == "torch.compile"), expected)
        for peer in PEERS[1:]
    }


def precompile(workers, cell, layout):
    """Fills torch.compile's cache on disk. The run that follows the compiling need not fit."""
    import torch

    torch.cuda.set_per_process_memory_fraction(0.7 / workers)
    try:
        torch_call(cell[0], problem_of(*cell[1:]), True, layout)()
    except RuntimeError as error:
        if "out of memory" not in str(error).lower():
            raise


def in_processes(workers, function, *columns):
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(function, *columns))


def describe_device():
    import cupy

    fr.show_config()
    device = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())
    print(f"GPU: {device['name'].decode()}; CuPy {cupy.__version__}", flush=True)


def run_contract_suite():
    folder = Path(__file__).parents[1] / "tests" / "contract"
    workers = ["-n", "auto"] if importlib.util.find_spec("xdist") else []
    command = [sys.executable, "-m", "pytest", "-q", "-k", "cuda", *workers, folder]
    if subprocess.run(command).returncode:
        raise SystemExit("the contract suite failed")


def report(cell, ours, theirs):
    """The operations are those of the three matrix products for each weight, not the recomputed."""
    job, name, rows = cell
    weights = sum(a * b for a, b in itertools.pairwise(CASES[name].widths))
    rate = 6 * weights * CASES[name].draws * rows / ours / 1e12
    cells = [
        f"{1e3 * theirs[peer]:.3g}" if theirs.get(peer) else "no memory" if peer in theirs else ""
        for peer in PEERS
    ]
    best = min(filter(None, theirs.values()), default=None)
    ratio = f"{best / ours:.1f}" if best else ""
    print_row(job, name, f"{rows:,}", f"{1e3 * ours:.3g}", f"{rate:.2g}", *cells, ratio)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", default=["bump"], choices=["bump", "rank", "adam"])
    parser.add_argument("--cases", nargs="+", default=["tiny", "paper", "mid"], choices=list(CASES))
    parser.add_argument("--rows", nargs="+", type=int, default=[10**power for power in range(4, 8)])
    parser.add_argument("--peers", nargs="*", default=["jax", "torch"], choices=["jax", "torch"])
    parser.add_argument("--skip-tests", action="store_true")
    arguments = parser.parse_args()
    try:
        fr.MLP([1, 1])([1, 0], [0], backend="cuda")  # else the suite would pass on the emulator
    except fr.BackendUnavailableError as error:
        raise SystemExit(error) from None
    describe_device()
    if not arguments.skip_tests:
        run_contract_suite()

    os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.95")
    cells = list(itertools.product(arguments.jobs, arguments.cases, arguments.rows))
    ours, expected = zip(*in_processes(1, time_flatrank, cells), strict=True)
    columns = [[{}] * len(cells)]
    if "jax" in arguments.peers:
        columns.append(in_processes(1, time_jax, cells, expected))
    compiled = [(cell, layout) for cell in cells if cell[0] != "adam" for layout in peers.LAYOUTS]
    if "torch" in arguments.peers and compiled:
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
        workers = min(12, len(os.sched_getaffinity(0)))
        in_processes(workers, partial(precompile, workers), *zip(*compiled, strict=True))
        columns.append(in_processes(1, time_torch, cells, expected))

    times = (f"{peer}, ms" for peer in PEERS)
    print_header("job", "case", "observations", "flatrank, ms", "TFLOP/s", *times, "speed-up")
    for cell, seconds, *theirs in zip(cells, ours, *columns, strict=True):
        report(cell, seconds, {peer: time for part in theirs for peer, time in part.items()})


if __name__ == "__main__":
    main()
