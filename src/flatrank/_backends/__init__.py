"""The seam between the library and its kernels, and the CPU and CUDA backends behind it."""

from .base import (
    ACTIVATIONS,
    AdamSettings,
    Architecture,
    Backend,
    Evaluator,
    HostFunction,
    Law,
    Ranking,
    Scalar,
    Stream,
)
from .config import __version__, show_config
from .selection import CPU, deliver, hand_over, select_backend

__all__ = [
    "ACTIVATIONS",
    "CPU",
    "AdamSettings",
    "Architecture",
    "Backend",
    "Evaluator",
    "HostFunction",
    "Law",
    "Ranking",
    "Scalar",
    "Stream",
    "__version__",
    "deliver",
    "hand_over",
    "select_backend",
    "show_config",
]
