"""Fitting a distribution with no conditioning inputs."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._backends.base import Backend
from ..._losses import PooledRankLoss, Sliced
from ..._losses.sliced import directions
from ..._network import MLP
from ..._objective import choose_draws
from ..._optimize.monitor import Status, interruptible
from ..diagnostics import poor_distance, rank_distance
from ..encoding import some_rows, without_outliers
from ..request import Request, slice_rank_terms
from ..warp import Floats
from .clustered import clustered_start
from .generator import Generator
from .marginal import Tail, fit_tails
from .model import MAX_NOISE_COLUMNS, UnconditionalModel
from .rising import rising_start
from .steep import steep_start
from .training import Recipe, Trainer

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

SUMMARY_ROWS = 2**15

# A rising start is close already, and its few steps only adjust the units' shapes.
POLISH = Recipe(PooledRankLoss(64), 512, 100, 1e-3, 0.02, 0.005, 80, 4096, stop_early=False)
ONE_COLUMN = Recipe(PooledRankLoss(128), 1024, 3000, 5e-3, 0.2, 0.003, 500, 2048)
ONE_COLUMN_AGAIN = replace(ONE_COLUMN, learning_rate=1e-3, hot=0.02, cool_down=100)
CLUSTERED = Recipe(Sliced(PooledRankLoss(128), 8), 1024, 3000, 2e-3, 0.05, 0.02, 200)
SEVERAL_COLUMNS = Recipe(Sliced(PooledRankLoss(256), 8), 1024, 5000, 1e-2, 0.1, 0.02, 500)


def fit_unconditional(request: Request) -> tuple[UnconditionalModel, OptimizeResult]:
    backend, rng, earlier = request.backend, request.rng, request.warm_start
    assert earlier is None or isinstance(earlier, UnconditionalModel)
    if request.net is not None and request.net.widths[0] > MAX_NOISE_COLUMNS:
        raise ValueError(
            f"net has {request.net.widths[0]} inputs; without x the limit is {MAX_NOISE_COLUMNS}"
        )
    own_tails = request.noise is not None and request.net is not None
    if earlier and earlier._noise is not None:
        own_tails = not any(low.share for low, _ in earlier._tails)
    encoding, t = request.encode(conditional=False)
    tails = tuple((Tail(), Tail()) if own_tails else fit_tails(np.sort(row)) for row in t)
    latent, rising = encoding.whiten(t), None
    del t
    if len(latent) == 1:
        latent.sort()
        if request.net is None and not own_tails:
            share = min(tail.share for tail in tails[0])
            rising = Generator(*rising_start(latent[0], share, request.noise), request.noise)
        latent = _evenly_spaced(latent, SUMMARY_ROWS)
    summary = some_rows(latent, rng, SUMMARY_ROWS)

    start, recipe = _choose_start(request, summary, earlier, rising)
    step_sizes = np.ones(start.net.n_params)
    if start is rising:
        latent = _evenly_spaced(latent, recipe.batch_size)
        # Steps in proportion to the units' heights keep the network rising.
        heights = start.net.unpack(start.theta)[1][0]
        start.net.unpack(step_sizes)[1][0][:] = np.minimum(heights, 1)
    recipe = _override(recipe, request.overrides, len(latent))
    trainer = Trainer(backend, start, step_sizes, latent, recipe, rng)
    result = trainer.run(request.callback, request.progress)

    best = replace(start, theta=result.x)
    if result.status == Status.FINISHED:
        # Training blurs detail finer than its temperature, and a warm start may lack the units.
        candidates = [best] if rising is None or request.overrides else [best, rising]
        with interruptible(result):
            distances = [_distance(backend, candidate, summary) for candidate in candidates]
            best = candidates[int(np.argmin(distances))]
            if not min(distances) <= poor_distance(request.y.shape[1]):
                result["warning"] = (
                    f"the fit is poor: its cdf is up to {min(distances):.2f} from the data's. "
                    "Look at model.plot(y), and try more steps or a larger net"
                )
    return UnconditionalModel(request.layout, encoding, best, tails, result.history), result


def _override(recipe: Recipe, overrides: dict[str, Any], dimensions: int) -> Recipe:
    if recipe is POLISH and "grow_k" in overrides:  # K needs steps to grow in
        recipe = replace(recipe, steps=1000, stop_early=True)
    recipe = replace(recipe, **overrides)
    draws = choose_draws(recipe.loss, overrides.get("draws"), recipe.draws)
    return replace(
        recipe,
        loss=slice_rank_terms(recipe.loss, dimensions),
        draws=draws,
        stop_early=recipe.stop_early and "steps" not in overrides,
    )


def _choose_start(
    request: Request, latent: Floats, earlier: UnconditionalModel | None, rising: Generator | None
) -> tuple[Generator, Recipe]:
    dimensions, noise, rng = len(latent), request.noise, request.rng
    if earlier is not None:
        return earlier._generator, ONE_COLUMN_AGAIN if dimensions == 1 else CLUSTERED
    if rising is not None:
        return rising, POLISH
    if request.net is None and noise is None:
        return Generator(*clustered_start(without_outliers(latent).T, rng)), CLUSTERED
    net = request.net or MLP([dimensions, 32, 32, dimensions], dtype="float32")
    uniforms = rng.uniform(1e-9, 1, (1000, net.widths[0]))
    inputs = rng.standard_normal(uniforms.shape) if noise is None else noise.ppf(uniforms)
    start = Generator(net, steep_start(net, inputs, rng), noise)
    return start, ONE_COLUMN if dimensions == 1 else SEVERAL_COLUMNS


def _evenly_spaced(ordered: Floats, most: int) -> Floats:
    """Order statistics, which stand for a large sample far better than as many random rows."""
    n = ordered.shape[1]
    return ordered if n <= most else ordered[:, ((np.arange(most) + 0.5) * n / most).astype(int)]


def _distance(backend: Backend, generator: Generator, latent: Floats) -> float:
    """The rank distance along each axis and some other directions."""
    dimensions, n = latent.shape
    draws = generator.pool(backend, min(max(8 * n, 2048), SUMMARY_ROWS))
    if not np.isfinite(draws).all():
        return 1.0
    onto = np.eye(dimensions)
    if dimensions > 1:
        onto = np.vstack([onto, directions(0, dimensions, 8).T])
    return rank_distance(onto @ draws, onto @ latent)
