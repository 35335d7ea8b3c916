"""`fit`: from data to a sampler in one call."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._backends import select_backend
from .._backends.base import Backend
from .._errors import TrainingWarning
from .._losses import Loss, PooledRankLoss, Sliced
from .._losses.base import WeightedSum
from .._losses.rank import HistogramLoss
from .._losses.sliced import SlicedTerm, directions
from .._network import MLP
from .._noise import as_distribution
from .._objective import DEFAULT_DRAWS, MAX_POOL
from .._optimize.blas import single_threaded_blas
from .._optimize.monitor import Callback, Status, check_reporting
from .._validation import Seed, flag, positive_number, random_generator, whole_number
from .diagnostics import poor_distance, rank_distance
from .encoding import fit_encoding, some_rows, without_outliers
from .generator import Generator
from .marginal import Tail, fit_tails
from .model import Model
from .starts import clustered_start, rising_start, steep_start
from .table import read_bounds, read_table, read_whole_numbers
from .training import Recipe, Trainer
from .warp import Floats

SUMMARY_ROWS = 2**15

# A rising start is close already, and its few steps only adjust the units' shapes.
POLISH = Recipe(PooledRankLoss(64), 512, 100, 1e-3, 0.02, 0.005, 80, 4096, stop_early=False)
ONE_COLUMN = Recipe(PooledRankLoss(128), 1024, 3000, 5e-3, 0.2, 0.003, 500, 2048)
CLUSTERED = Recipe(Sliced(PooledRankLoss(128), 8), 1024, 3000, 2e-3, 0.05, 0.02, 200)
SEVERAL_COLUMNS = Recipe(Sliced(PooledRankLoss(256), 8), 1024, 5000, 1e-2, 0.1, 0.02, 500)


def fit(
    y: ArrayLike,
    x: ArrayLike | None = None,
    rng: Seed = None,
    *,
    bounds: Any = None,
    whole_numbers: Any = None,
    net: MLP | None = None,
    loss: Loss | None = None,
    noise: Any = None,
    draws: int | None = None,
    grow_k: bool = False,
    steps: int | None = None,
    learning_rate: float | None = None,
    warm_start: Model | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    backend: str | None = None,
    threads: int | None = None,
) -> Model:
    """Learn to sample from the distribution of `y`, in any units, with nothing to tune.

    Parameters
    ----------
    y : array, Series or DataFrame, (n,) or (n, d)
    x : None
        Reserved for conditioning inputs.
    rng : seed or numpy.random.Generator, optional
    bounds : (lower, upper), a list with one for each column, or a dict by column, optional
        What draws must stay within; None is no bound. By default a column without negative
        values stays so, which `(None, None)` turns off.
    whole_numbers : bool, a list or a dict, optional
        Whether draws are whole numbers. By default, if the observations are.
    net : MLP, optional
        The generator, with an output for each column. It works on standardised data.
    loss : loss, optional
        A temperature left at None is annealed; one that is set is in the standardised units.
        A rank loss is sliced if there are several columns.
    noise : scipy.stats distribution, optional
        The network's input. Given with `net`, the tails are that pair's own, not fitted ones.
    draws : int, optional
        Draws for each observation, or the pool's size.
    grow_k : bool
        Start with K = 2, and double it whenever the ranks pass a chi-square test.
    steps : int, optional
        Train for just so many steps. By default a stopping rule decides.
    learning_rate : float, optional
        Adam's highest step size.
    warm_start : Model, optional
        Start from this model's network. It is not changed.
    callback : callable, optional
        As for `minimize`; the result so far also has `k` and `temperature`.
    progress : bool, optional
        Whether to show a progress bar. By default only on a terminal.
    backend, threads
        As for `Objective`.

    Returns
    -------
    Model
        With a `TrainingWarning` if the fit is poor, or if Ctrl-C ended it.
    """
    if x is not None:
        raise NotImplementedError("fit does not take x yet; use Objective(net, y, x=x)")
    kernels, generator = select_backend(backend, threads, y), random_generator(rng)
    columns, layout = read_table("y", y)
    overrides = _check_overrides(loss, draws, grow_k, steps, learning_rate)
    check_reporting(callback, progress)
    if net is not None and not isinstance(net, MLP):
        raise TypeError(f"net must be a flatrank.MLP, not {type(net).__name__}")
    if net is not None and net.widths[-1] != len(columns):
        raise ValueError(f"y has {len(columns)} columns, but net has {net.widths[-1]} outputs")
    distribution = as_distribution(noise, "float32" if net is None else net.dtype.name)
    if noise is not None and not _is_continuous(distribution):
        raise TypeError("noise must be a continuous scipy.stats distribution, such as t(3)")
    keep_all, own_tails = net is not None, net is not None and noise is not None
    if warm_start is not None:
        if not isinstance(warm_start, Model):
            raise TypeError(f"warm_start must be a model from fit, not {type(warm_start).__name__}")
        if net not in (None, warm_start.net) or noise is not None:
            raise ValueError("warm_start brings its own net and noise; leave those out")
        columns, distribution = warm_start._layout.read("y", y), warm_start._generator.noise
        layout = replace(layout, names=warm_start.columns or layout.names)
        keep_all = warm_start.net.widths[-1] == len(columns)
        own_tails = distribution is not None and not any(low.share for low, _ in warm_start._tails)
    limits = read_bounds(bounds, columns, layout)
    rounded = read_whole_numbers(whole_numbers, columns, layout)

    with single_threaded_blas(), kernels.active():
        encoding, t = fit_encoding(columns, limits, rounded, generator, keep_all=keep_all)
        if warm_start is not None and encoding.free != warm_start._encoding.free:
            raise ValueError("warm_start has constant or related columns that y does not")
        tails = [(Tail(), Tail()) if own_tails else fit_tails(np.sort(row)) for row in t]
        latent = encoding.whiten(t)
        del t
        rising = None
        if len(latent) == 1:
            latent.sort()
            if net is None and not own_tails:
                share = min(tail.share for tail in tails[0])
                rising = Generator(*rising_start(latent[0], share, distribution), distribution)
            latent = _evenly_spaced(latent, SUMMARY_ROWS)
        summary = some_rows(latent, generator, SUMMARY_ROWS)

        start, recipe = _choose_start(summary, net, distribution, warm_start, rising, generator)
        step_sizes = np.ones(start.net.n_params)
        if start is rising:
            latent = _evenly_spaced(latent, recipe.batch_size)
            # In proportion to the heights, so that the network keeps rising.
            start.net.unpack(step_sizes)[1][0][:] = start.net.unpack(start.theta)[1][0].clip(
                None, 1
            )
        recipe = _override(recipe, overrides, len(latent))
        result = Trainer(kernels, start, step_sizes, latent, recipe, generator).run(
            callback, progress
        )

        candidates = [replace(start, theta=result.x)]
        if rising is not None and not overrides and result.status == Status.FINISHED:
            candidates.append(
                rising
            )  # better where the data have detail finer than the temperature
        distances = [_distance(kernels, candidate, summary) for candidate in candidates]
    if result.status in (Status.INTERRUPTED, Status.NOT_FINITE):
        warnings.warn(result.message, TrainingWarning, stacklevel=2)
    elif result.status == Status.FINISHED and not min(distances) <= poor_distance(columns.shape[1]):
        warnings.warn(
            f"the fit is poor: its cdf is up to {min(distances):.2f} from the data's. "
            "Look at model.plot(y), and try more steps or a larger net",
            TrainingWarning,
            stacklevel=2,
        )
    best = candidates[int(np.argmin(distances))]
    return Model(layout, encoding, best, tuple(tails), result.history)


def _is_continuous(distribution: Any) -> bool:
    levels = np.linspace(0.001, 0.999, 999)
    return distribution is not None and bool((np.diff(distribution.ppf(levels)) > 0).all())


def _check_overrides(
    loss: Loss | None, draws: int | None, grow_k: bool, steps: int | None, rate: float | None
) -> dict[str, Any]:
    """The recipe's fields that the user has set."""
    overrides: dict[str, Any] = {}
    if loss is not None:
        if not isinstance(loss, Loss):
            raise TypeError(f"loss must be a flatrank loss such as RankLoss(), not {loss!r}")
        overrides["loss"] = loss
    if draws is not None:
        overrides["draws"] = whole_number("draws", draws, most=MAX_POOL)
    if flag("grow_k", grow_k):
        overrides["grow_k"] = True
    if steps is not None:
        overrides.update(steps=whole_number("steps", steps, least=0), stop_early=False)
    if rate is not None:
        overrides["learning_rate"] = positive_number("learning_rate", rate)
    return overrides


