"""Fitting the vector autoregression by ridge regression, shrunk toward a random walk."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..._core import Floats, Indices
from ..._distributions.forecast.autoregression import Autoregression
from ..ridge import PENALTIES, Ridge, solve_ridge
from ..rows import FOLDS

MOST_LAGS = 400  # those nearest to lag 1 or a season
CROSS_LAGS = 8  # of each other variable, while there are few
UNIT_ROOT_T = -3.2  # Dickey and Fuller's 2% point


class Lagged(NamedTuple):
    """Rows to fit to, each in its series' units and less its mean so far."""

    lags: Indices
    distances: Floats  # of each from lag 1 or a season, plus 1
    windows: Floats  # (d, lags, rows)
    targets: Floats  # (d, rows), NaN where missing
    folds: Indices


def choose_lags(longest: int, seasons: tuple[int, ...]) -> tuple[Indices, Floats]:
    """The first two fields of `Lagged`."""
    anchors = [1, *(s * k for s in seasons for k in (1, 2, 3)), *map(sum, combinations(seasons, 2))]
    distances = 1.0 + np.abs(np.subtract.outer(np.arange(1, longest + 1), anchors)).min(axis=1)
    nearest = np.argsort(distances, kind="stable")[:MOST_LAGS]
    chosen = np.union1d(nearest, range(min(longest, CROSS_LAGS)))
    return chosen + 1, distances[chosen]


