"""The pretended machine: two GPUs, each thread's current device and stream, and what was asked."""

import threading
from collections import Counter

DEVICES = 2


class CompileException(Exception):
    pass


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA error {status}")
        self.status = status


class _Current(threading.local):
    device = 0
    stream = None  # the default stream
    allocator = None


current = _Current()
events = Counter()  # "waits" for the device, "uploads", "kernels" and "graphs" launched
observers = []  # each is called with every Launch, before it runs
owners = {}  # the device of each address that was handed out


def capture():
    """The list of steps that the current stream is recording, or None."""
    return getattr(current.stream, "steps", None)


def enqueue(step):
    """Device work happens at once, unless the stream is recording it for later."""
    if capture() is None:
        step()
    else:
        capture().append(step)


def outside_capture(event=None):
    if capture() is not None:
        raise CUDARuntimeError(900)  # cudaErrorStreamCaptureUnsupported
    if event:
        events[event] += 1


# An A100's by their numbers, but with so few multiprocessors that blocks must loop on small data.
ATTRIBUTES = {
    "MultiProcessorCount": (16, 1),
    "MaxThreadsPerMultiProcessor": (39, 2048),
    "MaxSharedMemoryPerMultiprocessor": (81, 164 * 1024),
    "MaxRegistersPerMultiprocessor": (82, 65536),
    "MaxSharedMemoryPerBlockOptin": (97, 163 * 1024),
}
