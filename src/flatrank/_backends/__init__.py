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
from .trunk import (
    BATCH,
    LEVEL_WEIGHTS,
    LEVELS,
    LOGITS,
    MASK_STARTS,
    Trunk,
    TrunkData,
    TrunkSettings,
)

__all__ = [
    "ACTIVATIONS",
    "BATCH",
    "CPU",
    "LEVELS",
    "LEVEL_WEIGHTS",
    "LOGITS",
    "MASK_STARTS",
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
    "Trunk",
    "TrunkData",
    "TrunkSettings",
    "__version__",
    "deliver",
    "hand_over",
    "select_backend",
    "show_config",
    "shuffled",
]
