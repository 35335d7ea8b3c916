"""Many steps of training as a few CUDA graphs.

Whatever changes from step to step is a row of a plan on the device, so one recording serves all.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core import Array
from .launch import Device, NotRecordable, Program

GRAPH_STEPS = (32, 4, 1)
USES = 3  # of a graph, at least, that repay recording it
MOST_STEPS, PLAN_VALUES = 128, 2**22  # in a plan that is sent at once
HELD_BYTES = 2**30  # a step that needs more takes far longer than launching it does


def plan_of(*parts: Any) -> NDArray[np.int64]:
    """Columns side by side. A float64 or a uint64 keeps its bits."""
    columns = map(np.asarray, parts)
    return np.column_stack([c.view(np.int64) if c.dtype.kind in "fu" else c for c in columns])


class Loop:
    """Runs `step(row)` for each row of a plan. It must launch the same kernels every time."""

    def __init__(self, device: Device, width: int, step: Callable[[Array], None]) -> None:
        self._device, self._step, cupy = device, step, device.cupy
        self.capacity = min(max(1, PLAN_VALUES // width), MOST_STEPS)
        # The number of the next row, and then the rows.
        self._plan = cupy.empty(1 + self.capacity * width, "int64")
        self._row = cupy.empty(width, "int64")
        self._next_row = device.kernel(Program(("parameters",), "float64"), "next_row")
        self._graphs: dict[int, Any] = {}
        self._held: list[Any] = []
        self._has_run, self._is_recordable = False, True

    def run(self, plan: NDArray[np.int64]) -> None:
        cupy = self._device.cupy
        for first in range(0, len(plan), self.capacity):
            rows = plan[first : first + self.capacity]
            self._plan[: 1 + rows.size] = cupy.asarray(np.append(0, rows))
            left = len(rows)
            if not self._has_run:  # the first step compiles its kernels, and fills caches
                self._take_step()
                self._has_run, left = True, left - 1
            for steps in GRAPH_STEPS:
                if steps not in self._graphs and (steps == 1 or USES * steps <= left) and left:
                    self._record(steps)
                while left >= steps and steps in self._graphs:
                    self._graphs[steps].launch(cupy.cuda.get_current_stream())
                    left -= steps
            for _ in range(left):
                self._take_step()

    def _take_step(self) -> None:
        self._next_row(1, self._plan, len(self._row), self._row)
        self._step(self._row)

    def _record(self, steps: int) -> None:
        """Steps run in turn, so each reuses the first one's memory. Failing costs only speed."""
        device, cuda, count = self._device, self._device.cupy.cuda, 0
        allocate = device.cupy.get_default_memory_pool().malloc

        def hold(nbytes: int) -> Any:
            nonlocal count
            if count == len(self._held):
                self._held.append((nbytes, allocate(nbytes)))
            size, memory = self._held[count]
            if size != nbytes or sum(each for each, _ in self._held) > HELD_BYTES:
                raise NotRecordable
            count += 1
            return memory

        if not self._is_recordable:
            return
        self._is_recordable = False
        with (
            suppress(NotRecordable, MemoryError, cuda.runtime.CUDARuntimeError),
            device.recording_lock,
            device.recording_stream as stream,
            cuda.using_allocator(hold),
        ):
            stream.begin_capture()
            try:
                for _ in range(steps):
                    count = 0
                    self._take_step()
            finally:
                graph = stream.end_capture()
            self._graphs[steps], self._is_recordable = graph, True
        if not self._graphs:
            self._held.clear()
