"""Fitting a simulator by the method of simulated moments, and a two-sample test."""

from .fit import fit_simulator
from .result import SimulatorResult
from .two_samples import RankTestResult, rank_test

__all__ = ["RankTestResult", "SimulatorResult", "fit_simulator", "rank_test"]
