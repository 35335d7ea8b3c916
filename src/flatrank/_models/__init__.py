"""Models: samplers learned from data in one call."""

from .fit import fit
from .forecast.fitting import fit_forecaster
from .forecast.forecaster import Forecaster
from .loading import load
from .model import Model

__all__ = ["Forecaster", "Model", "fit", "fit_forecaster", "load"]
