"""The examples to train on that the series' own past gives, by rolling origins."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..._core import Floats, Indices
from ..._distributions.base import CHUNK_VALUES
from ..._distributions.forecast.autoregression import Autoregression
from ..._distributions.forecast.features import FeatureExtractor, StepFeatures, step_sizes
from ..._distributions.forecast.smoothing import interpolated, slopes_of
from ..rows import FOLDS
from .autoregression import Lagged, choose_lags

MOST_EXAMPLES = 30_000  # pairs of an origin and a step
WINDOW_VALUES = 6_000_000  # in all the origins' windows, and in all the autoregression's rows
LEAST_FUTURES = 12  # that do not overlap, of the farthest step that is trained on


class Origins:
    """Those of all the series, cut into blocks of time for blocked cross-validation."""

    def __init__(
        self,
        series: list[Floats],
        known: list[Floats],
        extractor: FeatureExtractor,
        lags: int,
        horizon: int,
    ) -> None:
        rows = list(extractor.network_rows or ())
        self._series, self._known, self._lags = series, [each[rows] for each in known], lags
        self._extractor = replace(extractor, network_rows=None)
        self._d = len(extractor.variables)
        present = [~np.isnan(rows[: self._d]) for rows in series]
        usable = [(seen.cumsum(axis=1).min(axis=0) >= lags) & seen.any(axis=0) for seen in present]
        ends = [1 + np.flatnonzero(flags[:-1]) for flags in usable]
        self._owners = np.repeat(np.arange(len(ends)), list(map(len, ends)))
        self._ends, self.count = np.concatenate(ends), sum(map(len, ends))
        self.farthest = max(1, min(horizon, self.count // LEAST_FUTURES, max(map(len, ends)) // 2))
        # A panel's series share their shocks, so a block holds the same times of them all.
        ages = np.array([rows.shape[1] for rows in series])[self._owners] - self._ends
        blocks = int(np.clip(ages.max() // (3 * self.farthest), 2 * FOLDS, 10 * FOLDS))
        self.blocks = np.searchsorted(np.sort(ages), ages) * blocks // self.count

    def lagged(self, rng: np.random.Generator) -> Lagged:
        """The autoregression's rows."""
        extractor, parts = self._extractor, []
        lags, distances = choose_lags(self._lags, extractor.seasons)
        chosen = self._some(max(WINDOW_VALUES // (len(lags) * self._d), 4 * len(lags)), rng)
        for owner, ends in self.by_series(chosen):
            values = self._series[owner][: self._d]
            units = np.array([variable.unit for variable in extractor.variables])
            units = (step_sizes(values) if extractor.is_panel else units).clip(1e-300)[:, None]
            filled, times = interpolated(values), np.arange(values.shape[1])
            _, drift = slopes_of(
                (values - filled[:, :1]) / units, extractor.smoothing.drift_evidence
            )
            line = filled[:, :1] + drift[:, None] * units * times
            values, filled = (values - line) / units, (filled - line) / units
            sums, starts = (
                np.pad(filled.cumsum(axis=1), ((0, 0), (1, 0))),
                (ends - extractor.length).clip(0),
            )
            means = (sums[:, ends] - sums[:, starts]) / (ends - starts)
            # Missing where the latest value is, since interpolating that gives the target away.
            targets = values[:, ends] + 0 * values[:, ends - 1]
            parts.append((filled[:, ends - lags[:, None]] - means[:, None], targets - means))
        windows, targets = (np.concatenate(part, -1) for part in zip(*parts, strict=True))
        return Lagged(lags, distances, windows, targets, self.blocks[chosen] % FOLDS)

    def choose(self, lags: int, rng: np.random.Generator) -> Indices:
        """As many as there is time for, under an autoregression with so many lags."""
        return self._some(max(300, WINDOW_VALUES // self._cost(lags)), rng)

    def _cost(self, lags: int) -> int:
        return max(self._extractor.length, self.farthest * max(2, lags // 200)) * self._d

    def examples(
        self, chosen: Indices, by_fold: list[Autoregression], rng: np.random.Generator
    ) -> tuple[list[StepFeatures], Floats, Indices]:
        """Each variable's out-of-fold features, the outcomes (2 d, rows), and the rows' origins.

        Those are places in `chosen`.
        """
        cost = self._cost(len(by_fold[0].lags))
        each, parts = min(self.farthest, max(1, MOST_EXAMPLES // len(chosen))), []
        for fold, autoregression in enumerate(by_fold):
            held = chosen[self.blocks[chosen] % FOLDS == fold]
            chunks = np.array_split(held, 1 + len(held) * cost // CHUNK_VALUES)
            parts += [
                self._examples(chunk, autoregression, each, rng) for chunk in chunks if len(chunk)
            ]
        features, outcomes, origins = zip(*parts, strict=True)
        joined = [
            StepFeatures._make(
                np.concatenate(arrays, axis=-1) for arrays in zip(*pieces, strict=True)
            )
            for pieces in zip(*features, strict=True)
        ]
        return joined, np.hstack(outcomes), np.searchsorted(chosen, np.concatenate(origins))

    def _examples(
        self, chosen: Indices, autoregression: Autoregression, each: int, rng: np.random.Generator
    ) -> tuple[list[StepFeatures], Floats, Indices]:
        """With `each` steps for an origin."""
        owners, ends = zip(*self.by_series(chosen), strict=True)
        windows = self._extractor.windows([self._series[k] for k in owners], ends)

        def ahead(source: list[Floats]) -> Floats:
            padding, steps = ((0, 0), (0, self.farthest)), np.arange(self.farthest)
            padded = (np.pad(source[k], padding, constant_values=np.nan) for k in owners)
            return np.hstack(
                [rows[:, at[:, None] + steps] for rows, at in zip(padded, ends, strict=True)]
            )

        future, known = ahead(self._series), ahead(self._known)
        # Near steps are picked more often, since far ones repeat one another.
        keys = rng.exponential(size=future.shape[1:]) * np.sqrt(np.arange(1, self.farthest + 1))
        origins, steps = np.arange(len(chosen)).repeat(each), keys.argsort(axis=1)[:, :each].ravel()
        if len(known) and len(self._series) == 1:
            # An outcome's inputs would give it away to the networks, if two blocks had it.
            last = np.minimum(chosen[origins] + steps, self.count - 1)
            is_within = self.blocks[last] == self.blocks[chosen[origins]]
            origins, steps = origins[is_within], steps[is_within]
        features = self._extractor.extract(windows, known, autoregression, origins, steps + 1)
        return features, future[:, origins, steps], chosen[origins]

    def _some(self, most: int, rng: np.random.Generator) -> Indices:
        return np.sort(rng.permutation(self.count)[:most])

    def by_series(self, chosen: Indices) -> list[tuple[int, Indices]]:
        owners, firsts = np.unique(self._owners[chosen], return_index=True)
        return list(zip(owners.tolist(), np.split(self._ends[chosen], firsts[1:]), strict=True))
