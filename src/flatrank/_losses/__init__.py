"""The losses."""

from .base import Loss
from .rank import BumpLoss, RankLoss

__all__ = ["BumpLoss", "Loss", "RankLoss"]
