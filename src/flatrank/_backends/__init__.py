"""The seam between the library and its kernels, and the CPU and CUDA backends behind it."""

from .base import (
    ACTIVATIONS,
    AdamSettings,
    Architecture,
    Backend,
    Descent,
    Epochs,
    Evaluator,
    Feed,
    HostFunction,
    Law,
    Pullback,
    Ranking,
    Scalar,
    Stream,
)
from .config import __version__, show_config
from .cpu import shuffled
from .selection import CPU, deliver, hand_over, select_backend

__all__ = [
    "ACTIVATIONS",
    "CPU",
    "AdamSettings",
    "Architecture",
    "Backend",
    "Descent",
    "Epochs",
    "Evaluator",
    "Feed",
    "HostFunction",
    "Law",
    "Pullback",
    "Ranking",
    "Scalar",
    "Stream",
    "__version__",
    "deliver",
    "hand_over",
    "select_backend",
    "show_config",
    "shuffled",
]
