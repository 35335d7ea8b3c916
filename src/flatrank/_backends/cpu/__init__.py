"""The CPU backend: the Cython kernels, in the fastest build that this processor runs."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..._core import Array, to_numpy
from ..base import Backend, Descent, HostFunction, Pullback, Scalar
from ..kalman import Filtered, KalmanSettings, Track
from ..operands import (
    ACTIVATIONS,
    AdamSettings,
    Architecture,
    Basis,
    Energy,
    Epochs,
    Feed,
    FusableLoss,
    Fusion,
    Law,
    Moments,
    PooledRanking,
    Ranking,
    RankMap,
    Slices,
    Stream,
)
from ..qrnn import LEVEL_WEIGHTS, LEVELS, LOGITS, QRNN, QRNNData, QRNNSettings
from .threads import ThreadPolicy

if TYPE_CHECKING:
    from .kernels import Comparisons, Fused, FusedLoss, Kernels, Legendre, Network

from . import runtime, threads

__all__ = ["runtime", "shuffled", "threads"]

# Merely importing a build that the processor cannot run would kill the process. And a wheel for
# several processors, such as macOS's universal2, holds the baseline alone.
instruction_sets = [
    name for name in runtime.instruction_sets() if find_spec(f"{__name__}.{name}_float64")
]
instruction_set = instruction_sets[-1]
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
def _network(instructions: str, net: Architecture, features: int = 0) -> Network:
    codes = [ACTIVATIONS.index(name) for name in net.activations]
    return _build(instructions, net.dtype).Network(net.widths, codes, features)


@lru_cache(maxsize=256)
def _rows_that_repay_a_table(net: Architecture) -> float:
    """From measured costs, in units of a weight's cost for one row on the direct path."""
    direct = sum((n_in + 16) * n_out for n_in, n_out in pairwise(net.widths))
    saved = direct - 110 * net.widths[-1]  # by reading a row's outputs from a table
    grid = 320 * (2.7 * direct + 300 * net.widths[-1])  # of a usual size
    return grid / saved if net.widths[0] == 1 and saved > 0 else math.inf


def _fed_network(net: Architecture, feed: Feed) -> Network:
    return _network(instruction_set, net, 0 if feed.x is None else len(feed.x))


def shuffled(rows: NDArray[np.intp], key: int) -> NDArray[np.intp]:
    """The order of an epoch, on every backend."""
    return _build(instruction_set, "float64").shuffled(rows, key)


def _comparisons(ranking: Ranking, draws: int) -> Comparisons:
    y, jitter, weights, sharpness, width = ranking
    if width is None:
        return _kernels(y).RankComparisons(y, jitter, weights, draws, sharpness)
    return _kernels(y).BumpComparisons(y, weights, draws, sharpness, width)


def _fused_loss(kernels: Kernels, loss: FusableLoss, draws: int) -> FusedLoss:
    match loss:
        case Ranking():
            return kernels.FusedRanks(_comparisons(loss, draws))
        case PooledRanking():
            return kernels.FusedPooledRanks(loss, _build(instruction_set, "float64"))
        case Energy():
            return kernels.FusedEnergy(*loss)
        case Moments():
            return kernels.FusedMoments(loss)
        case Slices():
            inner = _fused_loss(kernels, loss.loss, draws)
            return kernels.FusedSlices(loss, inner, _network(instruction_set, loss.layer))
    return kernels.FusedMomentsGivenX(loss)


def _legendre(basis: Basis, like: Array) -> Legendre:
    return _kernels(like).Legendre(*basis)


