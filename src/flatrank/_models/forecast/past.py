"""The rows to train on that a panel's own past gives."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats
from ..conditional.folds import FOLDS
from .autoregression import Autoregression, Lagged, choose_lags
from .direct import CHUNK_VALUES
from .guesses import fill_gaps, slopes_of
from .outlook import Outlook, Viewer, step_sizes

ROWS = 30_000  # pairs of an origin and a step, at most
WINDOW_VALUES = 6_000_000  # in all the origins' windows, and in all the autoregression's rows
LEAST_FUTURES = 12  # that do not overlap, of the farthest step that is trained on
Index = NDArray[np.intp]


class Past:
    """The series end to end, cut into blocks of time that are held out whole."""

    def __init__(
        self, series: list[Floats], known: list[Floats], viewer: Viewer, lags: int, horizon: int
    ) -> None:
        self._series, self._known, self._viewer, self._lags = series, known, viewer, lags
        self._d = len(viewer.variables)
        present = [~np.isnan(own[: self._d]) for own in series]
        usable = [(own.cumsum(axis=1).min(axis=0) >= lags) & own.any(axis=0) for own in present]
        ends = [1 + np.flatnonzero(own[:-1]) for own in usable]
        self._owners = np.repeat(np.arange(len(ends)), list(map(len, ends)))
        self._ends, self.length = np.concatenate(ends), sum(map(len, ends))
        self.farthest = max(1, min(horizon, self.length // LEAST_FUTURES, max(map(len, ends)) // 2))
        count = int(np.clip(self.length // (3 * self.farthest), 2 * FOLDS, 10 * FOLDS))
        self._blocks = np.arange(self.length) * count // self.length

    def lagged(self, rng: np.random.Generator) -> tuple[Lagged, Index, Floats]:
        lags, distances = choose_lags(self._lags, self._viewer.seasons)
        chosen = self._some(max(WINDOW_VALUES // (len(lags) * self._d), 4 * len(lags)), rng)
        parts = []
        for owner, ends in self._by_series(chosen):
            own = self._series[owner][: self._d]
            units = np.array([variable.unit for variable in self._viewer.variables])
            units = (step_sizes(own) if self._viewer.is_panel else units).clip(1e-300)[:, None]
            filled, times = fill_gaps(own), np.arange(own.shape[1])
            drift = slopes_of((own - filled[:, :1]) / units)[1][:, None]
            line = filled[:, :1] + drift * units * times
            own, filled = ((part - line) / units for part in (own, filled))
            sums = np.pad(filled.cumsum(axis=1), ((0, 0), (1, 0)))
            starts = (ends - self._viewer.length).clip(0)
            means = (sums[:, ends] - sums[:, starts]) / (ends - starts)
            # A gap where the latest value is one, since filling that would give the target away.
            targets = own[:, ends] + 0 * own[:, ends - 1]
            terms = self._viewer.known_terms(self._known[owner][:, ends])
            parts.append((filled[:, ends - lags[:, None]] - means[:, None], targets - means, terms))
        windows, targets, terms = (np.concatenate(own, -1) for own in zip(*parts, strict=True))
        return Lagged(windows, targets, terms, self._blocks[chosen] % FOLDS), lags, distances

    def rows(
        self, by_fold: list[Autoregression], rng: np.random.Generator
    ) -> tuple[list[Outlook], Floats, Index]:
        """Each variable's outlooks, what came, and the blocks. No guess saw its row's block."""
        cost = max(
            self._viewer.length, self.farthest * len(by_fold[0].lags) // 200, 2 * self.farthest
        )
        chosen = self._some(max(300, WINDOW_VALUES // (cost * self._d)), rng)
        each, found = min(self.farthest, max(1, ROWS // len(chosen))), []
        for fold, linear in enumerate(by_fold):
            own = chosen[self._blocks[chosen] % FOLDS == fold]
            for part in np.array_split(own, 1 + len(own) * cost * self._d // CHUNK_VALUES):
                if len(part):
                    found.append(self._look(part, linear, each, rng))
        outlooks, outcomes, blocks = zip(*found, strict=True)
        joined = [
            Outlook._make(np.concatenate(field, axis=-1) for field in zip(*own, strict=True))
            for own in zip(*outlooks, strict=True)
        ]
        return joined, np.hstack(outcomes), np.concatenate(blocks)

    def _look(
        self, chosen: Index, linear: Autoregression, each: int, rng: np.random.Generator
    ) -> tuple[list[Outlook], Floats, Index]:
        owners, ends = zip(*self._by_series(chosen), strict=True)
        windows = self._viewer.windows([self._series[k] for k in owners], ends)

        def ahead(source: list[Floats]) -> Floats:
            padding, steps = ((0, 0), (0, self.farthest)), np.arange(self.farthest)
            padded = (np.pad(source[k], padding, constant_values=np.nan) for k in owners)
            pairs = zip(padded, ends, strict=True)
            return np.hstack([own[:, at[:, None] + steps] for own, at in pairs])

        future, known = ahead(self._series), ahead(self._known)
        # Near steps are picked more often, since far ones repeat one another.
        keys = rng.exponential(size=future.shape[1:]) * np.sqrt(np.arange(1, self.farthest + 1))
        origins, steps = np.arange(len(chosen)).repeat(each), keys.argsort(axis=1)[:, :each].ravel()
        outlooks = self._viewer.look(windows, known, linear, origins, steps + 1)
        return outlooks, future[:, origins, steps], self._blocks[chosen][origins]

    def _some(self, most: int, rng: np.random.Generator) -> Index:
        return np.sort(rng.permutation(self.length)[:most])

    def _by_series(self, chosen: Index) -> list[tuple[int, Index]]:
        owners, firsts = np.unique(self._owners[chosen], return_index=True)
        return list(zip(owners.tolist(), np.split(self._ends[chosen], firsts[1:]), strict=True))
