"""A pilot regression, whose residuals are nearly alike in all rows and so are worth ranking."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._backends import CPU, RankMap
from .._core import Floats, column_scale
from .._losses import normal_scores
from .covariates import FITTED_ROWS, lagged


@dataclass(frozen=True, eq=False)
class Pilot:
    """residual = (t - mean @ [1, covariates, past t]) / exp(spread @ [1, covariates])

    t is one column standardised, or its normal scores.
    """

    scores: RankMap | None
    centre: float
    scale: float
    lags: int
    mean: Floats
    spread: Floats

    def transform(self, values: Floats) -> Floats:
        if self.scores is None:
            return ((values - self.centre) / self.scale).clip(-1e100, 1e100)
        return CPU.smooth_ranks(np.ascontiguousarray(values[None]), self.scores)[0][0]

    def rates(self, covariates: Floats) -> Floats:
        """1 / the residual's spread in each row."""
        return np.exp(-self.spread[0] - self.spread[1:] @ covariates)

    def residuals(self, values: Floats, covariates: Floats) -> Floats:
        t, known = self.transform(values), 1 + len(covariates)
        left = t - self.mean[0] - self.mean[1:known] @ covariates
        if self.lags:
            left[1:] -= np.convolve(t, self.mean[known:])[: len(t) - 1]
        return left * self.rates(covariates)


def fit_pilot(runs: Floats, covariates: Floats, lags: int) -> Pilot:
    """From runs (count, n) of one column: on its own scale or on normal scores, the likelier."""
    step = -(-runs.size // FITTED_ROWS)
    some = runs[:, ::step].flatten()[None]
    scale, scores = column_scale(np, some[0]) or 1.0, normal_scores(CPU, some, 9, "float64")
    fixed = np.vstack([np.ones(runs.shape[1]), covariates])[:, ::step]
    slopes = 1 / scale, CPU.smooth_ranks(some, scores)[1]
    found = []
    for own, slope in zip((None, scores), slopes, strict=True):
        blank = Pilot(own, float(np.median(some)), scale, lags, some[0, :0], some[0, :0])
        t = np.array([blank.transform(run) for run in runs])
        design = np.hstack([np.vstack([fixed, lagged(run[None], lags)[:, ::step]]) for run in t])
        mean, spread, log_spread = _regress(t[:, ::step].ravel(), design, len(fixed))
        likelihood = np.mean(np.log(slope + 1e-300)) - log_spread
        found.append((likelihood, Pilot(own, blank.centre, scale, lags, mean, spread)))
    # Normal scores must do clearly better, since their knots are noisy. NaN is no likelihood.
    return found[0][1] if found[0][0] + 0.02 > found[1][0] else found[1][1]


def _regress(t: Floats, design: Floats, fixed: int) -> tuple[Floats, Floats, float]:
    """The mean's coefficients, the log spread's on the first `fixed` rows, and its average."""
    rates = np.ones(len(t))
    for _ in range(2):
        mean = np.linalg.lstsq((design * rates).T, t * rates)[0]
        misses = np.abs(t - mean @ design)
        floor = 0.2 * (misses * rates).mean() / rates + 1e-12
        spread = np.linalg.lstsq(design[:fixed].T, np.log(misses + floor))[0]
        rates = np.exp(-spread @ design[:fixed])
    variance = np.mean((misses * rates) ** 2) + 1e-300
    return np.asarray(mean, float), spread, float(np.log(variance) / 2 - np.log(rates).mean())
