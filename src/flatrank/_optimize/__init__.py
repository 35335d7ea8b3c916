"""The one training loop, and SciPy's methods."""

from .blas import single_threaded_blas
from .loop import Hook, Schedule, Start, StoppingRule, train
from .minimization import minimize
from .monitor import (
    Callback,
    Monitor,
    Result,
    Status,
    check_reporting,
    ending,
    interruptible,
    make_result,
)

__all__ = [
    "Callback",
    "Hook",
    "Monitor",
    "Result",
    "Schedule",
    "Start",
    "Status",
    "StoppingRule",
    "check_reporting",
    "ending",
    "interruptible",
    "make_result",
    "minimize",
    "single_threaded_blas",
    "train",
]
