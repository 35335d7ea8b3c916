"""The one training loop, and SciPy's methods."""

from .blas import single_threaded_blas
from .loop import Hook, Schedule, Start, StoppingRule, train
from .minimization import minimize
from .monitor import Callback, Status, check_reporting, interruptible

__all__ = [
    "Callback",
    "Hook",
    "Schedule",
    "Start",
    "Status",
    "StoppingRule",
    "check_reporting",
    "interruptible",
    "minimize",
    "single_threaded_blas",
    "train",
]
