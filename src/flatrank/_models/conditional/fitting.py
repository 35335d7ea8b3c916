"""Fitting y given x."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._core import Floats
from ..._data import describe_inputs
from ..._losses import Batch, EnergyScore, RankLoss, criterion_of, slice_rank_terms
from ..._optimize import Status, interruptible
from ..._transforms import (
    FARTHEST,
    LINEAR_REACH,
    SAMPLE_ROWS,
    Encoding,
    Expander,
    bulk_rows,
    fit_features,
    some_rows,
)
from ..arguments import FitArguments
from ..ridge import fit_ridge
from .model import ConditionalModel
from .start import first_members
from .training import Recipe, Trainer

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

LOSS = EnergyScore() + 0.3 * RankLoss()
FARTHEST_RESIDUAL = 1e3


def fit_conditional(arguments: FitArguments, x: Any) -> tuple[ConditionalModel, OptimizeResult]:
    earlier, rng = arguments.warm_start, arguments.rng
    assert earlier is None or isinstance(earlier, ConditionalModel)
    inputs = earlier._inputs if earlier else describe_inputs(x)
    raw, n = inputs.read(x), arguments.y.shape[1]
    _check_arguments(arguments, *raw.shape)
    recipe = replace(_recipe(n), **arguments.overrides)
    recipe.criterion.check(1, recipe.draws)

    if earlier:
        features = earlier._features
    else:
        features = fit_features(some_rows(raw, rng), n, ramps=arguments.net is None)
    scaled = features.standardise(raw)
    encoding, t = arguments.encode(conditional=True)
    encoding, t = _straighten(encoding, t, arguments.y, scaled, rng)
    linear, spreads, targets = _fit_linear(scaled, encoding, t, rng)
    start = earlier._ensemble if earlier else first_members(arguments, features, scaled, targets.y)

    recipe = replace(recipe, criterion=slice_rank_terms(recipe.criterion, len(t)))
    expand = Expander(features, arguments.backend, start.net.dtype.name)
    trainer = Trainer(arguments.backend, start, expand, scaled, targets, recipe, rng)
    ensemble, result = trainer.run(arguments.callback, arguments.progress)
    # Other noise need not be centred on 0, and after Ctrl-C the wait would be too long.
    if start.noise is None and result.nit and result.status != Status.INTERRUPTED:
        with interruptible(result):
            ensemble = trainer.calibrate(ensemble)
    if result.nit > 20 and np.median(result.history[-10:]) > 3 * result.history[0] + 0.1:
        result["warning"] = "the fit is poor: the loss rose in training. Lower the learning rate"
    model = ConditionalModel(
        arguments.layout, encoding, inputs, features, linear, spreads, ensemble, result.history
    )
    return model, result


def _check_arguments(arguments: FitArguments, width: int, rows: int) -> None:
    n, net = arguments.y.shape[1], arguments.net
    if rows != n:
        raise ValueError(f"x has {rows} rows, but y has {n}")
    if n < 2:
        raise ValueError("y has 1 sample; with x, fit needs at least 2 so as to hold some out")
    if net is not None and net.widths[0] <= width:
        raise ValueError(
            f"x gives {width} inputs, so net needs at least {width + 1} to have one for noise; "
            f"it has {net.widths[0]}"
        )
    if "grow_k" in arguments.overrides:
        raise ValueError("grow_k cannot go with x: flat ranks do not show that a model uses x")


def _recipe(n: int) -> Recipe:
    batch_size = 128 if n < 20_000 else 512
    steps = int(np.clip(8 * n**0.7, 600, 8000))
    return Recipe(
        criterion=criterion_of(LOSS),
        draws=2,
        steps=steps,
        learning_rate=1e-2,
        batch_size=batch_size,
    )


def _ordinary_rows(x: Floats, t: Floats, rng: np.random.Generator) -> Any:
    """Rows to fit a line to: not too many, and no outliers."""
    rows = rng.permutation(x.shape[1])[:SAMPLE_ROWS]
    ordinary = bulk_rows(t[:, rows]) & (np.abs(x[:, rows]).max(axis=0) <= LINEAR_REACH)
    return rows[ordinary] if ordinary.sum() > 10 else rows


def _straighten(
    encoding: Encoding, t: Floats, y: Floats, x: Floats, rng: np.random.Generator
) -> tuple[Encoding, Floats]:
    """Drop the warps that would only bend a straight line: y's skew may come from x alone."""
    columns = list(encoding.columns)
    for row, index in enumerate(encoding.free):
        bent = columns[index]
        straight = replace(bent, warp=bent.warp.straightened())
        if bent == straight or bent.atoms:
            continue
        plain = straight.encode(y[index], rng).clip(-FARTHEST, FARTHEST)
        rows = _ordinary_rows(x, t[row][None], rng)
        errors = [np.abs(fit_ridge(x[:, rows], v[rows]).residuals).mean() for v in (plain, t[row])]
        # Laplace likelihoods, compared in y's units.
        stretch = np.log(bent.warp.slope(y[index, rows]) / straight.warp.slope(y[index, rows]))
        if errors[0] * np.exp(stretch.mean()) < errors[1]:
            columns[index], t[row] = straight, plain
    return replace(encoding, columns=tuple(columns)), t


def _fit_linear(
    x: Floats, encoding: Encoding, t: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats, Batch]:
    """Coefficients (f, inputs + 1) with the intercept last, spreads (f,), and the targets.

    The networks learn only what a straight line misses, so with few rows they fall back on it.
    Residuals are left-out ones: the line has seen the rows that the networks hold out. The targets
    are those over the spreads, with each row's limits in the same units.
    """
    limits = np.array([encoding.columns[index].limits() for index in encoding.free])
    limits = encoding.whiten(limits.clip(-FARTHEST, FARTHEST))
    latent = encoding.whiten(t).clip(limits[:, :1], limits[:, 1:])
    rows = _ordinary_rows(x, latent, rng)
    fits = [fit_ridge(x[:, rows], target[rows]) for target in latent]
    linear = np.array([[*fit.weights, fit.intercept] for fit in fits])
    line = linear[:, :-1] @ x + linear[:, -1:]
    line[:, rows] = latent[:, rows] - [fit.residuals for fit in fits]
    spreads = np.maximum((latent - line)[:, rows].std(axis=1), 1e-12)
    residuals, lower, upper = (
        ((block - line) / spreads[:, None]).clip(-FARTHEST_RESIDUAL, FARTHEST_RESIDUAL)
        for block in (latent, limits[:, :1], limits[:, 1:])
    )
    return linear, spreads, Batch(residuals, lower=lower, upper=upper)