class CpuBackend(Backend):
    name = "cpu"
    xp = np
    chunk_rows = 2**18
    chunk_bytes = 2**26
    kept_bytes = 2**27
    tabulates = True  # tests and benchmarks turn it off, to compare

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

    def _may_tabulate(self, net: Architecture, rows: int) -> bool:
        return self.tabulates and rows >= _rows_that_repay_a_table(net)

    def generator_tape_size(self, net: Architecture, features: int, rows: int) -> int:
        size = _network(instruction_set, net, features).tape_size(rows)
        # A table seldom fails, so it is not worth cutting its rows into chunks for a large tape.
        return 0 if size > 2**22 and self._may_tabulate(net, rows) else size

    def generate(
        self, net: Architecture, theta: Array, feed: Feed, tape: Array | None
    ) -> tuple[Array, Pullback]:
        kernels, network, table = _kernels(theta), _fed_network(net, feed), None
        if self._may_tabulate(net, feed.noise.shape[1]):
            table = kernels.find_table(network, theta, feed.noise, feed.draws, self._policy)
        run = kernels.Run(network, theta, *feed, tape, table, self._policy)
        return run.out, run.pull_back

    def fuse(self, fusion: Fusion) -> HostFunction:
        net, feed, kernels = fusion.net, fusion.feed, _kernels(fusion.feed.noise)
        columns, rows = feed.noise.shape
        tape_size = self.generator_tape_size(net, net.widths[0] - columns, rows)
        losses = tuple(_fused_loss(kernels, loss, feed.draws) for loss in fusion.losses)
        plan = tape_size, self._may_tabulate(net, rows), self._policy
        return kernels.Fused(fusion, _fed_network(net, feed), losses, *plan)

    def descent(
        self, fused: HostFunction, y: Array, epochs: Epochs | None, key: int, scale: float
    ) -> Descent:
        kernels, own = _kernels(y), cast("Fused", fused)
        if epochs is None:
            return kernels.FusedDescent(own, None, None, None, None, key, scale)
        batches = kernels.Batches(epochs.rows, epochs.size, epochs.key)
        weights = None if epochs.weights is None else epochs.weights[None]
        return kernels.FusedDescent(own, batches, y, epochs.x, weights, key, scale)

    def fill_noise(self, out: Array, law: Law, key: int, stream: Stream, first_row: int) -> None:
        _kernels(out).fill_noise(law, key, stream, first_row, out, self._policy)

    def fill_pool(self, out: Array, law: Law, key: int, steps: tuple[int, ...]) -> None:
        _kernels(out).fill_pool(law, key, Stream.INPUTS, steps, out)

    def tape_size(self, net: Architecture, rows: int) -> int:
        return _network(instruction_set, net).tape_size(rows)

    def forward(
        self, net: Architecture, theta: Array, inputs: Array, out: Array, tape: Array | None
    ) -> None:
        _network(instruction_set, net).forward(theta, inputs, None, 1, out, tape, self._policy)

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
        return network.pull_back(theta, inputs, None, 1, d_out, d_inputs, tape, self._policy)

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

    def smooth_ranks(self, values: Array, ranks: RankMap) -> tuple[Array, Array]:
        return _kernels(values).smooth_ranks(values, *ranks, self._policy)

    def legendre_sums(
        self, ranks: Array, basis: Basis, covariates: Array | None, weights: Array | None
    ) -> Array:
        return _legendre(basis, ranks).sums(ranks, covariates, weights, self._policy)

    def legendre_pull_back(
        self,
        ranks: Array,
        slopes: Array,
        basis: Basis,
        covariates: Array | None,
        weights: Array | None,
        d_sums: Array,
    ) -> Array:
        kernels = _legendre(basis, ranks)
        return kernels.pull_back(ranks, slopes, covariates, weights, d_sums, self._policy)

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

    def qrnn_predict(self, qrnn: QRNN, thetas: Array, x: Array) -> Array:
        shape = qrnn.tables, qrnn.width, qrnn.outputs, qrnn.classes > 0
        return _kernels(x).qrnn_predict(*shape, thetas, x, self._policy)[: qrnn.classes or None]

    def qrnn_steps(
        self,
        qrnn: QRNN,
        data: QRNNData,
        state: Array,
        batches: NDArray[np.intp],
        first_step: int,
        pace: NDArray[np.float64],
        settings: QRNNSettings,
    ) -> Array:
        levels = np.array([LOGITS, LEVELS, LEVEL_WEIGHTS], state.dtype)
        arguments: tuple[Any, ...] = (
            *data,
            state,
            batches,
            first_step,
            pace,
            tuple(settings),
            self._policy,
        )
        return _kernels(state).qrnn_steps(qrnn.tables, qrnn.width, qrnn.outputs, levels, *arguments)

    def kalman_filter(self, settings: KalmanSettings, tracks: list[Track]) -> list[Filtered]:
        results = _kernels(settings.rules).kalman_filter(settings, tracks, self._policy)
        return [Filtered(*each) for each in results]

    def kalman_whiten(
        self, settings: KalmanSettings, setting: int, track: Track, terms: NDArray[np.float64]
    ) -> None:
        _kernels(terms).kalman_whiten(settings, setting, track, terms)
