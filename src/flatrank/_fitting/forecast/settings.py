"""The structural model's settings: draws from a prior, refined where the data tell them apart."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ..._core import Floats, Indices, special

# The prior. Each row's choices are equally likely. They are variances, in proportion to each other.
LEVEL = (1, 1, 1, 1, 1, 1, 0.1, 0)
NOISE = (0, 0, 0.3, 0.3, 2, 2, 10, 10)
SLOPE = (0, 0, 0, 0.02, 0.02, 0.15, 1, 10)
DAMPING = (0.5, 0.7, 0.8, 0.8, 0.9, 0.9, 0.9, 0.97)
DRIFT = (0, 0.05, 0.05, 0.05, 1, 1, 1, 1e3)
CYCLE = (0, 0, 0, 0, 0, 0, 1, 10)
PERSISTENCE = (0.3, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95)
PULL = (0, 0, 0, 0, 0, 0, 0.08, 0.35)  # no variance: it makes a cycle of about 20 or 10 steps
# And for each season:
PATTERN = (0, 0.3, 1, 1, 20, 20, 200, 1e4)
WANDER = (0, 0, 0, 0.02, 0.02, 0.1, 0.1, 0.5)  # over a cycle
DECAY = (0, 0, 1, 2, 2, 2, 4, 4)  # the power by which a harmonic's variance falls with its order
CHOICES = 8
# Noise about a fixed mean or line is common, but those rows seldom give it. So these steady
# settings have even odds or more. Each is a level and a drift, with the most noise and no more.
STEADY = (*[(0, 0)] * 4, (0, 0.05), (0, 1), (0.1, 0), (0.1, 0.05))
SEASONAL_SLOPES = 0.02, 1  # at most, beside weak seasons and strong ones

MOST_WAVES = 64  # cosines, over all the seasons
FIRST_HARMONICS = 2  # of each season, which are always kept
PEAK = 4.0  # times the median power nearby, from which a higher harmonic is kept
PRIOR_SERIES = 5.0  # the prior's weight among a panel's series


class Waves(NamedTuple):
    """The cosines of which the seasons are made."""

    seasons: tuple[float, ...]
    owners: Indices  # each one's season
    orders: Floats
    phases: Floats

    @property
    def frequencies(self) -> Floats:
        return self.orders / np.array(self.seasons)[self.owners]


def choose_waves(seasons: tuple[float, ...], series: Sequence[Floats]) -> Waves:
    """Every harmonic, or if those are too many, the peaks of the series' periodogram."""
    orders = [np.arange(1.0, season // 2 + 1) for season in seasons]
    owners = np.repeat(np.arange(len(seasons)), list(map(len, orders)))
    waves = Waves(seasons, owners, np.concatenate([[], *orders]), np.empty(0))
    kept = np.unique(waves.frequencies.round(9), return_index=True)[1]
    if 2 * len(kept) > MOST_WAVES:
        peaks = _peaks(series, waves.frequencies[kept])
        peaks[waves.orders[kept] <= FIRST_HARMONICS] = np.inf
        kept = kept[np.argsort(-peaks, kind="stable")[: min(MOST_WAVES // 2, (peaks > PEAK).sum())]]
    sines = kept[waves.frequencies[kept] < 0.5]
    both, phases = np.append(kept, sines), np.repeat([0, 0.25], [len(kept), len(sines)])
    return Waves(seasons, owners[both], waves.orders[both], phases)


def _peaks(series: Sequence[Floats], frequencies: Floats) -> Floats:
    """The power of the series' changes at each frequency, over the median nearby."""
    from scipy.ndimage import median_filter

    length, total = max(map(len, series)), np.zeros(1)
    for values in series:
        changes = np.nan_to_num(np.diff(values))
        reach = 4 * np.quantile(np.abs(changes), 0.99) if len(changes) else 0
        power = np.abs(np.fft.rfft(changes.clip(-reach, reach) / (reach or 1), 4 * length)) ** 2
        total = total + power / (power.mean() or 1)
    usual = median_filter(total, 4 * 41, mode="mirror") + 1e-12
    return np.asarray((total / usual)[np.rint(4 * length * frequencies).astype(np.intp)])


@cache
def prior_draws(count: int, seasons: int) -> Indices:
    """(settings, rows of the prior): a choice from each, by Sobol points; then the steady ones."""
    from scipy.stats import qmc

    draws = (CHOICES * qmc.Sobol(8 + 3 * seasons, scramble=False).random(count)).astype(np.intp)
    steady = draws[: len(STEADY)].copy()
    steady[:, [1, 2, 5]] = NOISE.index(max(NOISE)), SLOPE.index(0), CYCLE.index(0)
    steady[:, [0, 4]] = [(LEVEL.index(level), DRIFT.index(drift)) for level, drift in STEADY]
    return np.vstack([draws, steady])


def mutated(draws: Indices, count: int, rng: np.random.Generator) -> Indices:
    """So many of the draws, the first ones most often, each with about two choices made again."""
    parents = draws[(len(draws) * rng.random(count) ** 2).astype(np.intp)]
    is_changed = rng.random(parents.shape) < 2.5 / parents.shape[1]
    return np.where(is_changed, rng.integers(CHOICES, size=parents.shape), parents)


def without_drift(draws: Indices) -> Indices:
    return np.where(np.arange(draws.shape[1]) == 4, DRIFT.index(0), draws)


def settings_of(
    draws: Indices, waves: Waves, steady_odds: float = 1
) -> tuple[Floats, Floats, Floats]:
    """The first three fields of `StructuralModel`, scaled so that a step's variance is near 1."""
    rows = [LEVEL, NOISE, SLOPE, DAMPING, DRIFT, CYCLE, PERSISTENCE, PULL]
    rows += [PATTERN, WANDER, DECAY] * len(waves.seasons)
    values = np.take_along_axis(np.array(rows, float), draws.T, 1)
    level, noise, slope, damping, drift, cycle, persistence, pull = values[:8]
    pattern, wander, decay = (values[first::3][waves.owners].T for first in (8, 9, 10))
    noise = np.where(level + noise + slope + cycle > 0, noise, 1)
    if waves.seasons:  # a steep slope would pass for a season that has been seen only twice
        slope = slope.clip(max=np.where(pattern.max(axis=1) < 20, *SEASONAL_SLOPES))
    is_steady = (level < max(LEVEL)) & (noise == max(NOISE)) & (slope + cycle == 0)
    log_prior = -np.log(np.where(is_steady, is_steady.sum() / steady_odds, (~is_steady).sum()))
    swings = (pull > 0) & (slope > 0)
    slope, persistence = np.where(swings, [30 * slope**0.5, 1 + 0 * pull], [slope, persistence])
    shares = waves.orders**-decay
    shares *= 2 / (shares @ (waves.owners[:, None] == waves.owners))
    wanders = (pattern > 0) * wander * shares / np.array(waves.seasons)[waves.owners]
    total = (level + noise + slope + cycle)[:, None]
    dynamics = np.column_stack(
        [log_prior, noise, level, slope, damping, cycle, persistence, pull * swings]
    )
    dynamics[:, [1, 2, 3, 5]] /= total
    priors = np.column_stack([drift, pattern * shares * np.maximum(total / 4, 1)])
    wanders = np.column_stack([0 * drift, wanders * np.maximum(total / 4, 1)])
    return dynamics, priors / total, wanders / total


def panel_weights(likelihoods: Floats) -> Floats:
    """In logs, each setting's share of the series (series, settings): empirical Bayes, by EM."""
    weights = np.full(likelihoods.shape[1], 1 / likelihoods.shape[1])
    chances = special.softmax(likelihoods, 1) + 1e-300
    for _ in range(30):
        counts = weights * (chances.T @ (1 / (chances @ weights)))
        weights = (counts + PRIOR_SERIES / len(weights)) / (len(chances) + PRIOR_SERIES)
    return np.log(weights)
