"""`Model`: a distribution, asked and answered in the form of the user's data."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._backends import CPU, Backend, deliver, select_backend
from .._core import (
    MAX_DRAWS,
    MAX_SIZE,
    Array,
    Floats,
    Name,
    Seed,
    check_aligned,
    flag,
    random_generator,
    require,
    special,
    stored,
    whole_number,
)
from .._data import Inputs, Layout, Schema
from .._engine import MLP, CustomGenerator, RankCheck, RankTally, Views, default_draws
from .._storage import pickled_part, save_part
from .arguments import read_levels, read_values
from .base import CHUNK_VALUES, DAMAGED, Distribution, Univariate, crps_of, deviation_of
from .generator import Generator
from .grid import Grid, Snapped
from .one_column import OneColumn
from .summary import model_repr, model_summary
from .table.chain import Chain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOTTED_DRAWS = 100_000


@stored("model", "layout inputs distribution history reason grid")
@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A learned distribution. It is immutable, and threads may share it.

    `fit`, `to_model` and `load` make one. A model fitted with `x` needs `x` in every call, and its
    results have x's rows first.

    Examples
    --------
    >>> model = fr.fit(rng.poisson(3, 2000), rng=0)
    >>> model
    <flatrank column model of y: whole numbers, at least 0>
    >>> float(model.quantile(0.5)), model.cdf([1, 2, 3]).shape
    (3.0, (3,))
    """

    _layout: Layout
    _inputs: Schema | Inputs | None
    _distribution: Distribution
    _history: Floats
    _reason: str  # why it is of its kind
    _grid: Grid | None = None  # of a lone column; a table's columns have their own

    @property
    def kind(self) -> str:
        """One of "column", "conditional", "table" and "generator". `summary` says why."""
        return self._distribution.kind

    @property
    def columns(self) -> tuple[Name, ...] | None:
        """The names of y's columns, if it had any."""
        return self._layout.names

    @property
    def history(self) -> Floats:
        """The loss at each step of training."""
        return self._history.copy()

    @property
    def net(self) -> MLP | CustomGenerator:
        """The network of a column or generator model. From `fit`, its outputs are standardised."""
        return self._generator.net

    @property
    def theta(self) -> Floats:
        """A copy of that network's parameters."""
        return self._generator.thetas[0].copy()

    def summary(self) -> str:
        """Its kind and the reason for that, what was found in the data, and which inputs matter."""
        return model_summary(
            self._layout,
            self._inputs,
            self._distribution,
            self._reason,
            self._grid.phrases() if self._grid else [],
        )

    def __repr__(self) -> str:
        return model_repr(self._layout, self._inputs, self._distribution)

    def sample(
        self,
        size: int,
        x: Any = None,
        rng: Seed = None,
        *,
        backend: str | None = None,
        threads: int | None = None,
    ) -> Array:
        """Draws in float64: (size,), or (len(x), size); with a last axis d if `y` had one."""
        self._need_numbers()
        size, kernels = whole_number("size", size, 0, MAX_SIZE), select_backend(backend, threads, x)
        draws = self._draw(kernels, self._read_x(x), size, random_generator(rng))
        return deliver(CPU, self._layout.arrange(draws[:, 0] if x is None else draws), x)

    def sample_frame(
        self,
        size: int,
        x: Any = None,
        rng: Seed = None,
        *,
        backend: str | None = None,
        threads: int | None = None,
    ) -> Any:
        """Draws as a data frame with the library, columns and dtypes that `y` had; else pandas.

        It has `size` rows, or that many for each row of x in turn.
        """
        size, kernels = whole_number("size", size, 0, MAX_SIZE), select_backend(backend, threads, x)
        draws = self._draw(kernels, self._read_x(x), size, generator := random_generator(rng))
        return self._layout.frame(draws.reshape(len(draws), -1), generator)

    def rvs(
        self, size: int | tuple[int, ...] | None = None, random_state: Any = None, x: Any = None
    ) -> Any:
        """`sample`, as SciPy spells it: `size` may be a shape, or None for one draw."""
        sizes = () if size is None else size if isinstance(size, tuple | list) else (size,)
        shape = [whole_number("size", length, least=0) for length in sizes]
        draws, axis = self.sample(math.prod(shape), x, random_state), int(x is not None)
        return draws.reshape((*draws.shape[:axis], *shape, *draws.shape[axis + 1 :]))[()]

    def quantile(self, q: ArrayLike, x: Any = None) -> Array:
        """The least value whose cdf reaches q: `(len(x), *q.shape)`. They never cross.

        Like the other summaries it is of each column on its own, with a last axis d if `y` had one.
        Without `x` they all lack the first axis.
        """
        given, levels = self._read_x(x), read_levels("q", q)
        logits = special.logit(levels).reshape(1, -1)
        values = self._summarise(given, lambda column, *_: column.quantile(logits), levels.shape)
        return self._answer(values, x, q, elementwise=True)

    def ppf(self, q: ArrayLike, x: Any = None) -> Array:
        """`quantile`, as SciPy spells it. For one column and no x it is always shaped like q."""
        values = self.quantile(q, x)
        is_plain = x is None and self._layout.dimensions == 1
        return values.reshape(np.shape(q))[()] if is_plain else values

    def median(self, x: Any = None) -> Array:
        """The quantile at one half: (len(x),)."""
        return self.quantile(0.5, x)

    def interval(self, level: ArrayLike = 0.9, x: Any = None) -> tuple[Array, Array]:
        """The ends of the central interval that holds that share of the draws."""
        half = read_levels("level", level) / 2
        ends = self.quantile(deliver(CPU, np.array([0.5 - half, 0.5 + half]), level), x)
        return (ends[0], ends[1]) if x is None else (ends[:, 0], ends[:, 1])

    def cdf(self, v: ArrayLike, x: Any = None, *, paired: bool = False) -> Array:
        """The probability of a draw at or below v: `(len(x), *v.shape)`.

        With several columns in `y`, v's last axis runs over them. With `paired=True`, v has an
        entry for each row of x, and the result is shaped like v.
        """
        return self._at_values(lambda column, y: column.cdf(y), v, x, paired)

    def sf(self, v: ArrayLike, x: Any = None, *, paired: bool = False) -> Array:
        """The probability of a draw above v, shaped as `cdf` is.

        Unlike 1 - cdf, it keeps its digits far out in the right tail.
        """
        return self._at_values(lambda column, y: column.sf(y), v, x, paired)

    def logpdf(self, v: ArrayLike, x: Any = None, paired: bool = False) -> Array:
        """The log-likelihood: of the density, but of the probability of a point mass or a label.

        A table's is of whole rows v (n, d): (n,), or with x (len(x), n) unless paired. A column
        that is a sum of others counts for nothing, if that holds.
        """
        if isinstance(self._distribution, Chain):
            return self._joint_logpdf(self._distribution, v, x, paired)
        return self._at_values(lambda column, y: column.logpdf(y), v, x, paired)

    def pdf(self, v: ArrayLike, x: Any = None, paired: bool = False) -> Array:
        """The exponential of `logpdf`: a density, but a point mass's or a label's probability."""
        return np.exp(self.logpdf(v, x, paired))

    def mean(self, x: Any = None) -> Array:
        """The expected value: (len(x),)."""
        return self._answer(self._summarise(self._read_x(x), _mean, (), for_mean=True), x)

    def std(self, x: Any = None) -> Array:
        """The standard deviation: (len(x),)."""
        values = self._summarise(
            self._read_x(x), lambda column, *_: deviation_of(*column.nodes()), ()
        )
        return self._answer(values, x)

    def var(self, x: Any = None) -> Array:
        """The variance: (len(x),)."""
        return self.std(x) ** 2

    def crps(self, y: ArrayLike, x: Any = None) -> Array:
        """The continuous ranked probability score of each observation, shaped like y.

        It is E|Y - y| - E|Y - Y'| / 2, in y's units. Lower is better.
        """
        observed, given = self._read_pair(y, x)

        def score(column: Univariate, index: int, rows: slice) -> Floats:
            outcomes = observed[index, None] if x is None else observed[index, rows, None]
            return crps_of(*column.nodes(), outcomes)

        given, shape = (given[:, :1], observed.shape[1:]) if x is None else (given, ())
        return self._answer(self._summarise(given, score, shape), x, y)

    def check(
        self, y: ArrayLike, x: Any = None, rng: Seed = None, *, draws: int | None = None
    ) -> RankCheck:
        """Rank each observation among fresh draws, and test whether the ranks are uniform.

        With `x`, it also tests whether they depend on any input. Use data that the model was
        not fitted to. `draws` is K; by default up to 19.
        """
        (observed, given), generator = self._read_pair(y, x), random_generator(rng)
        n = observed.shape[1]
        k = default_draws(n) if draws is None else whole_number("draws", draws, most=MAX_DRAWS)
        views = Views(self._layout.labels, observed, generator)
        tally, step = (
            RankTally(views, given, k, generator),
            max(1, CHUNK_VALUES // (k * len(views.names))),
        )
        for rows in (slice(start, start + step) for start in range(0, n, step)):
            tally.add(self._draw(CPU, given[:, rows], k, generator), observed[:, rows], rows)
        return tally.result()

    def plot(self, y: ArrayLike, x: Any = None, rng: Seed = None) -> Figure:
        """The fit against y, a Q-Q plot, the rank histogram and the loss. Needs the plot extra.

        With more than two columns it also shows them in pairs.
        """
        from .plots import plot_model

        (observed, given), generator = self._read_pair(y, x), random_generator(rng)
        check, means = self.check(y, x, generator), None
        if self.kind == "conditional" and np.mean(observed == np.median(observed)) > 0.5:
            expected = self._summarise(given, _mean, ())  # intervals would show only that value
            means = np.vstack([expected, observed])
        if x is not None:
            shown = slice(None, None, 1 + observed.shape[1] // 1000)
            observed, given = observed[:, shown], given[:, shown]
        size = max(1, PLOTTED_DRAWS // max(1, len(observed) // 5) // given.shape[1])
        draws = self._draw(CPU, given, size, generator)
        return plot_model(self._layout, observed, draws, check, self._history, x is not None, means)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which `flatrank.load` reads. A failure leaves an earlier file intact."""
        if isinstance(getattr(self, "net", None), CustomGenerator):
            raise TypeError(
                "a file holds no code, so it cannot hold this model's CustomGenerator; "
                "pickle the model instead, or keep model.theta"
            )
        save_part(path, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickled_part(self)

    def __deepcopy__(self, _memo: object) -> Self:
        return self

    def _check_record(self) -> None:
        sizes = self._inputs.sizes if self._inputs else ()
        require(self._history.ndim == 1, self._distribution.suits(self._layout, sizes))

    @property
    def _generator(self) -> Generator:
        distribution = self._distribution
        generator = distribution.generator if isinstance(distribution, OneColumn) else distribution
        if not isinstance(generator, Generator):
            raise AttributeError(f"a {self.kind} model has no one network, so no net or theta")
        return generator

    def _need_numbers(self) -> None:
        if self._layout.mixed:
            raise TypeError(
                "this model's columns hold labels, times or missing values, and this needs plain "
                "numbers; use sample_frame, or logpdf"
            )

    def _read_x(self, x: Any) -> Floats:
        """(inputs, rows). No x is one row of no inputs."""
        if self._inputs is None and x is not None:
            raise ValueError("x was given, but this model was fitted without x")
        if self._inputs is not None and x is None:
            raise ValueError("this model was fitted with x, so it needs x")
        return np.empty((0, 1)) if self._inputs is None else self._inputs.read(x)

    def _read_pair(self, y: ArrayLike, x: Any, name: str = "y") -> tuple[Floats, Floats]:
        """y (d, n), and x (inputs, n)."""
        observed, given = self._layout.read(name, y), self._read_x(x)
        check_aligned(name, y, x)
        if x is None:
            return observed, np.empty((0, observed.shape[1]))
        if given.shape[1] != observed.shape[1]:
            raise ValueError(f"x has {given.shape[1]} rows, but {name} has {observed.shape[1]}")
        return observed, given

    def _chunks(self, x: Floats, size: int) -> list[slice]:
        """Of x's rows, each of which takes `size` values for a column."""
        per_row = size * self._layout.dimensions + self._distribution.values_per_row
        step = max(1, CHUNK_VALUES // (per_row + 1))
        return [slice(start, start + step) for start in range(0, x.shape[1], step)]

    def _draw(self, backend: Backend, x: Floats, size: int, rng: np.random.Generator) -> Floats:
        """(d, rows, size)"""
        draws = np.empty((self._layout.dimensions, x.shape[1], size))
        step = max(1, CHUNK_VALUES // len(draws))
        for rows in self._chunks(x, size):
            for start in range(0, size, step):
                chunk = draws[:, rows, start : start + step]
                some = self._distribution.draw(backend, x[:, rows], chunk.shape[2], rng)
                chunk[:] = self._grid.snap(some) if self._grid else some
        return draws

    def _at_values(
        self, method: Callable[[Univariate, Floats], Floats], v: ArrayLike, x: Any, paired: bool
    ) -> Array:
        self._need_numbers()
        if paired := flag("paired", paired) and x is not None:
            values, given = self._read_pair(v, x, "v")
        else:
            given, points = self._read_x(x), read_values("v", v)
            values = (
                points[None] if self.kind == "column" else self._layout.read_points("v", v, points)
            )
            values = values[:, None]
        flat = values.reshape(*values.shape[:2], -1)

        def evaluate(column: Univariate, index: int, rows: slice) -> Floats:
            return method(column, flat[index, rows if paired else slice(None)])

        return self._answer(
            self._summarise(given, evaluate, values.shape[2:]), x, v, elementwise=True
        )

    def _summarise(
        self,
        x: Floats,
        summary: Callable[[Univariate, int, slice], Floats],
        shape: tuple[int, ...],
        *,
        for_mean: bool = False,
    ) -> Floats:
        """(d, rows, *shape), from summary(a column's distribution, its index, a chunk's rows)."""
        self._need_numbers()
        out = np.moveaxis(np.empty((x.shape[1], *shape, self._layout.dimensions)), -1, 0)
        size = max(self._distribution.values_per_marginal, math.prod(shape) if shape else 400)
        for rows in self._chunks(x, size):
            marginals = self._distribution.marginals(x[:, rows], for_mean=for_mean)
            for index, column in enumerate(marginals):
                values = summary(Snapped(column, self._grid) if self._grid else column, index, rows)
                out[index, rows] = values.reshape(len(values), *shape)
        if np.isnan(out).any():
            raise ValueError(DAMAGED)
        return out

    def _answer(self, values: Floats, x: Any, *given: object, elementwise: bool = False) -> Array:
        """Values (d, rows, ...) in y's form. A column model's functions of a number have no d."""
        values = values[:, 0] if x is None else values
        is_plain = elementwise and self.kind == "column"
        return deliver(CPU, values[0] if is_plain else self._layout.arrange(values), x, *given)[()]

    def _joint_logpdf(self, chain: Chain, v: ArrayLike, x: Any, paired: bool) -> Array:
        given, layout = self._read_x(x), self._layout
        if layout.mixed or hasattr(v, "columns"):
            y = layout.read("v", [v] if np.isscalar(v) else v)
            shape = () if np.isscalar(v) else y.shape[1:]
        else:
            y = layout.read_points("v", v, read_values("v", v))
            y, shape = y.reshape(len(y), -1), y.shape[1:]
        if flag("paired", paired) and x is not None:
            check_aligned("v", v, x)
            if y.shape[1] != given.shape[1]:
                raise ValueError(f"x has {given.shape[1]} rows, but v has {y.shape[1]}")
            pairs = np.arange(y.shape[1]) * (y.shape[1] + 1)
        else:
            pairs = np.arange(given.shape[1] * y.shape[1])
            shape = shape if x is None else (given.shape[1], *shape)
        return deliver(CPU, chain.logpdf(given, y, pairs).reshape(shape), v, x)[()]


def _mean(column: Univariate, *_: object) -> Floats:
    values, masses = column.nodes()
    return (values * masses).sum(axis=1, keepdims=True)


def parts_of(model: Model) -> tuple[Layout, Schema | Inputs | None, Distribution]:
    return model._layout, model._inputs, model._distribution
