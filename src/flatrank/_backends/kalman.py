"""What the Kalman filter's kernel takes and gives. It runs on the CPU under every backend.

The model is a structural one (Harvey's), with every variance a multiple of an unknown one:

    y[t]  = level + cycle + design[t] @ coefficients + noise
    slope = damping * slope + shock,     level += slope + shock
    cycle = persistence * cycle + shock, each coefficient += shock

With a pull above 0, the slope loses pull * cycle and moves the cycle, not the level: an AR(2).

Each setting gives those multiples, and has a filter of its own.
"""

from __future__ import annotations

from typing import NamedTuple

from .._core import Floats, Indices


class KalmanSettings(NamedTuple):
    # (settings, 8): the log prior, noise, level, slope, damping, cycle, persistence and pull
    dynamics: Floats
    priors: Floats  # (settings, columns): the coefficients' variances at first
    wanders: Floats  # likewise, of their shocks
    rules: Floats  # the fields of `FilterRules`


class Track(NamedTuple):
    """One series, and the forecasts that are wanted of it."""

    y: Floats  # (n,), NaN where missing
    design: Floats  # (n + steps, columns)
    extra: Floats  # (n + steps,): added to the noise's variance
    early_floor: float  # no smaller error is an outlier, among the first values
    floor: float  # likewise, later
    settled: int  # how many those first values are
    prior_variance: float  # the unknown one's, while there are too few errors to tell
    ends: Indices  # (origins,), ascending: how many values each forecast sees
    steps: int
    picks: Floats  # (origins, size): uniform, to choose each path's setting
    paths: Floats  # (origins, steps, size): standardised innovations, which become the values


class Filtered(NamedTuple):
    likelihoods: Floats  # (settings,), in logs and up to a constant
    # (3, n): each value's forecast; its variance as a multiple, and in y's units. 0 if it has none.
    one_step: Floats
    moments: Floats  # (2 origins, steps): each origin's means and then variances, if size is 0
