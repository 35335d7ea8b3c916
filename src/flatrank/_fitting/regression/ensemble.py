"""A cross-validated ensemble: each QRNN trains on all but one fold, which stops it early."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._backends import BATCH, MASK_STARTS, QRNN, Outcome, QRNNData, QRNNSettings
from ..._core import Array, Floats, Indices, Singles, draw_key
from ..._engine import Steps, derive_key
from ..._optimize import Result, Schedule, Start, StoppingRule, interruptible, train
from ..arguments import TrainingOptions
from ..rows import TrainingRows
from .preprocessing import Preprocessed

# These two fall with the held-out loss, since data with little noise need little regularisation.
DROPOUT = 0.1
GATE_PENALTY = 0.01  # an L1 penalty, enough to find 3 columns among 200
MANY_COLUMNS = 80  # with fewer, fewer can be idle, and the penalty is less in proportion
LEARNING_RATE = 0.009
WEIGHT_DECAY = 0.1
HELD_OUT_ROWS = 2048  # for each member, at most
AVERAGED_STEPS = 150  # of Polyak averaging
CHECK_EVERY, CHECK_GROWTH = 25, 1.15  # checks thin out as a run goes on
PATIENCE = 200  # steps with no better check, plus half of those to the best one


class Score(NamedTuple):
    selection_loss: float  # by which the best step is chosen
    training_loss: float


def default_steps(n: int) -> float:
    return 2500 * float(np.clip((n / 10_000) ** 0.6, 1, 16))


class CrossValidation:
    """The encoded rows on the backend, and for each member its training and its held-out rows."""

    def __init__(
        self,
        rows: TrainingRows,
        prepared: Preprocessed,
        options: TrainingOptions,
        patience: int,
        classes: int = 0,
    ) -> None:
        self.options, self.patience = options, patience
        self.network = QRNN(prepared.encoding.tables, classes)
        self.x = options.backend.asarray(prepared.encoded, "float32")
        masks = [rows.folds == fold for fold in np.unique(rows.folds)]
        self.training = [np.flatnonzero(~mask) for mask in masks]
        held = [options.rng.permutation(np.flatnonzero(mask))[:HELD_OUT_ROWS] for mask in masks]
        self._held_x = [self.x[options.backend.asarray(chosen, "int64")] for chosen in held]
        self.held_out = np.concatenate(held)

    def first_thetas(self, knots: Floats | None = None) -> Floats:
        """(members, size): random networks that give about these knots, whatever x is."""
        network, rng = self.network, self.options.rng
        thetas, columns = np.zeros((len(self.training), network.size)), len(network.tables)
        ramps = np.repeat((network.tables * [1, 0]).ravel(), network.tables.ravel())
        for parts in map(network.unpack, thetas):
            for weights, deviation in (
                (parts.linear, 1 / math.sqrt(columns)),
                (parts.table, 0.3 / np.sqrt(columns * ramps.clip(1))[:, None]),
                (parts.first_bias, 0.5),
                (parts.hidden, math.sqrt(2 / network.width)),
            ):
                weights[:] = deviation * rng.standard_normal(weights.shape)
            parts.gates[:] = 1
            if knots is not None:
                parts.head[:, 0] = rng.normal(0, 0.1 / math.sqrt(network.width), network.width)
                parts.head_bias[0] = knots[len(knots) // 2]
                parts.head_bias[2:] = np.log(np.diff(knots))
        return thetas

    def out_of_fold(self, thetas: Array) -> Floats:
        """The knots or the chances: (outputs, len(held_out))."""
        backend, pairs = self.options.backend, zip(thetas, self._held_x, strict=True)
        outputs = (backend.qrnn_predict(self.network, theta[None], x) for theta, x in pairs)
        return np.hstack(list(map(backend.to_host, outputs)), dtype=np.float64)


class Ensemble:
    """A `Descent` on all the members at once. It keeps Adam's state itself, in float32.

    All stop at one step, since a single fold is too few rows to choose one by.
    """

    def __init__(
        self,
        folds: CrossValidation,
        targets: Floats,
        outcome: Outcome,
        thetas: Floats,
        score: Callable[[Floats], Score],  # of the out-of-fold outputs
    ) -> None:
        backend, rng = folds.options.backend, folds.options.rng
        self._folds, self._backend, self._score = folds, backend, score
        self._data = QRNNData(folds.x, backend.asarray(targets, "float32"), outcome, None)
        thetas = thetas[np.arange(len(folds.training)) % len(thetas)]
        self._state = backend.asarray(
            np.stack([thetas, 0 * thetas, 0 * thetas, thetas], 1), "float32"
        )
        self._uniforms, self._key = rng.random(MASK_STARTS + 2 * QRNN.width), draw_key(rng)
        self._orders: dict[int, tuple[int, Indices]] = {}
        self._thetas = backend.asarray(thetas, "float32")
        self.first = self.best = folds.out_of_fold(self._thetas)
        self._first_score = self._best_score = score(self.best)
        self.reached = self._checked = self._best_step = 0
        self._regularise(1)

    @property
    def best_thetas(self) -> Singles:
        return self._backend.to_host(self._thetas)

    def train(self, steps: float) -> Result:
        """For at most so many steps, unless the user has said how many."""
        options = self._folds.options
        steps = int(steps) if options.steps is None else options.steps
        rate = options.learning_rate or LEARNING_RATE
        result = train(
            self._backend,
            "float32",
            Steps(many=lambda: self),
            Start(self.best_thetas.astype(float).ravel()),
            Schedule(steps=steps, learning_rate=rate, warm_up=20, cool_down=steps / 2, beta2=0.99),
            stop=StoppingRule(CHECK_EVERY, self._steps_left),
            callback=options.callback,
            progress=options.progress,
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
        count, members = len(rates), len(self._folds.training)
        batches = np.array([self._batches(member, first, count) for member in range(members)])
        shares = np.maximum(1 / AVERAGED_STEPS, 3 / (first + np.arange(count) + 3))
        settings = QRNNSettings(beta1, beta2, epsilon, WEIGHT_DECAY, self._penalty)
        pace = np.column_stack([rates, shares])
        losses = self._backend.qrnn_steps(
            self._folds.network, self._data, self._state, batches, first, pace, settings
        )
        log[first + 1 : first + 1 + count] = losses.mean(axis=0)
        state[0] = state[3] = self._state[:, 0].ravel()
        self.reached = first + count

    def _batches(self, member: int, first: int, steps: int) -> Indices:
        """(steps, BATCH). Epochs run end to end, and each one's order follows from its number."""
        rows, parts = self._folds.training[member], []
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
        return 0 if step > 1.5 * self._best_step + self._folds.patience else left

    def _check(self, step: int) -> None:
        averages = self._backend.asarray(self._state[:, 3], "float32", copy=True)
        outputs, self._checked = self._folds.out_of_fold(averages), step
        if not np.isfinite(outputs).all():
            return
        score = self._score(outputs)
        self._regularise(min(1, score.training_loss / (self._first_score.training_loss or 1)))
        if score.selection_loss < self._best_score.selection_loss:
            self._thetas, self.best = averages, outputs
            self._best_score, self._best_step = score, step

    def _regularise(self, strength: float) -> None:
        dropout, columns = strength * DROPOUT, len(self._folds.network.tables)
        masks = (self._uniforms >= dropout) / (1 - dropout)
        self._data = self._data._replace(masks=self._backend.asarray(masks, "float32"))
        self._penalty = strength * GATE_PENALTY * min(1, columns / MANY_COLUMNS)
