"""The model of a distribution with no conditioning inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._backends import CPU, Backend, deliver
from ..._core import (
    MAX_NOISE_COLUMNS,
    Array,
    Floats,
    Record,
    checked_array,
    draw_key,
    require,
)
from ..._data import Layout
from ..._engine import MLP, net_record, read_net
from ..._storage import register_kind
from ..._transforms import Encoding
from ..encoded import read_common
from ..grid import GridLaws
from ..law import RowLaws
from ..model import (
    CHUNK_VALUES,
    AtValues,
    Model,
    read_levels,
    read_no_x,
    read_values,
    refuse_overflow,
)
from .marginal import Marginal, MarginalLaw, Tail
from .sampler import Sampler

GRID_POINTS = 2**16
REDRAWS = 30


class UnconditionalModel(Model):
    """`quantile`, `interval`, `median`, `cdf`, `sf` and `pdf` need a single column. They describe
    the very distribution that `sample` draws from, to within about 2e-5 in probability.
    """

    def __init__(
        self,
        layout: Layout,
        encoding: Encoding,
        sampler: Sampler,
        tails: tuple[tuple[Tail, Tail], ...],
        history: Floats,
    ) -> None:
        self._layout, self._encoding, self._sampler = layout, encoding, sampler
        self._tails, self._history, self._noise = tails, history, sampler.noise

    @property
    def net(self) -> MLP:
        """The generator. Its outputs are in standardised units."""
        return self._sampler.net

    @property
    def theta(self) -> Floats:
        """A copy of the generator's parameters."""
        return self._sampler.theta.copy()

    def quantile(self, q: ArrayLike, x: Any = None) -> Array:
        """The least value whose cdf reaches q, shaped like q."""
        from scipy.special import logit

        self._need_one_column("quantile")
        laws, levels = self._laws(self._read_x(x)), read_levels("q", q)
        return deliver(
            CPU, laws[0].quantile(logit(levels).reshape(1, -1)).reshape(levels.shape), q
        )[()]

    def _at_values(self, name: str, method: AtValues, v: ArrayLike, x: Any, paired: bool) -> Array:
        """Elementwise, also where `y` was (n, 1)."""
        self._read_x(x)
        self._need_one_column(name)
        values = read_values("v", v)
        found = method(self._laws(read_no_x(x))[0], values.reshape(1, -1))
        return deliver(CPU, found.reshape(values.shape), v)[()]

    def _read_x(self, x: Any) -> Floats:
        return read_no_x(x)

    @refuse_overflow
    def _draw(self, backend: Backend, x: Floats, size: int, rng: np.random.Generator) -> Floats:
        draws = np.empty((self._layout.dimensions, x.shape[1] * size))
        step = max(1, CHUNK_VALUES // max(len(draws), self.net.widths[0] // 16))
        for start in range(0, draws.shape[1], step):
            chunk = draws[:, start : start + step]
            chunk[:] = self._draw_once(backend, chunk.shape[1], rng)
            for _ in range(REDRAWS):
                if not (broken := self._encoding.breaks_relations(chunk)).any():
                    break
                chunk[:, broken] = self._draw_once(backend, int(broken.sum()), rng)
        return draws.reshape(len(draws), x.shape[1], size)

    def _draw_once(self, backend: Backend, count: int, rng: np.random.Generator) -> Floats:
        t = self._encoding.unwhiten(self._sampler.draw(backend, count, draw_key(rng)))
        for row, marginal in zip(t, self._marginals, strict=True):
            marginal.graft_tails(row, rng)
        return self._encoding.decode(t)

    @cached_property
    def _marginals(self) -> list[Marginal]:
        """Worked out from the network when first needed; never saved."""
        outputs = np.sort(self._even_outputs())
        stride = 1 if self.net.widths[0] == 1 else 128
        return [
            Marginal(row, tails, stride) for row, tails in zip(outputs, self._tails, strict=True)
        ]

    @refuse_overflow
    def _even_outputs(self) -> Floats:
        return self._encoding.unwhiten(self._sampler.pool(CPU, GRID_POINTS))

    def _laws(self, x: Floats, *, for_mean: bool = False) -> Sequence[RowLaws]:
        if self._layout.dimensions == 1:
            return [MarginalLaw(self._encoding.columns[0], self._marginals[0])]
        size = min(GRID_POINTS, 64 * CHUNK_VALUES // self._layout.dimensions)
        draws = np.sort(self._draw(CPU, x, size, np.random.default_rng(0)))
        return [GridLaws(own, lambda low, *_: low) for own in draws]

    def _record(self) -> Record:
        return {
            "kind": "unconditional",
            **super()._record(),
            "encoding": asdict(self._encoding),
            "net": net_record(self.net),
            "theta": self._sampler.theta,
            "tails": np.array(self._tails),
        }

    @classmethod
    def _from_record(cls, record: Record, noise: Any) -> Model:
        return cls(*read_parts(record, noise))


def read_parts(
    record: Record, noise: Any
) -> tuple[Layout, Encoding, Sampler, tuple[tuple[Tail, Tail], ...], Floats]:
    net = read_net(record["net"])
    layout, encoding, history = read_common(record, net.widths[-1])
    tails = checked_array(record["tails"], net.widths[-1], 2, 2)
    require(((tails[..., 0] >= 0) & (tails[..., 0] < 0.5) & (tails[..., 1] > 0)).all())
    require(net.widths[0] <= MAX_NOISE_COLUMNS)
    sampler = Sampler(net, checked_array(record["theta"], net.n_params, dtype=net.dtype), noise)
    pairs = tuple((Tail(*low), Tail(*high)) for low, high in tails.tolist())
    return layout, encoding, sampler, pairs, history


register_kind("unconditional", UnconditionalModel._from_record)
