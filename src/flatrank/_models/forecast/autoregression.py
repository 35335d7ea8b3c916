"""A ridge autoregression of all the variables. It is one of the guesses, and it joins the steps."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core import MAX_LAGS, Floats, Record, checked_array, require

MOST_LAGS = 400  # those nearest to lag 1 or a season
CROSS_LAGS = 8  # of each other variable, while there are few
PENALTIES = np.geomspace(1e-10, 1e2, 25)  # relative to the mean eigenvalue
UNIT_ROOT_T = -3.2  # Dickey and Fuller's 2% point


@dataclass(frozen=True, eq=False)
class Autoregression:
    """On windows less their drift and mean. A variable's own weights sum to 1 unless it reverts."""

    lags: Floats  # ascending from 1
    own: Floats  # (d, lags)
    cross: Floats  # (d, d, the first few lags)
    known: Floats  # (d, inputs)
    shocks: Floats  # (d, d): times independent normals, the errors of a step

    def run(self, windows: Floats, pushes: Floats) -> Floats:
        """Windows (d, length, n) carried on, with pushes (d, steps, n) added to each step."""
        lags, longest = self.lags.astype(np.intp), int(self.lags[-1])
        padding = (0, 0), (max(0, longest - windows.shape[1]), 0), (0, 0)
        tape = np.concatenate([np.pad(windows[:, -longest:], padding, "edge"), pushes], axis=1)
        for now in range(longest, tape.shape[1]):
            earlier = tape[:, now - lags]
            tape[:, now] += (self.own[:, None] @ earlier)[:, 0]
            if len(tape) > 1:
                tape[:, now] += np.tensordot(self.cross, earlier[:, : self.cross.shape[2]], 2)
        return tape[:, longest:]

    def errors(self, noise: Floats) -> Floats:
        """Paths of forecast errors, from standard normal noise (d, steps, n)."""
        start = np.zeros((len(noise), 1, noise.shape[2]))
        return self.run(start, np.tensordot(self.shocks, noise, 1))

    def spreads(self, steps: int) -> Floats:
        """(d, steps): the deviations of those."""
        pulses = np.zeros((len(self.own), steps, len(self.own)))
        pulses[:, 0] = np.eye(len(self.own))
        with np.errstate(over="ignore", invalid="ignore"):
            return np.sqrt((self.errors(pulses) ** 2).sum(axis=2).cumsum(axis=1))

    @classmethod
    def from_record(cls, record: Record, d: int, inputs: int) -> Autoregression:
        count, crossed = len(record["lags"]), record["cross"].shape[-1]
        lags = checked_array(record["lags"], count)
        require(crossed <= count > 0 and lags[0] == 1 and lags[-1] <= MAX_LAGS)
        require((np.diff(lags) >= 1).all())
        shapes = {
            "own": (d, count),
            "cross": (d, d, crossed),
            "known": (d, inputs),
            "shocks": (d, d),
        }
        return cls(lags, *(checked_array(record[key], *shape) for key, shape in shapes.items()))


class Lagged(NamedTuple):
    """Rows to fit to, each in its series' units and less its mean so far."""

    windows: Floats  # (d, lags, rows)
    targets: Floats  # (d, rows), with NaN for a gap
    known: Floats  # (inputs, rows)
    folds: NDArray[np.intp]


def choose_lags(longest: int, seasons: tuple[int, ...]) -> tuple[NDArray[np.intp], Floats]:
    """The lags, and how far each is from lag 1 or a season."""
    anchors = [1, *(s * k for s in seasons for k in (1, 2, 3)), *map(sum, combinations(seasons, 2))]
    distances = 1.0 + np.abs(np.subtract.outer(np.arange(1, longest + 1), anchors)).min(axis=1)
    chosen = np.union1d(
        np.argsort(distances, kind="stable")[:MOST_LAGS], range(min(longest, CROSS_LAGS))
    )
    return chosen + 1, distances[chosen]


