"""Generator, loss, data and noise as one function of theta, evaluated in chunks on a backend."""

from __future__ import annotations

from collections import deque
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._backends import (
    Backend,
    Evaluator,
    Feed,
    Fusion,
    HostFunction,
    Moments,
    Pullback,
    Scalar,
)
from .._core import Array, draw_key
from .._losses import Batch, Comparison, Comparisons, Criterion
from .generator import Generator, new_tape
from .noise import draw_noise, draw_pool, lattice_steps
from .shards import ALONE, Shards

SOFT_RANK_BYTES = 48  # what a soft rank keeps for each value and reference point
_NO_CONTEXT = nullcontext()


def derive_key(key: int, index: int) -> int:
    """Key number `index` of the family that `key` heads (SplitMix64)."""
    mask = 2**64 - 1
    key = (key + (index + 1) * 0x9E3779B97F4A7C15) & mask
    key = ((key ^ key >> 30) * 0xBF58476D1CE4E5B9) & mask
    key = ((key ^ key >> 27) * 0x94D049BB133111EB) & mask
    return key ^ key >> 31


class Chunk(NamedTuple):
    feed: Feed
    rows: Batch
    observed: list[Any]


class Pass(NamedTuple):
    """A chunk that the generator has run on."""

    tape: Array | None
    comparisons: Comparisons
    pull_back: Pullback


