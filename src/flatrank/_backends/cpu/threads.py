"""The thread policy: how many OpenMP threads a kernel may use."""

import ctypes
import math
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

TIME_SLICE = 0.002  # seconds: the least that a thread loses when it waits for a CPU


def _cpu_quota(
    root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> float:
    """The CPUs that this process's control groups allow, rounded up; infinity with no quota."""

    def read(path: Path) -> str:
        try:
            return path.read_text()
        except OSError:
            return ""

    groups = {Path()}
    for line in read(membership).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            group = Path(name.lstrip("/"))
            groups |= {group, *group.parents}
    quota = math.inf
    for group in groups:
        version_1 = (read(root / "cpu" / group / f"cpu.cfs_{x}_us") for x in ("quota", "period"))
        fields = (read(root / group / "cpu.max") or " ".join(version_1)).split()
        if len(fields) == 2 and fields[0].isdigit():
            quota = min(quota, max(1, math.ceil(int(fields[0]) / int(fields[1]))))
    return quota


def _inherited_openmp() -> bool:
    """Whether this process was forked, before this import, from one that may have run OpenMP."""
    if sys.platform != "linux":
        return False
    forked_without_exec = 0x40  # PF_FORKNOEXEC
    try:
        ctypes.CDLL("libgomp.so.1", mode=os.RTLD_NOLOAD)
        flags = Path("/proc/self/stat").read_text().rpartition(")")[2].split()[6]
    except OSError:
        return False
    return bool(int(flags) & forked_without_exec)


# GNU OpenMP's threads do not survive fork, and a child that waits for them hangs.
_forked = _inherited_openmp()
_quota = _cpu_quota()
_configured = bool(os.environ.get("OMP_NUM_THREADS"))

from . import runtime  # noqa: E402 (loads OpenMP, so it must follow _inherited_openmp)


def _note_fork() -> None:
    global _forked
    _forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def default_threads() -> int:
    """OpenMP's own setting, within the affinity and the CPU quota."""
    threads = 1 if _forked else runtime.openmp_threads()
    if threads == 1 or _configured:
        return threads
    if bound := runtime.bound_cpus():  # binding has narrowed this thread's affinity to one place
        threads = min(threads, bound)
    elif hasattr(os, "sched_getaffinity"):
        threads = min(threads, len(os.sched_getaffinity(0)))
    return int(min(threads, _quota))


class Crowding:
    """Tells when threads lose time, as they do if other work has the cores.

    A loop ends when its last thread does, and one that waits for a core costs a whole time slice.
    """

    # Seconds. Waking an idle core can take ten milliseconds, so one or two delays tell nothing.
    CREDIT, MOST_DEBIT = 0.03, 0.012
    PAUSE_PER_LOSS, LONGEST_PAUSE = 12, 2.0

    def __init__(self) -> None:
        self._credit, self._calm_at = self.CREDIT, -math.inf

    def record(self, saved: float, now: float) -> None:
        self._credit = min(self._credit + max(saved, -self.MOST_DEBIT), self.CREDIT)
        if self._credit < 0:
            lost = max(self.CREDIT, -3 * saved)
            self._calm_at = now + min(self.PAUSE_PER_LOSS * lost, self.LONGEST_PAUSE)
            self._credit = self.CREDIT

    def holds(self, now: float) -> bool:
        return now < self._calm_at


_crowding = Crowding()


class ThreadPolicy:
    """The threads for a parallel loop: as many as help, up to those that were asked for."""

    def __init__(self, requested: int | None) -> None:
        self._requested = requested

    def size(self) -> int:
        if _forked or self._requested == 1 or _crowding.holds(time.monotonic()):
            return 1
        return self._requested or default_threads()

    def record(self, saved: float) -> None:
        """Hears how many seconds a loop's threads saved, against one thread."""
        _crowding.record(saved, time.monotonic())
        if saved < -TIME_SLICE:
            _change_cpu()


def _change_cpu() -> None:
    """Linux may wake a worker on its caller's CPU and leave both there, though another is idle."""
    if sys.platform == "linux":
        allowed = os.sched_getaffinity(0)
        with suppress(OSError):  # there is no other CPU, or a sandbox forbids it
            os.sched_setaffinity(0, allowed - {ctypes.CDLL(None).sched_getcpu()})
            os.sched_setaffinity(0, allowed)
