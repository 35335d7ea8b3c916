"""Fitting a generator: its start, and the recipe by which it is trained."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ..._backends import Backend
from ..._core import MAX_NOISE_COLUMNS, Floats, Indices
from ..._distributions.generator import Generator
from ..._distributions.transforms.whitening import Whitening
from ..._engine import MLP, mid_ranks
from ..._losses import (
    DEFAULT_TEMPERATURE,
    Batch,
    Criterion,
    EnergyScore,
    PooledRankLoss,
    RankLoss,
    Sliced,
    criterion_of,
    directions,
)
from ..._optimize import Result, Status, ending, interruptible, make_result
from ..arguments import FitArguments
from ..robust import mid_levels, some_rows, without_outliers
from ..rows import assign_folds, group_copies
from ..transforms.inputs import fit_standardiser
from ..transforms.whitening import fit_whitening
from .monotone import fit_monotone_network
from .starts import clustered_start, steep_start
from .tails import fit_tails
from .training import Recipe, Trainer

SUMMARY_ROWS = 2**15
FARTHEST_LATENT = 1e3  # standard deviations
JUDGED_ROWS = 4096


def _pooled(k: int) -> Criterion:
    return criterion_of(PooledRankLoss(k))


def _sliced(k: int) -> Criterion:
    return criterion_of(Sliced(PooledRankLoss(k), slices=8))


# A monotone network is close already, and is trained only if the user asks for that.
FINE_TUNING = Recipe(_pooled(64), 100, 1e-3, (0.02, 0.005), 80, 4096, 512, stop_early=False)
ONE_COLUMN = Recipe(_pooled(128), 3000, 5e-3, (0.2, 0.003), cool_down=500, batch_size=2048)
ONE_COLUMN_AGAIN = Recipe(_pooled(128), 3000, 1e-3, (0.02, 0.003), cool_down=100, batch_size=2048)
CLUSTERED = Recipe(_sliced(128), 3000, 2e-3, (0.05, 0.02), cool_down=200)
SEVERAL_COLUMNS = Recipe(_sliced(256), 5000, 1e-2, (0.1, 0.02), cool_down=500)
LOSS_GIVEN_X = criterion_of(EnergyScore() + 0.3 * RankLoss())


def fit_generator(arguments: FitArguments) -> tuple[Generator, Result]:
    earlier = arguments.warm_start if isinstance(arguments.warm_start, Generator) else None
    rows, free = (
        _rows_by_weight(arguments.weights),
        earlier and earlier.whitening and earlier.whitening.free,
    )
    keep_all = arguments.net is not None or len(free or ()) == len(arguments.y)
    whitening, t = fit_whitening(arguments.y[:, rows], arguments, keep_all=keep_all)
    if free and whitening.free != free:
        raise ValueError("warm_start has constant or related columns that y does not")
    if arguments.inputs is None:
        return train_without_x(arguments, whitening, t, earlier)
    return _train_given_x(arguments, rows, whitening, t, earlier)


def train_without_x(
    arguments: FitArguments, whitening: Whitening, t: Floats, earlier: Generator | None
) -> tuple[Generator, Result]:
    """A generator of t (free columns, n), with fitted tails unless the user chose net and noise."""
    net, options = arguments.net, arguments.options
    noise = earlier.noise if earlier else arguments.noise
    if net is not None and net.widths[0] > MAX_NOISE_COLUMNS:
        raise ValueError(
            f"net has {net.widths[0]} inputs; without x the limit is {MAX_NOISE_COLUMNS}"
        )
    had_tails = earlier and earlier.tails is not None and earlier.tails[..., 0].any()
    has_tails = noise is None or (had_tails if earlier else net is None)
    tails = np.array([fit_tails(np.sort(row)) if has_tails else [[0.0, 1]] * 2 for row in t])
    latent, monotone = whitening.whiten(t), None
    result = make_result(**ending(Status.FINISHED))

    def generator(net: MLP, theta: Floats) -> Generator:
        return Generator(net, theta[None], noise, whitening=whitening, tails=tails)

    if len(latent) == 1:
        latent.sort()
        if net is None and has_tails:
            net, theta, result["history"] = fit_monotone_network(
                latent[0], tails[..., 0].min(), noise
            )
            monotone = generator(net, theta)
        latent = _evenly_spaced(latent, SUMMARY_ROWS)
    summary, overrides = some_rows(latent, options.rng, SUMMARY_ROWS), overrides_of(arguments)
    # Training blurs detail finer than its temperature, and a warm start may lack the units.
    candidates = [] if overrides or monotone is None else [monotone]
    if earlier or not candidates:
        net, theta, recipe = _choose_start(arguments, summary, earlier or monotone, noise)
        step_sizes = np.ones(net.n_params)
        if recipe is FINE_TUNING:
            latent = _evenly_spaced(latent, recipe.batch_size)
            # Steps in proportion to the units' heights keep the network monotone.
            net.unpack(step_sizes)[1][0][:] = np.minimum(net.unpack(theta)[1][0], 1)
            if arguments.grow_k:  # which needs steps to grow in
                recipe = replace(recipe, steps=1000, stop_early=True)
        trainer = Trainer(options, net, noise, Batch(latent), replace(recipe, **overrides))
        result = trainer.run(theta, step_sizes)
        candidates.insert(0, generator(net, result.x))
    best = candidates[0]
    if result.status == Status.FINISHED:
        with interruptible(result):
            distances = [_distance(options.backend, candidate, summary) for candidate in candidates]
            best = candidates[int(np.argmin(distances))]
            if not min(distances) <= 0.02 + 1.6 / np.sqrt(t.shape[1]):
                result["warning"] = (
                    f"the fit is poor: its cdf is up to {min(distances):.2f} from the data's. "
                    "Look at model.plot(y), and try more steps or a larger net"
                )
    return best, result


def _choose_start(
    arguments: FitArguments, latent: Floats, ready: Any, noise: Any
) -> tuple[MLP, Floats, Recipe]:
    """`ready` is a warm start's generator, or the monotone one."""
    d, rng = len(latent), arguments.options.rng
    if ready is not None:
        again = ONE_COLUMN_AGAIN if d == 1 else CLUSTERED
        return ready.net, ready.thetas[0], again if arguments.warm_start else FINE_TUNING
    if arguments.net is None and noise is None:
        return *clustered_start(without_outliers(latent).T, rng), CLUSTERED
    net = arguments.net or MLP([d, 32, 32, d], dtype="float32")
    uniforms = rng.uniform(1e-9, 1, (1000, net.widths[0]))
    inputs = rng.standard_normal(uniforms.shape) if noise is None else noise.ppf(uniforms)
    return net, steep_start(net, inputs, rng), ONE_COLUMN if d == 1 else SEVERAL_COLUMNS


