"""The implicit generative model: a network, or a user's function, that turns noise into draws."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from .._backends import CPU, Backend
from .._core import (
    LARGEST,
    MAX_NOISE_COLUMNS,
    Array,
    Floats,
    Noise,
    checked_array,
    draw_key,
    finite_array,
    require,
    special,
    stored,
)
from .._data import Layout
from .._engine import (
    MLP,
    CustomGenerator,
    as_generator,
    draw_noise,
    draw_pool,
    generate,
    spread_noise,
)
from .base import CHUNK_VALUES, Distribution, Univariate, refuse_overflow
from .cubature.cells import cell_points
from .cubature.importance import importance_points, sobol_scores
from .cubature.points import REACH, WeightedPoints
from .transforms.inputs import Standardiser
from .transforms.whitening import Whitening

GRID_POINTS = 2**16  # of evenly spread noise, which stand for a distribution without x
CELLS, POINTS = 2**11, 2**13  # for each row of x: with one column of noise, and with several
FINER = 32  # times as many without x, since then there is one distribution, which is kept
MOST_SCORES = 2**22  # in the points of one distribution, unless that leaves fewer than POINTS
ROUNDS = 4  # of splitting cells
REACHES = (REACH, 5.3, 4.3, 3.3)  # in normal scores
REDRAWS = 30  # of a row that breaks a relation


@stored(
    "generator", "net thetas noise x_width standardiser encoding tails linear noise_shape on_device"
)
@dataclass(frozen=True, eq=False)
class Generator(Distribution):
    """y = decode(linear @ [x, 1] + net(theta, [standardiser(x), noise])); None skips a step.

    Of several thetas, each draw takes one at random. A rank loss hardly sees the outermost draws,
    so those are moved into exponential tails in t, which are generalised Pareto tails in y.
    """

    kind: ClassVar[str] = "generator"
    net: MLP | CustomGenerator
    thetas: Floats  # (members, n_params)
    noise: Noise = None
    x_width: int = 0
    standardiser: Standardiser | None = None
    whitening: Whitening | None = None
    tails: Floats | None = None  # (outputs, 2 sides, 2): each one's probability and mean excess
    linear: Floats | None = None  # (outputs, x_width + 1)
    # (scale, stretch, knee): noise becomes scale (noise + stretch excess^2), its excess past +-knee
    noise_shape: tuple[float, float, float] | None = None
    on_device: bool = False  # whether a CustomGenerator takes CuPy arrays

    @refuse_overflow
    def draw(self, backend: Backend, x: Floats, size: int, rng: np.random.Generator) -> Floats:
        y = self._draw_once(backend, x, size, rng)
        for _ in range(REDRAWS if self.whitening and not self.x_width else 0):
            assert self.whitening is not None
            if not (broken := self.whitening.breaks_relations(y)).any():
                break
            y[:, broken] = self._draw_once(backend, x[:, :1], int(broken.sum()), rng)
        return y.reshape(len(y), x.shape[1], size)

    def marginals(self, x: Floats, *, for_mean: bool = False) -> Sequence[Univariate]:
        """From weighted points of the noise, which reach far into the tails and never change."""
        return self._by_cubature(x, 0 if for_mean else ROUNDS) if len(x) else self._only_marginals

    def even_outputs(self, backend: Backend, count: int) -> Floats:
        """The network's outputs (outputs, count) for evenly spread noise, without x."""
        with backend.active():
            noise = backend.xp.empty((self._engine.n_inputs, count), self._engine.dtype)
            if len(noise) > 1:
                draw_pool(backend, noise, self.noise, 0)
            else:
                spread_noise(backend, noise, self.noise)
            outputs = generate(backend, self._engine, self.thetas[0], noise)
            return np.asarray(backend.to_host(outputs), np.float64)

    @refuse_overflow
    def sorted_grid(self) -> Floats:
        """t (outputs, GRID_POINTS) for evenly spread noise, each row ascending."""
        assert self.whitening is not None
        return np.sort(self.whitening.unwhiten(self.even_outputs(CPU, GRID_POINTS)))

    def suits(self, layout: Layout, sizes: tuple[int, ...]) -> bool:
        return layout.dimensions == self.dimensions and sizes == (0,) * self.x_width

    def findings(self, layout: Layout) -> list[list[str]]:
        if self.whitening is None:
            return [[] for _ in layout.labels]
        free, columns = self.whitening.free, enumerate(self.whitening.columns)
        return [column.phrases() + ["affine in others"] * (j not in free) for j, column in columns]

    def example_x(self, rows: int, rng: np.random.Generator) -> Floats | None:
        if self.standardiser is None:
            return None
        centres, scales = self.standardiser.centres[:, None], self.standardiser.scales[:, None]
        return centres + scales * (scales < LARGEST) * rng.standard_normal((self.x_width, rows))

    @property
    def dimensions(self) -> int:
        return len(self.whitening.columns) if self.whitening else self._engine.n_outputs

    @property
    def values_per_row(self) -> int:
        return self._engine.n_inputs

    @property
    def values_per_marginal(self) -> int:
        return self._points * (self._scores + 2)

    @cached_property
    def _engine(self) -> Any:
        return as_generator(self.net, self.on_device)

    @property
    def _noise_columns(self) -> int:
        ramps = self.standardiser.ramps.shape[1] if self.standardiser else 0
        return self._engine.n_inputs - self.x_width - ramps

    @property
    def _scores(self) -> int:
        """The random numbers in a draw: its noise, and the choice of a member."""
        return self._noise_columns + (len(self.thetas) > 1)

    @property
    def _points(self) -> int:
        points = CELLS if self._scores == 1 else POINTS
        most = 2 ** int(math.log2(MOST_SCORES / (self._scores + self.dimensions)))
        return points if self.x_width else max(points, min(FINER * points, most))

    def _draw_once(
        self, backend: Backend, x: Floats, size: int, rng: np.random.Generator
    ) -> Floats:
        """(d, rows * size)"""
        key, members = draw_key(rng), rng.integers(len(self.thetas), size=x.shape[1] * size)
        t = self._run(
            backend, x, members, lambda out, first: draw_noise(backend, out, self.noise, key, first)
        )
        if self.tails is not None:
            for row, grid, tails in zip(t, self._grid, self.tails, strict=True):
                _move_into_tails(row, grid, tails, rng)
        return self.whitening.decode(t) if self.whitening else t

    def _run(
        self, backend: Backend, x: Floats, members: Any, fill: Callable[[Array, int], None]
    ) -> Floats:
        """t (outputs, draws), given each draw's member. A row's draws follow each other.

        fill(out, first) gives the noise of the draws from number `first` on.
        """
        engine, size = self._engine, len(members) // x.shape[1]
        features = self.standardiser(x) if self.standardiser else x
        if len(x):
            finite_array("x", features.T, engine.dtype)
        out, step = (
            np.empty((engine.n_outputs, len(members))),
            max(1, CHUNK_VALUES // engine.n_inputs),
        )
        with backend.active():
            for first in range(0, len(members), step):
                rows = np.arange(first, min(first + step, len(members))) // size
                inputs = backend.xp.empty((engine.n_inputs, len(rows)), engine.dtype)
                inputs[: len(features)] = backend.asarray(features[:, rows], engine.dtype)
                fill(noise := inputs[len(features) :], first)
                if self.noise_shape is not None:
                    scale, stretch, knee = self.noise_shape
                    excess = noise - noise.clip(-knee, knee)
                    noise[:] = scale * (noise + stretch * excess * abs(excess))
                chunk = slice(first, first + step)
                out[:, chunk] = self._outputs(backend, inputs, members[chunk])
        if self.linear is not None:
            line = self.linear[:, :-1] @ features[: len(x)] + self.linear[:, -1:]
            out += line.repeat(size, axis=1)
        return self.whitening.unwhiten(out) if self.whitening else out

    def _outputs(self, backend: Backend, inputs: Array, members: NDArray[np.intp]) -> Floats:
        if len(self.thetas) == 1:
            return backend.to_host(generate(backend, self._engine, self.thetas[0], inputs))
        out = np.empty((self._engine.n_outputs, len(members)))
        for member in np.unique(members):
            chosen = np.flatnonzero(members == member)
            part = inputs.take(backend.asarray(chosen, "int64"), axis=1)
            out[:, chosen] = backend.to_host(
                generate(backend, self._engine, self.thetas[member], part)
            )
        return out

    @cached_property
    def _grid(self) -> Floats:
        return self.sorted_grid()

    @cached_property
    def _only_marginals(self) -> list[WeightedPoints]:
        no_x = np.empty((0, 1))
        if self.tails is None:
            return self._by_cubature(no_x, ROUNDS)
        size = min(GRID_POINTS, 16 * CHUNK_VALUES // self.dimensions)
        return list(map(WeightedPoints.of, self.draw(CPU, no_x, size, np.random.default_rng(0))))

    @cached_property
    def _base_scores(self) -> Floats:
        return sobol_scores(self._scores, self._points)

    def _by_cubature(self, x: Floats, rounds: int) -> list[WeightedPoints]:
        run = partial(self._at_scores, x)
        if self._scores == 1:
            values, masses = cell_points(run, self._points, rounds)
        else:
            values, masses = importance_points(run, self._base_scores)
        return [WeightedPoints.of(column, masses) for column in values]

    @refuse_overflow
    def _at_scores(self, x: Floats, scores: Floats) -> Floats:
        """A `Run`. A simulator may fail on noise too rare to be drawn, which is then brought in."""
        shape, count = (x.shape[1], scores.shape[2]), len(self.thetas)
        members = (count * special.ndtr(scores[-1])).astype(np.intp).clip(max=count - 1)
        for reach in REACHES:
            noise = _noise_at(self.noise, scores[: self._noise_columns].clip(-reach, reach))
            noise = np.broadcast_to(noise, (len(noise), *shape)).reshape(len(noise), -1)
            t = self._run(CPU, x, np.broadcast_to(members, shape).ravel(), partial(_copy, noise))
            if np.isfinite(t).all():
                break
        return (self.whitening.decode(t) if self.whitening else t).reshape(-1, *shape)

    def _check_record(self) -> None:
        engine, outputs = self._engine, self._engine.n_outputs
        checked_array(self.thetas, len(self.thetas), engine.n_params, dtype=engine.dtype)
        require(len(self.thetas), self.x_width >= 0, self._noise_columns > 0)
        require(not self.standardiser or len(self.standardiser.scales) == self.x_width)
        require(not self.whitening or len(self.whitening.free) == outputs)
        require(self.linear is None or self.linear.shape == (outputs, self.x_width + 1))
        if self.tails is not None:
            shares, scales = checked_array(self.tails, outputs, 2, 2).T
            require(self.whitening, not self.x_width, engine.n_inputs <= MAX_NOISE_COLUMNS)
            require(((shares >= 0) & (shares < 0.5) & (scales > 0)).all())


def _move_into_tails(t: Floats, grid: Floats, tails: Floats, rng: np.random.Generator) -> None:
    """In place, the draws past each tail's share of the sorted grid, keeping their order."""
    levels, moved = (np.arange(len(grid)) + 0.5) / len(grid), []
    for sign, (share, scale) in zip((1, -1), tails, strict=True):
        mirrored = (sign * grid)[::sign]  # so that this tail is the lower one
        start = np.interp(share, levels, mirrored)
        outer = np.flatnonzero((sign * t < start) & (share > 0))
        below, through = (
            mirrored.searchsorted(sign * t[outer], side) for side in ("left", "right")
        )
        ranks = below + (through - below + 1) * rng.uniform(1e-16, 1, len(outer))
        moved.append((outer, sign * (start + scale * np.log(ranks / (len(grid) + 1) / share))))
    for outer, values in moved:
        t[outer] = values


def _noise_at(distribution: Any, scores: Floats) -> Floats:
    """Its quantiles at normal scores. A ppf may be slow, and rows share most of them."""
    if distribution is None:
        return scores
    distinct, places = np.unique(scores, return_inverse=True)
    quantiles = np.asarray(distribution.ppf(special.ndtr(distinct)), np.float64)
    return quantiles[places].reshape(scores.shape)


def _copy(noise: Floats, out: Array, first: int) -> None:
    out[:] = noise[:, first : first + out.shape[1]]
