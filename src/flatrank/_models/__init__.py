"""Models: samplers learned from data in one call."""

from .fit import fit
from .model import Model, load

__all__ = ["Model", "fit", "load"]
