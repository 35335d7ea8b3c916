"""Training trunks, each on all but one fold, and keeping them as they did best on those folds."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._backends import BATCH, MASK_STARTS, Backend, Outcome, Trunk, TrunkData, TrunkSettings
from ..._core import Array, Floats, draw_key
from ..._engine import Steps, derive_key
from ..._optimize import Callback, Schedule, Start, StoppingRule, interruptible, train

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

# These two fall with the held-out loss, since data with little noise need little restraint.
DROPOUT = 0.1
GATE_PENALTY = 0.01  # enough to find 3 columns among 200
MANY_COLUMNS = 80  # with fewer, fewer can be idle, and the penalty is less in proportion
LEARNING_RATE = 0.009
WEIGHT_DECAY = 0.1
HELD_OUT_ROWS = 2048  # for each member, at most
AVERAGED_STEPS = 150
CHECK_EVERY, CHECK_GROWTH = 25, 1.15  # checks thin out as a run goes on
PATIENCE = 200  # steps with no better check, plus half of those to the best one


@dataclass(frozen=True, kw_only=True)
class Effort:
    backend: Backend
    rng: np.random.Generator
    steps: int | None
    learning_rate: float | None
    callback: Callback | None
    progress: bool | None
    patience: int = PATIENCE


class Fold(NamedTuple):
    training: NDArray[np.intp]
    held_out: NDArray[np.intp]


class Score(NamedTuple):
    decisive: float  # lower is better
    pinball: float


def split_folds(folds: NDArray[np.intp], rng: np.random.Generator) -> list[Fold]:
    return [
        Fold(np.flatnonzero(~held), rng.permutation(np.flatnonzero(held))[:HELD_OUT_ROWS])
        for held in (folds == fold for fold in np.unique(folds))
    ]


def default_steps(n: int) -> float:
    return 2500 * float(np.clip((n / 10_000) ** 0.6, 1, 16))


def first_theta(trunk: Trunk, knots: Floats, rng: np.random.Generator) -> Floats:
    """A trunk that gives about these knots, whatever x is."""
    theta = np.zeros(trunk.size)
    parts, columns = trunk.unpack(theta), len(trunk.tables)
    ramps = np.repeat((trunk.tables * [1, 0]).ravel(), trunk.tables.ravel())
    for weights, deviation in (
        (parts.linear, 1 / math.sqrt(columns)),
        (parts.table, 0.3 / np.sqrt(columns * ramps.clip(1))[:, None]),
        (parts.first_bias, 0.5),
        (parts.hidden, math.sqrt(2 / trunk.width)),
        (parts.head[:, :1], 0.1 / math.sqrt(trunk.width)),
    ):
        weights[:] = deviation * rng.standard_normal(weights.shape)
    parts.head_bias[0], parts.head_bias[2:] = knots[len(knots) // 2], np.log(np.diff(knots))
    parts.gates[:] = 1
    return theta


class Members:
    """A `Descent` on several trunks at once. It keeps Adam's state itself, in float32.

    All stop at one step, since a single fold is too few rows to choose one by.
    """

    def __init__(
        self,
        effort: Effort,
        trunk: Trunk,
        x: Array,
        targets: Floats,
        outcome: Outcome,
        folds: list[Fold],
        thetas: Floats,
        score: Callable[[Floats], Score],  # of the knots of all the folds' held-out rows
    ) -> None:
        backend, rng, self._effort = effort.backend, effort.rng, effort
        self._backend, self._trunk, self._folds, self._score = backend, trunk, folds, score
        self._data = TrunkData(x, backend.asarray(targets, "float32"), outcome, None)
        self._held_out = [x[backend.asarray(fold.held_out, "int64")] for fold in folds]
        zeros = np.zeros_like(thetas)
        self._state = backend.asarray(np.stack([thetas, zeros, zeros, thetas], 1), "float32")
        self._chances, self._key = rng.random(MASK_STARTS + 2 * trunk.width), draw_key(rng)
        self._orders: dict[int, tuple[int, NDArray[np.intp]]] = {}
        self.best = backend.asarray(thetas, "float32")
        self.first_knots = self.best_knots = self._held_out_knots(self.best)
        self._first = self._best_score = score(self.best_knots)
        self.reached = self._checked = self._best_step = 0
        self._restrain(1)

    def train(self, steps: float) -> OptimizeResult:
        """For at most so many steps, unless the user has said how many."""
        effort = self._effort
        steps = int(steps) if effort.steps is None else effort.steps
        rate = effort.learning_rate or LEARNING_RATE
        schedule = Schedule(
            steps=steps, learning_rate=rate, warm_up=20, cool_down=steps / 2, beta2=0.99
        )
        result = train(
            self._backend,
            "float32",
            Steps(many=lambda: self),
            Start(self._backend.to_host(self.best).astype(float).ravel()),
            schedule,
            stop=StoppingRule(CHECK_EVERY, self._steps_left),
            callback=effort.callback,
            progress=effort.progress,
        )
        with interruptible(result):
            self._check(result.nit)
        return result

    def run(
        self,
        state: Array,
        theta: Array,
        log: Array,
        first: int,
        rates: Floats,
        beta1: float,
        beta2: float,
        epsilon: float,
    ) -> None:
        count, members = len(rates), len(self._folds)
        batches = np.array([self._batches(member, first, count) for member in range(members)])
        shares = np.maximum(1 / AVERAGED_STEPS, 3 / (first + np.arange(count) + 3))
        settings = TrunkSettings(beta1, beta2, epsilon, WEIGHT_DECAY, self._penalty)
        pace = np.column_stack([rates, shares])
        losses = self._backend.trunk_steps(
            self._trunk, self._data, self._state, batches, first, pace, settings
        )
        log[first + 1 : first + 1 + count] = losses.mean(axis=0)
        state[0] = state[3] = self._state[:, 0].ravel()
        self.reached = first + count

    def _batches(self, member: int, first: int, steps: int) -> NDArray[np.intp]:
        """Epochs run end to end, and each one's order follows from its number."""
        rows, parts = self._folds[member].training, []
        start, stop = first * BATCH, (first + steps) * BATCH
        size = len(rows) * -(-32 * BATCH // len(rows))  # short epochs are shuffled in bulk
        for epoch in range(start // size, (stop - 1) // size + 1):
            if member not in self._orders or self._orders[member][0] != epoch:
                rng = np.random.default_rng(derive_key(self._key + member, epoch))
                order = rng.permuted(np.tile(rows, (size // len(rows), 1)), axis=1)
                self._orders[member] = epoch, order.ravel()
            passed = epoch * size
            parts.append(self._orders[member][1][max(start - passed, 0) : stop - passed])
        return np.concatenate(parts).reshape(steps, BATCH)

    def _steps_left(self, step: int, left: int, _theta: Any) -> int:
        if step > CHECK_GROWTH * self._checked:
            self._check(step)
        return 0 if step > 1.5 * self._best_step + self._effort.patience else left

    def _check(self, step: int) -> None:
        averages = self._backend.asarray(self._state[:, 3], "float32", copy=True)
        knots, self._checked = self._held_out_knots(averages), step
        if not np.isfinite(knots).all():
            return
        score = self._score(knots)
        self._restrain(min(1, score.pinball / (self._first.pinball or 1)))
        if score.decisive < self._best_score.decisive:
            self.best, self.best_knots = averages, knots
            self._best_score, self._best_step = score, step

    def _restrain(self, strength: float) -> None:
        dropout = strength * DROPOUT
        masks = (self._chances >= dropout) / (1 - dropout)
        self._data = self._data._replace(masks=self._backend.asarray(masks, "float32"))
        self._penalty = strength * GATE_PENALTY * min(1, len(self._trunk.tables) / MANY_COLUMNS)

    def _held_out_knots(self, thetas: Array) -> Floats:
        backend, pairs = self._backend, zip(thetas, self._held_out, strict=True)
        knots = (backend.trunk_knots(self._trunk, theta[None], x) for theta, x in pairs)
        return np.hstack(list(map(backend.to_host, knots)), dtype=np.float64)
