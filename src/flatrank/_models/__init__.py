"""Models: samplers learned from data in one call."""

from .fit import fit
from .forecast.fitting import fit_forecaster
from .forecast.forecaster import Forecaster
from .generator_model import to_model
from .model import Model, read_observed

__all__ = ["Forecaster", "Model", "fit", "fit_forecaster", "read_observed", "to_model"]
