"""The smallest calls against jax.jit, whose arrays are on its device already, and the import."""

import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np

from ..datasets.networks import CASES, make_objective, make_problem
from ..peers import autodiff as peers
from ..peers.autodiff import check_agreement
from ..report import print_header, print_row
from ..timing import median_seconds


def report(what, against, ours, theirs, **options):
    ours, *theirs = median_seconds(dict(enumerate([ours, *theirs])), **options).values()
    microseconds = (f"{1e6 * time:,.1f}" for time in (ours, min(theirs)))
    print_row(what, against, *microseconds, f"{min(theirs) / ours:.2f}")


def smallest_calls(_options):
    import jax
    import jax.numpy as jnp

    case = replace(CASES["tiny"], rows=10)
    net, theta, noise, y = make_problem(case, "float32")
    print_header("what", "against", "µs", "its µs", "speed-up")

    objective = make_objective(case, "bump", net, y, noise)
    calls = [
        peers.jax_value_and_grad(case, "bump", layout, theta, noise, y) for layout in peers.LAYOUTS
    ]
    for call in calls:
        check_agreement("jax.jit", call(), objective(theta), "float32")
    report("value and gradient, 10 observations", "jax.jit", lambda: objective(theta), calls)

    @jax.jit
    def forward(theta, row):
        (weights, bias), (last_weights, last_bias) = peers.unpack(theta, case.widths)
        return jnp.tanh(row @ weights + bias) @ last_weights + last_bias

    row = noise[0, :1]
    given = jax.device_put((theta, row))
    np.testing.assert_allclose(forward(*given), net(theta, row), rtol=1e-5)
    calls = [lambda: forward(*given).block_until_ready()]
    report("forward pass, one row", "jax.jit", lambda: net(theta, row), calls)

    ours, theirs = (
        partial(subprocess.run, [sys.executable, "-c", f"import {name}"], check=True)
        for name in ("flatrank", "scipy.optimize")
    )
    report("import flatrank", "import scipy.optimize", ours, [theirs], rounds=9)


PARTS = {"calls": smallest_calls}
