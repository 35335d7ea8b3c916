"""Learn to sample from a distribution, given only data."""

from ._backends import __version__, show_config
from ._core import BackendUnavailableError, TrainingWarning
from ._engine import MLP, CustomGenerator, CustomObjective, Objective, check_gradient
from ._losses import (
    BumpLoss,
    CustomLoss,
    EnergyScore,
    PooledRankLoss,
    RankLoss,
    RankMoments,
    Sliced,
    soft_rank,
)
from ._models import Forecaster, Model, fit, fit_forecaster, to_model
from ._optimize import minimize
from ._simulators import RankTestResult, SimulatorResult, fit_simulator, rank_test
from ._storage import load

__all__ = [
    "MLP",
    "BackendUnavailableError",
    "BumpLoss",
    "CustomGenerator",
    "CustomLoss",
    "CustomObjective",
    "EnergyScore",
    "Forecaster",
    "Model",
    "Objective",
    "PooledRankLoss",
    "RankLoss",
    "RankMoments",
    "RankTestResult",
    "SimulatorResult",
    "Sliced",
    "TrainingWarning",
    "__version__",
    "check_gradient",
    "fit",
    "fit_forecaster",
    "fit_simulator",
    "load",
    "minimize",
    "rank_test",
    "show_config",
    "soft_rank",
    "to_model",
]