def fit_autoregressions(
    rows: Lagged, lags: NDArray[np.intp], distances: Floats, folds: int, horizon: int
) -> list[Autoregression]:
    """One without each fold, and last the one on all the rows."""
    d = len(rows.targets)
    crossed = min(len(lags), max(1, min(CROSS_LAGS, 128 // len(rows.targets))))
    own, cross = np.zeros((folds + 1, d, len(lags))), np.zeros((folds + 1, d, d, crossed))
    known, misses = np.zeros((folds + 1, d, len(rows.known))), np.zeros_like(rows.targets)
    reverts = [
        is_reverting(*pair, distances, UNIT_ROOT_T)
        for pair in zip(rows.windows, rows.targets, strict=True)
    ]
    for v in range(d):
        used, others = ~np.isnan(rows.targets[v]), [u for u in range(d) if u != v]
        window, step = rows.windows[v][:, used], (rows.targets[v] - rows.windows[v, 0])[used]
        bases = [_basis(crossed, reverts[u], 0) for u in others]
        extra = [basis @ rows.windows[u, :crossed] for basis, u in zip(bases, others, strict=True)]
        far = np.concatenate(
            [distances, *[2 * distances[:crossed]] * (d - 1), np.ones(len(rows.known))]
        )
        extras = np.vstack([*extra, rows.known])[:, used]
        weights, misses[v, used] = _fit_step(
            window, extras, step, far, reverts[v], rows.folds[used], folds
        )
        own[:, v], *parts, known[:, v] = np.split(
            weights, len(lags) + crossed * np.arange(d), axis=1
        )
        for u, basis, part in zip(others, bases, parts, strict=True):
            cross[:, v, u] = part @ basis
    covariance = misses @ misses.T / max(1, misses.shape[1]) + 1e-6 * np.eye(d)
    shocks = np.linalg.cholesky(covariance).astype(np.float64)
    walk = np.eye(1, len(lags))
    models = [
        Autoregression(lags.astype(np.float64), o + walk, c, k, shocks)
        for o, c, k in zip(own, cross, known, strict=True)
    ]
    return [*models[:-1], _tamed(models[-1], horizon)]


def _tamed(model: Autoregression, horizon: int) -> Autoregression:
    """Drawn toward a random walk until its errors grow, in the long run, not much faster."""
    early, walk = max(50, int(model.lags[-1])), np.eye(1, len(model.lags))
    for _ in range(30):
        spreads = model.spreads(early + min(horizon, 20 * early))
        if (spreads[:, -1] < 2 * spreads[:, early - 1] * np.sqrt(spreads.shape[1] / early)).all():
            break
        model = replace(model, own=walk + 0.8 * (model.own - walk), cross=0.8 * model.cross)
    return model


def _basis(count: int, reverts: bool, stepwise: int) -> Floats:
    """The latest value if it reverts, then each lag less that, or stepwise less the next."""
    basis = np.eye(count)
    basis[np.arange(1, count), stepwise * np.arange(count - 1)] = -1
    basis[0, 0] = reverts
    return basis


def _fit_step(
    window: Floats,
    extras: Floats,
    step: Floats,
    far: Floats,
    reverts: bool,
    own_folds: Any,
    folds: int,
) -> tuple[Floats, Floats]:
    """Weights (folds + 1, lags and extras), and the left-out misses.

    A blend of ridge fits in two bases, weighted toward low left-out error, which forecasts
    better than the best alone. It stays a random walk unless it is clearly better than one.
    """
    weights, misses = [], []
    for stepwise in (0, 1):
        basis = _basis(len(window), reverts, stepwise)
        design = np.vstack([basis @ window, extras])
        sizes = np.sqrt((design**2).sum(axis=1) / max(1, len(step)))
        grams = [part @ part.T for part in (design[:, own_folds == fold] for fold in range(folds))]
        moments = [design @ (step * (own_folds == fold)) for fold in range(folds)]
        prior = 1 / far / np.where(sizes > 1e-9, sizes, np.inf)  # a weight's expected size
        squares, gram = np.outer(prior, prior), np.sum(grams, axis=0)
        penalty, left_out = _choose_penalty(design * prior[:, None], gram * squares, step)
        ridge = penalty * np.eye(len(far))
        found = prior * [
            np.linalg.solve((gram - g) * squares + ridge, prior * (sum(moments) - m))
            for g, m in zip([*grams, 0], [*moments, 0], strict=True)
        ]
        found[:, : len(window)] = found[:, : len(window)] @ basis
        weights.append(found)
        misses.append(left_out)
    errors = np.log(np.square(misses).sum(axis=1) + 1e-300)
    shares = np.exp(np.sqrt(len(step)) / 2 * (errors.min() - errors))
    blend, left_out = (np.average(own, axis=0, weights=shares) for own in (weights, misses))
    gains = step**2 - left_out**2
    is_better = gains.sum() > 2 * np.sqrt(np.sum((gains - gains.sum() / max(1, len(gains))) ** 2))
    return (blend, left_out) if is_better or reverts else (0 * blend, step)


def _choose_penalty(design: Floats, gram: Floats, target: Floats) -> tuple[float, Floats]:
    """By leave-one-out error, and those errors."""
    values, vectors = np.linalg.eigh(gram)
    rotated, penalties = vectors.T @ design, PENALTIES * (values.mean() or 1)
    inverses = 1 / (values.clip(0) + penalties[:, None])
    misses = target - (inverses * (rotated @ target)) @ rotated
    misses /= np.maximum(1 - inverses @ rotated**2, 1e-6)
    best = (misses**2).sum(axis=1).argmin()
    return penalties[best], misses[best]


def is_reverting(windows: Floats, targets: Floats, distances: Floats, t: float) -> bool:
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
    return bool(slope < -1e-9 and slope < t * np.sqrt(noise / (level @ level)))
