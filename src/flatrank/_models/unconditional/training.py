"""Training a generator: annealed temperature, a stopping rule, and K that may grow."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ..._backends.base import AdamSettings, Backend, Scalar
from ..._losses import Loss, PooledRankLoss, Sliced
from ..._losses.base import Criterion, Term, WeightedSum, draw_key
from ..._losses.rank import DEFAULT_TEMPERATURE
from ..._losses.sliced import SlicedTerm, directions
from ..._optimize.adam import run_adam
from ..._optimize.monitor import Callback, Monitor
from ..._problem import Minibatches, Problem, Rows
from ..._validation import Array
from ..diagnostics import judge_flatness, rank_counts
from ..encoding import some_rows
from ..warp import Floats
from .generator import Generator

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

LOSS_SCALE = 1e4  # keeps the gradient well above Adam's epsilon
WARM_UP = 20
CHECK_EVERY = 100
PATIENCE = 8  # checks
GROW_EVERY = 20
CHECKED_ROWS = 2**15


@dataclass(frozen=True)
class Recipe:
    """Temperatures are in the encoded data's units, in which the spread is 1."""

    loss: Loss
    draws: int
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
        start: Generator,
        step_sizes: Floats,
        latent: Floats,
        recipe: Recipe,
        rng: np.random.Generator,
    ) -> None:
        self._backend, self._start, self._recipe, self._rng = backend, start, recipe, rng
        self._step_sizes = step_sizes
        self._step_sizes_on_backend = backend.asarray(step_sizes, start.net.dtype)
        self._checked = some_rows(latent, rng, CHECKED_ROWS)
        self._batches = Minibatches(recipe.batch_size)
        self._end, self._temperature = recipe.steps, recipe.hot
        self._misfits: list[float] = []
        self._full_k = max(term._least_pool for _, term in recipe.loss._terms()) or recipe.draws
        self._k = min(2, self._full_k) if recipe.grow_k else self._full_k
        self._rows = Rows(backend.asarray(latent, start.net.dtype), None, None)
        self._problem = self._pose(recipe.loss, recipe.draws, recipe.hot, self._rows, draw_key(rng))

    def run(self, callback: Callback | None, progress: bool | None) -> OptimizeResult:
        """Adam works on theta / step_sizes, which gives each parameter its own step size."""

        def report(so_far: OptimizeResult) -> None:
            assert callback is not None
            so_far.update(x=so_far.x * self._step_sizes, k=self._k, temperature=self._temperature)
            callback(so_far)

        steps, net = self._recipe.steps, self._start.net
        start = self._start.theta / self._step_sizes
        with Monitor(steps, report if callback else None, progress) as monitor:
            result = run_adam(
                self._backend, net.dtype.name, start, self._plan, self._evaluate, steps, monitor
            )
        result["x"] = result.x * self._step_sizes
        return result

    def _evaluate(self, step: int, scaled: Array) -> tuple[Scalar, Array]:
        theta = scaled * self._step_sizes_on_backend
        value, gradient = self._batches(self._problem, step).value_and_grad(theta, LOSS_SCALE)
        return value / LOSS_SCALE, gradient * self._step_sizes_on_backend

    def _plan(self, step: int, scaled: Array) -> AdamSettings | None:
        recipe, left = self._recipe, self._end - step
        if left <= 0:
            return None
        due = recipe.stop_early and step % CHECK_EVERY == 0 and left > recipe.cool_down
        if self._k < self._full_k:
            if step and step % GROW_EVERY == 0 and self._ranks_look_flat(scaled):
                self._k = min(2 * self._k, self._full_k)
        elif due and self._has_converged(scaled * self._step_sizes_on_backend):
            left = recipe.cool_down
            self._end = step + left
        if step % 10 == 0:
            if step:
                self._temperature *= (recipe.cold / self._temperature) ** min(1, 10 / left)
            loss, draws = _with_k(recipe.loss, recipe.draws, self._k / self._full_k)
            self._problem = self._pose(
                loss, draws, self._temperature, self._rows, self._problem.key
            )
        ramp = min(1, (step + 1) / WARM_UP, left / min(recipe.cool_down, recipe.steps))
        return AdamSettings(recipe.learning_rate * ramp, beta2=0.99)

    def _pose(self, loss: Loss, draws: int, temperature: float, rows: Rows, key: int) -> Problem:
        """A temperature that the user fixed stays."""

        def scale() -> float:
            return temperature / DEFAULT_TEMPERATURE

        tempered = WeightedSum(tuple((w, term._for_scale(scale)) for w, term in loss._terms()))
        criterion = Criterion(tempered, self._backend, rows.y, draws)
        net, noise = self._start.net._architecture, self._start.noise
        return Problem(self._backend, net, criterion, rows, draws, noise, key)

    def _has_converged(self, theta: Array) -> bool:
        """Whether the fit is as close as the truth would be, or has stopped getting closer.

        For n rows the truth's pooled loss averages (sqrt(pi / k) / 2 - 1 / (k + 1)) / n, so
        going much below that learns the sample's noise.
        """
        k, (dimensions, n) = 64, self._checked.shape
        loss: Loss = PooledRankLoss(k) if dimensions == 1 else Sliced(PooledRankLoss(k), 16)
        rows = Rows(self._backend.asarray(self._checked, theta.dtype), None, None)
        problem = self._pose(loss, min(max(4 * n, 2048), CHECKED_ROWS), self._recipe.cold, rows, 0)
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
        onto = directions(key, dimensions, dimensions).T
        samples = (onto @ draws).reshape(dimensions, n, self._k)
        return judge_flatness(rank_counts(samples, onto @ observed, self._rng)).pvalue > 0.05


def _with_k(loss: Loss, draws: int, share: float) -> tuple[Loss, int]:
    """The loss and draws at that share of the full K: a pooled loss's k, or else the draws."""

    def shrink(term: Term) -> Term:
        if isinstance(term, SlicedTerm):
            return replace(term, term=shrink(term.term))
        assert isinstance(term, PooledRankLoss)
        return replace(term, k=max(1, round(share * term.k)))

    if not loss._is_pooled:
        return loss, round(share * draws)
    return WeightedSum(tuple((weight, shrink(term)) for weight, term in loss._terms())), draws
