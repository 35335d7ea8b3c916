"""Learn to sample from a distribution, given only data."""

from ._backends import __version__, show_config
from ._core import BackendUnavailableError, TrainingWarning
from ._distributions import Backtest, Forecast, Forecaster, Model, PanelForecast, load
from ._engine import MLP, CustomGenerator, CustomObjective, Objective, RankCheck, check_gradient
from ._fitting import fit, fit_forecaster, to_model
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
from ._optimize import minimize
from ._simulators import RankTestResult, SimulatorResult, fit_simulator, rank_test

__all__ = [
    "MLP",
    "BackendUnavailableError",
    "Backtest",
    "BumpLoss",
    "CustomGenerator",
    "CustomLoss",
    "CustomObjective",
    "EnergyScore",
    "Forecast",
    "Forecaster",
    "Model",
    "Objective",
    "PanelForecast",
    "PooledRankLoss",
    "RankCheck",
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
