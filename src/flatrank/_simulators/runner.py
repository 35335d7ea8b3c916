"""Calling the simulator, here or on workers, and counting what that costs."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._core import Floats, Name, is_finite, whole_number
from .._data import repeat_rows
from .._optimize import Monitor
from .box import Box
from .features import Features
from .generators import GeneratorSimulator
from .observations import Observations, read_columns

MOST_ROWS = 2**20  # of independent rows that stand for the data, however many those are worth
EXACT_ROWS = 2**14  # for slopes from a pullback
MOST_AT_ONCE = 2**23  # values, from a simulator that repeats its random numbers

Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


class Moments(Protocol):
    def __len__(self) -> int: ...
    def moments(self, values: Floats) -> Floats: ...


class Task(NamedTuple):
    params: Any
    rows: int  # in a run
    runs: int  # made in one call
    seed: tuple[int, ...]
    kept_rows: int


class Runs(NamedTuple):
    """Of one point. Its moments are NaN if the simulator failed there."""

    moments: Floats  # (runs, features)
    draws: list[Floats]  # the first runs, each (d, rows)


@dataclass(frozen=True, eq=False)
class Job:
    """What a worker needs."""

    simulate: Callable[..., Any]
    x: Any
    names: tuple[Name, ...] | None
    columns: int
    features: Moments | None = None

    def __call__(self, task: Task) -> Runs:
        rows, features = task.rows * task.runs, self.features
        given = rows if self.x is None else copy(self.x)  # which the simulator may write to
        given = given if self.x is None or task.runs == 1 else repeat_rows(given, task.runs)
        failed = Runs(np.full((task.runs, len(features or ())), np.nan), [])
        try:
            with np.errstate(all="ignore"):
                output = self.simulate(task.params, given, np.random.default_rng(task.seed))
            if output is None:
                raise TypeError("simulate's result is None; it must return the draws")
            draws = read_columns("simulate's result", output, self.names, self.columns)
            if draws.shape[1] != rows:
                raise ValueError(f"simulate must give {rows} rows, not {draws.shape[1]}")
        except (OverflowError, FloatingPointError):
            return failed
        except Exception as error:
            second = rows if self.x is None else "x"
            error.add_note(f"it was called as simulate(params={task.params}, {second}, rng)")
            raise
        if not is_finite(draws):
            return failed
        runs = [draws] if task.runs == 1 else np.split(draws, task.runs, axis=1)
        moments = np.array([features.moments(run) if features else [] for run in runs])
        return Runs(moments, [run[:, : task.kept_rows].copy() for run in runs if task.kept_rows])


class Runner:
    """Its seeds follow from the order of its calls alone, so workers give the serial result."""

    def __init__(
        self, job: Job, box: Box, observations: Observations, key: int, map_: Map, monitor: Monitor
    ) -> None:
        self.job, self.box, self._key, self._map, self._monitor = job, box, key, map_, monitor
        self.n_simulated, self._seeds = 0, 0
        self.repeats_itself = False  # whether it ignores rng, and uses the same numbers each time
        self.whole: list[int] = []  # the coordinates of parameters that it takes as whole numbers
        n, weights = observations.y.shape[1], observations.weights
        self.has_fixed_rows = observations.has_fixed_rows
        self.rows = (
            n if self.has_fixed_rows else min(math.ceil(observations.size), max(n, MOST_ROWS))
        )
        self._worth = 1.0
        if self.has_fixed_rows and weights is not None:
            self._worth = weights.sum() ** 2 / (weights @ weights) / n

    def use(self, features: Moments) -> None:
        self.job = replace(self.job, features=features)

    def new_seed(self) -> int:
        self._seeds += 1
        return self._seeds

    def worth(self, rows: int) -> float:
        """The independent rows that a run of so many stands for."""
        return rows * self._worth

    def exact_slopes(self, point: Floats) -> Floats | None:
        """The moments' slopes (features, p) in the unit cube, if the simulator has a pullback."""
        simulate, features, box = self.job.simulate, self.job.features, self.box
        if not isinstance(simulate, GeneratorSimulator) or not isinstance(features, Features):
            return None
        rows = self.rows if self.has_fixed_rows else EXACT_ROWS
        if rows * len(features) * self.job.columns > 4 * MOST_AT_ONCE:
            return None
        rng, found = np.random.default_rng((self._key, self.new_seed())), []
        for _ in range(-(-EXACT_ROWS // rows)):
            self.n_simulated += rows
            given = rows if self.job.x is None else self.job.x
            if (
                slopes := simulate.slopes(box.params(box.values(point)), given, rng, features)
            ) is None:
                return None
            found.append(slopes[:, box.free] * box.slopes(point))
        return np.mean(found, axis=0)

    def run(
        self,
        points: Sequence[Floats] | Floats,
        rows: int,
        count: int = 1,
        seed: int | None = None,
        keep: tuple[int, int] = (0, 0),
    ) -> list[Runs]:
        """`count` runs at each point, of which it keeps the first (runs, rows).

        With a seed, all the points get the same random numbers, which makes differences quieter.
        """
        calls, runs = count, 1
        if self.repeats_itself:  # only a longer call brings other numbers
            calls, runs = 1, min(count, max(4, MOST_AT_ONCE // (rows * self.job.columns)))
        corners, tasks = [self.box.corners(point, self.whole) for point in points], []
        for group in corners:
            key = self._key, self.new_seed() if seed is None else seed
            for values, call in product((values for values, _ in group), range(calls)):
                kept = keep[1] * (call < keep[0])
                tasks.append(Task(self.box.params(values), rows, runs, (*key, call), kept))
        done = []
        for result in self._map(self.job, tasks):
            done.append(result)
            self.n_simulated += rows * runs
            self._monitor.advance()
        joined = (_joined(done[start : start + calls]) for start in range(0, len(done), calls))
        return [_interpolated([(next(joined), share) for _, share in group]) for group in corners]


def _joined(calls: list[Runs]) -> Runs:
    if len(calls) == 1:
        return calls[0]
    moments, draws = zip(*calls, strict=True)
    return Runs(np.vstack(moments), [run for runs in draws for run in runs])


def _interpolated(corners: list[tuple[Runs, float]]) -> Runs:
    """Between whole numbers the moments are linear, and the draws are the nearest corner's."""
    nearest = corners[0][0]
    if len(corners) == 1:
        return nearest
    return Runs(np.sum([share * runs.moments for runs, share in corners], axis=0), nearest.draws)


def check_workers(workers: Any) -> None:
    if not callable(workers) and not (isinstance(workers, numbers.Integral) and workers == -1):
        if not isinstance(workers, numbers.Integral):
            raise TypeError(f"workers must be a number, or a map such as pool.map, not {workers!r}")
        whole_number("workers, unless it is -1 for all the cores,", workers)


@contextmanager
def open_map(workers: Any) -> Iterator[Map]:
    if callable(workers):
        yield lambda function, tasks: map(_result_of, workers(function, tasks))
    elif workers == 1:
        yield map
    else:
        from concurrent.futures import ProcessPoolExecutor

        count = os.cpu_count() if workers == -1 else int(workers)
        # Forked workers would otherwise share the state of NumPy's global generator.
        pool = ProcessPoolExecutor(count, initializer=np.random.seed)
        try:
            yield pool.map
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _result_of(answer: Any) -> Any:
    """Dask's `client.map` gives futures."""
    return answer.result() if hasattr(answer, "result") else answer
