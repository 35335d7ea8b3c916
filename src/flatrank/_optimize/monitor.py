"""Reporting on a run: the progress bar, the callback and the result."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from .._backends import Scalar
from .._core import check_callable, flag

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

Result: TypeAlias = "OptimizeResult"
Callback: TypeAlias = "Callable[[OptimizeResult], object]"

REFRESH_SECONDS = 0.1


class Status(IntEnum):
    """How a run ended. The numbers from 100 on stay clear of SciPy's."""

    FINISHED = 0
    OUT_OF_STEPS = 1  # as in most of SciPy's methods
    STOPPED = 99  # as in SciPy
    INTERRUPTED = 100
    STUCK = 101
    NOT_FINITE = 102
    POOR_FIT = 103


_MESSAGES = {
    Status.FINISHED: "took all the steps",
    Status.OUT_OF_STEPS: (
        "reached the limit of steps; raise steps, or pass this result back in to go on"
    ),
    Status.STOPPED: "the callback raised StopIteration",
    Status.INTERRUPTED: "interrupted; returning the best parameters so far",
    Status.STUCK: "the gradient is zero at the start: the draws are too far from y",
    Status.POOR_FIT: "the loss ended far above where it began; lower the learning rate",
    Status.NOT_FINITE: (
        "the loss or its gradient overflowed or was NaN; returning the best parameters so far. "
        "Start where the draws are finite, and under Adam lower the learning rate"
    ),
}


def check_reporting(callback: object, progress: object) -> None:
    if callback is not None:
        check_callable("callback", callback)
    if progress is not None:
        flag("progress", progress)


def make_result(**entries: Any) -> OptimizeResult:
    from scipy.optimize import OptimizeResult

    return OptimizeResult(**entries)


def ending(status: Status) -> dict[str, Any]:
    return {
        "status": int(status),
        "success": status == Status.FINISHED,
        "message": _MESSAGES[status],
    }


@contextmanager
def interruptible(result: OptimizeResult) -> Iterator[None]:
    """For work after the last step: Ctrl-C skips the rest of it, and the result is kept."""
    try:
        yield
    except KeyboardInterrupt:
        result.update(ending(Status.INTERRUPTED))


class Monitor:
    """Tells the user of each step. Reads the loss from a device only when someone will see it."""

    def __init__(
        self,
        steps: int | None,
        callback: Callback | None,
        progress: bool | None,
        unit: str = "step",
    ) -> None:
        self._callback = callback
        self._bar: Any = None
        self._refreshed = 0.0
        if progress is None:
            progress = bool(getattr(sys.stderr, "isatty", bool)())
        if progress:
            from tqdm import tqdm

            self._bar = tqdm(total=steps, unit=unit, leave=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self) -> None:
        """One step, of work that has no loss to show."""
        if self._bar is not None:
            self._bar.update()

    def report(self, loss: Scalar, so_far: Callable[[], OptimizeResult], steps: int = 1) -> bool:
        """Whether to go on: False if the callback raised StopIteration."""
        if self._bar is not None:
            if time.monotonic() - self._refreshed > REFRESH_SECONDS:
                self._refreshed = time.monotonic()
                self._bar.set_postfix_str(f"loss={float(loss):.3g}", refresh=False)
            self._bar.update(steps)
        if self._callback is not None:
            try:
                self._callback(so_far())
            except StopIteration:
                return False
        return True
