"""The examples to train on that the series' own past gives, by rolling origins."""

from __future__ import annotations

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
    """Those of all the series end to end, cut into blocks of time for blocked cross-validation."""

    def __init__(
        self,
        series: list[Floats],
        known: list[Floats],
        extractor: FeatureExtractor,
        lags: int,
        horizon: int,
    ) -> None:
        self._series, self._known, self._extractor, self._lags = series, known, extractor, lags
        self._d = len(extractor.variables)
        present = [~np.isnan(rows[: self._d]) for rows in series]
        usable = [(seen.cumsum(axis=1).min(axis=0) >= lags) & seen.any(axis=0) for seen in present]
        ends = [1 + np.flatnonzero(flags[:-1]) for flags in usable]
        self._owners = np.repeat(np.arange(len(ends)), list(map(len, ends)))
        self._ends, self.count = np.concatenate(ends), sum(map(len, ends))
        self.farthest = max(1, min(horizon, self.count // LEAST_FUTURES, max(map(len, ends)) // 2))
        blocks = int(np.clip(self.count // (3 * self.farthest), 2 * FOLDS, 10 * FOLDS))
        self._blocks = np.arange(self.count) * blocks // self.count

    def lagged(self, rng: np.random.Generator) -> Lagged:
        """The autoregression's rows."""
        extractor, parts = self._extractor, []
        lags, distances = choose_lags(self._lags, extractor.seasons)
        chosen = self._some(max(WINDOW_VALUES // (len(lags) * self._d), 4 * len(lags)), rng)
        for owner, ends in self._by_series(chosen):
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
            terms = extractor.input_terms(self._known[owner][:, ends])
            parts.append((filled[:, ends - lags[:, None]] - means[:, None], targets - means, terms))
        windows, targets, terms = (np.concatenate(part, -1) for part in zip(*parts, strict=True))
        return Lagged(lags, distances, windows, targets, terms, self._blocks[chosen] % FOLDS)

    def examples(
        self, by_fold: list[Autoregression], rng: np.random.Generator
    ) -> tuple[list[StepFeatures], Floats, Indices]:
        """Each variable's out-of-fold features, the outcomes (2 d, rows), and the rows' blocks."""
        work = self.farthest * len(by_fold[0].lags) // 200
        cost = max(self._extractor.length, work, 2 * self.farthest) * self._d
        chosen = self._some(max(300, WINDOW_VALUES // cost), rng)
        each, parts = min(self.farthest, max(1, MOST_EXAMPLES // len(chosen))), []
        for fold, autoregression in enumerate(by_fold):
            held = chosen[self._blocks[chosen] % FOLDS == fold]
            chunks = np.array_split(held, 1 + len(held) * cost // CHUNK_VALUES)
            parts += [
                self._examples(chunk, autoregression, each, rng) for chunk in chunks if len(chunk)
            ]
        features, outcomes, blocks = zip(*parts, strict=True)
        joined = [
            StepFeatures._make(
                np.concatenate(arrays, axis=-1) for arrays in zip(*pieces, strict=True)
            )
            for pieces in zip(*features, strict=True)
        ]
        return joined, np.hstack(outcomes), np.concatenate(blocks)

    def _examples(
        self, chosen: Indices, autoregression: Autoregression, each: int, rng: np.random.Generator
    ) -> tuple[list[StepFeatures], Floats, Indices]:
        """With `each` steps for an origin."""
        owners, ends = zip(*self._by_series(chosen), strict=True)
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
        features = self._extractor.extract(windows, known, autoregression, origins, steps + 1)
        return features, future[:, origins, steps], self._blocks[chosen][origins]

    def _some(self, most: int, rng: np.random.Generator) -> Indices:
        return np.sort(rng.permutation(self.count)[:most])

    def _by_series(self, chosen: Indices) -> list[tuple[int, Indices]]:
        owners, firsts = np.unique(self._owners[chosen], return_index=True)
        return list(zip(owners.tolist(), np.split(self._ends[chosen], firsts[1:]), strict=True))
