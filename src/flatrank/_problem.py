"""Network, loss, data and noise as one function of theta, evaluated in chunks on a backend."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

from ._backends.base import Architecture, Backend, Law, Scalar, Stream
from ._losses.base import Comparison, Criterion, add_totals
from ._validation import Array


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
    inputs: Array  # (n_in, K * rows)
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
        return self.criterion.score(totals, scale)[0]

    def value_and_grad(self, theta: Array, scale: float) -> tuple[Scalar, Array]:
        """The first chunks' passes are kept for the way back; the others run again."""
        plan, totals, gradient = self._plan, None, None
        kept = [self._run(theta, index, self._borrow_tape()) for index in range(plan.kept)]
        for index in range(plan.chunks):
            run = kept[index] if index < plan.kept else self._run(theta, index, None)
            totals = add_totals(totals, run.comparison.totals())
        assert totals is not None
        value, d_totals = self.criterion.score(totals, scale)
        for index in range(plan.chunks):
            run = kept[index] if index < plan.kept else self._run(theta, index, kept[-1].tape)
            d_out = run.comparison.pull_back(d_totals).reshape(self.net.widths[-1], -1)
            part = self.backend.pull_back(self.net, theta, run.inputs, d_out, None, run.tape)
            gradient = part if gradient is None else gradient + part
        self.idle_tapes.extend([run.tape for run in kept])
        return value, gradient

    @cached_property
    def _plan(self) -> _Plan:
        backend, widths, sample = self.backend, self.net.widths, 1024
        entries = backend.tape_size(self.net, sample) // sample + widths[0] + 2 * widths[-1]
        row_bytes = entries * self.draws * self.rows.y.itemsize
        most = min(backend.chunk_rows // self.draws, backend.chunk_bytes // row_bytes)
        chunks = -(-self.n // max(1, most))
        rows = -(-self.n // chunks)
        chunks = -(-self.n // rows)
        kept = min(chunks, max(1, backend.kept_bytes // (rows * row_bytes)))
        return _Plan(rows, chunks, kept, backend.tape_size(self.net, rows * self.draws), {})

    def _borrow_tape(self) -> Array:
        try:
            tape = self.idle_tapes.pop()
            if len(tape) >= self._plan.tape_size:
                return tape
        except IndexError:
            pass
        return self.backend.xp.empty(self._plan.tape_size, self.net.dtype)

    def _run(self, theta: Array, index: int, tape: Array | None) -> Pass:
        inputs, observed = self._plan.cache.get(index) or self._make_chunk(index)
        out = self.backend.xp.empty((self.net.widths[-1], inputs.shape[1]), self.net.dtype)
        self.backend.forward(self.net, theta, inputs, out, tape)
        samples = out.reshape(len(out), self.draws, -1)
        return Pass(inputs, tape, self.criterion.compare(samples, observed))

    def _make_chunk(self, index: int) -> Chunk:
        backend, plan = self.backend, self._plan
        start = index * plan.rows
        y, x, noise = self.rows.take(slice(start, start + plan.rows))
        inputs = backend.xp.empty((self.net.widths[0], self.draws, y.shape[1]), self.net.dtype)
        features = 0
        if x is not None:
            features = len(x)
            inputs[:features] = x[:, None]
        if noise is None:
            self._draw_noise(inputs[features:].reshape(-1, y.shape[1]), start)
        else:
            inputs[features:] = noise
        observed = self.criterion.observe(backend.asarray(y, y.dtype), self.key, start)
        chunk = Chunk(inputs.reshape(len(inputs), -1), observed)
        if index < plan.kept:
            plan.cache[index] = chunk
        return chunk

    def _draw_noise(self, out: Array, first_row: int) -> None:
        backend = self.backend
        if self.distribution is None:
            backend.fill_noise(out, Law.NORMAL, self.key, Stream.INPUTS, first_row)
            return
        uniforms = backend.xp.empty(out.shape, "float64")
        backend.fill_noise(uniforms, Law.UNIFORM, self.key, Stream.INPUTS, first_row)
        out[:] = backend.asarray(self.distribution.ppf(backend.to_host(uniforms)), out.dtype)


class _Plan(NamedTuple):
    """How the rows are cut up. It depends on sizes alone, so results repeat to the bit."""

    rows: int  # in a chunk
    chunks: int
    kept: int
    tape_size: int
    cache: dict[int, Chunk]  # the kept chunks' inputs
