"""Paths whose steps are each forecast directly, so that no draw is ever an input."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._backends import Backend
from ..._core import MAX_LAGS, Floats, Record, checked_array, require, whole_number
from ..._data import Schema
from ..._transforms import restrict
from ..model import refuse_overflow
from .autoregression import Autoregression
from .cleaning import clean
from .head import Head
from .outlook import Variable, Viewer

CHUNK_VALUES = 2**20


def prepare(
    variables: Sequence[Variable], values: Floats, flagged: NDArray[np.bool_] | None = None
) -> tuple[Floats, Floats]:
    """The rows that `Viewer.look` takes windows of, and each variable's `usual`."""
    cleaned, flags = [], []
    for own, row in zip(variables, values, strict=True):
        cleaned.append(clean(np.log(row) if own.logged else row, own.usual, flagged))
        flags.append((row == own.resting) + 0 * row)
    return np.array([row for row, _ in cleaned] + flags), np.array([usual for _, usual in cleaned])


@dataclass(frozen=True, eq=False)
class Direct:
    """The steps' levels are joined as the autoregression's errors are: by a Gaussian copula.

    Only the variables in `free` are forecast. The others are offsets + slopes @ those.
    """

    inputs: Schema | None
    lags: int
    free: tuple[int, ...]
    slopes: Floats
    offsets: Floats
    supports: tuple[tuple[float, float, bool], ...]  # each variable's bounds, and if it is whole
    viewer: Viewer
    linear: Autoregression
    heads: tuple[Head, ...]

    @cached_property
    def logs(self) -> tuple[bool, ...]:
        logged = {j for j, own in zip(self.free, self.viewer.variables, strict=True) if own.logged}
        return tuple(j in logged for j in range(len(self.offsets)))

    @cached_property
    def floors(self) -> tuple[float, ...]:
        return tuple(lower for lower, *_ in self.supports)

    def usable(self, past: Floats) -> tuple[int, str]:
        return int((~np.isnan(past[list(self.free)])).sum(axis=1).min()), ""

    @refuse_overflow
    def paths(
        self,
        backend: Backend,
        pasts: Sequence[Floats],
        known: Floats,
        size: int,
        rng: np.random.Generator,
    ) -> Floats:
        """(d, origins, horizon, size), for known (inputs, origins, horizon)."""
        out, free = np.empty((len(self.offsets), *known.shape[1:], size)), list(self.free)
        # A history that ends in a gap is forecast from its last value, so many steps further.
        late = np.array([np.isnan(own[free, ::-1]).all(axis=0).argmin() for own in pasts])
        for gap in np.unique(late):
            chosen, steps = np.flatnonzero(late == gap), gap + known.shape[2]
            spreads = self.linear.spreads(steps)
            each = len(free) * max((steps + self.linear.lags[-1]) * size, 8 * self.viewer.length)
            chunks = min(len(chosen), 1 + len(chosen) * each // (4 * CHUNK_VALUES))
            for part in np.array_split(chosen, chunks):
                own = [pasts[k][free, : pasts[k].shape[1] - gap] for k in part]
                given = np.pad(known[:, part], ((0, 0), (0, 0), (gap, 0)), "edge")
                drawn = self._draw(backend, own, given, spreads, size, rng)
                out[np.c_[free], part] = drawn[:, :, gap:]
        for j in sorted(set(range(len(out))) - set(free)):
            implied = self.offsets[j] + np.tensordot(self.slopes[j], out[free], 1)
            out[j] = restrict(implied, *self.supports[j])
        return out

    def _draw(
        self,
        backend: Backend,
        pasts: list[Floats],
        known: Floats,
        spreads: Floats,
        size: int,
        rng: np.random.Generator,
    ) -> Floats:
        from scipy.special import ndtr

        (d, horizon), count, viewer = spreads.shape, len(pasts), self.viewer
        series = [prepare(viewer.variables, own[:, -4 * viewer.length :])[0] for own in pasts]
        windows = viewer.windows(series, [np.array([own.shape[1]]) for own in series])
        origins, steps = np.divmod(np.arange(count * horizon), horizon)
        outlooks = viewer.look(windows, known, self.linear, origins, steps + 1)
        errors = self.linear.errors(rng.standard_normal((d, horizon, count * size)))
        draws = ndtr(errors / spreads[..., None]).reshape(d, horizon, count, size)
        draws = draws.swapaxes(1, 2).reshape(d, -1, size)
        for v, (head, variable) in enumerate(zip(self.heads, viewer.variables, strict=True)):
            for start in range(0, len(steps), together := max(1, CHUNK_VALUES // size)):
                rows = slice(start, start + together)
                growth = spreads[v, steps[rows]] / spreads[v, 0]
                draws[v, rows] = head.draw(
                    backend, variable, outlooks[v].take(rows), growth, draws[v, rows]
                )
        return draws.reshape(d, count, horizon, size)

    def record(self) -> Record:
        return {"kind": "direct", **asdict(self)}

    @classmethod
    def from_record(cls, record: Record, d: int) -> Direct:
        inputs = None if record["inputs"] is None else Schema.from_record(record["inputs"])
        sizes = inputs.sizes if inputs else ()
        free = tuple(whole_number("free", j, 0, d - 1) for j in record["free"])
        viewer = Viewer.from_record(record["viewer"], sizes)
        supports: Any = tuple(
            (float(low), float(high), bool(whole)) for low, high, whole in record["supports"]
        )
        require(len(supports) == d and 0 < len(set(free)) == len(free) == len(viewer.variables))
        linear = Autoregression.from_record(
            record["linear"], len(free), len(viewer.known_terms.scales)
        )
        windows, first = np.zeros((2 * len(free), 1, viewer.length)), np.zeros(1, np.intp)
        examples = viewer.look(windows, np.zeros((len(sizes), 1, 1)), linear, first, first + 1)
        parts = zip(record["heads"], viewer.variables, examples, strict=True)
        return cls(
            inputs,
            whole_number("lags", record["lags"], most=MAX_LAGS),
            free,
            checked_array(record["slopes"], d, len(free)),
            checked_array(record["offsets"], d),
            supports,
            viewer,
            linear,
            tuple(Head.from_record(*own, sizes) for own in parts),
        )
