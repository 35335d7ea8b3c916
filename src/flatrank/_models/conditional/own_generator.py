"""Fitting y given x with a network, a loss or noise of the user's own, on standardised data."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._core import Array, draw_key
from ..._data import describe_inputs
from ..._engine import MLP, Minibatches, Problem, Steps, as_generator
from ..._losses import Batch, Dataset, EnergyScore, RankLoss, criterion_of, slice_rank_terms
from ..._optimize import Hook, Schedule, Start, interruptible, train
from ..._transforms import fit_features, some_rows
from ..arguments import FitArguments, check_rows
from ..format1.conditional import EnsembleModel
from ..format1.ensemble import Ensemble
from .folds import assign_folds, group_copies

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

LOSS = EnergyScore() + 0.3 * RankLoss()
FARTHEST = 1e3  # standard deviations
CHECK_EVERY, HELD_OUT_ROWS = 50, 4096


def is_own_generator(model: object) -> bool:
    """The default models of format 1 are not, and a warm start from one begins anew."""
    return isinstance(model, EnsembleModel) and model._features.ramps.size == 0


def fit_own_generator(arguments: FitArguments, x: Any) -> tuple[EnsembleModel, OptimizeResult]:
    backend, rng, overrides = arguments.backend, arguments.rng, arguments.overrides
    earlier: Any = arguments.warm_start if is_own_generator(arguments.warm_start) else None
    inputs = earlier._inputs if earlier else describe_inputs(x)
    given = inputs.read(x)
    check_rows(arguments, given.shape[1])
    counted = arguments.rows_by_weight()
    given, arguments = given[:, counted], replace(arguments, y=arguments.y[:, counted])
    features = earlier._features if earlier else fit_features(some_rows(given, rng))
    encoding, t = arguments.encode(conditional=True)
    (outputs, n), width = t.shape, len(given)
    net = earlier._ensemble.net if earlier else arguments.net
    net = net or MLP([width + outputs, 64, 64, outputs], "silu", dtype="float32")
    if net.widths[0] <= width:
        raise ValueError(
            f"x gives {width} inputs, so net needs at least {width + 1} to have one for noise; "
            f"it has {net.widths[0]}"
        )
    criterion = slice_rank_terms(overrides.get("criterion", criterion_of(LOSS)), outputs)
    criterion.check(outputs, draws := overrides.get("draws", 4))

    groups = (
        group_copies(given, arguments.y) if arguments.groups is None else arguments.groups[counted]
    )
    held = assign_folds(np.unique(groups, return_inverse=True)[1], rng) == 0
    columns = encoding.whiten(t).clip(-FARTHEST, FARTHEST), features.standardise(given)

    def pose(rows: Any, **settings: Any) -> Problem:
        batch = Batch(*(backend.asarray(part[:, rows], net.dtype) for part in columns))
        noise, key = arguments.noise, draw_key(rng)
        return Problem(
            backend, as_generator(net), rows=batch, distribution=noise, key=key, **settings
        )

    problem = pose(
        held if held.all() else ~held, criterion=criterion.at_scale(lambda: 1), draws=draws
    )
    if criterion.traits.summarises:
        data = Dataset(backend, problem.rows, pooled=False)
        problem = replace(problem, criterion=problem.criterion.prepared(data))
    judge = pose(
        np.flatnonzero(held)[:HELD_OUT_ROWS], criterion=criterion_of(EnergyScore()), draws=16
    )
    start = earlier._ensemble.thetas[0] if earlier else net.init(rng)
    best: list[Any] = [math.inf, start]

    def keep_best(_step: int, _left: int, theta: Array) -> None:
        if (score := float(judge.value(theta, 1))) < best[0]:
            best[:] = score, np.array(backend.to_host(theta), np.float64)

    batches = Minibatches(128 if n < 20_000 else 512, problem.key)
    steps = overrides.get("steps", int(np.clip(12 * n**0.7, 1000, 10_000)))
    rate = overrides.get("learning_rate", 1e-2)
    result = train(
        backend,
        net.dtype,
        Steps(lambda step, theta: batches(problem, step).value_and_grad(theta, 1)),
        Start(start),
        Schedule(steps=steps, learning_rate=rate, warm_up=20, cool_down=steps / 2, beta2=0.99),
        hooks=[Hook(CHECK_EVERY, keep_best)],
        callback=arguments.callback,
        progress=arguments.progress,
    )
    with interruptible(result):
        keep_best(result.nit, 0, backend.asarray(result.x, net.dtype))
    ensemble = Ensemble(net, best[1][None], arguments.noise)
    no_line = np.zeros((outputs, width + 1))
    parts = encoding, inputs, features, no_line, np.ones(outputs), ensemble, result.history
    return EnsembleModel(arguments.layout, *parts), result
