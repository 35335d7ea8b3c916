"""`fit`: from data to a sampler in one call."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._backends import select_backend
from .._core import (
    MAX_COLUMNS,
    MAX_POOL,
    MAX_STEPS,
    MAX_TARGETS,
    Floats,
    Seed,
    TrainingWarning,
    check_aligned,
    flag,
    positive_number,
    random_generator,
    whole_number,
)
from .._data import Layout, match_names, read_bounds, read_groups, read_whole_numbers, read_y
from .._engine import MLP, CustomGenerator, as_distribution, as_generator, with_units
from .._losses import Loss, criterion_of, read_weights, weight_unit
from .._optimize import Callback, Status, check_reporting, single_threaded_blas
from .._transforms import column_of
from .arguments import FitArguments
from .column.fitting import fit_one_column
from .conditional.model import ConditionalModel
from .conditional.own_generator import fit_own_generator, is_own_generator
from .conditional.recipe import fit_conditional
from .format1.conditional import EnsembleModel
from .model import Model
from .table.fitting import fit_table
from .table.model import TableModel
from .unconditional.fitting import fit_unconditional
from .unconditional.model import UnconditionalModel

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult


def fit(
    y: ArrayLike,
    x: Any = None,
    rng: Seed = None,
    *,
    weights: ArrayLike | None = None,
    groups: Any = None,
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
) -> Any:
    """Learn to sample from the distribution of `y`, or of `y` given `x`, with nothing to tune.

    Parameters
    ----------
    y : array, Series or DataFrame, (n,) or (n, d)
    x : array, Series or DataFrame, (n,) or (n, columns), optional
        Conditioning inputs, from NumPy, pandas, polars or Arrow: numbers, bool, text, categories
        and dates, with gaps.
    rng : seed or numpy.random.Generator, optional
    weights : array (n,), optional
        A weight of 3 counts as the row three times, and 0 leaves it out.
    groups : array (n,), optional
        Labels, such as a patient's id. With `x`, the rows of one group are held out together, so
        that the intervals hold for new groups.
    bounds : (lower, upper), a list with one for each column, or a dict by column, optional
        What draws must stay within; None is no bound. By default a column without negative
        values stays so, which `(None, None)` turns off.
    whole_numbers : bool, a list or a dict, optional
        Whether draws are whole numbers. By default, if the observations are.
    net : MLP, optional
        The generator, with an output for each column. It works on standardised data, and
        its input is `[x, noise]`. With `x`, any of `net`, `loss`, `noise` and `draws` asks for such
        a generator in place of the default model.
    loss : loss, optional
        It works in standardised units. Without `x`, a temperature left at None is annealed.
        A rank loss is sliced if there are several columns.
    noise : scipy.stats distribution, optional
        The network's input. Given with `net`, the tails are that pair's own, not fitted ones.
    draws : int, optional
        Draws for each observation, or the pool's size.
    grow_k : bool
        Start with K = 2, and double it whenever the ranks pass a chi-square test.
    steps : int, optional
        Train for just so many steps, or with `x` at most so many. By default a rule decides.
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

    Examples
    --------
    >>> x = rng.uniform(size=(300, 2))
    >>> y = x[:, 0] + 0.1 * rng.normal(size=300)
    >>> fr.fit(y, rng=0).sample(7).shape, fr.fit(y, x, rng=0).sample(7, x[:5]).shape
    ((7,), (5, 7))
    """
    kernels, generator = select_backend(backend, threads, y, x), random_generator(rng)
    columns, layout = read_y(y, MAX_COLUMNS if x is None else MAX_TARGETS, given_x=x is not None)
    check_aligned("y", y, x)
    overrides = _check_overrides(loss, draws, grow_k, steps, learning_rate, x is not None)
    check_reporting(callback, progress)
    if net is not None and not isinstance(net, MLP):
        hint = "; train it on an Objective, then use to_model" * isinstance(net, CustomGenerator)
        raise TypeError(f"net must be a flatrank.MLP, not {type(net).__name__}{hint}")
    if net is not None and as_generator(net).n_outputs != len(columns):
        raise ValueError(f"y has {len(columns)} columns, but net has {net.widths[-1]} outputs")
    distribution = as_distribution(noise, "float32" if net is None else net.dtype.name)
    if noise is not None and not _is_continuous(distribution):
        raise TypeError("noise must be a continuous scipy.stats distribution, such as t(3)")
    if warm_start is not None:
        _check_warm_start(warm_start, net, noise, x)
        columns, layout = _as_earlier(warm_start._layout, columns, layout)
        distribution = warm_start._noise
        bounds = _earlier_bounds(warm_start, columns) if bounds is None else bounds
    n = columns.shape[1]
    counts = None if weights is None else read_weights(weights, y, n)
    if counts is not None:
        unit = weight_unit(counts.max())
        counts = counts if 1e-9 < unit < 1e9 else counts / unit  # so that their sums stay finite
    counted = columns if counts is None or counts.all() else columns[:, counts > 0]
    arguments = FitArguments(
        y=columns,
        layout=layout,
        weights=counts,
        groups=None if groups is None else read_groups(groups, y, n),
        bounds=read_bounds(bounds, counted, layout),
        rounded=read_whole_numbers(whole_numbers, counted, layout),
        net=net and with_units(net, None),  # it works on standardised data
        noise=distribution,
        overrides=overrides,
        warm_start=warm_start,
        callback=callback,
        progress=progress,
        backend=kernels,
        rng=generator,
    )
    with single_threaded_blas(), kernels.active():
        model, result = _fit(arguments, x)
    if result.status in (Status.INTERRUPTED, Status.NOT_FINITE) or "warning" in result:
        warnings.warn(result.get("warning", result.message), TrainingWarning, stacklevel=2)
    return model


def _fit(arguments: FitArguments, x: Any) -> tuple[Model, OptimizeResult]:
    earlier, is_lone = arguments.warm_start, len(arguments.y) == 1 and not arguments.layout.mixed
    if x is None and is_lone:
        return fit_one_column(arguments)
    if not _asks_for_generator(arguments, x):
        return fit_conditional(arguments, x) if is_lone else fit_table(arguments, x)
    if arguments.layout.mixed:
        raise TypeError(
            "y holds labels, times or gaps, and a generator draws only numbers; "
            "leave out net, loss, noise, draws and grow_k"
        )
    if isinstance(earlier, TableModel):
        arguments = replace(arguments, warm_start=None)
    return fit_unconditional(arguments) if x is None else fit_own_generator(arguments, x)


def _asks_for_generator(arguments: FitArguments, x: Any) -> bool:
    earlier = arguments.warm_start
    return (
        arguments.net is not None
        or arguments.noise is not None
        or not arguments.overrides.keys().isdisjoint(["criterion", "draws"])
        or is_own_generator(earlier)
        or isinstance(earlier, UnconditionalModel)
        or (x is None and "grow_k" in arguments.overrides)
    )


def _as_earlier(earlier: Layout, y: Floats, layout: Layout) -> tuple[Floats, Layout]:
    """With its columns in the order of a warm start's."""
    order = list(range(len(y)))
    if earlier.names and layout.names and not layout.flat:
        order = match_names("y", layout.names, earlier.names)
    if len(y) != earlier.dimensions:
        raise ValueError(f"y has {len(y)} columns, but the model has {earlier.dimensions}")
    forms = tuple(layout.forms[index] for index in order if layout.forms)
    return y[order], replace(layout, names=earlier.names or layout.names, forms=forms)


