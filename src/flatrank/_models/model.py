"""The sampler that `fit` returns."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._backends import deliver, select_backend
from .._backends.base import Backend
from .._losses.base import MAX_DRAWS, draw_key
from .._losses.sliced import directions
from .._network import MLP
from .._validation import (
    Array,
    Seed,
    is_device_array,
    random_generator,
    real_array,
    whole_number,
)
from . import records, storage
from .column import Column
from .diagnostics import RankCheck, default_draws, judge_flatness, rank_counts
from .encoding import Encoding
from .generator import Generator
from .marginal import Marginal, Tail
from .table import Layout, Name
from .warp import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GRID_POINTS = 2**16
CHUNK_VALUES = 2**18


class Model:
    """A learned distribution. `fit` and `load` make one; it is immutable and threads may share it.

    `quantile`, `interval`, `cdf` and `pdf` need a single column. They describe the very
    distribution that `sample` draws from, to within about 2e-5 in probability.
    """

    def __init__(
        self,
        layout: Layout,
        encoding: Encoding,
        generator: Generator,
        tails: tuple[tuple[Tail, Tail], ...],
        history: Floats,
    ) -> None:
        self._layout, self._encoding, self._generator = layout, encoding, generator
        self._tails, self._history = tails, history

    @property
    def net(self) -> MLP:
        """The generator. Its outputs are in standardised units."""
        return self._generator.net

    @property
    def theta(self) -> Floats:
        """A copy of the generator's parameters."""
        return self._generator.theta.copy()

    @property
    def columns(self) -> tuple[Name, ...] | None:
        """The columns' names, if the data had any."""
        return self._layout.names

    @property
    def history(self) -> Floats:
        """The loss at each step of training."""
        return self._history.copy()

    def __repr__(self) -> str:
        names = ", ".join(map(self._layout.label, range(self._layout.dimensions)))
        return f"<flatrank model of {names}: {self.net!r}>"

    def sample(
        self,
        size: int,
        x: ArrayLike | None = None,
        rng: Seed = None,
        *,
        backend: str | None = None,
        threads: int | None = None,
    ) -> Floats:
        """Draws in float64: (size,), or (size, d) if `y` had two axes."""
        _refuse_x(x)
        size, kernels = whole_number("size", size, least=0), select_backend(backend, threads)
        return self._layout.arrange(self._draw(kernels, size, random_generator(rng)))

    def quantile(self, q: ArrayLike, x: ArrayLike | None = None) -> Array:
        """The least value whose cdf reaches q, shaped like q."""
        _refuse_x(x)
        column, marginal = self._only_column("quantile")
        return elementwise(
            "q", q, lambda levels: column.decode(marginal.quantile(check_levels("q", levels)))
        )

    def interval(self, level: ArrayLike = 0.9, x: ArrayLike | None = None) -> tuple[Array, Array]:
        """The ends of the central interval that holds that share of the draws."""
        half = elementwise("level", level, lambda levels: check_levels("level", levels) / 2)
        return self.quantile(0.5 - half, x), self.quantile(0.5 + half, x)

    def cdf(self, v: ArrayLike, x: ArrayLike | None = None) -> Array:
        """The probability of a draw at or below v, shaped like v."""
        _refuse_x(x)
        column, marginal = self._only_column("cdf")
        return elementwise("v", v, lambda values: marginal.cdf(column.threshold(values)))

    def pdf(self, v: ArrayLike) -> Array:
        """The cdf's slope, which leaves point masses out. For whole numbers, the probability."""
        column, marginal = self._only_column("pdf")

        def pdf(values: Floats) -> Floats:
            at_most = column.threshold(values)
            if not column.rounded:
                return marginal.pdf(at_most) * column.slope(values)
            mass = marginal.cdf(at_most) - marginal.cdf(column.threshold(values - 1))
            return np.where(values == np.floor(values), mass, 0)

        return elementwise("v", v, pdf)

    def ppf(self, q: ArrayLike) -> Array:
        """`quantile`, as SciPy spells it."""
        return self.quantile(q)

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> Any:
        """`sample`, as SciPy spells it: `size` may be a shape, or None for one draw."""
        sizes = () if size is None else size if isinstance(size, tuple | list) else (size,)
        shape = [whole_number("size", length, least=0) for length in sizes]
        if isinstance(random_state, np.random.RandomState):
            random_state = random_state.randint(2**31, size=4)
        draws = self.sample(int(np.prod(shape)), rng=random_state)
        return draws.reshape((*shape, *draws.shape[1:]))[()]

    def check(
        self,
        y: ArrayLike,
        x: ArrayLike | None = None,
        rng: Seed = None,
        *,
        draws: int | None = None,
    ) -> RankCheck:
        """Rank each observation among fresh draws, and test whether the ranks are uniform.

        Use data that the model was not fitted to. `draws` is K; by default up to 19.
        """
        _refuse_x(x)
        observed, generator = self._layout.read("y", y), random_generator(rng)
        dimensions, n = observed.shape
        k = default_draws(n) if draws is None else whole_number("draws", draws, most=MAX_DRAWS)
        free, backend = len(self._encoding.free), select_backend("cpu", None)
        onto = directions(draw_key(generator), free, min(2 * free, 8)).T

        def views(columns: Floats) -> Floats:
            if free == 1:
                return columns
            latent = self._encoding.whiten(self._encoding.encode(columns, generator))
            return np.vstack([columns, onto @ latent])

        step, counts = max(1, CHUNK_VALUES // (k * dimensions)), []
        for start in range(0, n, step):
            part = observed[:, start : start + step]
            samples = views(self._draw(backend, part.shape[1] * k, generator))
            counts.append(rank_counts(samples.reshape(len(samples), -1, k), views(part), generator))
        return judge_flatness(np.sum(counts, axis=0))

    def plot(self, y: ArrayLike, x: ArrayLike | None = None, rng: Seed = None) -> Figure:
        """The fit against y, a Q-Q plot, the rank histogram and the loss. Needs the plot extra."""
        from .plots import plot_model

        _refuse_x(x)
        observed, generator = self._layout.read("y", y), random_generator(rng)
        draws = self._draw(select_backend("cpu", None), 100_000, generator)
        check = self.check(y, rng=generator)
        return plot_model(self._layout, self._encoding, observed, draws, check, self._history)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which `flatrank.load` reads. A failure leaves an earlier file intact."""
        storage.write(
            path, {**self._record(), "noise": records.noise_record(self._generator.noise)}
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_record, (self._record(), self._generator.noise)

    def _record(self) -> dict[str, Any]:
        return {
            "kind": "unconditional",
            "layout": records.layout_record(self._layout),
            "encoding": records.encoding_record(self._encoding),
            "net": records.net_record(self.net),
            "theta": self._generator.theta,
            "tails": np.array(self._tails),
            "history": self._history,
        }

    @cached_property
    def _marginals(self) -> list[Marginal]:
        """Worked out from the network when first needed; never saved."""
        latent = self._generator.pool(select_backend("cpu", None), GRID_POINTS)
        stride = 1 if self.net.widths[0] == 1 else 128
        outputs = np.sort(self._encoding.unwhiten(latent))
        return [Marginal(*column, stride) for column in zip(outputs, self._tails, strict=True)]

    def _draw(self, backend: Backend, size: int, rng: np.random.Generator) -> Floats:
        """(d, size)"""
        draws, key = np.empty((self._layout.dimensions, size)), draw_key(rng)
        step = max(1, CHUNK_VALUES // len(draws))
        for start in range(0, size, step):
            latent = self._generator.draw(backend, min(step, size - start), key, start)
            t = self._encoding.unwhiten(latent)
            for row, marginal in zip(t, self._marginals, strict=True):
                marginal.graft_tails(row, rng)
            draws[:, start : start + step] = self._encoding.decode(t)
        return draws

    def _only_column(self, method: str) -> tuple[Column, Marginal]:
        if self._layout.dimensions > 1:
            raise ValueError(
                f"{method} needs a model of one column, and this has {self._layout.dimensions}; "
                "work from sample instead"
            )
        return self._encoding.columns[0], self._marginals[0]


def _refuse_x(x: object) -> None:
    if x is not None:
        raise ValueError("x was given, but this model was fitted without x")


def check_levels(name: str, levels: Floats) -> Floats:
    outside = levels[(levels < 0) | (levels > 1)]
    if outside.size:
        raise ValueError(f"{name} must be from 0 to 1, not {outside[0]}")
    return levels


def elementwise(name: str, argument: ArrayLike, function: Callable[[Floats], Floats]) -> Array:
    """function of a flat float64 array, for an argument of any shape. Infinities are allowed."""
    array = real_array(name, argument)
    values = np.asarray(array.get() if is_device_array(array) else array, np.float64)
    if np.isnan(values).any():
        raise ValueError(f"{name} has {np.isnan(values).sum()} NaN values; drop or fill them")
    result = function(values.ravel()).reshape(values.shape)
    return deliver(select_backend("cpu", None), result, argument)[()]


def _from_record(record: dict[str, Any], noise: Any) -> Model:
    layout, net = records.read_layout(record["layout"]), records.read_net(record["net"])
    encoding = records.read_encoding(record["encoding"], layout.dimensions, net.widths[-1])
    tails = records.checked_array(record["tails"], net.widths[-1], 2, 2)
    records.require(((tails[..., 0] >= 0) & (tails[..., 0] < 0.5) & (tails[..., 1] > 0)).all())
    return Model(
        layout,
        encoding,
        Generator(net, records.checked_array(record["theta"], net.n_params), noise),
        tuple((Tail(*low), Tail(*high)) for low, high in tails.tolist()),
        np.asarray(record["history"], np.float64).ravel(),
    )


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `save` wrote, in this or any earlier release. No code in it is run."""

    def build(record: dict[str, Any]) -> Model:
        records.require(record["kind"] == "unconditional")
        return _from_record(record, records.read_noise(record["noise"]))

    return storage.read(path, build)
