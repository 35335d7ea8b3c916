"""Fitting a distribution with no conditioning inputs."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._backends import Backend
from ..._core import MAX_NOISE_COLUMNS, Array, Floats
from ..._engine import MLP, choose_draws, mid_ranks, takes_pool
from ..._losses import (
    Batch,
    Dataset,
    PooledRankLoss,
    Sliced,
    criterion_of,
    directions,
    slice_rank_terms,
)
from ..._optimize import Status, interruptible
from ..._transforms import Encoding, some_rows, without_outliers
from ..arguments import FitArguments
from .clustered import clustered_start
from .marginal import Tail, fit_tails
from .model import UnconditionalModel
from .rising import rising_start
from .sampler import Sampler
from .steep import steep_start
from .training import Recipe, Trainer

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

SUMMARY_ROWS = 2**15

# A rising start is close already, and its few steps only adjust the units' shapes.
POLISH = Recipe(
    criterion=criterion_of(PooledRankLoss(k=64)),
    draws=512,
    steps=100,
    learning_rate=1e-3,
    hot=0.02,
    cold=0.005,
    cool_down=80,
    batch_size=4096,
    stop_early=False,
)
ONE_COLUMN = Recipe(
    criterion=criterion_of(PooledRankLoss(k=128)),
    steps=3000,
    learning_rate=5e-3,
    hot=0.2,
    cold=0.003,
    cool_down=500,
    batch_size=2048,
)
ONE_COLUMN_AGAIN = replace(ONE_COLUMN, learning_rate=1e-3, hot=0.02, cool_down=100)
CLUSTERED = Recipe(
    criterion=criterion_of(Sliced(PooledRankLoss(k=128), slices=8)),
    steps=3000,
    learning_rate=2e-3,
    hot=0.05,
    cold=0.02,
    cool_down=200,
)
SEVERAL_COLUMNS = Recipe(
    criterion=criterion_of(Sliced(PooledRankLoss(k=256), slices=8)),
    steps=5000,
    learning_rate=1e-2,
    hot=0.1,
    cold=0.02,
    cool_down=500,
)


def fit_unconditional(arguments: FitArguments) -> tuple[UnconditionalModel, OptimizeResult]:
    arguments = replace(arguments, y=arguments.y[:, arguments.rows_by_weight()])
    encoding, t = arguments.encode(conditional=False)
    sampler, tails, result = train_generator(arguments, encoding, t)
    return UnconditionalModel(arguments.layout, encoding, sampler, tails, result.history), result


def train_generator(
    arguments: FitArguments, encoding: Encoding, t: Floats
) -> tuple[Sampler, tuple[tuple[Tail, Tail], ...], OptimizeResult]:
    backend, rng, earlier = arguments.backend, arguments.rng, arguments.warm_start
    assert earlier is None or isinstance(earlier, UnconditionalModel)
    if arguments.net is not None and arguments.net.widths[0] > MAX_NOISE_COLUMNS:
        raise ValueError(
            f"net has {arguments.net.widths[0]} inputs; without x the limit is {MAX_NOISE_COLUMNS}"
        )
    own_tails = arguments.noise is not None and arguments.net is not None
    if earlier and earlier._noise is not None:
        own_tails = not any(low.share for low, _ in earlier._tails)
    tails = tuple((Tail(), Tail()) if own_tails else fit_tails(np.sort(row)) for row in t)
    latent, rising = encoding.whiten(t), None
    n = t.shape[1]
    if len(latent) == 1:
        latent.sort()
        if arguments.net is None and not own_tails:
            share = min(tail.share for tail in tails[0])
            rising = Sampler(*rising_start(latent[0], share, arguments.noise), arguments.noise)
        latent = _evenly_spaced(latent, SUMMARY_ROWS)
    summary = some_rows(latent, rng, SUMMARY_ROWS)

    start, recipe = _choose_start(arguments, summary, earlier, rising)
    step_sizes = np.ones(start.net.n_params)
    if start is rising:
        latent = _evenly_spaced(latent, recipe.batch_size)
        # Steps in proportion to the units' heights keep the network rising.
        heights = start.net.unpack(start.theta)[1][0]
        start.net.unpack(step_sizes)[1][0][:] = np.minimum(heights, 1)
    recipe = _override(
        recipe, arguments.overrides, backend, backend.asarray(latent, start.net.dtype)
    )
    trainer = Trainer(backend, start, step_sizes, latent, recipe, rng)
    result = trainer.run(arguments.callback, arguments.progress)

    best = replace(start, theta=result.x)
    if result.status == Status.FINISHED:
        # Training blurs detail finer than its temperature, and a warm start may lack the units.
        candidates = [best] if rising is None or arguments.overrides else [best, rising]
        with interruptible(result):
            distances = [_distance(backend, candidate, summary) for candidate in candidates]
            best = candidates[int(np.argmin(distances))]
            if not min(distances) <= 0.02 + 1.6 / np.sqrt(n):
                result["warning"] = (
                    f"the fit is poor: its cdf is up to {min(distances):.2f} from the data's. "
                    "Look at model.plot(y), and try more steps or a larger net"
                )
    return best, tails, result


def _override(recipe: Recipe, overrides: dict[str, Any], backend: Backend, latent: Array) -> Recipe:
    if recipe is POLISH and "grow_k" in overrides:  # K needs steps to grow in
        recipe = replace(recipe, steps=1000, stop_early=True)
    recipe = replace(recipe, **overrides)
    criterion, draws = slice_rank_terms(recipe.criterion, len(latent)), overrides.get("draws")
    if criterion.traits.summarises:
        pooled = takes_pool(criterion, False, draws)
        criterion = criterion.prepared(Dataset(backend, Batch(latent), pooled=pooled))
    return replace(
        recipe,
        criterion=criterion,
        draws=choose_draws(criterion, draws, recipe.draws),
        stop_early=recipe.stop_early and "steps" not in overrides,
    )


def _choose_start(
    arguments: FitArguments,
    latent: Floats,
    earlier: UnconditionalModel | None,
    rising: Sampler | None,
) -> tuple[Sampler, Recipe]:
    dimensions, noise, rng = len(latent), arguments.noise, arguments.rng
    if earlier is not None:
        return earlier._sampler, ONE_COLUMN_AGAIN if dimensions == 1 else CLUSTERED
    if rising is not None:
        return rising, POLISH
    if arguments.net is None and noise is None:
        return Sampler(*clustered_start(without_outliers(latent).T, rng)), CLUSTERED
    net = arguments.net or MLP([dimensions, 32, 32, dimensions], dtype="float32")
    uniforms = rng.uniform(1e-9, 1, (1000, net.widths[0]))
    inputs = rng.standard_normal(uniforms.shape) if noise is None else noise.ppf(uniforms)
    start = Sampler(net, steep_start(net, inputs, rng), noise)
    return start, ONE_COLUMN if dimensions == 1 else SEVERAL_COLUMNS


def _evenly_spaced(ordered: Floats, most: int) -> Floats:
    """Order statistics, which stand for a large sample far better than as many random rows."""
    n = ordered.shape[1]
    return ordered if n <= most else ordered[:, ((np.arange(most) + 0.5) * n / most).astype(int)]


def _distance(backend: Backend, sampler: Sampler, latent: Floats) -> float:
    """The rank distance along each axis and some other directions."""
    dimensions, n = latent.shape
    draws = sampler.pool(backend, min(max(8 * n, 2048), SUMMARY_ROWS))
    if not np.isfinite(draws).all():
        return 1.0
    onto = np.eye(dimensions)
    if dimensions > 1:
        onto = np.vstack([onto, directions(0, dimensions, 8).T])
    # Taken at the middle of the observations' jumps, so that rounded data do not inflate it.
    pairs = zip(np.sort(onto @ draws), np.sort(onto @ latent), strict=True)
    return max(float(np.abs(mid_ranks(pool, y) - mid_ranks(y, y)).max()) for pool, y in pairs)
