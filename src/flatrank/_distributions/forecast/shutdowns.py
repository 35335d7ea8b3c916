"""Zeros in the history of a variable that had none in training, and so was modelled in logs."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats

STAYS, RESUMES = 0.1, 0.25  # the beta prior's counts, of what follows a zero


def draw_shutdowns(
    pasts: Iterable[Floats], steps: int, size: int, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """(origins, steps, size): whether it is at 0, by a Markov chain fitted to each origin's past.

    Each path has its own chance to stay, so a shutdown that has lasted goes on for longer.
    One shutdown is no sign of another.
    """
    is_down, stays, resumes, stops = np.array(list(map(_transitions, pasts))).T[..., None]
    down = np.zeros((len(stays), steps, size), bool)
    if is_down.any() or stops.any():
        staying = rng.beta(STAYS + stays, RESUMES + resumes, down[:, 0].shape)
        for step in range(steps):
            down[:, step] = is_down = rng.random(staying.shape) < np.where(is_down, staying, stops)
    return down


def _transitions(amounts: Floats) -> tuple[float, float, float, float]:
    """Whether it ends at 0; how often it stayed there and left; and its chance to stop again."""
    down = amounts[~np.isnan(amounts)] <= 0
    down = down[down.argmax() :] if down.any() else down[:0]
    (runs, stops), (resumes, stays) = np.bincount(2 * down[:-1] + down[1:], minlength=4).reshape(
        2, 2
    )
    return down[-1:].sum(), stays, resumes, stops / (runs + stops + 1)
