"""Keeping BLAS's threads, which spin after each of SciPy's small products, off OpenMP's cores."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


class _Limit:
    """The limit is global to the process, so overlapping runs share it and the last lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.counts: list[int] = []  # each library's own


_limit = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_limit, "lock", threading.Lock()))


@cache
def _libraries() -> list[Any]:
    """Those with a pool of their own. MKL, or one built on OpenMP, shares OpenMP's."""
    import scipy.linalg  # noqa: F401 (loads SciPy's own BLAS, so that it is found)
    from threadpoolctl import ThreadpoolController

    found = ThreadpoolController().select(user_api="blas").lib_controllers
    return [
        library
        for library in found
        if library.internal_api != "mkl" and getattr(library, "threading_layer", "") != "openmp"
    ]


def _set_counts(counts: list[int]) -> None:
    """From threadpoolctl 3.8 on, only the thread that set a count can, until it gives that up."""
    for library, count in zip(_libraries(), counts, strict=True):
        library.set_num_threads(count)
        getattr(library, "clear_controlling_thread", lambda: None)()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    with _limit.lock:
        if _limit.holders == 0:
            _limit.counts = [library.num_threads for library in _libraries()]
            _set_counts([1] * len(_limit.counts))
        _limit.holders += 1
    try:
        yield
    finally:
        with _limit.lock:
            _limit.holders -= 1
            if _limit.holders == 0:
                _set_counts(_limit.counts)
