"""The losses."""

from .base import Loss, criterion_of
from .batch import Batch, Form, batch_scale, read_weights, weight_unit
from .criterion import Comparisons, Criterion
from .custom import CustomLoss
from .dataset import Dataset
from .direct import check_samples
from .energy import EnergyScore
from .features import FeatureSet, legendre, legendre_variances
from .moments import RankMoments
from .pooled import PooledRankLoss, PooledTerm
from .rank import DEFAULT_TEMPERATURE, BumpLoss, RankLoss
from .rank_map import normal_scores, uniform_ranks
from .sliced import Sliced, SlicedMean, directions, slice_rank_terms
from .soft_rank import soft_rank
from .term import Comparison, Term, Traits

__all__ = [
    "DEFAULT_TEMPERATURE",
    "Batch",
    "BumpLoss",
    "Comparison",
    "Comparisons",
    "Criterion",
    "CustomLoss",
    "Dataset",
    "EnergyScore",
    "FeatureSet",
    "Form",
    "Loss",
    "PooledRankLoss",
    "PooledTerm",
    "RankLoss",
    "RankMoments",
    "Sliced",
    "SlicedMean",
    "Term",
    "Traits",
    "batch_scale",
    "check_samples",
    "criterion_of",
    "directions",
    "legendre",
    "legendre_variances",
    "normal_scores",
    "read_weights",
    "slice_rank_terms",
    "soft_rank",
    "uniform_ranks",
    "weight_unit",
]
