"""The one training loop: Adam, with its state on the backend."""

from __future__ import annotations

import math
import time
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


BURST_SECONDS = 0.02  # of compiled steps, between which the bar moves and Ctrl-C is heard


@dataclass(frozen=True, kw_only=True)
class Schedule:
    steps: int  # at most
    learning_rate: float | Callable[[int], float]
    warm_up: int = 0  # the first steps, over which the rate rises from 0
    cool_down: float = 0  # the last steps, over which it falls to 0
    beta2: float = 0.999

    def rate(self, step: int, left: int) -> float:
        rate = self.learning_rate
        if callable(rate):
            rate = finite_number(f"learning_rate({step})", rate(step))
        if step < self.warm_up or left < self.cool_down:
            rate *= min((step + 1) / max(self.warm_up, 1), left / max(self.cool_down, 1e-9), 1)
        return rate

    def rates(self, step: int, left: int, count: int) -> Floats:
        varies = step < self.warm_up or left - count < self.cool_down
        if varies or callable(self.learning_rate):
            return np.array(
                [self.rate(step + later, left - later) for later in range(count)], float
            )
        return np.full(count, self.learning_rate, float)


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
    """Only reports wait for a device. Compiled steps run on until a hook or a report is due."""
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

    periods = [rule.every for rule in (*hooks, stop) if rule is not None]
    periods += [1] if callback is not None else []
    settings, descent, burst = AdamSettings(0, beta2=schedule.beta2), None, 1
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
                if (descent := follow.many()) is None:
                    assert follow.one is not None
                    count, own = 1, AdamSettings(schedule.rate(step, end - step), *settings[1:])
                    value, gradient = follow.one(step, theta)
                    backend.adam_step(state, theta, gradient, log, value, step, own)
                else:
                    count = min(burst, end - step, *(every - step % every for every in periods))
                    rates, started = schedule.rates(step, end - step, count), time.monotonic()
                    descent.run(state, theta, log, step, rates, *settings[1:])
                    value, seconds = log[step + count], time.monotonic() - started
                    burst = 1 + int(count * BURST_SECONDS / max(seconds, 1e-5))
                step += count
                if not monitor.report(value, so_far, count):
                    status = Status.STOPPED
                    break
    except KeyboardInterrupt:
        status, step = Status.INTERRUPTED, max(step, 0 if descent is None else descent.reached)
        step += step < end and float(log[step + 1]) != 0  # taken, but not yet counted
    result = so_far()
    result["history"] = result["history"].copy()
    if status == Status.FINISHED and step > len(start.history) and not math.isfinite(result.fun):
        status = Status.NOT_FINITE
    if status in (Status.INTERRUPTED, Status.NOT_FINITE):
        # The moments belong to the last parameters, so a run goes on from those.
        result.update(last_x=result.x, x=backend.to_host(state[3]).copy(), fun=float(log[0]))
    result.update(ending(status))
    return result
