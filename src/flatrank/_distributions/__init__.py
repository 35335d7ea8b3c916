"""What draws and is stored: models, forecasters and their parts. Nothing here fits anything."""

from .forecast.forecaster import Forecaster
from .forecast.results import Backtest, Forecast, PanelForecast
from .loading import load
from .model import Model, parts_of

__all__ = ["Backtest", "Forecast", "Forecaster", "Model", "PanelForecast", "load", "parts_of"]
