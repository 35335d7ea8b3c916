"""A few first runs, which show how a simulator uses its random numbers and its inputs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from .._core import Floats
from .covariates import of_inputs, shared_by_runs
from .features import Features, GivenInputs, IndependentRows
from .observations import Observations
from .runner import MOST_AT_ONCE, Runner
from .search import sobol_points
from .series import OneRun, follow_a_pattern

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
    if not runner.repeats_itself:
        points = sobol_points(RUNS, p, rng)[: max(4, MOST_AT_ONCE // data.y.size)]
        count = 1 + data.is_series
        found = [own.draws for own in runner.run(points, rows, count, keep=(count, rows))]
        found = [runs for runs in found if len(runs) == count]
        if data.is_series:  # whose runs have patterns by chance too
            found = [runs for runs in found if follow_a_pattern(runs[0], runs[1])]
        if len(found) > 1:
            runs = np.vstack([run for runs in found for run in runs])
            covariates = shared_by_runs(runs, covariates, len(covariates) + p)
    return partial(OneRun if data.is_series else GivenInputs, data, p, covariates, linear)