def _train_given_x(
    arguments: FitArguments, rows: Any, whitening: Whitening, t: Floats, earlier: Any
) -> tuple[Generator, Result]:
    """It keeps the parameters that do best on a held-out fold."""
    x, rng, (outputs, n) = arguments.x[:, rows], arguments.options.rng, t.shape
    standardiser = earlier.standardiser if earlier else fit_standardiser(some_rows(x, rng))
    features, noise = standardiser(x), earlier.noise if earlier else arguments.noise
    net = earlier.net if earlier else arguments.net
    net = net or MLP([len(x) + outputs, 64, 64, outputs], "silu", dtype="float32")
    if net.widths[0] <= len(x):
        raise ValueError(
            f"x gives {len(x)} inputs, so net needs at least {len(x) + 1} to have one for noise; "
            f"it has {net.widths[0]}"
        )
    groups = (
        arguments.groupings[0][rows]
        if len(arguments.groupings)
        else group_copies(x, arguments.y[:, rows])
    )
    held = assign_folds(np.unique(groups, return_inverse=True)[1], rng) == 0
    latent = whitening.whiten(t).clip(-FARTHEST_LATENT, FARTHEST_LATENT)
    training, judged = (
        Batch(latent[:, chosen], features[:, chosen])
        for chosen in (held if held.all() else ~held, np.flatnonzero(held)[:JUDGED_ROWS])
    )
    overrides: dict[str, Any] = {"draws": 4} | overrides_of(arguments)
    steps = overrides.get("steps", int(np.clip(12 * n**0.7, 1000, 10_000)))
    temperatures, batch_size = (DEFAULT_TEMPERATURE,) * 2, 128 if n < 20_000 else 512
    recipe = Recipe(
        LOSS_GIVEN_X, steps, 1e-2, temperatures, steps // 2, batch_size, stop_early=False
    )
    trainer = Trainer(arguments.options, net, noise, training, replace(recipe, **overrides), judged)
    result = trainer.run(earlier.thetas[0] if earlier else net.init(rng), np.ones(net.n_params))
    return Generator(net, result.x[None], noise, len(x), standardiser, whitening), result


def overrides_of(arguments: FitArguments) -> dict[str, Any]:
    """The fields of a `Recipe` that the user has set."""
    steps = arguments.options.steps
    given = {
        "criterion": arguments.criterion,
        "steps": steps,
        "stop_early": None if steps is None else False,
        "learning_rate": arguments.options.learning_rate,
        "draws": arguments.draws,
        "grow_k": arguments.grow_k or None,
    }
    return {name: value for name, value in given.items() if value is not None}


def _rows_by_weight(weights: Floats | None) -> slice | Indices:
    """Rows repeated in proportion to their weights."""
    if weights is None:
        return slice(None)
    passed = weights.cumsum()
    size = int(np.clip(passed[-1], len(passed), max(4 * len(passed), 10_000)))
    return np.searchsorted(passed, mid_levels(size) * passed[-1])


def _evenly_spaced(ordered: Floats, most: int) -> Floats:
    """Order statistics, which stand for a large sample far better than as many random rows."""
    n = ordered.shape[1]
    return ordered if n <= most else ordered[:, (mid_levels(most) * n).astype(int)]


def _distance(backend: Backend, generator: Generator, latent: Floats) -> float:
    """The Kolmogorov-Smirnov distance along each axis and some other directions."""
    d, n = latent.shape
    draws = generator.even_outputs(backend, min(max(8 * n, 2048), SUMMARY_ROWS))
    if not np.isfinite(draws).all():
        return 1.0
    onto = np.eye(1) if d == 1 else np.vstack([np.eye(d), directions(0, d, 8).T])
    # Taken at the middle of the observations' jumps, so that rounded data do not inflate it.
    pairs = zip(np.sort(onto @ draws), np.sort(onto @ latent), strict=True)
    return max(float(np.abs(mid_ranks(pool, y) - mid_ranks(y, y)).max()) for pool, y in pairs)
