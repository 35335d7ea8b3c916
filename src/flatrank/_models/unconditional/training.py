"""Training a generator: annealed temperature, a stopping rule, and K that may grow."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ..._backends import Backend, Scalar
from ..._core import Array, Floats, draw_key
from ..._engine import Minibatches, Problem, RankTally, Steps, Views, as_generator
from ..._losses import (
    DEFAULT_TEMPERATURE,
    Batch,
    Criterion,
    PooledRankLoss,
    PooledTerm,
    SlicedMean,
    Term,
    criterion_of,
    slice_rank_terms,
)
from ..._optimize import Callback, Hook, Schedule, Start, StoppingRule, train
from ..._transforms import some_rows
from .sampler import Sampler

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

LOSS_SCALE = 1e4  # keeps the gradient well above Adam's epsilon
WARM_UP = 20
CHECK_EVERY = 100
PATIENCE = 8  # checks
GROW_EVERY = 20
COOL_EVERY = 10
CHECKED_ROWS = 2**15


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Temperatures are in the encoded data's units, in which the spread is 1."""

    criterion: Criterion
    draws: int = 1024
    steps: int  # at most
    learning_rate: float
    hot: float
    cold: float
    cool_down: int  # the last steps, over which the learning rate falls to 0
    batch_size: int = 1024
    stop_early: bool = True
    grow_k: bool = False


class Trainer:
    """One run. The temperature falls geometrically; the stopping rule brings the end forward."""

    def __init__(
        self,
        backend: Backend,
        start: Sampler,
        step_sizes: Floats,
        latent: Floats,
        recipe: Recipe,
        rng: np.random.Generator,
    ) -> None:
        self._backend, self._start, self._recipe, self._rng = backend, start, recipe, rng
        self._step_sizes = step_sizes
        self._step_sizes_on_backend = backend.asarray(step_sizes, start.net.dtype)
        self._checked = some_rows(latent, rng, CHECKED_ROWS)
        self._temperature = recipe.hot
        self._misfits: list[float] = []
        self._full_k = recipe.criterion.traits.least_pool or recipe.draws
        self._k = min(2, self._full_k) if recipe.grow_k else self._full_k
        self._rows, key = Batch(backend.asarray(latent, start.net.dtype)), draw_key(rng)
        self._batches = Minibatches(recipe.batch_size, key)
        self._problem = self._pose(recipe.criterion, recipe.draws, recipe.hot, self._rows, key)

    def run(self, callback: Callback | None, progress: bool | None) -> OptimizeResult:
        """Adam works on theta / step_sizes, which gives each parameter its own step size."""

        def report(so_far: OptimizeResult) -> None:
            assert callback is not None
            so_far.update(x=so_far.x * self._step_sizes, k=self._k, temperature=self._temperature)
            callback(so_far)

        recipe = self._recipe
        result = train(
            self._backend,
            self._start.net.dtype,
            Steps(self._evaluate),
            Start(self._start.theta / self._step_sizes),
            Schedule(
                steps=recipe.steps,
                learning_rate=recipe.learning_rate,
                warm_up=WARM_UP,
                cool_down=min(recipe.cool_down, recipe.steps),
                beta2=0.99,
            ),
            stop=StoppingRule(CHECK_EVERY, self._steps_left) if recipe.stop_early else None,
            hooks=[Hook(GROW_EVERY, self._grow_k), Hook(COOL_EVERY, self._cool)],
            callback=report if callback else None,
            progress=progress,
        )
        result["x"] = result.x * self._step_sizes
        return result

    def _evaluate(self, step: int, scaled: Array) -> tuple[Scalar, Array]:
        theta = scaled * self._step_sizes_on_backend
        value, gradient = self._batches(self._problem, step).value_and_grad(theta, LOSS_SCALE)
        return value / LOSS_SCALE, gradient * self._step_sizes_on_backend

    def _steps_left(self, _step: int, left: int, scaled: Array) -> int:
        due = self._k == self._full_k and left > self._recipe.cool_down
        if due and self._has_converged(scaled * self._step_sizes_on_backend):
            return self._recipe.cool_down
        return left

    def _grow_k(self, step: int, _left: int, scaled: Array) -> None:
        if step and self._k < self._full_k and self._ranks_look_flat(scaled):
            self._k = min(2 * self._k, self._full_k)

    def _cool(self, step: int, left: int, _scaled: Array) -> None:
        recipe = self._recipe
        if step:
            self._temperature *= (recipe.cold / self._temperature) ** min(1, COOL_EVERY / left)
        criterion, draws = _with_k(recipe.criterion, recipe.draws, self._k / self._full_k)
        self._problem = self._pose(
            criterion, draws, self._temperature, self._rows, self._problem.key
        )

    def _pose(
        self, criterion: Criterion, draws: int, temperature: float, rows: Batch, key: int
    ) -> Problem:
        """A temperature that the user fixed stays."""
        criterion.check(len(rows.y), draws)
        tempered = criterion.at_scale(lambda: temperature / DEFAULT_TEMPERATURE)
        generator, noise = as_generator(self._start.net), self._start.noise
        return Problem(self._backend, generator, tempered, rows, draws, noise, key)

    def _has_converged(self, theta: Array) -> bool:
        """Whether the fit is as close as the truth would be, or has stopped getting closer.

        For n rows the truth's pooled loss averages (sqrt(pi / k) / 2 - 1 / (k + 1)) / n, so
        going much below that learns the sample's noise.
        """
        k, (dimensions, n) = 64, self._checked.shape
        criterion = slice_rank_terms(criterion_of(PooledRankLoss(k)), dimensions, slices=16)
        rows = Batch(self._backend.asarray(self._checked, theta.dtype))
        problem = self._pose(
            criterion, min(max(4 * n, 2048), CHECKED_ROWS), self._recipe.cold, rows, 0
        )
        misfits = self._misfits
        misfits.append(
            n * float(problem.value(theta, 1)) / (math.sqrt(math.pi / k) / 2 - 1 / (k + 1))
        )
        stalled = len(misfits) > PATIENCE and min(misfits[-PATIENCE:]) > 0.95 * min(
            misfits[:-PATIENCE]
        )
        return misfits[-1] < 1 or stalled

    def _ranks_look_flat(self, scaled: Array) -> bool:
        """The original paper's rule: a chi-square test of hard ranks among K draws, at 5%."""
        theta = self._backend.to_host(scaled) * self._step_sizes
        observed = some_rows(self._checked, self._rng, 500)
        dimensions, n = observed.shape
        key = draw_key(self._rng)
        draws = replace(self._start, theta=theta).draw(self._backend, n * self._k, key)
        views = Views([""] * dimensions, observed, self._rng)
        tally = RankTally(views, observed[:0], self._k, self._rng)
        tally.add(draws.reshape(dimensions, n, self._k), observed)
        return tally.result().pvalue > 0.05


def _with_k(criterion: Criterion, draws: int, share: float) -> tuple[Criterion, int]:
    """The loss and draws at that share of the full K: a pooled loss's k, or else the draws."""

    def shrink(term: Term) -> Term:
        if isinstance(term, SlicedMean):
            return replace(term, term=shrink(term.term))
        return (
            replace(term, k=max(1, round(share * term.k))) if isinstance(term, PooledTerm) else term
        )

    if not criterion.traits.pooled:
        return criterion, round(share * draws)
    return criterion.map(shrink), draws
