"""The CPU backend: the Cython kernels, in the fastest build that this processor runs."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..._core import Array, to_numpy
from ..base import (
    ACTIVATIONS,
    AdamSettings,
    Architecture,
    Backend,
    HostFunction,
    Law,
    Ranking,
    Scalar,
    Stream,
)
from .threads import ThreadPolicy

if TYPE_CHECKING:
    from .kernels import Comparisons, Kernels, Network

from . import runtime, threads

__all__ = ["runtime", "threads"]

# Merely importing a build that the processor cannot run would kill the process.
instruction_set = runtime.instruction_sets()[-1]
_NO_CONTEXT = nullcontext()

# glibc returns freed memory to the system, at a page fault for every 4 kB used again, until it has
# seen a larger block freed. This one is never touched, and spares each call's temporaries that.
np.empty(30 * 2**20, np.uint8)


@cache
def _build(instructions: str, dtype: DTypeLike) -> Kernels:
    return cast("Kernels", import_module(f"{__name__}.{instructions}_{np.dtype(dtype).name}"))


def _kernels(array: Array) -> Kernels:
    return _build(instruction_set, array.dtype)


@lru_cache(maxsize=256)
def _network(instructions: str, net: Architecture) -> Network:
    codes = [ACTIVATIONS.index(name) for name in net.activations]
    return _build(instructions, net.dtype).Network(net.widths, codes)


def _comparisons(ranking: Ranking, draws: int) -> Comparisons:
    y, jitter, weights, sharpness, width = ranking
    if width is None:
        return _kernels(y).RankComparisons(y, jitter, weights, draws, sharpness)
    return _kernels(y).BumpComparisons(y, weights, draws, sharpness, width)


class CpuBackend(Backend):
    name = "cpu"
    xp = np
    chunk_rows = 2**18
    chunk_bytes = 2**26
    kept_bytes = 2**27

    def __init__(self, threads: int | None) -> None:
        self._policy = ThreadPolicy(threads)

    def active(self) -> AbstractContextManager[object]:
        return _NO_CONTEXT

    def asarray(self, array: Array, dtype: DTypeLike, *, copy: bool = False) -> Array:
        host = array if type(array) is np.ndarray else np.asarray(to_numpy(array))
        flags = host.flags
        if flags.carray and host.dtype is dtype and not copy:
            return host
        if not flags.aligned:
            return np.array(host, dtype, order="C")
        if not flags.c_contiguous and flags.f_contiguous and host.dtype == dtype:
            matrix = host.T.squeeze()  # such as samples (n, K), which NumPy is slow to turn
            if matrix.ndim == 2 and matrix.dtype.kind == "f":
                return _kernels(matrix).transposed(matrix).reshape(host.shape)
        return np.array(host, dtype, order="C") if copy else np.asarray(host, dtype, "C")

    def to_host(self, array: Array) -> NDArray[Any]:
        return np.asarray(array)

    def fuse(
        self, net: Architecture, inputs: Array, ranking: Ranking, weight: float
    ) -> HostFunction:
        comparisons = _comparisons(ranking, inputs.shape[1] // ranking.y.shape[1])
        network = _network(instruction_set, net)
        return _kernels(inputs).Fused(network, inputs, comparisons, weight, self._policy)

    def fill_noise(self, out: Array, law: Law, key: int, stream: Stream, first_row: int) -> None:
        _kernels(out).fill_noise(law, key, stream, first_row, out, self._policy)

    def fill_pool(self, out: Array, law: Law, key: int, steps: tuple[int, ...]) -> None:
        _kernels(out).fill_pool(law, key, Stream.INPUTS, steps, out)

    def tape_size(self, net: Architecture, rows: int) -> int:
        return _network(instruction_set, net).tape_size(rows)

    def forward(
        self, net: Architecture, theta: Array, inputs: Array, out: Array, tape: Array | None
    ) -> None:
        _network(instruction_set, net).forward(theta, inputs, out, tape, self._policy)

    def pull_back(
        self,
        net: Architecture,
        theta: Array,
        inputs: Array,
        d_out: Array,
        d_inputs: Array | None,
        tape: Array | None,
    ) -> Array:
        network = _network(instruction_set, net)
        return network.pull_back(theta, inputs, d_out, d_inputs, tape, self._policy)

    def rank_counts(self, samples: Array, ranking: Ranking) -> Array:
        return _comparisons(ranking, samples.shape[1]).counts(samples, self._policy)

    def rank_pull_back(self, samples: Array, ranking: Ranking, d_counts: Array) -> Array:
        return _comparisons(ranking, samples.shape[1]).pull_back(samples, d_counts, self._policy)

    def soft_ranks(
        self, values: Array, reference: Array, weights: Array | None, sharpness: float
    ) -> tuple[Array, Callable[[Array], tuple[Array, Array]]]:
        soft = _kernels(values).SoftRanks(values, reference, weights, sharpness, self._policy)
        return soft.ranks, lambda d_ranks: soft.pull_back(d_ranks, self._policy)

    def binomial_counts(self, ranks: Array, weights: Array | None, k: int) -> Array:
        return _kernels(ranks).binomial_counts(ranks, weights, k, self._policy)

    def binomial_pull_back(self, ranks: Array, weights: Array | None, d_counts: Array) -> Array:
        return _kernels(ranks).binomial_pull_back(ranks, weights, d_counts, self._policy)

    def energy_total(
        self, samples: Array, y: Array, weights: Array | None, dimensions: int
    ) -> Array:
        return _kernels(y).energy_total(samples, y, weights, dimensions, self._policy)

    def energy_pull_back(
        self, samples: Array, y: Array, weights: Array | None, dimensions: int, factor: Scalar
    ) -> Array:
        return _kernels(y).energy_pull_back(samples, y, weights, dimensions, factor, self._policy)

    def flatness(self, counts: Array, weight: float) -> tuple[Scalar, Array]:
        return _kernels(counts).flatness(counts, weight)

    def adam_step(
        self,
        state: Array,
        theta: Array,
        gradient: Array,
        log: Array,
        value: Scalar,
        step: int,
        settings: AdamSettings,
    ) -> None:
        _kernels(theta).adam_step(state, theta, gradient, log, value, step, *settings)