def _check_warm_start(model: Any, net: MLP | None, noise: Any, x: Any) -> None:
    if not isinstance(model, UnconditionalModel | ConditionalModel | EnsembleModel | TableModel):
        raise TypeError(f"warm_start must be a model from fit, not {type(model).__name__}")
    if net is not None or noise is not None:
        raise ValueError("warm_start brings its own net and noise; leave those out")
    had_x = (
        not isinstance(model, UnconditionalModel) and getattr(model, "_schema", True) is not None
    )
    if had_x == (x is None):
        raise ValueError("warm_start needs x if, and only if, it was fitted with x")


def _earlier_bounds(model: Any, y: Floats) -> list[tuple[float, float] | None]:
    """Those that the new data keep to."""
    if isinstance(model, TableModel):
        pairs = model._relations.bounds[: len(y)]
    elif isinstance(model, ConditionalModel):
        column = column_of(model._link.axis)
        pairs = ((column.lower, column.upper),)
    else:
        pairs = tuple((column.lower, column.upper) for column in model._encoding.columns)
    return [
        (lower, upper)
        if model._layout.form(index).kind == "number" and not ((new < lower) | (new > upper)).any()
        else None
        for index, ((lower, upper), new) in enumerate(zip(pairs, y, strict=True))
    ]


def _is_continuous(distribution: Any) -> bool:
    levels = np.linspace(0.001, 0.999, 999)
    return distribution is not None and bool((np.diff(distribution.ppf(levels)) > 0).all())


def _check_overrides(
    loss: Loss | None,
    draws: int | None,
    grow_k: bool,
    steps: int | None,
    rate: float | None,
    conditional: bool,
) -> dict[str, Any]:
    """The training settings that the user has set."""
    overrides: dict[str, Any] = {}
    if loss is not None:
        overrides["criterion"] = criterion_of(loss, conditional=conditional)
    if draws is not None:
        overrides["draws"] = whole_number("draws", draws, most=MAX_POOL)
    if flag("grow_k", grow_k):
        overrides["grow_k"] = True
    if steps is not None:
        overrides["steps"] = whole_number("steps", steps, 0, MAX_STEPS)
    if rate is not None:
        overrides["learning_rate"] = positive_number("learning_rate", rate)
    return overrides
