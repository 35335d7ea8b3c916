"""The fit from start to end: search the box, refine the best basins, and infer at the best."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product

import numpy as np

from .._core import Floats
from .covariance import Covariance, of_runs, of_sample, rows_for_a_covariance, whitener
from .descent import Metric, Place, by_loss, descend, is_near
from .features import Features
from .inference import Estimate, estimate_from, linearise
from .observations import Observations
from .runner import Runner, Runs
from .search import Search, SearchMoments
from .survey import Survey
from .verification import verified_errors
from .whole_numbers import settle_whole_numbers

CENTRE_RUNS = 48  # so many times the data's size add 1% to the errors
RUNS_FOR_A_FEATURE = 20  # of a series, whose covariance comes from whole runs
LEAST_ROWS = 400  # of a run whose length is free
SEARCH_ROWS = 100  # for each parameter, at a point of the search
WAVES, BASINS, CENTRES = 3, 3, 4
PROFILED = (0.1, 0.3, 0.5, 0.6, 0.7, 0.9)  # in the unit cube
APART = 4.0  # standard errors, by which another fit must differ to count
RIVAL = 6.0  # a basin whose chi-square is within this of the best one's fits as well


@dataclass
class Findings:
    estimate: Estimate | None = None
    draws: list[Floats] = field(default_factory=list)  # at about the estimate
    rivals: list[Floats] = field(default_factory=list)  # points of other basins that fit as well
    counts: list[Floats] = field(default_factory=list)  # points of other whole numbers that do
    errors: Floats | None = None  # (2, p): below and above the estimate, once they are verified

    @property
    def has_converged(self) -> bool:
        return self.errors is not None

    @property
    def is_doubtful(self) -> bool:
        return self.estimate is None or not self.has_converged or self.estimate.pvalue < 1e-4


class Procedure:
    """After an interrupt, `point` and `found` are the best so far."""

    def __init__(self, runner: Runner, data: Observations, rng: np.random.Generator) -> None:
        self._runner, self._data, self._rng, self._p = runner, data, rng, len(runner.box.free)
        self._rows = runner.rows if data.has_fixed_rows else max(runner.rows, LEAST_ROWS)
        # A difference's step, in standard errors. With few rows, each of those is a long way.
        self._signal = float(np.clip(0.2 * math.sqrt(data.size), 2, 6))
        self._steps = 10 + 2 * self._p
        self._search: Search | None = None
        self._basins: list[Place] = []  # the best first
        self.found = Findings()

    @property
    def point(self) -> Floats:
        if self.found.estimate is not None:
            return self.found.estimate.point
        if self._basins:
            return self._basins[0].point
        return np.full(self._p, 0.5) if self._search is None else self._search.best.point

    @property
    def failed_share(self) -> float:
        return 0.0 if self._search is None else self._search.failed_share

    def run(self, guess: Floats | None) -> None:
        self._survey = Survey(self._runner, self._data, guess, self._rng)
        moments = SearchMoments(self._survey.features_of_data(), self._data)
        self._attempt(moments, guess, SEARCH_ROWS)
        if (first := self.found).is_doubtful:  # a sharper search may find what fits
            try:
                self.found, self._basins = replace(first, rivals=[], counts=[], errors=None), []
                self._attempt(moments, guess, 10 * SEARCH_ROWS)
            finally:
                if self.found.is_doubtful and (first.has_converged or not self.found.has_converged):
                    self.found = first

    def _attempt(self, moments: SearchMoments, guess: Floats | None, rows: int) -> None:
        first, most = moments.features, BASINS + self._p // 3
        self._search = search = Search(self._runner, moments, self._data.size, rows, self._rng)
        for wave in range(WAVES):
            ends = search.explore(None if wave else guess)[:most] or search.unused_starts(most - 1)
            if ends and self._refine(first, ends, search):
                break
        if not self._basins:
            raise ValueError(
                f"simulate gave NaN or overflowed at {self.failed_share:.0%} of the parameters "
                "that were tried, and near the rest. Narrow the bounds, or give a guess. One NaN "
                "fails a whole run, so give rows that have no value a code, in y too"
            )
        self._infer(self._use_features_at(self._basins[0], first))

    def _runs_worth(self, times: float) -> int:
        """The runs that are worth so many times the data, within reason."""
        wanted = times * self._data.size / self._runner.worth(self._rows)
        return math.ceil(min(wanted, 20 * times))

    def _metric(self, features: Features, covariance: Floats, times: float) -> Metric:
        root, signal = whitener(covariance, self._data.size), self._signal
        count = self._runs_worth(times * 6 / signal)
        target = features.moments(self._data.y, self._data.weights)
        return Metric(target, root, self._rows, count, signal, 1.5 + signal / 4, signal / 3)

    def _use_features_at(self, place: Place, otherwise: Features) -> Features:
        self._runner.use(features := self._survey.features_at(place) or otherwise)
        return features

    def _simulate(
        self, features: Features, point: Floats, count: int, wanted: int
    ) -> tuple[Runs, Covariance] | None:
        """Runs at a point, and a covariance from about `wanted` rows; None if most of them fail."""
        kept = min(count, max(8, math.ceil(wanted / self._rows)))
        rows = self._rows if self._data.has_fixed_rows else math.ceil(wanted / kept)
        [(moments, draws)] = self._runner.run([point], self._rows, count, keep=(kept, rows))
        is_finite = ~np.isnan(moments[:, 0])
        if is_finite.mean() < 0.5 or len(draws) < 2:
            return None
        runs = Runs(moments[is_finite], draws[:kept])
        return runs, of_runs(features, self._data, *runs)

    def _refine(self, features: Features, ends: list[Place], search: Search) -> bool:
        """Descends in each basin with efficient weights, and says whether the best fits."""
        runner, data, covariance = self._runner, self._data, np.eye(len(features))
        runner.use(features)
        if data.has_fixed_rows:
            best = (ends if ends[0] is search.best else self._basins or ends)[0]
            features = self._use_features_at(best, features)
            count = 4 * len(features) if data.is_series else 8
            found = self._simulate(
                features, best.point, count, rows_for_a_covariance(features) // 4
            )
            covariance = np.eye(len(features)) if found is None else found[1].for_weights
        else:
            covariance = of_sample(features, data.dataset.sample.y)[0]
        metric, places = self._metric(features, covariance, 2), list[Place]()
        shrink = min(1, 2 * math.sqrt(search.worth / data.size))
        starts = self._basins[:BASINS] + [
            end._replace(stencil=shrink * end.stencil) for end in ends
        ]
        for start in starts:
            end = descend(runner, metric, start, self._steps, lambda at: is_near(at, places, 0.7))
            if end.loss < math.inf and not is_near(end.point, places, 0.7):
                places.append(end)
        if len(places) > 1:
            places = self._ranked(metric, places, 8)
        self._basins = places or self._basins
        noise = 1 + data.size / runner.worth(metric.rows * metric.count)
        chance = len(features) + 3 * math.sqrt(2 * len(features))
        design = 4 if data.has_sampling_design else 1
        return bool(places) and places[0].loss < noise * chance * design

    def _ranked(self, metric: Metric, places: list[Place], times: float) -> list[Place]:
        """The best first, by their losses on the same random numbers."""
        closer, runner = replace(metric, count=self._runs_worth(times)), self._runner
        losses = closer.losses(runner, [place.point for place in places], runner.new_seed())
        found = (place._replace(loss=loss) for place, loss in zip(places, losses, strict=True))
        return sorted(found, key=by_loss)

    def _infer(self, features: Features) -> None:
        """Steps from a precisely simulated centre, and moves that until the step is short."""
        runner, data, place, signal = self._runner, self._data, self._basins[0], self._signal
        count = max(8, self._runs_worth(CENTRE_RUNS))
        first_count = max(count, RUNS_FOR_A_FEATURE * len(features) * data.is_series)
        pairs = min(max(len(features), 24), 12 * max(self._p, 2)) * min(4, (6 / signal) ** 2)
        line = None  # it is kept, with the covariance, while the centre moves little
        for _ in range(CENTRES):
            effort = count if line else first_count
            found = self._simulate(features, place.point, effort, rows_for_a_covariance(features))
            if found is None:
                return
            (moments, self.found.draws), fresh = found
            if line is None:
                covariance, metric = fresh, self._metric(features, fresh.for_weights, 3)
            centre = metric.root @ (moments.mean(axis=0) - metric.target)
            line = line or linearise(runner, metric, place, centre, max(4, self._runs_worth(pairs)))
            share = data.size / runner.worth(self._rows * len(moments))
            infer = partial(estimate_from, place.point, centre, line, metric.root, data, share)
            self.found.estimate = estimate = infer(covariance)
            moved = Place(math.inf, estimate.point, line.stencil)
            if not is_near(place.point, [moved], 3):  # past where the slopes were taken
                place, line = descend(runner, metric, place, self._steps), None
                features = self._use_features_at(place, features)
                continue
            place = moved
            if estimate.step < 1.5 + 0.5 * math.sqrt(self._p):
                if (better := self._compare_basins(metric, estimate)) is None:
                    estimate = infer(self._covariance_at(features, estimate) or covariance)
                    estimate, self.found.counts = settle_whole_numbers(
                        runner, metric, line, estimate
                    )
                    errors = verified_errors(runner, metric, estimate, data.size)
                    self.found.estimate, self.found.errors = estimate, errors
                    return
                place, line = better, None
            elif estimate.step > signal:
                place, line = descend(runner, metric, place, self._steps), None
            elif estimate.step > 0.7 * signal:
                line = None

    def _covariance_at(self, features: Features, estimate: Estimate) -> Covariance | None:
        """From new rows: those that gave the weights understate the weighted moments' variance.

        A series' formulas allow for that instead.
        """
        if self._data.is_series:
            return None
        wanted = rows_for_a_covariance(features)
        count = max(8 if self._data.has_fixed_rows else 2, math.ceil(wanted / self._rows))
        found = self._simulate(features, estimate.point, count, wanted)
        return found and found[1]

    def _compare_basins(self, metric: Metric, estimate: Estimate) -> Place | None:
        """Notes the other basins that fit as well, and gives one that is clearly better, if any."""
        best, *others = self._basins
        errors = np.where(estimate.is_identified, np.sqrt(np.diag(estimate.cov)), math.inf)
        others = [
            descend(self._runner, metric, own, 3)
            for own in others
            if own.loss < 1.5 * best.loss + 3 * RIVAL
            and (abs(own.point - estimate.point) > APART * errors).any()
        ]
        # A parameter that does nothing here may matter further on, and then move the others.
        unknown = np.flatnonzero(~estimate.is_identified)[: 2 * estimate.is_identified.any()]
        for held in product(unknown.tolist(), PROFILED):
            start = best._replace(point=estimate.point.copy())
            end = descend(self._runner, replace(metric, held=held), start, self._steps)
            end.point[held[0]] = held[1]
            others.append(end)
        if not others:
            return None
        places = self._ranked(metric, [best._replace(point=estimate.point), *others], 12)
        here = next(own.loss for own in places if own.point is estimate.point)
        others = [own for own in places if own.point is not estimate.point]
        if others[0].loss < 0.9 * here - RIVAL:
            self._basins = others
            return others[0]
        self.found.rivals = [own.point for own in others if own.loss < 1.05 * here + RIVAL]
        return None
