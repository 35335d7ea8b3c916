"""Choosing where the kernels run."""

from functools import cache

import numpy as np

from .._core import (
    MAX_THREADS,
    Array,
    as_cupy_array,
    is_device_array,
    one_of,
    to_numpy,
    whole_number,
)
from .base import Backend
from .cpu import CpuBackend

_cpu_backend = cache(CpuBackend)
CPU: Backend = _cpu_backend(None)


def select_backend(name: str | None, threads: int | None, *arrays: object) -> Backend:
    """The backend of that name, or with None the one that holds the arrays."""
    if threads is not None:
        threads = whole_number("threads", threads, most=MAX_THREADS)
    on_device = list(filter(is_device_array, arrays))
    if name is None:
        name = "cuda" if on_device else "cpu"
    else:
        one_of("backend", name, ("cpu", "cuda"))
    if name == "cpu":
        return _cpu_backend(threads)
    from .cuda import CudaBackend

    numbers = sorted({as_cupy_array(array).data.device_id for array in on_device})
    if len(numbers) > 1:
        raise ValueError(
            f"the arrays are on different GPUs ({' and '.join(map(str, numbers))}); "
            "copy them to one with cupy.asarray"
        )
    return CudaBackend(*numbers)


def deliver(backend: Backend, result: Array, *given: object) -> Array:
    """result, on a device if any given array was, else on the host."""
    for array in given:
        if is_device_array(array):
            target = select_backend(None, None, array)
            with target.active():
                return target.asarray(result, result.dtype)
    return backend.to_host(result)


def hand_over(array: Array, on_device: bool) -> Array:
    """A C-contiguous copy for a user's function, which may then keep it or write to it."""
    if not on_device:
        return array.copy() if isinstance(array, np.ndarray) else to_numpy(array)
    target = select_backend("cuda", None, array)
    return target.asarray(array, array.dtype, copy=True)
