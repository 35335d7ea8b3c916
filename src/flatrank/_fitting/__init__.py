"""From data to the parts in `_distributions`. Nothing stored depends on anything here."""

from .fit import fit
from .forecast.fit_forecaster import fit_forecaster
from .to_model import to_model

__all__ = ["fit", "fit_forecaster", "to_model"]
