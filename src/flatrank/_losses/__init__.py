"""The losses."""

from .base import Loss
from .energy import EnergyScore
from .pooled import PooledRankLoss, soft_rank
from .rank import BumpLoss, RankLoss
from .sliced import Sliced

__all__ = ["BumpLoss", "EnergyScore", "Loss", "PooledRankLoss", "RankLoss", "Sliced", "soft_rank"]