def _override(recipe: Recipe, overrides: dict[str, Any], dimensions: int) -> Recipe:
    if recipe.steps < 1000 and overrides.get("grow_k"):  # K needs steps to grow in
        recipe = replace(recipe, steps=1000, stop_early=True)
    recipe = replace(recipe, **overrides)
    terms = [
        (
            weight,
            SlicedTerm(term, 8) if dimensions > 1 and isinstance(term, HistogramLoss) else term,
        )
        for weight, term in recipe.loss._terms()
    ]
    least = max(term._least_pool for _, term in terms)
    draws = overrides.get("draws", max(recipe.draws, 4 * least) if least else DEFAULT_DRAWS)
    if draws < least:
        raise ValueError(f"draws must be at least k = {least} for a pool, not {draws}")
    return replace(recipe, loss=WeightedSum(tuple(terms)), draws=draws)


def _choose_start(
    latent: Floats,
    net: MLP | None,
    noise: Any,
    earlier: Model | None,
    rising: Generator | None,
    rng: np.random.Generator,
) -> tuple[Generator, Recipe]:
    dimensions = len(latent)
    if earlier is not None:
        recipe = replace(ONE_COLUMN, hot=0.02, learning_rate=1e-3, cool_down=100)
        return earlier._generator, recipe if dimensions == 1 else CLUSTERED
    if rising is not None:
        return rising, POLISH
    if net is None and noise is None:
        return Generator(*clustered_start(without_outliers(latent).T, rng)), CLUSTERED
    net = net or MLP([dimensions, 32, 32, dimensions], dtype="float32")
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
