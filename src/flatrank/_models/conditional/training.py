"""Training an ensemble, each member on all but one fold and stopped on that fold."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._backends import Backend, Scalar
from ..._core import Array, Floats, draw_key
from ..._engine import Problem, Steps, as_generator, derive_key
from ..._losses import Batch, Criterion
from ..._optimize import Callback, Hook, Schedule, Start, StoppingRule, interruptible, train
from ..._transforms import Expander
from .censored import Censored, censor
from .ensemble import Ensemble, even_noise, outputs_for, reshape_noise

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


@dataclass(frozen=True, kw_only=True)
class Recipe:
    criterion: Criterion
    draws: int
    steps: int  # at most
    learning_rate: float
    batch_size: int


@dataclass(eq=False)
class Member:
    training_rows: Any
    held_out: Batch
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
        targets: Batch,
        recipe: Recipe,
        rng: np.random.Generator,
    ) -> None:
        self._backend, self._start, self._recipe, self._rng = backend, start, recipe, rng
        dtype = start.net.dtype
        self._x = backend.asarray(x, dtype)
        self._targets = [
            backend.asarray(a, dtype) for a in (targets.y, targets.lower, targets.upper)
        ]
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
        recipe.criterion.check(len(targets.y), recipe.draws)
        criterion = recipe.criterion.at_scale(lambda: 1.0).map(Censored)  # the residuals' scale
        self._problem = Problem(
            backend,
            as_generator(start.net),
            criterion,
            rows,
            recipe.draws,
            start.noise,
            draw_key(rng),
        )

    def run(
        self, callback: Callback | None, progress: bool | None
    ) -> tuple[Ensemble, OptimizeResult]:
        steps = self._recipe.steps
        result = train(
            self._backend,
            self._start.net.dtype,
            Steps(self._evaluate),
            Start(self._start.thetas.ravel()),
            Schedule(
                steps=steps,
                learning_rate=self._recipe.learning_rate,
                warm_up=WARM_UP,
                cool_down=steps / 2,
                beta2=0.99,
            ),
            stop=StoppingRule(1, self._steps_left),
            hooks=[Hook(AVERAGE_EVERY, self._average)],
            callback=callback,
            progress=progress,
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
        held = member.held_out.take(slice(rows))
        samples = censor(
            backend, outputs_for(backend, net, theta, held.x, noise), held.lower, held.upper
        )
        return backend.asarray(samples, net.dtype), backend.asarray(held.y, net.dtype)

    def _take(self, rows: Array) -> Batch:
        y, lower, upper = (array[:, rows] for array in self._targets)
        return Batch(y, x=self._expand(self._x[:, rows]), lower=lower, upper=upper)

    def _next_rows(self, member: Member) -> Batch:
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

    def _average(self, step: int, _left: int, theta: Array) -> None:
        weight = min(1, AVERAGE_EVERY * max(1 / AVERAGED_STEPS, 2 / (step + 1)))
        for member, own in zip(self._members, theta.reshape(len(self._members), -1), strict=True):
            member.average += weight * (own - member.average)

    def _steps_left(self, step: int, left: int, _theta: Array) -> int:
        if step % max(20, self._recipe.steps // CHECKS) == 0 or step in (8, 40):
            self._check(step)
        return 0 if all(member.stopped for member in self._members) else left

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
        fair = float(backend.energy_total(samples, y, None, len(y))[0])
        # The fair score takes the draws for independent, which overstates an even spread's.
        errors = float(backend.xp.sqrt(((samples - y[:, None]) ** 2).sum(axis=0)).sum()) / draws
        return (fair + (errors - fair) / draws) / y.shape[1]