@dataclass(frozen=True, eq=False)
class Problem:
    """Immutable but for caches, so threads may share it. Vary it with `dataclasses.replace`."""

    backend: Backend
    generator: Generator
    criterion: Criterion  # with its temperatures set
    rows: Batch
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

    def totals(self, theta: Array) -> list[Array]:
        """Of all the ranks' rows."""
        totals: list[Array] = []
        with self._together():
            for index in range(self._plan.chunks):
                totals = self._run(theta, index, None).comparisons.add_totals(totals)
        return self._add_shards(totals)

    def value(self, theta: Array, scale: float) -> Scalar:
        return self.criterion.score(self.backend, self.totals(theta), scale)[0]

    def value_and_grad(self, theta: Array, scale: float) -> tuple[Scalar, Array]:
        """The first chunks' passes are kept for the way back; the others run again."""
        plan, totals, gradient = self._plan, list[Array](), None
        with self._together():
            kept = [self._run(theta, index, self._borrow_tape()) for index in range(plan.kept)]
            for index in range(plan.chunks):
                run = kept[index] if index < plan.kept else self._run(theta, index, None)
                totals = run.comparisons.add_totals(totals)
        value, d_totals = self.criterion.score(self.backend, self._add_shards(totals), scale)
        with self._together():
            for index in range(plan.chunks):
                run = kept[index] if index < plan.kept else self._run(theta, index, kept[-1].tape)
                part = self._pull_back(run, run.comparisons.pull_back(d_totals))
                gradient = part if gradient is None else gradient + part
        self.idle_tapes.extend([run.tape for run in kept if run.tape is not None])
        return value, self.shards.add(self.backend, gradient)

    def totals_and_slopes(self, theta: Array) -> tuple[list[Array], list[Array]]:
        """Each term's totals (slices, bins), and their slopes (slices, bins, n_params)."""
        xp, tape = self.backend.xp, self._borrow_tape()
        counts, slopes = list[Array](), list[Array]()
        with self._together():
            for index in range(self._plan.chunks):
                run = self._run(theta, index, tape)
                counts = run.comparisons.add_totals(counts)
                slopes = slopes or [xp.zeros((*c.shape, len(theta)), "float64") for c in counts]
                for part, own in zip(run.comparisons.parts, slopes, strict=True):
                    self._add_slopes(run, part, own)
        if tape is not None:
            self.idle_tapes.append(tape)
        return self._add_shards(counts), self._add_shards(slopes)

    def _add_slopes(self, run: Pass, part: Comparison, slopes: Array) -> None:
        """One way back through the loss serves a bin of every slice."""
        for bin_ in range(slopes.shape[1]):
            seeds = self.backend.xp.zeros(slopes.shape[:2], "float64")
            seeds[:, bin_] = 1
            by_slice = part.by_slice if len(slopes) > 1 else None
            each = by_slice(seeds) if by_slice else [part.pull_back(seeds)]
            for slice_, d_samples in enumerate(each):
                slopes[slice_, bin_] += self._pull_back(run, d_samples)

    def _pull_back(self, run: Pass, d_samples: Array) -> Array:
        return run.pull_back(d_samples.reshape(self.generator.n_outputs, -1))

    def _add_shards(self, parts: list[Array]) -> list[Array]:
        if self.shards.comm is None:
            return parts
        return [self.shards.add(self.backend, part) for part in parts]

    def _together(self) -> AbstractContextManager[object]:
        """A user's function may raise on one rank alone, which must not leave the rest waiting."""
        return _NO_CONTEXT if self.generator.architecture else self.shards.together()

    def on_host(
        self, theta: NDArray[np.float64], scale: float, with_gradient: bool
    ) -> tuple[float, Any]:
        """For an optimiser on the host, which need not make the backend active."""
        if self.fused is not None:
            return self.fused(theta, scale, with_gradient)
        if with_gradient:
            return self._evaluators[1](self.value_and_grad, theta, scale)
        return self._evaluators[0](lambda *point: (self.value(*point), None), theta, scale)

    @property
    def _repeats(self) -> bool:
        """Whether every call runs the same kernels on cached arrays, on one device."""
        is_custom = self.criterion.traits.is_custom or self.generator.architecture is None
        return self._plan.chunks == 1 and self.shards.comm is None and not is_custom

    @cached_property
    def _evaluators(self) -> list[Evaluator]:
        return [
            self.backend.evaluator(self.generator.dtype.name, repeats=self._repeats)
            for _ in range(2)
        ]

    @cached_property
    def fused(self) -> HostFunction | None:
        """The whole evaluation as one compiled call, where the backend has that."""
        net, units, backend = self.generator.architecture, self.generator.units, self.backend
        if net is None or not self.may_fuse or not self._repeats:
            return None
        (feed, rows, observed), criterion = self._chunk(0), self.criterion
        pairs = zip(criterion.terms, observed, strict=True)
        losses = tuple(filter(None, (term.for_fusing(rows, own) for term, own in pairs)))
        if len(losses) < len(observed):
            return None
        if units and len(units.x_scales) not in (0, 0 if feed.x is None else len(feed.x)):
            return None
        if units and len(losses) == 1 and isinstance(loss := losses[0], Moments):
            # Its map takes the units, at no cost for a draw.
            ranks = loss.ranks.in_units(*units.columns(backend, "float64")[:2])
            losses, units = (loss._replace(ranks=ranks),), None
        columns = units and units.columns(backend, net.dtype)
        lattice = lattice_steps(len(feed.noise) - 1) if criterion.traits.pooled else None
        arrays = rows.y, rows.weights, columns
        return backend.fuse(Fusion(net, feed, *arrays, losses, criterion.factors, lattice))

    @property
    def may_fuse(self) -> bool:
        return self.shards.comm is None and self.backend.name == "cpu"

    @property
    def may_replay(self) -> bool:
        """Whether a step of Adam runs on a device alone, whatever its key and its rows are."""
        traits = self.criterion.traits
        is_custom = traits.is_custom or self.generator.architecture is None
        needs_host = is_custom or traits.reads_key or self.distribution is not None
        return self.backend.name == "cuda" and self.shards.comm is None and not needs_host

    @cached_property
    def _plan(self) -> _Plan:
        backend, generator, traits = self.backend, self.generator, self.criterion.traits
        features = 0 if self.rows.x is None else len(self.rows.x)
        probe = self.draws if traits.pooled else min(self.draws * self.n, backend.chunk_rows)
        entries = generator.tape_size(backend, features, max(probe, 1024)) // max(probe, 1024)
        entries += generator.n_inputs + 2 * generator.n_outputs + traits.copies
        draw_bytes = entries * generator.dtype.itemsize
        most = self.criterion.chunk_rows(backend, self.n, self.draws)
        if traits.splits_by_rows and not traits.pooled:
            most = min(most, max(1, backend.chunk_bytes // (draw_bytes * self.draws)))
        chunks = -(-self.n // most)
        rows = -(-self.n // chunks)
        chunks = -(-self.n // rows)
        draws = self.draws if traits.pooled else self.draws * rows
        tape_size = generator.tape_size(backend, features, draws)
        size = max(draws * draw_bytes, tape_size * generator.dtype.itemsize)
        if traits.pooled and traits.reads_rows:
            size += SOFT_RANK_BYTES * traits.copies * (rows + draws)
        kept = min(chunks, max(1, backend.kept_bytes // size))
        return _Plan(rows, chunks, kept, tape_size, {})

    def _borrow_tape(self) -> Array | None:
        try:
            tape = self.idle_tapes.pop()
            if len(tape) >= self._plan.tape_size > 0:
                return tape
        except IndexError:
            pass
        return new_tape(self.backend, self._plan.tape_size, self.generator.dtype)

    def _run(self, theta: Array, index: int, tape: Array | None) -> Pass:
        feed, _, observed = self._chunk(index)
        out, pull_back = self.generator.run(self.backend, theta, feed, tape)
        samples = out if self.criterion.traits.pooled else out.reshape(len(out), self.draws, -1)
        return Pass(tape, self.criterion.compare(self.backend, samples, observed), pull_back)

    def _chunk(self, index: int) -> Chunk:
        if index in self._plan.cache:
            return self._plan.cache[index]
        start, rows = index * self._plan.rows, self.rows
        if self._plan.chunks > 1:
            rows = rows.take(slice(start, start + self._plan.rows))
        if self.criterion.traits.reads_rows:
            rows = rows._replace(y=self.backend.asarray(rows.y, self.generator.dtype))
        start += self.shards.first_row
        chunk = Chunk(
            Feed(self._pool_noise()) if self.criterion.traits.pooled else self._feed(rows, start),
            rows,
            self.criterion.observe(self.backend, rows, self.key, start),
        )
        # An entry is never replaced, since a recording may point into it.
        return self._plan.cache.setdefault(index, chunk) if index < self._plan.kept else chunk

    def fresh_noise(
        self, shape: tuple[int, int], rng: np.random.Generator, *, stratified: bool = False
    ) -> Array:
        """(columns, draws) from the noise's distribution, or picked from the user's array."""
        backend, given = self.backend, self.rows.noise if self.pool is None else self.pool
        noise = backend.xp.empty(shape, self.generator.dtype)
        if given is not None:
            picked = np.unravel_index(rng.integers(given[0].size, size=shape[1]), given.shape[1:])
            noise[:] = given[:, *(backend.asarray(axis, "int64") for axis in picked)]
        elif stratified:
            draw_pool(backend, noise, self.distribution, draw_key(rng))
        else:
            draw_noise(backend, noise, self.distribution, draw_key(rng), 0)
        return noise

    def _pool_noise(self) -> Array:
        if self.pool is not None:
            return self.pool
        inputs = self.backend.xp.empty((self.generator.n_inputs, self.draws), self.generator.dtype)
        draw_pool(self.backend, inputs, self.distribution, self.key)
        return inputs

    def _feed(self, rows: Batch, start: int) -> Feed:
        backend, dtype, count = self.backend, self.generator.dtype, rows.y.shape[1]
        x = None if rows.x is None else backend.asarray(rows.x, dtype)
        if rows.noise is None:
            columns = self.generator.n_inputs - (0 if x is None else len(x))
            noise = backend.xp.empty((columns * self.draws, count), dtype)
            draw_noise(backend, noise, self.distribution, self.key, start)
        else:
            noise = backend.asarray(rows.noise, dtype)
        return Feed(noise.reshape(-1, self.draws * count), x, self.draws)


class _Plan(NamedTuple):
    """How the rows are cut up. It depends on sizes alone, so results repeat to the bit."""

    rows: int  # in a chunk
    chunks: int
    kept: int
    tape_size: int
    cache: dict[int, Chunk]  # the kept chunks' inputs
