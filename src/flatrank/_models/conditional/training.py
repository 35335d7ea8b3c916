"""Training an ensemble, each member on all but one fold and stopped on that fold."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._backends.base import AdamSettings, Backend, Scalar
from ..._losses import Loss
from ..._losses.base import Criterion, WeightedSum, draw_key
from ..._optimize.adam import run_adam
from ..._optimize.monitor import Callback, Monitor, interruptible
from ..._problem import Problem, Rows, derive_key
from ..._validation import Array
from ..warp import Floats
from .censored import Censored, censor
from .ensemble import Ensemble, even_noise, outputs_for, reshape_noise
from .features import Expander

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

WARM_UP = 20
AVERAGE_EVERY = 4
AVERAGED_STEPS = 100
CHECKS = 40
HELD_OUT_ROWS = 4096  # for each member, at most
EXPANDED_VALUES = 2**25  # more features than this are made batch by batch
TAIL_LEVELS = np.array([0.002, 0.01, 0.025, 0.975, 0.99, 0.998])
TAIL_STRETCHES = (0.0, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4)
NOISE_SCALES = np.geomspace(0.5, 4, 19)


@dataclass(frozen=True)
class Recipe:
    loss: Loss
    draws: int
    steps: int  # at most
    learning_rate: float
    batch_size: int


@dataclass(eq=False)
class Member:
    training_rows: Any
    held_out: Rows
    average: Array  # of the recent parameters, which is smoother than any one step's
    best: Array
    best_score: float = math.inf
    best_step: int = 0
    stopped: bool = False
    position: int = 0
    order: Array = ()


class Trainer:
    """Adam is elementwise, so one run over all the members' parameters trains each on its own."""

    def __init__(
        self,
        backend: Backend,
        start: Ensemble,
        expand: Expander,
        x: Floats,
        targets: Floats,
        recipe: Recipe,
        rng: np.random.Generator,
    ) -> None:
        self._backend, self._start, self._recipe, self._rng = backend, start, recipe, rng
        dtype = start.net.dtype
        self._x, self._y = backend.asarray(x, dtype), backend.asarray(targets, dtype)
        self._expand: Any = expand
        if x.shape[1] * start.net.widths[0] <= EXPANDED_VALUES:
            self._x, self._expand = expand(self._x), lambda features: features
        order, count = rng.permutation(x.shape[1]), len(start.thetas)
        self._members = []
        for index, theta in enumerate(backend.asarray(start.thetas, dtype)):
            held = order[index::count][:HELD_OUT_ROWS]
            rows = self._take(backend.asarray(held, "int64"))
            self._members.append(
                Member(np.setdiff1d(order, held), rows, theta.copy(), theta.copy())
            )
        self._width = len(self._expand(self._x[:, :1]))
        loss = WeightedSum(tuple((weight, Censored(term)) for weight, term in recipe.loss._terms()))
        criterion = Criterion(loss, backend, self._y, recipe.draws)
        self._problem = Problem(
            backend,
            start.net._architecture,
            criterion,
            rows,
            recipe.draws,
            start.noise,
            draw_key(rng),
        )

    def run(
        self, callback: Callback | None, progress: bool | None
    ) -> tuple[Ensemble, OptimizeResult]:
        steps, dtype, start = self._recipe.steps, self._start.net.dtype.name, self._start.thetas
        with Monitor(steps, callback, progress) as monitor:
            result = run_adam(
                self._backend, dtype, start.ravel(), self._plan, self._evaluate, steps, monitor
            )
        with interruptible(result):
            self._check(result.nit)
        thetas = np.array([self._backend.to_host(member.best) for member in self._members], float)
        return replace(self._start, thetas=thetas), result

    def calibrate(self, ensemble: Ensemble) -> Ensemble:
        """With the noise scaled as scores best on the held-out rows.

        A network fits its own rows better than new ones, so it learns too little spread. Pooling
        members that disagree makes up about half of that, so the noise gets the other half.
        """
        scores = [
            sum(self._score(member, member.best, scale, 24, 1000) for member in self._members)
            for scale in NOISE_SCALES
        ]
        best = float(NOISE_SCALES[np.argmin(scores)])
        scale, stretch = min(best, math.sqrt(best)), 0.0
        if ensemble.net.widths[-1] == 1:
            stretch = min(TAIL_STRETCHES, key=lambda stretch: self._tail_score(scale, stretch))
        return replace(ensemble, noise_scale=scale, tail_stretch=stretch)

    def _tail_score(self, scale: float, stretch: float) -> float:
        """The held-out pinball loss of extreme quantiles, which the energy score hardly weighs."""
        from scipy.special import ndtri

        backend, total = self._backend, 0.0
        normal = np.tile(ndtri(TAIL_LEVELS), (self._start.net.widths[0] - self._width, 1))
        noise = reshape_noise(backend.asarray(normal, self._start.net.dtype), scale, stretch)
        for member in self._members:
            pair = self._draw(member, member.best, noise, HELD_OUT_ROWS)
            quantiles, y = (backend.to_host(array)[0] for array in pair)
            misses = y - np.sort(quantiles, axis=0)
            total += (misses * (TAIL_LEVELS[:, None] - (misses < 0))).sum()
        return float(total)

    def _draw(self, member: Member, theta: Array, noise: Array, rows: int) -> tuple[Array, Array]:
        """Samples (d, K, rows) for held-out rows, and their observations (d, rows)."""
        backend, net = self._backend, self._start.net
        targets, features, _ = member.held_out.take(slice(rows))
        y, lower, upper = backend.asarray(targets, net.dtype).reshape(3, net.widths[-1], -1)
        return censor(backend, outputs_for(backend, net, theta, features, noise), lower, upper), y

    def _take(self, rows: Array) -> Rows:
        return Rows(self._y[:, rows], self._expand(self._x[:, rows]), None)

    def _next_rows(self, member: Member) -> Rows:
        size = min(self._recipe.batch_size, len(member.training_rows))
        if member.position + size > len(member.order):
            shuffled = self._rng.permutation(member.training_rows)
            member.order, member.position = self._backend.asarray(shuffled, "int64"), 0
        member.position += size
        return self._take(member.order[member.position - size : member.position])

    def _evaluate(self, step: int, theta: Array) -> tuple[Scalar, Array]:
        thetas = theta.reshape(len(self._members), -1)
        gradients, values = self._backend.xp.zeros(thetas.shape, "float64"), []
        for index, member in enumerate(self._members):
            if not member.stopped:
                key = derive_key(self._problem.key, step * len(thetas) + index)
                problem = replace(self._problem, rows=self._next_rows(member), key=key)
                value, gradients[index] = problem.value_and_grad(thetas[index], 1.0)
                values.append(value)
        return sum(values) / len(values), gradients.ravel()

    def _plan(self, step: int, theta: Array) -> AdamSettings | None:
        steps = self._recipe.steps
        if step % AVERAGE_EVERY == 0:
            weight = min(1, AVERAGE_EVERY * max(1 / AVERAGED_STEPS, 2 / (step + 1)))
            for member, own in zip(
                self._members, theta.reshape(len(self._members), -1), strict=True
            ):
                member.average += weight * (own - member.average)
        if step % max(20, steps // CHECKS) == 0 or step in (8, 40):
            self._check(step)
        if all(member.stopped for member in self._members):
            return None
        ramp = min(1, (step + 1) / WARM_UP, 2 * (1 - step / steps))
        return AdamSettings(self._recipe.learning_rate * ramp, beta2=0.99)

    def _check(self, step: int) -> None:
        for member in self._members:
            if member.stopped:
                continue
            score = self._score(member, member.average, 1.0, 8, HELD_OUT_ROWS)
            if score < member.best_score:
                member.best_score, member.best_step = score, step
                member.best = member.average.copy()
            member.stopped = step > 2 * member.best_step + 200

    def _score(self, member: Member, theta: Array, scale: float, draws: int, rows: int) -> float:
        """The energy score on held-out rows, for evenly spread noise."""
        backend, net = self._backend, self._start.net
        noise = float(scale) * even_noise(backend, net, self._width, self._start.noise, draws)
        samples, y = self._draw(member, theta, noise, rows)
        fair = float(backend.energy_total(samples, y, len(y))[0])
        # The fair score takes the draws for independent, which overstates an even spread's.
        errors = float(backend.xp.sqrt(((samples - y[:, None]) ** 2).sum(axis=0)).sum()) / draws
        return (fair + (errors - fair) / draws) / y.shape[1]
