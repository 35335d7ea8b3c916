"""What the tests put in place of the module `cupy` where there is no GPU."""

import ctypes
import itertools
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import numpy as np

from . import arrays, machine, state
from .arrays import asarray, ndarray

__all__ = ["asarray", "ndarray"]

abs = partial(arrays.compute, np.abs)
argsort = partial(arrays.compute, np.argsort)
maximum = partial(arrays.compute, np.maximum)
minimum = partial(arrays.compute, np.minimum)
quantile = partial(arrays.compute, np.quantile)
sqrt = partial(arrays.compute, np.sqrt)


def empty(shape, dtype=float):
    return ndarray(shape, dtype)


def empty_like(prototype):
    array = ndarray(prototype.shape, prototype.dtype)
    array._host = array._host.copy("F" if prototype.flags.fnc else "C")
    return array


def full(shape, fill_value, dtype):
    array = ndarray(shape, dtype)
    array[...] = fill_value
    return array


def zeros(shape, dtype=float):
    return full(shape, 0, dtype)


def ascontiguousarray(a):
    return a.astype(a.dtype, order="C", copy=False)


def broadcast_to(array, shape):
    return array._view(np.broadcast_to(array._host, shape))


def concatenate(tup, axis=0):
    return arrays.compute(lambda *hosts: np.concatenate(hosts, axis), *tup)


def from_dlpack(array):
    return array.__dlpack__(stream=cuda.get_current_stream().ptr)


def matmul(x1, x2):
    if state.capture() is not None:
        raise NotImplementedError("calling cuBLAS API during stream capture is unsupported")
    return arrays.compute(np.matmul, x1, x2)


def get_default_memory_pool():
    return SimpleNamespace(malloc=lambda size: object())


class RawModule:
    def __init__(self, code):
        self._code = code

    def get_function(self, name):
        if name not in machine.kernel_names(self._code):
            raise RuntimeError("CUDA_ERROR_NOT_FOUND: named symbol not found")
        return RawKernel(self._code, name)


class RawKernel:
    num_regs = 168
    max_dynamic_shared_size_bytes = 48 * 1024

    def __init__(self, code, name):
        self._code, self._name = code, name

    def __call__(self, grid, block, args, *, shared_mem=0):
        """Like CuPy's, it passes an array's pointer whatever its strides and dtype."""
        [blocks], [threads] = grid, block
        most = state.ATTRIBUTES["MaxSharedMemoryPerBlockOptin"][1]
        if not (threads <= 1024 and shared_mem <= self.max_dynamic_shared_size_bytes <= most):
            raise RuntimeError("CUDA_ERROR_INVALID_VALUE: invalid argument")
        for argument in args:
            if not isinstance(argument, ndarray | int | float):
                raise TypeError(f"Unsupported type {type(argument)}")
        hosts = tuple(map(arrays.unwrap, args))
        launch = machine.Launch(self._code, self._name, blocks, threads, shared_mem, hosts)
        state.events["kernels"] += 1

        def run():
            for observer in state.observers:
                observer(launch)
            launch.run()

        state.enqueue(run)


class Graph:
    def __init__(self, steps):
        self._steps = steps

    def launch(self, stream=None):
        state.outside_capture("graphs")
        for step in self._steps:
            step()


class Stream:
    _pointers = itertools.count()

    def __init__(self, non_blocking=False):
        self.ptr, self.steps = next(self._pointers), None

    def __enter__(self):
        self._before, state.current.stream = state.current.stream, self
        return self

    def __exit__(self, *_):
        state.current.stream = self._before

    def begin_capture(self):
        if self is _DEFAULT_STREAM or self.steps is not None:
            raise RuntimeError("cannot capture on this stream")
        self.steps = []

    def end_capture(self):
        steps, self.steps = self.steps, None
        return Graph(steps)

    def synchronize(self):
        state.outside_capture("waits")


_DEFAULT_STREAM = Stream()


def _alloc_pinned_memory(size):
    class Pinned(ctypes.c_char * size):
        ptr = property(ctypes.addressof)

    return Pinned()


@contextmanager
def _using_allocator(allocator):
    before, state.current.allocator = state.current.allocator, allocator
    try:
        yield
    finally:
        state.current.allocator = before


cuda = SimpleNamespace(
    Device=arrays.Device,
    Stream=Stream,
    get_current_stream=lambda: state.current.stream or _DEFAULT_STREAM,
    alloc_pinned_memory=_alloc_pinned_memory,
    UnownedMemory=lambda ptr, size, owner, device_id: SimpleNamespace(owner=owner),
    MemoryPointer=lambda mem, offset: SimpleNamespace(mem=mem),
    using_allocator=_using_allocator,
    compiler=SimpleNamespace(CompileException=state.CompileException),
    nvrtc=SimpleNamespace(getVersion=lambda: (13, 0)),
    runtime=SimpleNamespace(
        CUDARuntimeError=state.CUDARuntimeError,
        getDeviceCount=lambda: state.DEVICES,
        getDevice=lambda: state.current.device,
        pointerGetAttributes=lambda ptr: SimpleNamespace(device=state.owners[ptr]),
        driverGetVersion=lambda: 13000,
        deviceGetAttribute=lambda attrib, device: dict(state.ATTRIBUTES.values())[attrib],
        **{f"cudaDevAttr{name}": number for name, (number, _) in state.ATTRIBUTES.items()},
    ),
)
