"""A few first runs, which show how a simulator uses its random numbers, parameters and inputs."""

from __future__ import annotations

import math

import numpy as np

from .._core import Floats
from .covariates import of_inputs, of_neighbours, reliable_patterns, shared_by_runs
from .descent import Arms, Place
from .features import Features, GivenInputs, IndependentRows
from .observations import Observations
from .runner import MOST_AT_ONCE, Runner
from .search import sobol_points
from .series import OneRun, follow_a_pattern

RUNS, FREE_ROWS = 16, 200
FITTED_ROWS = 2**13  # for knots and a pilot


class Survey:
    """It tells the runner what it finds, and then chooses the moments."""

    def __init__(
        self, runner: Runner, data: Observations, guess: Floats | None, rng: np.random.Generator
    ) -> None:
        self._runner, self._data, self._p = runner, data, len(runner.box.free)
        self._rows = runner.rows if data.has_fixed_rows else FREE_ROWS
        self._covariates, self._linear = np.empty((0, self._rows)), 0
        if data.inputs is not None:
            most = int(np.clip(data.size / 25, self._p, 40 + self._p))
            self._covariates, self._linear = of_inputs(data.inputs, most)
        for point in [*([] if guess is None else [guess]), *rng.random((4 * RUNS, self._p))]:
            [(_, twice)] = runner.run([point], self._rows, 2, keep=(2, self._rows))
            # Draws that hardly vary may be equal by chance.
            if len(twice) == 2 and np.count_nonzero(np.diff(twice[0])) > self._rows / 5:
                runner.repeats_itself = np.array_equal(twice[0], twice[1])
                runner.whole = [at for at in range(self._p) if self._is_whole(point, at)]
                break
        self._shared = self._shared_patterns(rng) if data.has_fixed_rows else self._covariates

    def features_of_data(self) -> Features:
        """For the search, which must see any pattern that the data have in x."""
        data, covariates = self._data, self._shared
        if data.inputs is not None and not data.is_series:
            covariates = of_neighbours(data.inputs, data.y, covariates)
        sample = data.y if data.has_fixed_rows else data.dataset.sample.y
        return self._features(sample[None], covariates)

    def features_at(self, place: Place) -> Features | None:
        """From simulations, since knots and a pilot that were fitted to the data would bias them.

        With fixed rows, the covariates gain the rows' means and those means' slopes in the
        parameters, which are the optimal instruments. None if the simulator fails there.
        """
        runner, data, covariates = self._runner, self._data, self._shared
        rows = runner.rows if data.has_fixed_rows else FITTED_ROWS // 2
        count = int(np.clip(FITTED_ROWS // rows, 12 if data.has_fixed_rows else 1, 32))
        count = min(count, max(2, MOST_AT_ONCE // data.y.size))
        if not (runs := runner.run([place.point], rows, count, keep=(count, rows))[0].draws):
            return None
        if data.inputs is not None or len(self._shared):
            covariates = reliable_patterns(np.array(runs), covariates, is_mean=True)
            stencil = place.stencil * max(1, math.sqrt(data.size) / 20)  # for each row to show it
            ends, count = Arms.around(place.point, stencil).points, min(count, 6)
            for pair in zip(ends[: self._p], ends[self._p :], strict=True):
                up, down = runner.run(pair, rows, count, runner.new_seed(), keep=(count, rows))
                if len(up.draws) == len(down.draws):
                    changes = np.subtract(up.draws, down.draws)
                    covariates = reliable_patterns(changes, covariates, is_mean=False)
        return self._features(np.array(runs), covariates)

    def _features(self, runs: Floats, covariates: Floats) -> Features:
        if not self._data.has_fixed_rows:
            return IndependentRows(self._data, self._p, runs)
        kind = OneRun if self._data.is_series else GivenInputs
        return kind(self._data, self._p, covariates, self._linear, runs)

    def _shared_patterns(self, rng: np.random.Generator) -> Floats:
        """The covariates, and the patterns over the rows that runs from all over the box share."""
        runner, data, count = self._runner, self._data, 1 + self._data.is_series
        if runner.repeats_itself:
            return self._covariates
        points = sobol_points(RUNS, self._p, rng)[: max(4, MOST_AT_ONCE // data.y.size)]
        results = runner.run(points, self._rows, count, keep=(count, self._rows))
        groups = [result.draws for result in results if len(result.draws) == count]
        if data.is_series:  # whose runs have patterns by chance too
            groups = [runs for runs in groups if follow_a_pattern(runs[0], runs[1])]
        if len(groups) < 2:
            return self._covariates
        runs = np.vstack([run for runs in groups for run in runs])
        return shared_by_runs(runs, self._covariates, len(self._covariates) + self._p)

    def _is_whole(self, point: Floats, coordinate: int) -> bool:
        """Whether the draws change with that parameter only from one whole number to the next."""
        runner, box, seed = self._runner, self._runner.box, self._runner.new_seed()
        least = math.ceil(box.low[box.free[coordinate]])
        if box.high[box.free[coordinate]] < least + 2:
            return False

        def draws(*offsets: float) -> list[list[Floats]]:
            points = [box.moved(point, coordinate, least + offset) for offset in offsets]
            return [runs.draws for runs in runner.run(points, self._rows, 1, seed, (1, self._rows))]

        first, second = draws(1.05, 1.45)
        if not (first and np.array_equal(first, second)):
            return False
        lower, third, fourth = draws(0.05, 1.55, 1.95)
        return np.array_equal(third, fourth) and not np.array_equal(lower, first)