def fit_autoregressions(rows: Lagged, horizon: int) -> list[Autoregression]:
    """One without each fold, and last the one on all the rows."""
    d, count, distances = len(rows.targets), len(rows.lags), rows.distances
    crossed = min(count, max(1, min(CROSS_LAGS, 128 // d)))
    auto, cross = np.zeros((FOLDS + 1, d, count)), np.zeros((FOLDS + 1, d, d, crossed))
    misses = np.zeros_like(rows.targets)
    pairs = zip(rows.windows, rows.targets, strict=True)
    reverts = [_is_reverting(*pair, distances) for pair in pairs]
    far = np.concatenate([distances, *[2 * distances[:crossed]] * (d - 1)])
    for v in range(d):
        used, others = ~np.isnan(rows.targets[v]), [u for u in range(d) if u != v]
        window, step = rows.windows[v][:, used], (rows.targets[v] - rows.windows[v, 0])[used]
        bases = [_basis(crossed, reverts[u], 0) for u in others]
        extra = [basis @ rows.windows[u, :crossed] for basis, u in zip(bases, others, strict=True)]
        extras = np.vstack([*extra, rows.targets[:0]])[:, used]
        weights, misses[v, used] = _fit_step(
            window, extras, step, far, reverts[v], rows.folds[used]
        )
        auto[:, v], *parts = np.split(weights, count + crossed * np.arange(d - 1), axis=1)
        for u, basis, part in zip(others, bases, parts, strict=True):
            cross[:, v, u] = part @ basis
    covariance = misses @ misses.T / max(1, misses.shape[1]) + 1e-6 * np.eye(d)
    shocks, lags = np.linalg.cholesky(covariance).astype(np.float64), rows.lags.astype(np.float64)
    auto += np.eye(1, count)
    *by_fold, whole = (
        Autoregression(lags, auto[f], cross[f], np.zeros((d, 0)), shocks) for f in range(FOLDS + 1)
    )
    return [*by_fold, _stabilised(whole, horizon)]


def _stabilised(model: Autoregression, horizon: int) -> Autoregression:
    """Drawn toward a random walk until its errors grow, in the long run, not much faster."""
    early, walk = max(50, int(model.lags[-1])), np.eye(1, len(model.lags))
    for _ in range(30):
        spreads = model.spreads(early + min(horizon, 20 * early))
        if (spreads[:, -1] < 2 * spreads[:, early - 1] * np.sqrt(spreads.shape[1] / early)).all():
            break
        model = replace(model, weights=walk + 0.8 * (model.weights - walk), cross=0.8 * model.cross)
    return model


def _basis(count: int, reverts: bool, stepwise: int) -> Floats:
    """The latest value if it reverts, then each lag less that, or stepwise less the next."""
    basis = np.eye(count)
    basis[np.arange(1, count), stepwise * np.arange(count - 1)] = -1
    basis[0, 0] = reverts
    return basis


def _fit_step(
    window: Floats, extras: Floats, step: Floats, far: Floats, reverts: bool, folds: Indices
) -> tuple[Floats, Floats]:
    """Weights (FOLDS + 1, lags and extras), and the leave-one-out residuals.

    A weight's prior size falls with `far`, as in a Minnesota prior. The fits in two bases are
    averaged, which forecasts better than the best alone. It stays a random walk unless it is
    clearly better than one.
    """
    weights, misses = [], []
    for stepwise in (0, 1):
        basis = _basis(len(window), reverts, stepwise)
        design = np.vstack([basis @ window, extras])
        sizes = np.sqrt((design**2).sum(axis=1) / max(1, len(step)))
        prior = 1 / far / np.where(sizes > 1e-9, sizes, np.inf)
        design *= prior[:, None]
        parts = [(design[:, folds == fold], step[folds == fold]) for fold in range(FOLDS)]
        grams, moments = [x @ x.T for x, _ in parts], [x @ y for x, y in parts]
        gram, moment = np.sum(grams, axis=0), np.sum(moments, axis=0)
        penalties = PENALTIES * (np.trace(gram) / len(gram) or 1)
        left_out = Ridge(gram, penalties).leave_one_out(design, step)
        best = (left_out**2).sum(axis=1).argmin()
        pairs = zip([*grams, 0], [*moments, 0], strict=True)
        slopes = prior * [solve_ridge(gram - g, moment - m, penalties[best]) for g, m in pairs]
        slopes[:, : len(window)] = slopes[:, : len(window)] @ basis
        weights.append(slopes)
        misses.append(left_out[best])
    errors = np.log(np.square(misses).sum(axis=1) + 1e-300)
    shares = np.exp(np.sqrt(len(step)) / 2 * (errors.min() - errors))
    blend, left_out = np.average(weights, 0, shares), np.average(misses, 0, shares)
    gains = step**2 - left_out**2
    is_better = gains.sum() > 2 * np.sqrt(np.sum((gains - gains.sum() / max(1, len(gains))) ** 2))
    return (blend, left_out) if is_better or reverts else (0 * blend, step)


def _is_reverting(windows: Floats, targets: Floats, distances: Floats) -> bool:
    """An augmented Dickey-Fuller test, with the lags nearest to lag 1 or a season."""
    windows, targets = windows[:, ~np.isnan(targets)], targets[~np.isnan(targets)]
    if (rows := len(targets)) < 4:
        return False
    most = min(rows // 10, int(12 * (rows / 100) ** 0.25))  # Schwert's rule
    near = np.argsort(distances[1:], kind="stable")[:most]
    changes = windows[near + 1] - windows[0]
    nested = np.vstack([np.ones(rows), windows[0], changes, targets]).T
    triangle = np.asarray(np.linalg.qr(nested, "r"))
    left = (triangle[:1:-1, -1] ** 2).cumsum()[::-1]  # with 0, 1, ... changes
    count = int(np.argmin(rows * np.log(left + 1e-300) + 2 * np.arange(len(left))))  # Akaike's
    others = np.vstack([changes[:count], np.ones(rows)]).T
    pair = np.column_stack([windows[0], targets - windows[0]])
    level, change = (pair - others @ np.linalg.lstsq(others, pair)[0]).T
    if level @ level <= 1e-18 * rows:
        return False
    slope = level @ change / (level @ level)
    noise = np.sum((change - slope * level) ** 2) / max(1, rows - count - 2)
    return bool(slope < -1e-9 and slope < UNIT_ROOT_T * np.sqrt(noise / (level @ level)))
