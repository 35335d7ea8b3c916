"""Training a generator by Adam: an annealed temperature, a stopping rule, and K that may grow."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..._backends import Scalar
from ..._core import Array, Floats, draw_key
from ..._distributions.generator import Generator
from ..._engine import (
    MLP,
    Minibatches,
    Problem,
    RankTally,
    Steps,
    Views,
    as_generator,
    choose_draws,
    takes_pool,
)
from ..._losses import (
    DEFAULT_TEMPERATURE,
    Batch,
    Criterion,
    Dataset,
    EnergyScore,
    PooledRankLoss,
    PooledTerm,
    SlicedMean,
    Term,
    criterion_of,
    slice_rank_terms,
)
from ..._optimize import Hook, Result, Schedule, Start, StoppingRule, interruptible, train
from ..arguments import TrainingOptions
from ..robust import some_rows

LOSS_SCALE = 1e4  # keeps the gradient well above Adam's epsilon
CONVERGED_EVERY, JUDGE_EVERY, GROW_EVERY, COOL_EVERY = 100, 50, 20, 10  # steps
STALLED_CHECKS = 8
CHECKED_ROWS = 2**15
DEFAULT_POOL = 1024


@dataclass(frozen=True)
class Recipe:
    criterion: Criterion
    steps: int  # at most
    learning_rate: float
    temperatures: tuple[float, float]  # the first and the last, for data with a spread of 1
    cool_down: int  # the last steps, over which the learning rate falls to 0
    batch_size: int = 1024
    pool: int = DEFAULT_POOL  # of a pooled loss, unless `draws` is given
    draws: int | None = None
    stop_early: bool = True
    grow_k: bool = False


class Trainer:
    """One run on whitened rows. With `held_out` rows, it keeps the theta that is best there."""

    def __init__(
        self,
        options: TrainingOptions,
        net: MLP,
        noise: Any,
        rows: Batch,
        recipe: Recipe,
        held_out: Batch | None = None,
    ) -> None:
        self._options, self._net, self._noise, self._recipe = options, net, noise, recipe
        self._rows, criterion = (
            self._on_backend(rows),
            slice_rank_terms(recipe.criterion, len(rows.y)),
        )
        if criterion.traits.summarises:
            pooled = takes_pool(criterion, rows.x is not None, recipe.draws)
            criterion = criterion.prepared(Dataset(options.backend, self._rows, pooled=pooled))
        self._criterion, self._draws = criterion, choose_draws(criterion, recipe.draws, recipe.pool)
        self._checked = some_rows(rows.y, options.rng, CHECKED_ROWS)
        self._temperature, self._misfits = recipe.temperatures[0], list[float]()
        self._full_k = criterion.traits.least_pool or self._draws
        self._k = min(2, self._full_k) if recipe.grow_k else self._full_k
        self._batches = Minibatches(recipe.batch_size, key := draw_key(options.rng))
        self._problem = self._pose(criterion, self._draws, self._temperature, self._rows, key)
        score = criterion_of(EnergyScore())
        self._judge = held_out and self._pose(
            score, 16, 1, self._on_backend(held_out), key + 1 >> 1
        )
        self._best: tuple[float, Floats | None] = math.inf, None

    def run(self, theta: Floats, step_sizes: Floats) -> Result:
        """Adam works on theta / step_sizes, which gives each parameter its own step size."""
        options, recipe = self._options, self._recipe
        self._step_sizes = options.backend.asarray(step_sizes, self._net.dtype)

        def report(so_far: Result) -> None:
            assert options.callback is not None
            so_far.update(x=so_far.x * step_sizes, k=self._k, temperature=self._temperature)
            options.callback(so_far)

        hooks = [Hook(GROW_EVERY, self._grow_k), Hook(COOL_EVERY, self._cool)]
        result = train(
            options.backend,
            self._net.dtype,
            Steps(self._evaluate),
            Start(theta / step_sizes),
            Schedule(
                steps=recipe.steps,
                learning_rate=recipe.learning_rate,
                warm_up=20,
                cool_down=min(recipe.cool_down, recipe.steps),
                beta2=0.99,
            ),
            stop=StoppingRule(CONVERGED_EVERY, self._steps_left) if recipe.stop_early else None,
            hooks=[Hook(JUDGE_EVERY, self._keep_best)] if self._judge else hooks,
            callback=report if options.callback else None,
            progress=options.progress,
        )
        if self._judge:
            with interruptible(result):
                self._keep_best(result.nit, 0, options.backend.asarray(result.x, self._net.dtype))
        result["x"] = (result.x if self._best[1] is None else self._best[1]) * step_sizes
        return result

    def _on_backend(self, rows: Batch) -> Batch:
        convert = partial(self._options.backend.asarray, dtype=self._net.dtype)
        return Batch(convert(rows.y), None if rows.x is None else convert(rows.x))

    def _pose(
        self, criterion: Criterion, draws: int, temperature: float, rows: Batch, key: int
    ) -> Problem:
        """A temperature that the user fixed stays."""
        criterion.check(len(rows.y), draws)
        tempered = criterion.at_scale(lambda: temperature / DEFAULT_TEMPERATURE)
        generator = as_generator(self._net)
        return Problem(self._options.backend, generator, tempered, rows, draws, self._noise, key)

    def _evaluate(self, step: int, scaled: Array) -> tuple[Scalar, Array]:
        problem = self._batches(self._problem, step)
        value, gradient = problem.value_and_grad(scaled * self._step_sizes, LOSS_SCALE)
        return value / LOSS_SCALE, gradient * self._step_sizes

    def _keep_best(self, _step: int, _left: int, scaled: Array) -> None:
        assert self._judge is not None
        if (score := float(self._judge.value(scaled * self._step_sizes, 1))) < self._best[0]:
            self._best = score, np.array(self._options.backend.to_host(scaled), np.float64)

    def _cool(self, step: int, left: int, _scaled: Array) -> None:
        """The temperature falls geometrically, to reach the last at the end."""
        if step:
            ratio = self._recipe.temperatures[1] / self._temperature
            self._temperature *= ratio ** min(1, COOL_EVERY / left)
        criterion, draws = _with_k(self._criterion, self._draws, self._k / self._full_k)
        self._problem = self._pose(
            criterion, draws, self._temperature, self._rows, self._problem.key
        )

    def _steps_left(self, _step: int, left: int, scaled: Array) -> int:
        """It cools down once the fit is as close as the truth would be, or gets no closer.

        For n rows the truth's pooled loss averages (sqrt(pi / k) / 2 - 1 / (k + 1)) / n, so
        going much below that learns the sample's noise.
        """
        if self._k < self._full_k or left <= self._recipe.cool_down:
            return left
        k, (d, n), misfits = 64, self._checked.shape, self._misfits
        criterion = slice_rank_terms(criterion_of(PooledRankLoss(k)), d, slices=16)
        pool, rows = min(max(4 * n, 2048), CHECKED_ROWS), self._on_backend(Batch(self._checked))
        problem = self._pose(criterion, pool, self._recipe.temperatures[1], rows, 0)
        loss = float(problem.value(scaled * self._step_sizes, 1))
        misfits.append(n * loss / (math.sqrt(math.pi / k) / 2 - 1 / (k + 1)))
        earlier = min(misfits[:-STALLED_CHECKS], default=math.inf)
        is_done = misfits[-1] < 1 or min(misfits[-STALLED_CHECKS:]) > 0.95 * earlier
        return self._recipe.cool_down if is_done else left

    def _grow_k(self, step: int, _left: int, scaled: Array) -> None:
        """K doubles when hard ranks pass a chi-square test at 5% (de Frutos et al. 2024)."""
        if not step or self._k == self._full_k:
            return
        backend, rng = self._options.backend, self._options.rng
        theta = np.array(backend.to_host(scaled * self._step_sizes), np.float64)
        observed = some_rows(self._checked, rng, 500)
        draws = Generator(self._net, theta[None], self._noise).draw(
            backend, observed[:0], self._k, rng
        )
        tally = RankTally(Views([""] * len(observed), observed, rng), observed[:0], self._k, rng)
        tally.add(draws, observed)
        if tally.result().pvalue > 0.05:
            self._k = min(2 * self._k, self._full_k)


def _with_k(criterion: Criterion, draws: int, share: float) -> tuple[Criterion, int]:
    """The loss and draws at that share of the full K: a pooled loss's k, or else the draws."""

    def shrink(term: Term) -> Term:
        if isinstance(term, SlicedMean):
            return replace(term, term=shrink(term.term))
        if isinstance(term, PooledTerm):
            return replace(term, k=max(1, round(share * term.k)))
        return term

    return (
        (criterion.map(shrink), draws)
        if criterion.traits.pooled
        else (criterion, round(share * draws))
    )
