"""Compiling a program's text with g++, and running its kernels in this process or a sanitizer's."""

import atexit
import ctypes
import hashlib
import os
import platform
import re
import shutil
import struct
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

HERE = Path(__file__).parent
FLAGS = [
    "-std=c++17",
    "-fPIC",
    "-fno-strict-aliasing",
    "-fcf-protection=none",
    "-pipe",
    f"-I{HERE}",
]
_building = {}


def has_compiler():
    return platform.system() == "Linux" and shutil.which("g++") is not None


@cache
def _folder():
    folder = tempfile.mkdtemp(prefix="flatrank-emulator-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


@cache
def _build(text, *flags):
    target = _folder() / hashlib.sha256(repr((text, flags)).encode()).hexdigest()[:20]
    command = ["g++", *FLAGS, "-x", "c++", "-", "-x", "none", *flags, "-o", target]
    with _building.setdefault(target, threading.Lock()):  # else one could load a half-written file
        if not target.exists():
            done = subprocess.run(command, input=text, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
    return str(target)


def kernel_names(source):
    return re.findall(r"^KERNEL (\w+)\(", source, re.MULTILINE)


def _library(source, *flags):
    exports = "".join(f"\nEXPORT({name})" for name in kernel_names(source))
    # Symbolic, so that a kernel's name is not taken for the C library's `send`.
    linking = ("-shared", "-nostdlib", "-Wl,-Bsymbolic", "-lm")
    return _build(f'#include "device.h"\n{source}{exports}\n', *flags, *linking)


@cache
def _runtime():
    path = _build('#include "runtime.cpp"', "-O2", "-shared")
    launch = ctypes.PyDLL(path, ctypes.RTLD_GLOBAL).launch  # holds the GIL: one launch at a time
    launch.argtypes = [ctypes.c_void_p, ctypes.c_char_p, *[ctypes.c_uint] * 5]
    launch.restype = ctypes.c_char_p
    return launch


@cache
def _entry(source, name):
    _runtime()
    library = ctypes.CDLL(_library(source, "-Og"))
    return ctypes.cast(library[f"enter_{name}"], ctypes.c_void_p)


def _word(argument):
    if isinstance(argument, np.ndarray):
        return struct.pack("Q", argument.ctypes.data)
    return struct.pack("d" if isinstance(argument, float) else "q", argument)


class Launch(NamedTuple):
    source: str
    name: str
    blocks: int
    threads: int
    shared_bytes: int
    arguments: tuple  # NumPy arrays, ints and floats

    def run(self, block=None):
        """The whole grid, or one block of it."""
        span = (0, self.blocks) if block is None else (block, block + 1)
        words = b"".join(map(_word, self.arguments))
        shape = (self.blocks, self.threads, self.shared_bytes)
        if fault := _runtime()(_entry(self.source, self.name), words, *shape, *span):
            raise RuntimeError(f"{self.name}: {fault.decode()}")

    def copy(self):
        copies = (a.copy() if isinstance(a, np.ndarray) else a for a in self.arguments)
        return self._replace(arguments=tuple(copies))

    def memory(self):
        """All its arrays' bytes, four at a time."""
        arrays = (a.ravel().view("u4") for a in self.arguments if isinstance(a, np.ndarray))
        return np.concatenate(list(arrays))


def block_conflicts(launch):
    """How the blocks of a launch depend on each other: an empty list, if they do not.

    Each block runs alone on the memory as it was before the launch.
    """
    before, whole = launch.memory(), launch.copy()
    whole.run()
    writers, merged = np.zeros(len(before), int), before.copy()
    for block in range(launch.blocks):
        alone = launch.copy()
        alone.run(block)
        changed = alone.memory() != before
        writers += changed
        merged[changed] = alone.memory()[changed]
    found = {
        "two blocks write one address": writers.max() > 1,
        "a block reads what another wrote": not np.array_equal(merged, whole.memory()),
    }
    return [f"{launch.name}: {fault}" for fault, present in found.items() if present]


def sanitize(launches, sanitizer):
    """Repeats the launches under "thread" or "address". Returns the finished process."""
    flag = f"-fsanitize={sanitizer}"
    hooks = ("-DTHREAD_SANITIZER",) if sanitizer == "thread" else ()
    runtime = _build('#include "runtime.cpp"', "-O2", "-c", *hooks)
    program = _build('#include "replay.cpp"', runtime, flag, "-rdynamic", "-ldl")
    sources = list(dict.fromkeys(launch.source for launch in launches))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        built = pool.map(lambda source: _library(source, "-Og", "-g1", flag), sources)
        libraries = dict(zip(sources, built, strict=True))
    with tempfile.NamedTemporaryFile() as file:
        for source, name, *shape, arguments in launches:
            numbers = " ".join(map(str, (*shape, len(arguments))))
            file.write(f"{libraries[source]}\tenter_{name} {numbers}\n".encode())
            for argument in arguments:
                data = argument.tobytes() if isinstance(argument, np.ndarray) else b""
                file.write(struct.pack("Q", len(data)) + _word(argument) + data)
        file.flush()
        # Older sanitizers cannot place their shadow memory under a widely randomised layout.
        fixed = ["setarch", "-R"]
        can_fix = shutil.which("setarch") and not subprocess.run([*fixed, "true"]).returncode
        options = {"TSAN_OPTIONS": "halt_on_error=1", "ASAN_OPTIONS": "detect_leaks=0"}
        return subprocess.run(
            [*(fixed if can_fix else []), program, file.name],
            capture_output=True,
            text=True,
            env={**os.environ, **options},
        )
