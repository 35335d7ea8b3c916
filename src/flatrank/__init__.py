"""Learn to sample from a distribution, given only data."""

from ._config import __version__, show_config
from ._custom_objective import CustomObjective
from ._errors import BackendUnavailableError, TrainingWarning
from ._gradient_check import check_gradient
from ._losses import BumpLoss, EnergyScore, PooledRankLoss, RankLoss, Sliced, soft_rank
from ._models import Forecaster, Model, fit, fit_forecaster, load
from ._network import MLP
from ._objective import Objective
from ._optimize import minimize

__all__ = [
    "MLP",
    "BackendUnavailableError",
    "BumpLoss",
    "CustomObjective",
    "EnergyScore",
    "Forecaster",
    "Model",
    "Objective",
    "PooledRankLoss",
    "RankLoss",
    "Sliced",
    "TrainingWarning",
    "__version__",
    "check_gradient",
    "fit",
    "fit_forecaster",
    "load",
    "minimize",
    "show_config",
    "soft_rank",
]
