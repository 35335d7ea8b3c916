"""Where training starts. A start fitted to the data saves most of the steps."""

from .clustered import clustered_start
from .rising import rising_start
from .steep import steep_start

__all__ = ["clustered_start", "rising_start", "steep_start"]
