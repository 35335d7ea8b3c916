"""Noise that makes a panel's paths move together as its series' past errors did."""

from __future__ import annotations

import numpy as np

from ..._core import Floats
from .structural import Outlook

SHARED_STEPS, PRIOR_STEPS = 120, 1.5  # of past errors; and of independent ones, added to them


def shared_noise(outlooks: list[Outlook], noise: Floats, rng: np.random.Generator) -> Floats:
    """Standard normal noise (series, ...), with the correlations of the series' latest errors.

    Each past step is a factor, so the variance of any sum of series is estimated without bias.
    """
    loadings = np.zeros((len(outlooks), SHARED_STEPS))
    for row, outlook in zip(loadings, outlooks, strict=True):
        scores = np.nan_to_num(outlook.errors / outlook.spreads)[-SHARED_STEPS:]
        row[-len(scores) :] = scores.clip(-3, 3)
    counts = np.count_nonzero(loadings, axis=1)[:, None]
    own = PRIOR_STEPS / (PRIOR_STEPS + counts)
    loadings *= np.sqrt((1 - own) / (loadings**2).sum(axis=1, keepdims=True).clip(1e-300))
    flat = noise.reshape(len(noise), -1)
    common = loadings @ rng.standard_normal((SHARED_STEPS, flat.shape[1]))
    return np.asarray(common + np.sqrt(own) * flat).reshape(noise.shape)
