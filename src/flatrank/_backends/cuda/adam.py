"""Adam's steps: one at a time, or many from a plan."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ..._core import Array
from ..base import StepFunction, StepPlan
from .launch import THREADS, Device, Program
from .loop import MOST_STEPS, Loop, plan_of

TILE = 16 * THREADS


def pace_of(
    first: int, rates: NDArray[np.float64], beta1: float, beta2: float
) -> NDArray[np.int64]:
    """(steps, 3): the entry of the log, and the corrections of the two moments' bias."""
    counts = first + 1 + np.arange(len(rates))
    return plan_of(counts, rates / (1 - beta1**counts), 1 / (1 - beta2**counts))


def take_step(
    device: Device,
    state: Array,
    theta: Array,
    gradient: Array,
    log: Array,
    value: Array,
    pace: Array,
    settings: tuple[float, ...],
) -> None:
    """`pace` is a row of `pace_of`, on the device, and `settings` the two betas and epsilon."""
    program, size, survey = Program(("parameters",), theta.dtype.name), theta.size, None
    kernel = device.kernel(program, "adam_step")
    blocks, shared = kernel.blocks(size, TILE), THREADS // 4
    if blocks > 1:
        survey = device.cupy.empty(1 + blocks, "float64")
        device.kernel(program, "adam_survey")(blocks, gradient, size, log, survey, shared=shared)
    arrays = state, theta, gradient, size, log, value, pace, survey
    kernel(blocks, *arrays, *settings, math.inf, shared=shared)


class ReplayedDescent:
    """It serves one run, whose arrays and settings stay the same."""

    def __init__(self, device: Device, function: StepFunction, plan: StepPlan) -> None:
        self._device, self._function, self._plan = device, function, plan
        self._loop: Loop | None = None
        self._log: Array = None
        self._first = self._stop = self._queued = 0

    @property
    def reached(self) -> int:
        """A step that was taken has written its entry of the log."""
        if self._first == self._stop:
            return self._stop
        taken = np.flatnonzero(self._log[self._first + 1 : self._stop + 1].get())
        return self._first + int(taken.max(initial=-1)) + 1

    def run(
        self,
        state: Array,
        theta: Array,
        log: Array,
        first: int,
        rates: NDArray[np.float64],
        beta1: float,
        beta2: float,
        epsilon: float,
    ) -> None:
        self._log, self._first, self._stop = log, first, first + len(rates)
        for start in range(first, self._stop, MOST_STEPS):
            pace = pace_of(start, rates[start - first :][:MOST_STEPS], beta1, beta2)
            plan = plan_of(pace, *self._plan(start, len(pace)))
            if self._loop is None:
                step = partial(self._step, state, theta, log, (beta1, beta2, epsilon))
                self._loop = Loop(self._device, plan.shape[1], step)
            if self._queued >= MOST_STEPS:  # or Ctrl-C would wait for all the work so far
                self._device.cupy.cuda.get_current_stream().synchronize()
                self._queued = 0
            self._loop.run(plan)
            self._queued += len(plan)

    def _step(
        self, state: Array, theta: Array, log: Array, settings: tuple[float, ...], row: Array
    ) -> None:
        value, gradient = self._function(theta, row[3:4], row[4:])
        take_step(self._device, state, theta, gradient, log, value, row[:3], settings)
