"""What every model from `fit` can do."""

from __future__ import annotations

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._backends import CPU, Backend, deliver, select_backend
from .._core import (
    MAX_DRAWS,
    MAX_SIZE,
    Array,
    Floats,
    Name,
    Record,
    Seed,
    check_aligned,
    finite_array,
    flag,
    random_generator,
    real_array,
    to_numpy,
    whole_number,
)
from .._data import Inputs, Layout, Schema
from .._engine import RankCheck, RankTally, Views, default_draws
from .._storage import pickled_record, save_record
from .law import RowLaws, crps_of, deviation_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CHUNK_VALUES = 2**18
PLOTTED_DRAWS = 100_000
DAMAGED = (
    "this model's draws overflow or are NaN: its parameters are damaged or out of "
    "range, or its data are too large and need rescaling"
)

P = ParamSpec("P")
AtValues: TypeAlias = Callable[[RowLaws, Floats], Floats]


class Model(ABC):
    """A learned distribution. It is immutable, and threads may share it.

    `fit`, `to_model` and `load` make one. A model fitted with `x` needs `x` in every call, and its
    results have x's rows first.

    Examples
    --------
    >>> model = fr.fit(rng.poisson(3, 2000), rng=0)
    >>> float(model.quantile(0.5)), model.cdf([1, 2, 3]).shape
    (3.0, (3,))
    """

    _layout: Layout
    _history: Floats
    _noise: Any
    _row_values = 0  # held for each row of x, beside its draws

    @property
    def columns(self) -> tuple[Name, ...] | None:
        """The names of y's columns, if it had any."""
        return self._layout.names

    @property
    def history(self) -> Floats:
        """The loss at each step of training."""
        return self._history.copy()

    def __repr__(self) -> str:
        names = ", ".join(map(self._layout.label, range(self._layout.dimensions)))
        return f"<flatrank {type(self).__name__} of {names}>"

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
        draws = self._draw(kernels, self._read_x(x), size, random_generator(rng))
        return self._layout.frame(draws.reshape(len(draws), -1))

    def rvs(
        self, size: int | tuple[int, ...] | None = None, random_state: Any = None, x: Any = None
    ) -> Any:
        """`sample`, as SciPy spells it: `size` may be a shape, or None for one draw."""
        sizes = () if size is None else size if isinstance(size, tuple | list) else (size,)
        shape = [whole_number("size", length, least=0) for length in sizes]
        draws, axis = self.sample(math.prod(shape), x, random_state), int(x is not None)
        return draws.reshape((*draws.shape[:axis], *shape, *draws.shape[axis + 1 :]))[()]

    def quantile(self, q: ArrayLike, x: Any = None) -> Array:
        """The least value whose cdf reaches q: (len(x), *q.shape). They never cross.

        Like the other summaries it is of each column on its own, with a last axis d if `y` had one.
        Without `x` they all lack the first axis.
        """
        from scipy.special import logit

        given, levels = self._read_x(x), read_levels("q", q)
        logits = logit(levels).reshape(1, -1)
        return self._summarise(given, lambda law, *_: law.quantile(logits), levels.shape, x, q)

    def ppf(self, q: ArrayLike, x: Any = None) -> Array:
        """`quantile`, as SciPy spells it. For one column and no x it is always shaped like q."""
        found = self.quantile(q, x)
        is_plain = x is None and self._layout.dimensions == 1
        return found.reshape(np.shape(q))[()] if is_plain else found

    def median(self, x: Any = None) -> Array:
        """The quantile at one half: (len(x),)."""
        return self.quantile(0.5, x)

    def cdf(self, v: ArrayLike, x: Any = None, *, paired: bool = False) -> Array:
        """The probability of a draw at or below v: (len(x), *v.shape).

        With several columns in `y`, v's last axis runs over them. With `paired=True`, v has an
        entry for each row of x, and the result is shaped like v.
        """
        return self._at_values("cdf", lambda law, y: law.cdf(y), v, x, paired)

    def sf(self, v: ArrayLike, x: Any = None, *, paired: bool = False) -> Array:
        """The probability of a draw above v, shaped as `cdf` is.

        Unlike 1 - cdf, it keeps its digits far out in the right tail.
        """
        return self._at_values("sf", lambda law, y: law.sf(y), v, x, paired)

    def logpdf(self, v: ArrayLike, x: Any = None, paired: bool = False) -> Array:
        """The log-likelihood: the log of `pdf`, but at a point mass that of its probability."""
        return self._at_values("logpdf", lambda law, y: law.logpdf(y), v, x, paired)

    def pdf(self, v: ArrayLike, x: Any = None, paired: bool = False) -> Array:
        """The cdf's slope, which leaves point masses out. For whole numbers, the probability."""
        return self._at_values(
            "pdf", lambda law, y: np.exp(law.logpdf(y, atoms=False)), v, x, paired
        )

    def mean(self, x: Any = None) -> Array:
        """The expected value: (len(x),)."""

        def mean(law: RowLaws, *_: object) -> Floats:
            values, masses = law.support()
            return (values * masses).sum(axis=1, keepdims=True)

        return self._summarise(self._read_x(x), mean, (), x, for_mean=True)

    def std(self, x: Any = None) -> Array:
        """The standard deviation: (len(x),)."""
        return self._summarise(self._read_x(x), lambda law, *_: deviation_of(*law.support()), (), x)

    def var(self, x: Any = None) -> Array:
        """The variance: (len(x),)."""
        return self.std(x) ** 2

    def crps(self, y: ArrayLike, x: Any = None) -> Array:
        """The continuous ranked probability score of each observation, shaped like y.

        It is E|Y - y| - E|Y - Y'| / 2, in y's units. Lower is better.
        """
        observed, given = self._read_pair(y, x)

        def score(law: RowLaws, column: int, rows: slice) -> Floats:
            own = observed[column, rows, None] if len(given) else observed[column, None]
            return crps_of(*law.support(), own)

        shape = () if len(given) else (observed.shape[1],)
        return self._summarise(given if len(given) else read_no_x(None), score, shape, x, y)

    def interval(self, level: ArrayLike = 0.9, x: Any = None) -> tuple[Array, Array]:
        """The ends of the central interval that holds that share of the draws."""
        half = read_levels("level", level) / 2
        ends = self.quantile(deliver(CPU, np.array([0.5 - half, 0.5 + half]), level), x)
        return (ends[0], ends[1]) if x is None else (ends[:, 0], ends[:, 1])

    def check(
        self, y: ArrayLike, x: Any = None, rng: Seed = None, *, draws: int | None = None
    ) -> RankCheck:
        """Rank each observation among fresh draws, and test whether the ranks are uniform.

        With `x`, it also tests whether they depend on any input. Use data that the model was
        not fitted to. `draws` is K; by default up to 19.
        """
        (observed, given), generator = self._read_pair(y, x), random_generator(rng)
        dimensions, n = observed.shape
        k = default_draws(n) if draws is None else whole_number("draws", draws, most=MAX_DRAWS)
        views = Views(list(map(self._layout.label, range(dimensions))), observed, generator)
        tally = RankTally(views, given, k, generator)
        step = max(1, 4 * CHUNK_VALUES // (k * len(views.names)))
        for start in range(0, n, step):
            rows = slice(start, start + step)
            tally.add(self._draw(CPU, given[:, rows], k, generator), observed[:, rows], rows)
        return tally.result()

    def plot(self, y: ArrayLike, x: Any = None, rng: Seed = None) -> Figure:
        """The fit against y, a Q-Q plot, the rank histogram and the loss. Needs the plot extra.

        With more than two columns it also shows them in pairs.
        """
        from .plots import plot_model

        (observed, given), generator = self._read_pair(y, x), random_generator(rng)
        check = self.check(y, x, generator)
        if x is not None:
            shown = slice(None, None, 1 + observed.shape[1] // 1000)
            observed, given = observed[:, shown], given[:, shown]
        draws = self._draw(
            CPU,
            given,
            max(1, PLOTTED_DRAWS // max(1, len(observed) // 5) // given.shape[1]),
            generator,
        )
        return plot_model(self._layout, observed, draws, check, self._history, x is not None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which `flatrank.load` reads. A failure leaves an earlier file intact."""
        save_record(path, self._record(), self._noise)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickled_record(self._record(), self._noise)

    def __deepcopy__(self, _memo: object) -> Self:
        return self

    def _need_numbers(self) -> None:
        if self._layout.mixed:
            raise TypeError(
                "this model's columns hold labels, times or gaps, and this needs plain numbers; "
                "use sample_frame, or logpdf"
            )

    def _need_one_column(self, method: str) -> None:
        if self._layout.dimensions > 1:
            raise ValueError(
                f"{method} needs a model of one column, and this has {self._layout.dimensions}; "
                "work from sample instead"
            )

    def _at_values(self, name: str, method: AtValues, v: ArrayLike, x: Any, paired: bool) -> Array:
        given = self._read_x(x)
        if flag("paired", paired) and x is not None:
            values = self._layout.read("v", v)
            check_aligned("v", v, x)
            if values.shape[1] != given.shape[1]:
                raise ValueError(f"x has {given.shape[1]} rows, but v has {values.shape[1]}")
        else:
            values, paired = self._layout.read_points("v", v, read_values("v", v))[:, None], False
        flat = values.reshape(*values.shape[:2], -1)

        def summary(law: RowLaws, column: int, rows: slice) -> Floats:
            return method(law, flat[column, rows if paired else slice(None)])

        return self._summarise(given, summary, values.shape[2:], x, v)

    def _summarise(
        self,
        x: Floats,
        summary: Callable[[RowLaws, int, slice], Floats],
        shape: tuple[int, ...],
        *given: object,
        for_mean: bool = False,
    ) -> Array:
        """summary(law, column, rows) -> (rows, points), for each chunk, in the user's form."""
        out = np.empty((x.shape[1], *shape, self._layout.dimensions))  # first: it may not fit
        columns = np.moveaxis(out, -1, 0)
        for rows in self._chunks(x, max(self._law_values, math.prod(shape) if shape else 400)):
            for column, law in enumerate(self._laws(x[:, rows], for_mean=for_mean)):
                found = summary(law, column, rows)
                columns[column, rows] = found.reshape(len(found), *shape)
        if np.isnan(out).any():
            raise ValueError(DAMAGED)
        return deliver(CPU, self._layout.arrange(columns if len(x) else columns[:, 0]), *given)[()]

    def _chunks(self, x: Floats, size: int) -> list[slice]:
        step = max(1, 4 * CHUNK_VALUES // (size * self._layout.dimensions + self._row_values + 1))
        return [slice(start, start + step) for start in range(0, x.shape[1], step)]

    @property
    def _law_values(self) -> int:
        """What a law holds for each row and column."""
        return 0

    @abstractmethod
    def _laws(self, x: Floats, *, for_mean: bool = False) -> Sequence[RowLaws]:
        """One for each column."""

    def _read_pair(self, y: ArrayLike, x: Any) -> tuple[Floats, Floats]:
        observed, given = self._layout.read("y", y), self._read_x(x)
        check_aligned("y", y, x)
        if x is None:
            return observed, np.empty((0, observed.shape[1]))
        if given.shape[1] != observed.shape[1]:
            raise ValueError(f"x has {given.shape[1]} rows, but y has {observed.shape[1]}")
        return observed, given

    @abstractmethod
    def _read_x(self, x: Any) -> Floats:
        """(inputs, rows). No x is one row of no inputs."""

    @abstractmethod
    def _draw(self, backend: Backend, x: Floats, size: int, rng: np.random.Generator) -> Floats:
        """(d, rows, size)"""

    def _record(self) -> Record:
        return {"layout": asdict(self._layout), "history": self._history}

    @classmethod
    @abstractmethod
    def _from_record(cls, record: Record, noise: Any) -> Model: ...


class ChunkedModel(Model):
    """Draws for x a part at a time."""

    def _draw(self, backend: Backend, x: Floats, size: int, rng: np.random.Generator) -> Floats:
        draws = np.empty((self._layout.dimensions, x.shape[1], size))
        step = max(1, 4 * CHUNK_VALUES // len(draws))
        for rows in self._chunks(x, size):
            for start in range(0, size, step):
                chunk = draws[:, rows, start : start + step]
                chunk[:] = self._draw_chunk(backend, x[:, rows], chunk.shape[2], rng)
        return draws

    @abstractmethod
    def _draw_chunk(
        self, backend: Backend, x: Floats, size: int, rng: np.random.Generator
    ) -> Floats:
        """As `_draw`, for work that fits in memory."""


def read_observed(model: Model, y: ArrayLike) -> Floats:
    """y as (d, n), its columns in the model's order."""
    return model._layout.read("y", y)


def refuse_overflow(draw: Callable[P, Floats]) -> Callable[P, Floats]:
    """Makes a function that draws raise an error where it would give NaN or infinity."""

    @wraps(draw)
    def checked(*args: P.args, **kwargs: P.kwargs) -> Floats:
        with np.errstate(all="ignore"):
            draws = draw(*args, **kwargs)
        if not np.isfinite(draws).all():
            raise ValueError(DAMAGED)
        return draws

    return checked


def read_no_x(x: Any) -> Floats:
    """One row of no inputs."""
    if x is not None:
        raise ValueError("x was given, but this model was fitted without x")
    return np.empty((0, 1))


def read_given_x(inputs: Inputs | Schema, x: Any) -> Floats:
    if x is None:
        raise ValueError("this model was fitted with x, so it needs x")
    return inputs.read(x)


def read_values(name: str, argument: ArrayLike) -> Floats:
    """An array of any shape, in float64 on the host. Infinities are allowed."""
    array = real_array(name, argument)
    values = np.asarray(to_numpy(array), np.float64)
    if np.isnan(values).any():
        finite_array(name, values)  # says how many, and where
    return values


def read_level(name: str, argument: ArrayLike) -> float:
    levels = read_levels(name, argument)
    if levels.ndim:
        raise ValueError(f"{name} must be one number, not shape {levels.shape}")
    return float(levels)


def read_levels(name: str, argument: ArrayLike) -> Floats:
    levels = read_values(name, argument)
    outside = levels[(levels < 0) | (levels > 1)]
    if outside.size:
        raise ValueError(f"{name} must be from 0 to 1, not {outside[0]}")
    return levels
