"""A few first runs, which show how a simulator uses its random numbers and its inputs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from .._core import Floats
from .covariates import of_inputs, shared_by_runs
from .features import Features, GivenInputs, IndependentRows, OneRun
from .observations import Observations
from .runner import MOST_AT_ONCE, Runner
from .search import sobol_points

RUNS, FREE_ROWS = 16, 200


def survey(
    runner: Runner, data: Observations, guess: Floats | None, rng: np.random.Generator
) -> Callable[[Floats], Features]:
    """Gives the function that fits features to runs (count, d, n)."""
    p, rows = len(runner.box.free), runner.rows if data.has_fixed_rows else FREE_ROWS
    for point in [*([] if guess is None else [guess]), *rng.random((4 * RUNS, p))]:
        [(_, twice)] = runner.run([point], rows, 2, keep=(2, rows))
        # Draws that hardly vary may be equal by chance.
        if len(twice) == 2 and np.count_nonzero(np.diff(twice[0])) > rows / 5:
            runner.repeats_itself = np.array_equal(twice[0], twice[1])
            break
    if not data.has_fixed_rows:
        return partial(IndependentRows, data, p)
    covariates, linear = np.empty((0, rows)), 0
    if data.inputs is not None:
        covariates, linear = of_inputs(data.inputs, int(np.clip(data.size / 25, p, 40 + p)))
    if not runner.repeats_itself and not data.is_series:
        points = sobol_points(RUNS, p, rng)[: max(4, MOST_AT_ONCE // data.y.size)]
        if runs := [run for own in runner.run(points, rows, keep=(1, rows)) for run in own.draws]:
            covariates = shared_by_runs(np.vstack(runs), covariates, len(covariates) + p)
    return partial(OneRun if data.is_series else GivenInputs, data, p, covariates, linear)
