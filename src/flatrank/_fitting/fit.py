"""`fit`: from data to a sampler in one call."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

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
from .._data import (
    Inputs,
    Layout,
    Schema,
    describe_inputs,
    describe_x,
    match_names,
    owners_in_x,
    read_bounds,
    read_whole_numbers,
    read_y,
)
from .._distributions.base import Distribution
from .._distributions.generator import Generator
from .._distributions.hurdle import Hurdle
from .._distributions.model import Model, parts_of
from .._distributions.table.chain import Chain
from .._engine import MLP, CustomGenerator, as_distribution, as_generator, with_units
from .._losses import Loss, criterion_of, read_weights, weight_unit
from .._optimize import Callback, Result, Status, check_reporting, single_threaded_blas
from .arguments import FitArguments, TrainingOptions
from .generator.fitting import fit_generator
from .one_column import fit_one_column
from .regression.conditional import fit_conditional
from .robust import mid_levels
from .table.chain import fit_table
from .transforms.grid import find_grid

FITS: dict[str, Callable[[FitArguments], tuple[Distribution, Result]]] = {
    "column": fit_one_column,
    "conditional": fit_conditional,
    "table": fit_table,
    "generator": fit_generator,
}


def fit(
    y: Any,
    x: Any = None,
    rng: Seed = None,
    *,
    weights: ArrayLike | None = None,
    groups: Any = None,
    identifiers: Any = None,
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
    """Learn to sample from the distribution of `y`, or of `y` given `x`, with nothing to tune.

    Parameters
    ----------
    y : array, Series or DataFrame, (n,) or (n, d)
    x : array, Series or DataFrame, (n,) or (n, columns), optional
        Conditioning inputs, from NumPy, pandas, polars or Arrow: numbers, bool, text, categories
        and dates, with missing values.
    rng : seed or numpy.random.Generator, optional
    weights : array (n,), optional
        A weight of 3 counts as the row three times, and 0 leaves it out.
    groups : array (n,), optional
        Labels, such as a patient's id. The rows of one group are held out together, so that the
        intervals hold for new groups, and a value that only one group has is no point mass.
    identifiers : name or list of names, optional
        Columns of `y` that are never stored, and are drawn as placeholders. Without `x`, so is any
        column of text with over 100 values, or most of them seen once.
    bounds : (lower, upper), a list with one for each column, or a dict by column, optional
        What draws must stay within; None is no bound. By default a column without negative
        values stays so, which `(None, None)` turns off.
    whole_numbers : bool, a list or a dict, optional
        Whether draws are whole numbers. By default, if the observations are. False also
        turns off any other step, such as cents.
    net : MLP, optional
        The generator, with an output for each column. It works on standardised data, and
        its input is `[x, noise]`. With `x` or several columns, any of `net`, `loss`, `noise`,
        `draws` and `grow_k` asks for such a generator in place of the default model.
    loss : loss, optional
        It works in standardised units. Without `x`, a temperature left at None is annealed.
        A rank loss is sliced if there are several columns.
    noise : scipy.stats distribution, optional
        The network's input. Given with `net`, the tails are that pair's own, not fitted ones.
    draws : int, optional
        With `x`, the draws for each observation. Without it, the pool's size: 128 or more.
    grow_k : bool
        Start with K = 2, and double it whenever the ranks pass a chi-square test.
    steps : int, optional
        Train for just so many steps, or with `x` at most so many. By default a rule decides.
    learning_rate : float, optional
        Adam's highest step size.
    warm_start : Model, optional
        Start from this model's networks. It is not changed, and cannot be a table model.
    callback : callable, optional
        As for `minimize`, at each step of Adam. A generator's also gets `k` and `temperature`.
    progress : bool, optional
        Whether to show a progress bar. By default only on a terminal.
    backend, threads
        As for `Objective`.

    Returns
    -------
    Model
        Its `summary` says which kind it is, and why. With a `TrainingWarning` if the fit is poor,
        or if Ctrl-C ended it.

    Examples
    --------
    >>> x = rng.uniform(size=(300, 2))
    >>> y = x[:, 0] + 0.1 * rng.normal(size=300)
    >>> fr.fit(y, rng=0).sample(7).shape, fr.fit(y, x, rng=0).sample(7, x[:5]).shape
    ((7,), (5, 7))
    """
    kernels, has_x = select_backend(backend, threads, y, x), x is not None
    columns, layout, groupings = read_y(
        y,
        MAX_TARGETS if has_x else MAX_COLUMNS,
        given_x=has_x,
        identifiers=identifiers,
        groups=groups,
        is_tally=weights is not None,
    )
    check_aligned("y", y, x)
    check_reporting(callback, progress)
    distribution, earlier, inputs = _read_generator(net, noise, len(columns)), None, None
    if warm_start is not None:
        earlier_layout, inputs, earlier = _read_warm_start(warm_start, net, noise, has_x)
        columns, layout = _in_order_of(earlier_layout, columns, layout)
        bounds = _bounds_of(earlier, columns) if bounds is None else bounds
    asked = {
        "net": net,
        "loss": loss,
        "noise": noise,
        "draws": draws,
        "grow_k": flag("grow_k", grow_k) or None,
    }
    kind, reason = choose_kind(
        layout, has_x, [k for k, v in asked.items() if v is not None], earlier
    )
    if has_x and inputs is None:
        inputs = describe_inputs(x) if kind == "generator" else describe_x(x, *groupings[:1])
    n = columns.shape[1]
    counts = None if weights is None else _read_counts(weights, y, n)
    counted = columns if counts is None or counts.all() else columns[:, counts > 0]
    arguments = FitArguments(
        y=columns,
        x=np.empty((0, n)) if inputs is None else _read_x(inputs, x, n),
        layout=layout,
        inputs=inputs,
        weights=counts,
        groupings=np.array(groupings, np.intp).reshape(-1, n),
        owners=np.array(owners_in_x(x, inputs.names) if inputs else [], np.intp).reshape(-1, n),
        bounds=read_bounds(bounds, counted, layout),
        rounded=read_whole_numbers(whole_numbers, counted, layout),
        warm_start=earlier,
        options=TrainingOptions(
            backend=kernels,
            rng=random_generator(rng),
            steps=None if steps is None else whole_number("steps", steps, 0, MAX_STEPS),
            learning_rate=None
            if learning_rate is None
            else positive_number("learning_rate", learning_rate),
            callback=callback,
            progress=progress,
        ),
        net=net and with_units(net, None),  # it works on standardised data
        noise=distribution,
        criterion=None if loss is None else criterion_of(loss, conditional=has_x),
        draws=None if draws is None else whole_number("draws", draws, most=MAX_POOL),
        grow_k=bool(grow_k),
    )
    with single_threaded_blas(), kernels.active():
        fitted, result = FITS[kind](arguments)
    if result.status in (Status.INTERRUPTED, Status.NOT_FINITE) or "warning" in result:
        warnings.warn(result.get("warning", result.message), TrainingWarning, stacklevel=2)
    is_lone = kind in ("column", "conditional")
    grid = find_grid(counted[0], arguments.bounds[0], arguments.rounded[0]) if is_lone else None
    return Model(layout, inputs, fitted, np.asarray(result.history, np.float64), reason, grid)


def choose_kind(
    layout: Layout, has_x: bool, asked: list[str], earlier: Distribution | None
) -> tuple[str, str]:
    """The kind of model, and why. `asked` names the arguments given that only a generator takes."""
    is_lone = layout.dimensions == 1 and not layout.mixed
    if has_x and "grow_k" in asked:
        raise ValueError("grow_k cannot go with x: flat ranks do not show that a model uses x")
    if is_lone and not has_x:
        return "column", "y is one column of numbers"
    if asked or isinstance(earlier, Generator):
        if layout.mixed:
            raise TypeError(
                "y holds labels, times or missing values, and a generator draws only numbers; "
                "leave out net, loss, noise, draws, grow_k and warm_start"
            )
        return "generator", f"fit was given {' and '.join(asked) or 'one as warm_start'}"
    if is_lone:
        return "conditional", "y is one column of numbers, given x"
    kinds = sorted({f"{form.kind}s" for form in layout.forms} - {"numbers"})
    held = " and ".join(kinds) or ("missing values" if layout.mixed else "several columns")
    return "table", f"y has {held}"


def _read_generator(net: Any, noise: Any, outputs: int) -> Any:
    """Checks both, and gives the noise's distribution."""
    if net is not None and not isinstance(net, MLP):
        hint = "; train it on an Objective, then use to_model" * isinstance(net, CustomGenerator)
        raise TypeError(f"net must be a flatrank.MLP, not {type(net).__name__}{hint}")
    if net is not None and as_generator(net).n_outputs != outputs:
        raise ValueError(f"y has {outputs} columns, but net has {net.widths[-1]} outputs")
    distribution = as_distribution(noise, "float32" if net is None else net.dtype.name)
    rises = distribution is not None and (np.diff(distribution.ppf(mid_levels(500))) > 0).all()
    if noise is not None and not rises:
        raise TypeError("noise must be a continuous scipy.stats distribution, such as t(3)")
    return distribution


