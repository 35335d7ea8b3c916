"""Network, loss, data and noise as one function of theta, evaluated in chunks on a backend."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._backends.base import Architecture, Backend, Evaluator, HostFunction, Ranking, Scalar
from ._losses.base import Comparison, Criterion, add_totals
from ._noise import draw_noise, draw_pool
from ._shards import ALONE, Shards
from ._validation import Array

SOFT_RANK_BYTES = 48  # what a soft rank keeps for each value and reference point


def derive_key(key: int, index: int) -> int:
    """Key number `index` of the family that `key` heads (SplitMix64)."""
    mask = 2**64 - 1
    key = (key + (index + 1) * 0x9E3779B97F4A7C15) & mask
    key = ((key ^ key >> 30) * 0xBF58476D1CE4E5B9) & mask
    key = ((key ^ key >> 27) * 0x94D049BB133111EB) & mask
    return key ^ key >> 31


class Rows(NamedTuple):
    """All that belongs to the observations, on the backend, with the rows last."""

    y: Array  # (dimensions, n)
    x: Array | None  # (features, n)
    noise: Array | None  # (columns, K, n), where the user gave it

    def take(self, rows: slice | Array) -> Rows:
        return Rows(*(None if array is None else array[..., rows] for array in self))


class Chunk(NamedTuple):
    inputs: Array  # (n_in, K * rows), or (n_in, m) for a pooled loss
    observed: list[Any]


class Pass(NamedTuple):
    """A chunk that the network has run on."""

    inputs: Array
    tape: Array | None
    comparison: Comparison


@dataclass(frozen=True, eq=False)
class Problem:
    """Immutable but for caches, so threads may share it. Vary it with `dataclasses.replace`."""

    backend: Backend
    net: Architecture
    criterion: Criterion
    rows: Rows
    draws: int
    distribution: Any  # of the noise, with a ppf; None for the standard normal
    key: int
    pool: Array | None = None  # (columns, m): a pooled loss's noise, where the user gave it
    shards: Shards = ALONE
    # Tapes are reused, since fresh pages cost about as much as the arithmetic that fills them.
    # A call pops the ones it needs, so no two calls share one.
    idle_tapes: deque[Array] = field(default_factory=deque)

    def __reduce__(self) -> tuple[Any, ...]:
        kept = [item.name for item in fields(self) if item.name != "idle_tapes"]
        return Problem, tuple(getattr(self, name) for name in kept)

    @property
    def n(self) -> int:
        return self.rows.y.shape[1]

    def value(self, theta: Array, scale: float) -> Scalar:
        totals = None
        for index in range(self._plan.chunks):
            totals = add_totals(totals, self._run(theta, index, None).comparison.totals())
        assert totals is not None
        return self._score(totals, scale)[0]

    def value_and_grad(self, theta: Array, scale: float) -> tuple[Scalar, Array]:
        """The first chunks' passes are kept for the way back; the others run again."""
        plan, totals, gradient = self._plan, None, None
        kept = [self._run(theta, index, self._borrow_tape()) for index in range(plan.kept)]
        for index in range(plan.chunks):
            run = kept[index] if index < plan.kept else self._run(theta, index, None)
            totals = add_totals(totals, run.comparison.totals())
        assert totals is not None
        value, d_totals = self._score(totals, scale)
        for index in range(plan.chunks):
            run = kept[index] if index < plan.kept else self._run(theta, index, kept[-1].tape)
            d_out = run.comparison.pull_back(d_totals).reshape(self.net.widths[-1], -1)
            part = self.backend.pull_back(self.net, theta, run.inputs, d_out, None, run.tape)
            gradient = part if gradient is None else gradient + part
        self.idle_tapes.extend([run.tape for run in kept])
        return value, self.shards.add(self.backend, gradient)

    def _score(self, totals: list[Array], scale: float) -> tuple[Scalar, list[Array]]:
        return self.criterion.score([self.shards.add(self.backend, own) for own in totals], scale)

    def on_host(
        self, theta: NDArray[np.float64], scale: float, with_gradient: bool
    ) -> tuple[float, Any]:
        """For an optimiser on the host, which need not make the backend active."""
        if self._fused is not None:
            return self._fused(theta, scale, with_gradient)
        if with_gradient:
            return self._evaluators[1](self.value_and_grad, theta, scale)
        return self._evaluators[0](lambda *point: (self.value(*point), None), theta, scale)

    @property
    def _repeats(self) -> bool:
        """Whether every call runs the same kernels on cached arrays, on one device."""
        return self._plan.chunks == 1 and self.shards.comm is None

    @cached_property
    def _evaluators(self) -> list[Evaluator]:
        return [self.backend.evaluator(self.net.dtype, repeats=self._repeats) for _ in range(2)]

    @cached_property
    def _fused(self) -> HostFunction | None:
        if not self._repeats:
            return None
        with self.backend.active():
            inputs, (observed, *others) = self._chunk(0)
        if others or not isinstance(observed, Ranking):
            return None
        return self.backend.fuse(self.net, inputs, observed, self.criterion.weights[0])

    @cached_property
    def _plan(self) -> _Plan:
        backend, criterion, widths = self.backend, self.criterion, self.net.widths
        entries = backend.tape_size(self.net, 1024) // 1024 + widths[0] + 2 * widths[-1]
        draw_bytes = (entries + criterion.copies) * self.rows.y.itemsize
        most = criterion.chunk_rows(self.n, self.draws)
        if not criterion.pooled:
            most = min(most, max(1, backend.chunk_bytes // (draw_bytes * self.draws)))
        chunks = -(-self.n // most)
        rows = -(-self.n // chunks)
        chunks = -(-self.n // rows)
        draws = self.draws if criterion.pooled else self.draws * rows
        size = draws * draw_bytes
        if criterion.pooled:
            size += SOFT_RANK_BYTES * criterion.copies * (rows + draws)
        kept = min(chunks, max(1, backend.kept_bytes // size))
        return _Plan(rows, chunks, kept, backend.tape_size(self.net, draws), {})

    def _borrow_tape(self) -> Array:
        try:
            tape = self.idle_tapes.pop()
            if len(tape) >= self._plan.tape_size:
                return tape
        except IndexError:
            pass
        return self.backend.xp.empty(self._plan.tape_size, self.net.dtype)

    def _run(self, theta: Array, index: int, tape: Array | None) -> Pass:
        inputs, observed = self._chunk(index)
        out = self.backend.xp.empty((self.net.widths[-1], inputs.shape[1]), self.net.dtype)
        self.backend.forward(self.net, theta, inputs, out, tape)
        samples = out if self.criterion.pooled else out.reshape(len(out), self.draws, -1)
        return Pass(inputs, tape, self.criterion.compare(samples, observed))

    def _chunk(self, index: int) -> Chunk:
        if index in self._plan.cache:
            return self._plan.cache[index]
        start = index * self._plan.rows
        rows = self.rows.take(slice(start, start + self._plan.rows))
        start += self.shards.first_row
        chunk = Chunk(
            self._pool_inputs() if self.criterion.pooled else self._row_inputs(rows, start),
            self.criterion.observe(self.backend.asarray(rows.y, self.net.dtype), self.key, start),
        )
        # An entry is never replaced, since a recording may point into it.
        return self._plan.cache.setdefault(index, chunk) if index < self._plan.kept else chunk

    def _pool_inputs(self) -> Array:
        if self.pool is not None:
            return self.pool
        inputs = self.backend.xp.empty((self.net.widths[0], self.draws), self.net.dtype)
        draw_pool(self.backend, inputs, self.distribution, self.key)
        return inputs

    def _row_inputs(self, rows: Rows, start: int) -> Array:
        count, features = rows.y.shape[1], 0
        inputs = self.backend.xp.empty((self.net.widths[0], self.draws, count), self.net.dtype)
        if rows.x is not None:
            features = len(rows.x)
            inputs[:features] = rows.x[:, None]
        if rows.noise is None:
            noise = inputs[features:].reshape(-1, count)
            draw_noise(self.backend, noise, self.distribution, self.key, start)
        else:
            inputs[features:] = rows.noise
        return inputs.reshape(len(inputs), -1)


class _Plan(NamedTuple):
    """How the rows are cut up. It depends on sizes alone, so results repeat to the bit."""

    rows: int  # in a chunk
    chunks: int
    kept: int
    tape_size: int
    cache: dict[int, Chunk]  # the kept chunks' inputs


class Minibatches:
    """Each step's problem: fresh noise, and the next rows of an epoch's shuffle."""

    def __init__(self, batch_size: int | None) -> None:
        self._size = batch_size
        self._order: Array = ()
        self._position = 0

    def __call__(self, problem: Problem, step: int) -> Problem:
        key, size = derive_key(problem.key, step), self._size
        if size is not None and problem.shards.comm is not None:  # this rank's share of the batch
            size = max(1, round(size * problem.n / problem.shards.all_rows))
        if size is None or size >= problem.n:
            return replace(problem, key=key)
        # A short last batch would have a noisier histogram, so its rows wait for the next epoch.
        if len(self._order) != problem.n or self._position + size > problem.n:
            order = np.random.default_rng(key).permutation(problem.n)
            self._order, self._position = problem.backend.asarray(order, "int64"), 0
        rows = self._order[self._position : self._position + size]
        self._position += size
        return replace(problem, key=key, rows=problem.rows.take(rows))
