"""Zeros in the history of a variable that had none in training, and so was modelled in logs."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, special

STAYS, RESUMES = 0.03, 0.25  # the beta prior's counts, of what follows a zero


def draw_shutdowns(
    pasts: Iterable[Floats],
    seasons: tuple[float, ...],
    key: Callable[[], int],
    shape: tuple[int, int],
) -> NDArray[np.bool_]:
    """(origins, steps, size): whether it is at 0, by Markov chains fitted to each origin's past.

    A place in a season that has been closed twice running, with others open between, has a chain of
    its own. All that have one key draw alike, so that what shut down together resumes together.
    """
    downs = []
    for past in pasts:
        down = np.zeros(shape, bool)
        if (past <= 0).any():
            rng, past = np.random.default_rng(key()), past.copy()
            for season in (int(season) for season in seasons if season % 1 == 0):
                for place in _closed_places(past, season):
                    own, ahead = past[len(past) - season + place :: -season], down[place::season]
                    ahead |= _draw_chain(own[::-1], rng, ahead.shape)
                    own[own <= 0] = np.nan
            down |= _draw_chain(past, rng, shape)
        downs.append(down)
    return np.array(downs)


def _closed_places(past: Floats, season: int) -> list[int]:
    """Counted from the first step ahead."""
    if len(past) < 2 * season:
        return []
    before, latest = past[-2 * season :].reshape(2, season)
    places = np.flatnonzero((before <= 0) & (latest <= 0)).tolist()
    return [j for j in places if (before[j:] > 0).any() or (latest[:j] > 0).any()]


def _draw_chain(
    past: Floats, rng: np.random.Generator, shape: tuple[int, ...]
) -> NDArray[np.bool_]:
    """Each path has its own chance to stay, so a shutdown that has lasted goes on for longer.

    One shutdown is no sign of another.
    """
    seen, down = past[~np.isnan(past)] <= 0, np.zeros(shape, bool)
    if not seen.any():
        return down
    seen = seen[seen.argmax() :]
    runs, stops, resumes, stays = np.bincount(2 * seen[:-1] + seen[1:], minlength=4)
    staying = special.betaincinv(STAYS + stays, RESUMES + resumes, rng.random(shape[1]))
    stopping, is_down = stops / (runs + stops + 1), seen[-1]
    for step, levels in enumerate(rng.random(shape)):
        down[step] = is_down = levels < np.where(is_down, staying, stopping)
    return down
