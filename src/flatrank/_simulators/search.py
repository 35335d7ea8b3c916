"""Finding the basins of the box: Sobol' points, and descents from the best of each region."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, combinations, filterfalse

import numpy as np

from .._core import Floats
from .descent import Metric, Place, by_loss, descend, is_near
from .features import Features
from .observations import Observations
from .runner import Runner

STEPS = 30  # of one descent, and two more for each parameter
FIRST_STEP = 0.05  # of a stencil
OVERSHOOT = 3.0  # times the data's central 90%, past which ranks tell little
SPOT_CHECKS = 32  # rows of a run, for its overshoot


def sobol_points(count: int, p: int, rng: np.random.Generator) -> Floats:
    from scipy.stats import qmc

    return qmc.Sobol(p, seed=rng).random_base2(math.ceil(math.log2(count)))


class SearchMoments:
    """The rank moments, and the log of how far the draws overshoot the data."""

    def __init__(self, features: Features, data: Observations) -> None:
        y, self.features = data.dataset.sample.y, features
        low, self._centre, high = np.quantile(y, [0.05, 0.5, 0.95], axis=1, keepdims=True)
        ranges = np.where(high > low, high - low, np.ptp(y, axis=1, keepdims=True))
        self._reach = OVERSHOOT * np.where(ranges > 0, ranges, np.abs(low).clip(1))
        self.weights = np.append(features.search_weights(), np.full(2 * len(y), 0.1))
        self.target = np.append(features.moments(data.y, data.weights), np.zeros(2 * len(y)))

    def __len__(self) -> int:
        return len(self.weights)

    def moments(self, values: Floats) -> Floats:
        gaps = values[:, :: -(-values.shape[1] // SPOT_CHECKS)] - self._centre
        logs = np.log(np.maximum(np.abs(gaps), self._reach)) - np.log(self._reach)
        # Medians, so that a heavy tail or a sentinel is no overshoot.
        medians = np.sort(np.concatenate([logs, np.copysign(logs, gaps)]))[:, gaps.shape[1] // 2]
        return np.concatenate([self.features.moments(values), medians])


class Search:
    """It simulates `effort` rows for each parameter at a point. `best` is its best place so far."""

    def __init__(
        self,
        runner: Runner,
        moments: SearchMoments,
        size: float,
        effort: int,
        rng: np.random.Generator,
    ) -> None:
        p, self._moments = len(runner.box.free), moments
        rows = runner.rows if runner.has_fixed_rows else effort * max(p, 2)
        count = math.ceil(effort * p / rows) if runner.has_fixed_rows else 1
        self.worth = runner.worth(rows * count)
        root = np.diag(np.sqrt(self._moments.weights * self.worth))
        self.metric = Metric(self._moments.target, root, rows, count, 3, bend=1.5, negligible=0.5)
        self._chance = 1 + self.worth / size  # the loss of the truth, on average
        self._runner, self._rng, self._p = runner, rng, p
        self._points, self._losses = np.empty((0, p)), np.empty(0)
        self._is_used = np.empty(0, bool)
        self.ends: list[Place] = []
        self.best = Place(math.inf, np.full(p, 0.5), FIRST_STEP * np.eye(p))

    @property
    def failed_share(self) -> float:
        return float(np.isinf(self._losses).mean()) if len(self._losses) else 0.0

    def explore(self, guess: Floats | None) -> list[Place]:
        """Scores more of the box, descends from new starts, and gives the new basins, best first.

        It leaves out those that are clearly worse than the best that it has seen.
        """
        runner, p = self._runner, self._p
        runner.use(self._moments)
        count = (16 if runner.has_fixed_rows else 32) * p
        points = sobol_points(max(count, len(self._points)), p, self._rng)
        if self.ends:  # a narrow basin, such as a period's, shows only if the rest is about right
            lines = np.where(
                np.arange(len(points))[:, None] % p == np.arange(p), points, self.best.point
            )
            points = np.vstack([points, lines])
        losses = replace(self.metric, count=1).losses(runner, points, runner.new_seed())
        self._points = np.vstack([self._points, points])
        self._losses = np.append(self._losses, losses)
        self._is_used = np.append(self._is_used, np.zeros(len(points), bool))
        stencil, known = FIRST_STEP * np.eye(p), len(self.ends)
        self.best = min(
            self.best, Place(losses.min(), points[losses.argmin()], stencil), key=by_loss
        )
        starts = [*([] if guess is None else [guess]), *self._starts(3 + p // 2)]
        for start in chain(filterfalse(self._slides_into_a_good_end, starts), self._swapped()):
            place = Place(math.inf, start, stencil)
            end = descend(runner, self.metric, place, STEPS + 2 * p, self._is_known)
            if end.loss < math.inf and not self._is_known(end.point):
                self.ends.append(end)
                self.best = min(self.ends, key=by_loss)
        limit = 1.5 * min(map(by_loss, self.ends), default=0) + 3 * self._chance
        return sorted((end for end in self.ends[known:] if end.loss < limit), key=by_loss)

    def _swapped(self) -> Iterator[Floats]:
        """The best end with two parameters' values exchanged, which often fits as well."""
        box, points = self._runner.box, []
        for pair in map(list, combinations(box.free if self.ends else (), 2)):
            values = box.values(self.best.point)
            values[pair] = values[pair[::-1]]
            if ((box.low <= values) & (values <= box.high)).all():
                points.append(box.point_of(values))
        points = [point for point in points if not self._is_known(point)][: 8 * self._p]
        if points:
            losses = self.metric.losses(self._runner, points, self._runner.new_seed())
            yield from (points[at] for at in np.argsort(losses)[: 1 + self._p // 2])

    def unused_starts(self, count: int) -> list[Place]:
        """For a sharper loss, which may part basins that are one to this."""
        return [
            Place(math.inf, point, FIRST_STEP * np.eye(self._p)) for point in self._starts(count)
        ]

    def _slides_into_a_good_end(self, start: Floats) -> bool:
        """Whether no hill lies between it and a point that fits, so that it would find no other."""
        good = [end.point for end in self.ends if end.loss < 2 * self._chance]
        if not good:
            return False
        end = min(good, key=lambda point: float((point - start) @ (point - start)))
        path = start + np.array([[0], [0.3], [0.6], [0.85]]) * (end - start)
        losses = self.metric.losses(self._runner, path, self._runner.new_seed())
        return bool((losses[1:] < losses[:-1]).all())

    def _is_known(self, point: Floats) -> bool:
        return is_near(point, self.ends, 1.2)

    def _starts(self, count: int) -> Floats:
        """Good points that are far from any better one, as in nearest-better clustering."""
        good = min(np.isfinite(self._losses).sum(), len(self._losses) // 5 + 1)
        order = np.argsort(self._losses)[:good]
        points = self._points[order]
        distances = np.sqrt(((points[:, None] - points) ** 2).sum(axis=2))
        to_better = np.where(np.tri(len(order), k=-1, dtype=bool), distances, 9).min(
            axis=1, initial=9
        )
        order = order[np.argsort(-to_better / np.sqrt(3 + np.arange(len(order))))]
        chosen = order[~self._is_used[order]][:count]
        self._is_used[chosen] = True
        return self._points[chosen]
