"""The CUDA backend: the .cu files in kernels/, compiled by NVRTC and launched through CuPy."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..._core import Array, as_cupy_array, finite_array, is_device_array, load_cupy
from ..base import Backend, Descent, Evaluator, Pullback, Scalar, StepFunction, StepPlan
from ..cpu import CpuBackend
from ..kalman import Filtered, KalmanSettings, Track
from ..operands import AdamSettings, Architecture, Basis, Feed, Law, Ranking, RankMap, Stream
from ..qrnn import QRNN, QRNNData, QRNNSettings
from . import adam, losses, network, qrnns, table, totals
from .launch import Program, open_device
from .replay import Replayer

STAGED_BYTES = 2**24


def _key(key: int | Array) -> tuple[int, Array]:
    """A kernel's two arguments for it: the same 64 bits as an i64, or where to read them."""
    if not isinstance(key, int):
        return 0, key
    return key - 2**64 if key >= 2**63 else key, None


class CudaBackend(Backend):
    name = "cuda"
    chunk_rows = 2**24
    chunk_bytes = 2**29
    kept_bytes = 2**32
    tabulates = True  # tests and benchmarks turn it off, to compare with the direct path

    def __init__(self, number: int | None = None) -> None:
        """On the GPU of that number, or the current one."""
        self.xp = load_cupy()
        number = self.xp.cuda.runtime.getDevice() if number is None else number
        self._device = open_device(self.xp, number)
        self._unchecked: list[tuple[str, Array, str]] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return CudaBackend, ()  # CuPy's arrays also unpickle on the current device

    def active(self) -> AbstractContextManager[object]:
        if self.xp.cuda.runtime.getDevice() == self._device.number:
            return nullcontext()
        return self.xp.cuda.Device(self._device.number)

    def asarray(self, array: Array, dtype: DTypeLike, *, copy: bool = False) -> Array:
        cupy = self.xp
        if isinstance(array, cupy.ndarray) or is_device_array(array):
            array = as_cupy_array(array)
            if array.data.device_id != self._device.number:
                raise ValueError(
                    f"an array is on GPU {array.data.device_id}, but this work is on GPU "
                    f"{self._device.number}; copy it there with cupy.asarray"
                )
            return array.astype(dtype, order="C", copy=copy)
        self._device.refuse_recording()
        if array.nbytes <= STAGED_BYTES:
            # CuPy sends this through pinned memory without waiting, so it gets a copy of its own.
            return cupy.asarray(np.array(array, dtype, order="C"))
        on_device = cupy.empty(array.shape, dtype)
        on_device.set(np.ascontiguousarray(array, dtype))
        return on_device

    def to_host(self, array: Array) -> NDArray[Any]:
        if not self._unchecked:
            return array.get()
        checks, self._unchecked = self._unchecked, []
        parts = [abs(checked).max() for _, checked, _ in checks] + [array]
        host = self.xp.concatenate([part.astype("float64").ravel() for part in parts]).get()
        for (name, checked, dtype), largest in zip(checks, host, strict=False):
            if not largest <= np.finfo(dtype).max:
                finite_array(name, checked, dtype)
        return host[len(checks) :].astype(array.dtype).reshape(array.shape)

    def checking(self, checks: list[tuple[str, Array]], dtype: str) -> Backend:
        super().checking([check for check in checks if not is_device_array(check[1])], dtype)
        own = CudaBackend(self._device.number)
        own._unchecked = [
            (name, array, dtype)
            for name, array in checks
            if is_device_array(array) and array.dtype.kind == "f"
        ]
        return own

    def checked(self) -> None:
        if self._unchecked:
            self.to_host(self.xp.zeros(1))

    def settle(self) -> None:
        with self.active():
            self.xp.cuda.get_current_stream().synchronize()

    def evaluator(self, dtype: str, *, repeats: bool) -> Evaluator:
        return Replayer(self, self._device, dtype, repeats)

    def replayed_descent(self, function: StepFunction, plan: StepPlan) -> Descent:
        return adam.ReplayedDescent(self._device, function, plan)

    def _scalar(self, value: Scalar) -> Array:
        return value if isinstance(value, self.xp.ndarray) else self.xp.full((), value, "float64")

    def _kernel(self, file: str, name: str, like: Array) -> Any:
        return self._device.kernel(Program((file,), f"float{8 * like.itemsize}"), name)

    def fill_noise(self, out: Array, law: Law, key: int, stream: Stream, first_row: int) -> None:
        kernel, (slots, rows) = self._kernel("noise", "fill_noise", out), out.shape
        blocks = kernel.blocks(-(-slots // 4) * rows)
        kernel(blocks, out, slots, rows, int(law), *_key(key), int(stream), first_row)

    def fill_pool(self, out: Array, law: Law, key: int, steps: tuple[int, ...]) -> None:
        kernel, size = self._kernel("noise", "fill_pool", out), out.shape[1]
        source = (int(law), *_key(key), int(Stream.INPUTS))
        for column, step in enumerate((0, *steps)):
            kernel(kernel.blocks(size), out, column, size, *source, step)

    def tape_size(self, net: Architecture, rows: int) -> int:
        return 0

    def generate(
        self, net: Architecture, theta: Array, feed: Feed, tape: Array | None
    ) -> tuple[Array, Pullback]:
        if not (self.tabulates and table.is_repaid(self._device, net, feed.noise.shape[1])):
            return super().generate(net, theta, feed, tape)
        found = table.Table(self._device, net, theta, feed.joined(self.xp))
        return found.out, found.pull_back

    def forward(
        self, net: Architecture, theta: Array, inputs: Array, out: Array, tape: Array | None
    ) -> None:
        network.forward(self._device, net, theta, inputs, out)

    def pull_back(
        self,
        net: Architecture,
        theta: Array,
        inputs: Array,
        d_out: Array,
        d_inputs: Array | None,
        tape: Array | None,
    ) -> Array:
        return network.pull_back(self._device, net, theta, inputs, d_out, d_inputs)

    def rank_counts(self, samples: Array, ranking: Ranking) -> Array:
        return losses.compare(self._device, samples, ranking, None)

    def rank_pull_back(self, samples: Array, ranking: Ranking, d_counts: Array) -> Array:
        return losses.compare(self._device, samples, ranking, d_counts)

    def soft_ranks(
        self, values: Array, reference: Array, weights: Array | None, sharpness: float
    ) -> tuple[Array, Callable[[Array], tuple[Array, Array]]]:
        return losses.soft_ranks(self._device, values, reference, weights, float(sharpness))

    def binomial_counts(self, ranks: Array, weights: Array | None, k: int) -> Array:
        return losses.binomial_counts(self._device, ranks, weights, k)

    def binomial_pull_back(self, ranks: Array, weights: Array | None, d_counts: Array) -> Array:
        return losses.binomial_pull_back(self._device, ranks, weights, d_counts)

    def smooth_ranks(self, values: Array, ranks: RankMap) -> tuple[Array, Array]:
        return losses.smooth_ranks(self._device, values, ranks)

    def legendre_sums(
        self, ranks: Array, basis: Basis, covariates: Array | None, weights: Array | None
    ) -> Array:
        return losses.legendre_sums(self._device, ranks, basis, covariates, weights)

    def legendre_pull_back(
        self,
        ranks: Array,
        slopes: Array,
        basis: Basis,
        covariates: Array | None,
        weights: Array | None,
        d_sums: Array,
    ) -> Array:
        given = basis, covariates, weights, d_sums
        return losses.legendre_pull_back(self._device, ranks, slopes, *given)

    def energy_total(
        self, samples: Array, y: Array, weights: Array | None, dimensions: int
    ) -> Array:
        return losses.energy(self._device, samples, y, weights, dimensions, None)

    def energy_pull_back(
        self, samples: Array, y: Array, weights: Array | None, dimensions: int, factor: Scalar
    ) -> Array:
        return losses.energy(self._device, samples, y, weights, dimensions, self._scalar(factor))

    def flatness(self, counts: Array, weight: float) -> tuple[Scalar, Array]:
        return totals.flatness(self._device, counts, weight)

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
        if state.size != 4 * theta.size or gradient.size != theta.size or log.size < step + 2:
            raise ValueError("adam_step: the sizes of state, gradient and log do not fit theta")
        rate, *others = map(float, settings)
        pace = self.xp.asarray(adam.pace_of(step, np.array([rate]), *others[:2])[0])
        arrays = state, theta, gradient, log, self._scalar(value), pace
        adam.take_step(self._device, *arrays, tuple(others))

    def qrnn_predict(self, qrnn: QRNN, thetas: Array, x: Array) -> Array:
        return qrnns.predict(self._device, qrnn, thetas, x)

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
        run = batches, first_step, pace, settings
        return qrnns.train(self._device, qrnn, data, state, *run)

    # A filter's steps are serial and small, so they stay on the host.
    def kalman_filter(self, settings: KalmanSettings, tracks: list[Track]) -> list[Filtered]:
        return CpuBackend(None).kalman_filter(settings, tracks)

    def kalman_whiten(
        self, settings: KalmanSettings, setting: int, track: Track, terms: NDArray[np.float64]
    ) -> None:
        CpuBackend(None).kalman_whiten(settings, setting, track, terms)
