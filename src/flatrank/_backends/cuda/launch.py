"""Compiling the .cu files, and the one place where kernels are launched.

CuPy's RawKernel checks nothing: it ignores strides and dtypes, and takes any number for any scalar.
"""

from __future__ import annotations

import re
import threading
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from ..._core import Array, check_compiles

THREADS = 128
UNASKED_SHARED_BYTES = 48 * 1024  # a kernel must opt in to more
MAX_TURNS = 256  # tiles for one block, which bounds the length of its float32 sums
LIMITS = (  # these alone, since asking for a reserved one is an error that a sanitizer reports
    "MultiProcessorCount",
    "MaxRegistersPerMultiprocessor",
    "MaxThreadsPerMultiProcessor",
    "MaxSharedMemoryPerMultiprocessor",
    "MaxSharedMemoryPerBlockOptin",
)
_C_TYPES = {"float32": "float", "float64": "double"}


class Program(NamedTuple):
    """Some of the .cu files, and the macros to compile them with."""

    files: tuple[str, ...]
    dtype: str
    threads: int = THREADS
    macros: tuple[tuple[str, object], ...] = ()

    def source(self) -> str:
        """One string, since CuPy's cache would not notice a change in an included file."""
        macros = (("REAL", _C_TYPES[self.dtype]), ("THREADS", self.threads), *self.macros)
        folder = files(__package__) / "kernels"
        parts = [f"#define {name} {value}" for name, value in macros]
        parts += [(folder / f"{name}.cu").read_text("utf-8") for name in ("common", *self.files)]
        return "\n".join(parts)


class NotRecordable(Exception):
    """The work in hand calls a library that a CUDA graph cannot hold."""


class Device:
    """One GPU, its limits and its compiled kernels. It must be current whenever it is used."""

    def __init__(self, cupy: Any, number: int) -> None:
        self.cupy, self.number = cupy, number
        with cupy.cuda.Device(number) as device:
            check_compiles(cupy, device.compute_capability)
            runtime = cupy.cuda.runtime
            self.limits: dict[str, int] = {
                name: runtime.deviceGetAttribute(getattr(runtime, f"cudaDevAttr{name}"), number)
                for name in LIMITS
            }
            self.has_tensor_cores = int(device.compute_capability) >= 80
            self.recording_stream = cupy.cuda.Stream(non_blocking=True)
        self.recording_lock = threading.Lock()
        self.kernel = lru_cache(maxsize=1024)(self._compile)
        self._module = lru_cache(maxsize=256)(lambda source: cupy.RawModule(code=source))

    def _compile(self, program: Program, name: str) -> Kernel:
        source = program.source()
        return Kernel(self, program, name, source, self._module(source).get_function(name))

    def refuse_recording(self) -> None:
        if self.cupy.cuda.get_current_stream().ptr == self.recording_stream.ptr:
            raise NotRecordable


@cache
def open_device(cupy: Any, number: int) -> Device:
    return Device(cupy, number)


class Kernel:
    """Launches on the current stream, once the arguments agree with the signature in the source."""

    def __init__(self, device: Device, program: Program, name: str, source: str, raw: Any) -> None:
        self._device, self._name, self._raw, self.threads = device, name, raw, program.threads
        [signature] = re.findall(rf"KERNEL {name}\(([^)]*)\)", source)
        dtypes = {"real*": program.dtype, "double*": "float64", "i64*": "int64"}
        self._parameters: list[tuple[str, Any]] = []  # (name, int or float or an array's dtype)
        for *_, kind, label in map(str.split, signature.split(",")):
            wanted = {"i64": int, "double": float}.get(kind) or np.dtype(dtypes[kind])
            self._parameters.append((label, wanted))
        self._most_shared = UNASKED_SHARED_BYTES
        limits, registers = device.limits, -(-raw.num_regs // 8) * 8
        self._per_processor = min(
            limits["MaxRegistersPerMultiprocessor"] // (registers * self.threads),
            limits["MaxThreadsPerMultiProcessor"] // self.threads,
        )

    def blocks(self, items: int, tile: int = 0, *, groups: int = 1, shared: int = 0) -> int:
        """The blocks for each of `groups`, which loop over its items a tile at a time.

        They come in whole waves that fill the device. Only sizes and the device enter, so that
        sums over blocks repeat to the bit. A tile is by default an item for each thread.
        """
        limits = self._device.limits
        fitting = limits["MaxSharedMemoryPerMultiprocessor"] // (shared + 1024)
        resident = limits["MultiProcessorCount"] * min(self._per_processor, fitting)
        tiles, wave = -(-items // (tile or self.threads)), max(1, resident // groups)
        return min(tiles, wave * -(-tiles // (wave * MAX_TURNS)))

    def __call__(self, blocks: int, *arguments: Array, shared: int = 0) -> None:
        """An array's place may hold None, for a null pointer."""
        device = self._device
        array_type, number = device.cupy.ndarray, device.number
        for argument, (label, wanted) in zip(arguments, self._parameters, strict=True):
            if wanted is int or wanted is float:
                if type(argument) is wanted:
                    continue
            elif argument is None or (
                isinstance(argument, array_type)
                and argument.dtype == wanted
                and argument.flags.c_contiguous
                and argument.data.device_id == number
            ):
                continue
            raise TypeError(f"{self._name}: {label} {self._fault(argument, wanted)}")
        if not 0 < blocks < 2**31:
            raise ValueError(f"{self._name}: a grid cannot have {blocks} blocks")
        if device.cupy.cuda.runtime.getDevice() != number:
            raise RuntimeError(f"{self._name}: GPU {number} is not the current device")
        if shared > self._most_shared:
            self._raw.max_dynamic_shared_size_bytes = self._most_shared = shared
        # CuPy documents that an int goes as 64 bits. What None becomes has varied with its version.
        words = tuple([0 if argument is None else argument for argument in arguments])
        self._raw((blocks,), (self.threads,), words, shared_mem=shared)

    def _fault(self, argument: Array, wanted: Any) -> str:
        if wanted is int or wanted is float:
            return f"must be a Python {wanted.__name__}, not {type(argument).__name__}"
        if not isinstance(argument, self._device.cupy.ndarray):
            return (
                f"must be a CuPy array, not {type(argument).__module__}.{type(argument).__name__}"
            )
        if argument.dtype != wanted:
            return f"must have dtype {wanted}, not {argument.dtype}"
        if not argument.flags.c_contiguous:
            return "must be C-contiguous"
        return f"must be on GPU {self._device.number}, not GPU {argument.data.device_id}"