def _read_counts(weights: ArrayLike, y: Any, n: int) -> Floats:
    counts = read_weights(weights, y, n)
    unit = weight_unit(counts.max())
    return counts if 1e-9 < unit < 1e9 else counts / unit  # so that their sums stay finite


def _read_x(inputs: Schema | Inputs, x: Any, n: int) -> Floats:
    columns = inputs.read(x)
    if columns.shape[1] != n:
        raise ValueError(f"x has {columns.shape[1]} rows, but y has {n}")
    if n < 2:
        raise ValueError("y has 1 sample; with x, fit needs at least 2 so as to hold some out")
    return columns


def _read_warm_start(
    model: Any, net: MLP | None, noise: Any, has_x: bool
) -> tuple[Layout, Schema | Inputs | None, Distribution]:
    if not isinstance(model, Model):
        raise TypeError(f"warm_start must be a model from fit, not {type(model).__name__}")
    layout, inputs, earlier = parts_of(model)
    if isinstance(earlier, Generator) and earlier.whitening is None:
        raise TypeError("warm_start must be a model from fit, not one from to_model")
    if isinstance(earlier, Chain) or (isinstance(earlier, Generator) and len(earlier.thetas) > 1):
        raise ValueError(
            "warm_start cannot go on from a table model, or from 0.1.0's default one with x; "
            "leave it out, and pass any bounds again"
        )
    if net is not None or noise is not None:
        raise ValueError("warm_start brings its own net and noise; leave those out")
    if (inputs is not None) != has_x:
        raise ValueError("warm_start needs x if, and only if, it was fitted with x")
    return layout, inputs, earlier


def _in_order_of(earlier: Layout, y: Floats, layout: Layout) -> tuple[Floats, Layout]:
    """y and its layout, with the columns in the order of a warm start's."""
    order = list(range(len(y)))
    if earlier.names and layout.names and not layout.flat:
        order = match_names("y", layout.names, earlier.names)
    if len(y) != earlier.dimensions:
        raise ValueError(f"y has {len(y)} columns, but the model has {earlier.dimensions}")
    forms = tuple(layout.forms[index] for index in order if layout.forms)
    return y[order], replace(layout, names=earlier.names or layout.names, forms=forms)


def _bounds_of(earlier: Any, y: Floats) -> list[tuple[float, float] | None]:
    """A warm start's, where the new data keep to them."""
    if isinstance(earlier, Hurdle):
        supports = [earlier.bounds]
    else:
        is_generator = isinstance(earlier, Generator)
        columns = earlier.whitening.columns if is_generator else [earlier.transform.column]
        supports = [(column.lower, column.upper) for column in columns]
    pairs = zip(supports, y, strict=True)
    return [None if ((new < ends[0]) | (new > ends[1])).any() else ends for ends, new in pairs]
