"""`fit_simulator`: from a simulator and data to parameters, standard errors and a test."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from .._core import Seed, TrainingWarning, check_callable, draw_key, flag, random_generator
from .._engine import CustomGenerator
from .._optimize import Monitor, check_reporting
from .box import read_box
from .generators import read_generator
from .observations import read_observations
from .procedure import Procedure
from .report import report
from .result import SimulatorResult
from .runner import Job, Runner, check_workers, open_map


def fit_simulator(
    simulate: Callable[..., Any] | CustomGenerator,
    y: Any,
    bounds: Mapping[Any, tuple[float, float]] | Sequence[tuple[float, float]],
    x: Any = None,
    rng: Seed = None,
    *,
    guess: Mapping[Any, float] | ArrayLike | None = None,
    series: bool = False,
    weights: ArrayLike | None = None,
    groups: Any = None,
    workers: int | Callable[..., Any] = 1,
    progress: bool | None = None,
) -> SimulatorResult:
    """Estimate a simulator's parameters, with standard errors and a test of its fit.

    It needs no likelihood, derivative or summary statistics: it matches rank moments.

    Parameters
    ----------
    simulate : callable or CustomGenerator
        `simulate(params, size, rng)` gives `size` independent rows like y's. With `x` it is
        `simulate(params, x, rng)`, and gives one for each row of `x`. `params` is a dict, and `rng`
        a NumPy generator. It may give NaN where the parameters make no sense.
    y : array, Series, DataFrame or dict of columns, (n,) or (n, d)
        The observations, as numbers. Named columns are matched by name.
    bounds : dict
        Each parameter's finite `(low, high)`, however wide. Equal bounds fix it. With a list of
        pairs, `params` is an array.
    x : array, Series or DataFrame, optional
        Inputs, which `simulate` gets as they are.
    rng : seed or numpy.random.Generator, optional
    guess : dict, optional
        One more start for the search.
    series : bool
        Whether `y` is one run in time, and `simulate` gives one of that length.
    weights : array (n,), optional
        Whole numbers count rows. Any others are sampling weights.
    groups : array (n,), optional
        Labels of rows that depend on each other, such as a household's. The errors allow for that.
    workers : int or callable
        Processes, or -1 for all the cores; or a `map`, such as an executor's. `simulate` must then
        pickle. The result is the serial one.
    progress : bool, optional
        Whether to show a progress bar. By default only on a terminal.

    Returns
    -------
    SimulatorResult
        After Ctrl-C, it warns and returns the estimate so far.

    Examples
    --------
    >>> def simulate(params, size, rng):
    ...     return rng.lognormal(params["mu"], params["sigma"], size)
    >>> y = rng.lognormal(10, 0.5, 2000)
    >>> result = fr.fit_simulator(simulate, y, {"mu": (0, 15), "sigma": (0.05, 3)}, rng=0)
    >>> round(result.params["mu"], 1), round(result.stderr["mu"], 2)
    (10.0, 0.01)
    """
    box, generator = read_box(bounds), random_generator(rng)
    start = None if guess is None else box.read_guess(guess)
    observations = read_observations(y, x, weights, groups, flag("series", series))
    check_workers(workers)
    check_reporting(None, progress)
    if isinstance(simulate, CustomGenerator):
        simulate = read_generator(simulate, box, observations, x)
    check_callable("simulate", simulate)
    job, interrupted = Job(simulate, x, observations.names, len(observations.y)), False
    with open_map(workers) as map_, Monitor(None, None, progress, "run") as monitor:
        runner = Runner(job, box, observations, draw_key(generator), map_, monitor)
        procedure = Procedure(runner, observations, generator)
        try:
            procedure.run(start)
        except KeyboardInterrupt:
            interrupted = True
    result = report(procedure, runner, observations, interrupted)
    if interrupted:
        warnings.warn(result.message, TrainingWarning, stacklevel=2)
    return result
