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
        self.limiter: Any = None


_limit = _Limit()
os.register_at_fork(after_in_child=lambda: setattr(_limit, "lock", threading.Lock()))


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401 (loads SciPy's own BLAS, so that it is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    with _limit.lock:
        if _limit.holders == 0:
            _limit.limiter = _libraries().limit(limits=1)
        _limit.holders += 1
    try:
        yield
    finally:
        with _limit.lock:
            _limit.holders -= 1
            if _limit.holders == 0:
                _limit.limiter.restore_original_limits()
