"""An objective's repeated calls as one CUDA graph.

On small data, Python takes several times longer to launch the kernels than the GPU to run them.
"""

from __future__ import annotations

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..base import Backend, Evaluator, Function
from .launch import Device, NotRecordable, Program

PLAIN_CALLS = 2  # before recording: the first compiles and fills caches, and many problems end here


class _Recording:
    """function(theta, scale), from pinned host memory and back. Owns the memory that it uses."""

    def __init__(
        self, device: Device, function: Function, dtype: str, size: int, scale: float
    ) -> None:
        cupy, cuda, program = device.cupy, device.cupy.cuda, Program(("parameters",), dtype)
        receive, send = (device.kernel(program, name) for name in ("receive", "send"))
        pinned = cuda.alloc_pinned_memory(8 * (size + 1))
        self._mailbox = np.frombuffer(pinned, np.float64, size + 1)
        # Under unified addressing, kernels reach pinned memory through the host's own pointer.
        memory = cuda.UnownedMemory(pinned.ptr, 8 * (size + 1), pinned, device.number)
        mailbox = cupy.ndarray((size + 1,), "float64", cuda.MemoryPointer(memory, 0))
        self._held: list[Any] = []
        self._current_stream, self.scale = cuda.get_current_stream, scale
        allocate = cupy.get_default_memory_pool().malloc

        def hold(nbytes: int) -> Any:
            self._held.append(allocate(nbytes))
            return self._held[-1]

        with device.recording_lock, device.recording_stream as stream, cuda.using_allocator(hold):
            stream.begin_capture()
            try:
                theta = cupy.empty(size, dtype)
                receive(receive.blocks(size), mailbox, size, theta)
                value, gradient = function(theta, scale)
                send(send.blocks(size), value, gradient, size, mailbox)
            finally:
                self._graph = stream.end_capture()
        self._has_gradient = gradient is not None

    def __call__(self, theta: NDArray[np.float64]) -> tuple[float, Any]:
        stream, mailbox = self._current_stream(), self._mailbox
        mailbox[:-1] = theta
        try:
            self._graph.launch(stream)
        finally:  # even after Ctrl-C, the next call must find the mailbox idle
            stream.synchronize()
        return float(mailbox[-1]), mailbox[:-1].copy() if self._has_gradient else None


class Replayer(Evaluator):
    def __init__(self, backend: Backend, device: Device, dtype: str, repeats: bool) -> None:
        super().__init__(backend, dtype)
        self._device, self._recordable, self._calls = device, repeats, 0
        self._recording: _Recording | None = None
        self._lock = threading.Lock()

    def __call__(
        self, function: Function, theta: NDArray[np.float64], scale: float
    ) -> tuple[float, Any]:
        with self._lock, self._backend.active():
            if self._recording is not None and self._recording.scale != scale:
                self._recording, self._calls = None, 0
            if self._recording is None and self._recordable and self._calls >= PLAIN_CALLS:
                self._record(function, len(theta), scale)
            if self._recording is not None:
                return self._recording(theta)
            result = super().__call__(function, theta, scale)
            self._calls += 1
            return result

    def _record(self, function: Function, size: int, scale: float) -> None:
        cuda = self._device.cupy.cuda
        try:
            self._recording = _Recording(self._device, function, self._dtype, size, scale)
        except (NotRecordable, MemoryError, cuda.runtime.CUDARuntimeError):
            # CUDA also abandons a recording if another thread waits for the whole device. Plain
            # calls give the same bits, and will raise whatever error is not the recording's own.
            self._recordable = False
