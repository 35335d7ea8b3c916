"""Choosing where the kernels run."""

from .._errors import BackendUnavailableError
from .._validation import Array, is_device_array, one_of, whole_number
from .base import Backend
from .cpu import CpuBackend

MAX_THREADS = 1024


def select_backend(name: str | None, threads: int | None, *arrays: object) -> Backend:
    """The backend of that name, or with None the one that holds the arrays."""
    if threads is not None:
        threads = whole_number("threads", threads, most=MAX_THREADS)
    if name is None:
        name = "cuda" if any(map(is_device_array, arrays)) else "cpu"
    if one_of("backend", name, ("cpu", "cuda")) == "cpu":
        return CpuBackend(threads)
    raise BackendUnavailableError("this version of flatrank has no CUDA kernels; use backend='cpu'")


def deliver(backend: Backend, result: Array, *given: object) -> Array:
    """result, on a device if any given array was, else on the host."""
    for array in given:
        if is_device_array(array):
            return select_backend(None, None, array).asarray(result, result.dtype)
    return backend.to_host(result)
