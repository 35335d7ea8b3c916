"""The one training loop: Adam, with its state on the backend."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .._backends import AdamSettings, Backend
from .._core import Array, Floats, finite_number
from .._engine import Steps
from .monitor import Callback, Monitor, Status, ending, make_result

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult


@dataclass(frozen=True, kw_only=True)
class Schedule:
    steps: int  # at most
    learning_rate: float | Callable[[int], float]
    warm_up: int = 0  # the first steps, over which the rate rises from 0
    cool_down: float = 0  # the last steps, over which it falls to 0
    beta2: float = 0.999

    def settings(self, step: int, left: int) -> AdamSettings:
        rate = self.learning_rate
        if callable(rate):
            rate = finite_number(f"learning_rate({step})", rate(step))
        if step < self.warm_up or left < self.cool_down:
            rate *= min((step + 1) / max(self.warm_up, 1), left / max(self.cool_down, 1e-9), 1)
        return AdamSettings(rate, beta2=self.beta2)


class Hook(NamedTuple):
    """`action(step, steps left, theta)` runs before each step whose number `every` divides."""

    every: int
    action: Callable[[int, int, Array], None]


class StoppingRule(NamedTuple):
    """As a hook, but `steps_left` may answer with fewer steps than it was told are left."""

    every: int
    steps_left: Callable[[int, int, Array], int]


class Start(NamedTuple):
    """Where a run begins. Its steps are numbered on from the history's."""

    theta: Floats
    moments: Floats | None = None  # (2, n_params)
    history: Floats = np.zeros(0)


def train(
    backend: Backend,
    dtype: DTypeLike,
    follow: Steps,
    start: Start,
    schedule: Schedule,
    *,
    stop: StoppingRule | None = None,
    hooks: Sequence[Hook] = (),
    callback: Callback | None = None,
    progress: bool | None = None,
) -> OptimizeResult:
    """Follow `follow(step, theta) -> (value, gradient)`. Only reports wait for a device."""
    step = len(start.history)
    end, status = step + schedule.steps, Status.FINISHED
    moments = np.zeros((2, len(start.theta))) if start.moments is None else start.moments
    state = backend.asarray(np.vstack([start.theta, moments, start.theta]), "float64")
    theta = backend.asarray(start.theta, dtype, copy=True)
    log = backend.xp.zeros(end + 1, "float64")  # the host commits its pages only as they fill
    log[: step + 1] = backend.asarray(np.append(math.inf, start.history), "float64")

    def so_far() -> OptimizeResult:
        history, held = backend.to_host(log[1 : step + 1]), backend.to_host(state[:3])
        history.flags.writeable = False
        fun, x, moments = float(history[-1]) if step else math.nan, held[0].copy(), held[1:].copy()
        return make_result(x=x, fun=fun, nit=step, nfev=step, history=history, moments=moments)

    try:
        with Monitor(schedule.steps, callback, progress) as monitor:
            while step < end:
                for hook in hooks:
                    if step % hook.every == 0:
                        hook.action(step, end - step, theta)
                if stop is not None and step % stop.every == 0:
                    end = step + stop.steps_left(step, end - step, theta)
                    if end == step:
                        break
                settings = schedule.settings(step, end - step)
                value, gradient = follow(step, theta)
                backend.adam_step(state, theta, gradient, log, value, step, settings)
                step += 1
                if not monitor.report(value, so_far):
                    status = Status.STOPPED
                    break
    except KeyboardInterrupt:
        status = Status.INTERRUPTED
    result = so_far()
    result["history"] = result["history"].copy()
    if status == Status.FINISHED and step > len(start.history) and not math.isfinite(result.fun):
        status = Status.NOT_FINITE
    if status in (Status.INTERRUPTED, Status.NOT_FINITE):
        result.update(x=backend.to_host(state[3]).copy(), fun=float(log[0]))
    result.update(ending(status))
    return result
