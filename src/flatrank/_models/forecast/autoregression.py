"""The linear part of a forecast, and what the networks see of a window."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ..ridge import Ridge, fit_ridge
from ..warp import Floats

CROSS_LAGS = 8  # of the other variables
RECENT_LAGS = 3
ACTIVITY_SPANS = (3, 12, 48)
DECAYS = (0.0, 0.5, 1.0, 2.0)
UNIT_ROOT_T = -3.2  # Dickey and Fuller's 2% point


@dataclass(frozen=True, eq=False)
class Autoregression:
    """next = weights . window + known_weights . known + intercept. Windows are (d, lags, rows),
    the latest value first.

    A window whose mean is outside `levels`, the range seen in training, is moved back into it
    for the forecast, so trends and level shifts carry forward. For a variable that reverts to a
    mean, a window far outside is moved to the middle: its level is the new mean.
    """

    weights: Floats  # (d, d, lags)
    known_weights: Floats  # (d, known)
    intercepts: Floats  # (d,)
    levels: Floats  # (2, d)
    reverts: tuple[bool, ...]
    seasons: tuple[int, ...]

    @property
    def lags(self) -> int:
        return self.weights.shape[2]

    def shift(self, windows: Floats) -> Floats:
        """(d, rows): how far each window's level is outside the range seen in training."""
        means = windows.mean(axis=1)
        outside = means - np.clip(means, self.levels[0, :, None], self.levels[1, :, None])
        # Just past the range is chance; far past it, the whole distance to the old mean is a shift.
        reach = (self.levels[1] - self.levels[0])[:, None] / 2
        rest = np.sign(outside) * np.clip(np.abs(outside) - reach, 0, reach)
        return outside + rest * np.array(self.reverts)[:, None]

    def predict(self, windows: Floats, known: Floats) -> Floats:
        linear = np.tensordot(self.weights, windows, 2) + self.known_weights @ known
        return linear + self.intercepts[:, None]

    def describe(self, windows: Floats, predicted: Floats, known: Floats) -> Floats:
        """(features, rows): the prediction, recent and seasonal values, and recent activity."""
        lags = [lag for lag in (*range(1, RECENT_LAGS + 1), *self.seasons) if lag <= self.lags]
        features = []
        for window, own, reverts in zip(windows, predicted, self.reverts, strict=True):
            origin = 0 if reverts else own
            features += [own - (0 if reverts else window.mean(axis=0))]
            features += [window[lag - 1] - origin for lag in dict.fromkeys(lags)]
            moves = np.abs(np.diff(window[: max(ACTIVITY_SPANS) + 1], axis=0))
            features += [moves[:span].mean(axis=0) for span in ACTIVITY_SPANS if span < self.lags]
        return np.vstack([*features, known])


def fit_autoregression(
    windows: Floats, targets: Floats, known: Floats, seasons: tuple[int, ...]
) -> tuple[Autoregression, Floats]:
    """The model, and its left-out residuals (d, rows)."""
    dimensions, lags, _ = windows.shape
    anchors = [1, *(s * k for s in seasons for k in (1, 2, 3)), *map(sum, combinations(seasons, 2))]
    distances = 1.0 + np.abs(np.subtract.outer(np.arange(1, lags + 1), anchors)).min(axis=1)
    reverts = [_reverts(*own, distances) for own in zip(windows, targets, strict=True)]
    weights = np.zeros((dimensions, dimensions, lags))
    known_weights = np.zeros((dimensions, len(known)))
    intercepts, residuals = np.zeros(dimensions), np.zeros_like(targets)
    for own in range(dimensions):
        far = [distances if v == own else 2 * distances[:CROSS_LAGS] for v in range(dimensions)]
        fit = _fit_step(windows, known, targets[own] - windows[own, 0], far)
        *parts, known_weights[own] = np.split(fit.weights, np.cumsum([len(f) for f in far]))
        for variable, part in enumerate(parts):
            weights[own, variable, : len(part)] = part
        weights[own, own, 0] += 1
        intercepts[own], residuals[own] = fit.intercept, fit.residuals
    means = windows.mean(axis=1)
    levels = np.array([means.min(axis=1), means.max(axis=1)])
    model = Autoregression(weights, known_weights, intercepts, levels, tuple(reverts), seasons)
    return model, residuals


def _fit_step(windows: Floats, known: Floats, step: Floats, far: list[Floats]) -> Ridge:
    """Weights on each variable's first len(far[variable]) lags, then on the known inputs.

    They blend ridge fits whose priors shrink a lag by a power of how far it is from lag 1 or a
    season. All shrink toward a random walk.
    """
    distances, fits = np.concatenate([*far, np.ones(len(known))]), []
    for basis in (_from_latest, _steps):
        bases = [basis(len(own)) for own in far]
        lagged = (own @ window[: len(own)] for own, window in zip(bases, windows, strict=True))
        design = np.vstack([*lagged, known])
        sizes = design.std(axis=1)
        for decay in DECAYS:
            prior = distances**-decay / np.where(sizes > 1e-9, sizes, np.inf)
            fit = fit_ridge(design * prior[:, None], step)
            *parts, last = np.split(fit.weights * prior, np.cumsum([len(own) for own in far]))
            on_lags = [part @ own for part, own in zip(parts, bases, strict=True)]
            fits.append(fit._replace(weights=np.concatenate([*on_lags, last])))
    return _blend(fits)


def _from_latest(lags: int) -> Floats:
    """The latest value, then each lag less it: shrinking these favours a few sharp weights."""
    basis = np.eye(lags)
    basis[1:, 0] = -1
    return basis


def _steps(lags: int) -> Floats:
    """The latest value, then each lag less the one after it: as in a model of differences."""
    return np.eye(lags) - np.eye(lags, k=-1)


def _blend(fits: list[Ridge]) -> Ridge:
    """The mean, weighted toward low left-out error. It forecasts better than the best alone."""
    errors = np.log([fit.residuals @ fit.residuals + 1e-300 for fit in fits])
    shares = np.exp(np.sqrt(len(fits[0].residuals)) / 2 * (errors.min() - errors))
    means = (np.average(part, axis=0, weights=shares) for part in zip(*fits, strict=True))
    return Ridge._make(means)


def _reverts(windows: Floats, targets: Floats, distances: Floats) -> bool:
    """An augmented Dickey-Fuller test, with the lags nearest to lag 1 or a season."""
    rows = len(targets)
    near = np.argsort(distances[1:], kind="stable")[
        : min(rows // 10, int(12 * (rows / 100) ** 0.25))
    ]
    others = np.vstack([windows[near + 1] - windows[0], np.ones(rows)]).T
    pair = np.column_stack([windows[0], targets - windows[0]])
    level, change = (pair - others @ np.linalg.lstsq(others, pair)[0]).T
    if level @ level <= 1e-18 * rows:
        return False
    slope = level @ change / (level @ level)
    noise = np.sum((change - slope * level) ** 2) / max(1, rows - len(near) - 2)
    return bool(slope < -1e-9 and slope < UNIT_ROOT_T * np.sqrt(noise / (level @ level)))
