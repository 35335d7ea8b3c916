"""The linear part of a forecast, and what the networks see of a window."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ..._core import Floats
from .ridge import Ridge, fit_ridge

CROSS_LAGS = 8  # of the other variables
RECENT_LAGS = 3
ACTIVITY_SPANS = (3, 12, 48)
DECAYS = (0.0, 0.5, 1.0, 2.0)
KNOWN_DISTANCE = 0.25  # inputs that the user chose are shrunk less than any lag
UNIT_ROOT_T = -3.2  # Dickey and Fuller's 2% point


@dataclass(frozen=True, eq=False)
class Autoregression:
    """next = weights . window + known_weights . known + intercept. Windows are (d, lags, rows),
    the latest value first.

    Trends and level shifts carry forward by moving the window. One that wanders is moved until its
    mean is within `levels`, the range seen in training. For a variable that reverts to a mean, a
    run of latest values outside `extremes` is moved to the middle: it has a new mean.
    """

    weights: Floats  # (d, d, lags)
    known_weights: Floats  # (d, known)
    intercepts: Floats  # (d,)
    levels: Floats  # (2, d)
    extremes: Floats  # (2, d): of single values
    reverts: tuple[bool, ...]
    seasons: tuple[int, ...]

    @property
    def lags(self) -> int:
        return self.weights.shape[2]

    def relocate(self, window: Floats) -> tuple[Floats, Floats]:
        """One window (d, lags), moved to the levels seen in training, and by how much (d,)."""
        means, (low, high) = window.mean(axis=1), self.levels
        shift = np.where(self.reverts, 0, means - np.clip(means, low, high))
        moved = window - shift[:, None]
        for index in np.flatnonzero(self.reverts):
            own, (least, greatest) = window[index], self.extremes[:, index]
            margin = 0.1 * (greatest - least)
            run = np.argmin(np.append((own < least - margin) | (own > greatest + margin), False))
            if run >= min(3, self.lags):  # the values before the run are at the old level
                shift[index] = own[:run].mean() - (low[index] + high[index]) / 2
                moved[index] = own - shift[index] * (np.arange(self.lags) < run)
        return moved, shift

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
    windows: Floats, targets: Floats, known: Floats, seasons: tuple[int, ...], floored: list[bool]
) -> tuple[Autoregression, Floats]:
    """The model, and its left-out residuals (d, rows)."""
    dimensions, lags, _ = windows.shape
    anchors = [1, *(s * k for s in seasons for k in (1, 2, 3)), *map(sum, combinations(seasons, 2))]
    distances = 1.0 + np.abs(np.subtract.outer(np.arange(1, lags + 1), anchors)).min(axis=1)
    reverts = [floored[v] or _reverts(windows[v], targets[v], distances) for v in range(dimensions)]
    weights = np.zeros((dimensions, dimensions, lags))
    known_weights = np.zeros((dimensions, len(known)))
    intercepts, residuals = np.zeros(dimensions), np.zeros_like(targets)
    reaches = np.array([np.ptp(row) or 1 for row in known]).reshape(-1, 1)
    for own in range(dimensions):
        far = [distances if v == own else 2 * distances[:CROSS_LAGS] for v in range(dimensions)]
        fit = _fit_step(windows, known / reaches, targets[own] - windows[own, 0], far)
        *parts, known_weights[own] = np.split(fit.weights, np.cumsum([len(f) for f in far]))
        for variable, part in enumerate(parts):
            weights[own, variable, : len(part)] = part
        weights[own, own, 0] += 1
        intercepts[own], residuals[own] = fit.intercept, fit.residuals
    known_weights /= reaches.T
    means = windows.mean(axis=1)
    levels = np.array([means.min(axis=1), means.max(axis=1)])
    extremes = np.array([targets.min(axis=1), targets.max(axis=1)])
    model = Autoregression(
        weights, known_weights, intercepts, levels, extremes, tuple(reverts), seasons
    )
    return model, residuals


def _fit_step(windows: Floats, known: Floats, step: Floats, far: list[Floats]) -> Ridge:
    """Weights on each variable's first len(far[variable]) lags, then on the known inputs.

    They blend ridge fits whose priors shrink a lag by a power of how far it is from lag 1 or a
    season. All shrink toward a random walk.
    """
    distances, fits = np.concatenate([*far, np.full(len(known), KNOWN_DISTANCE)]), []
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
