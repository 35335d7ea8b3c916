"""Fitting direct forecasts to the rows that a panel's own past gives."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats
from ..._data import Schema
from ..._transforms import affine_relations
from ..conditional.folds import FOLDS
from ..conditional.members import Effort
from .autoregression import Autoregression, Lagged, choose_lags, fit_autoregressions, is_reverting
from .direct import CHUNK_VALUES, Direct, prepare
from .guesses import fill_gaps, slopes_of
from .head import fit_head
from .outlook import KnownTerms, Outlook, Variable, Viewer, expand, step_sizes

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

ROWS = 30_000  # pairs of an origin and a step, at most
WINDOW_VALUES = 6_000_000  # in all the origins' windows, and in all the autoregression's rows
WINDOW, WINDOW_CYCLES = 600, 8  # a window holds so many values or cycles, if the series do
LEAST_FUTURES = 12  # that do not overlap, of the farthest step that is trained on
AT_BOUND, ELSEWHERE = 0.02, 0.25  # the share from which a value is a resting one
RARE = 0.8  # of a known input's range: so far from its mean, it flags a rare event
LOG_EVIDENCE, LOG_EVIDENCE_EACH = 1.5, 0.01  # in log-likelihood; a wrong log costs more than none
FIXED_LEVEL_T = -4.0  # a regression's residuals seem to revert more than a series does
Index = NDArray[np.intp]


class Data(NamedTuple):
    values: list[Floats]  # (d, length) for each series
    known: list[Floats]  # (inputs, length)
    inputs: Schema | None
    supports: list[tuple[float, float, bool]]
    may_rest: list[bool]
    may_log: bool


def fit_direct(
    data: Data, horizon: int, seasons: tuple[int, ...], lags: int, effort: Effort
) -> tuple[Direct, list[OptimizeResult]]:
    rng, pooled = effort.rng, np.hstack(data.values)
    complete = pooled[:, ~np.isnan(pooled).any(axis=0)]
    free, slopes, offsets = tuple(range(len(pooled))), np.eye(len(pooled)), np.zeros(len(pooled))
    if len(pooled) > 1 and 2 * complete.shape[1] > pooled.shape[1]:
        free, slopes, offsets = affine_relations(complete, rng)
    viewer, series = _describe(data, free, seasons, lags)
    past = _Past(series, data.known, viewer, lags, horizon)
    *by_fold, linear = fit_autoregressions(*past.lagged(rng), FOLDS, horizon)
    outlooks, outcomes, blocks = past.rows(by_fold, rng)
    spreads, heads, results = linear.spreads(past.farthest), [], []
    for v, (variable, outlook) in enumerate(zip(viewer.variables, outlooks, strict=True)):
        seen, y = ~np.isnan(outcomes[v]), _spread_over_cells(variable, outcomes[v], rng)
        growth = (spreads[v] / spreads[v, 0])[outlook.steps[seen] - 1]
        rests, sizes = outcomes[len(free) + v, seen] == 1, viewer.known_terms.sizes
        parts = outlook.take(seen), growth, y[seen], rests, blocks[seen], past.length, sizes
        head, own = fit_head(variable, *parts, effort)
        heads.append(head)
        results += own
        if not all(result.success for result in own):  # the rest get no networks
            effort = replace(effort, steps=0)
    related = free, slopes, offsets, tuple(data.supports)
    return Direct(data.inputs, lags, *related, viewer, linear, tuple(heads)), results


def _spread_over_cells(variable: Variable, y: Floats, rng: np.random.Generator) -> Floats:
    if not variable.rounded:
        return y
    within = rng.uniform(-0.5, 0.5, len(y))
    return np.log((np.exp(y) + within).clip(0.5)) if variable.logged else y + within


def _describe(
    data: Data, free: tuple[int, ...], seasons: tuple[int, ...], lags: int
) -> tuple[Viewer, list[Floats]]:
    """And each series as `prepare` gives it."""
    sizes, is_panel = data.inputs.sizes if data.inputs else (), len(data.values) > 1
    terms = np.ma.masked_invalid(expand(np.hstack(data.known), sizes))
    ranges = np.ma.filled(terms.max(axis=1) - terms.min(axis=1), 0)
    known_terms = KnownTerms(
        sizes, np.ma.filled(terms.mean(axis=1), 0), np.where(ranges > 0, ranges, 1e300)
    )
    variables = [_variable(data, j) for j in free]
    flagged = (np.abs(known_terms(own)).max(axis=0, initial=0) > RARE for own in data.known)
    pairs = zip(data.values, flagged, strict=True)
    series, usual = zip(
        *(prepare(variables, own[list(free)], flags) for own, flags in pairs), strict=True
    )
    units = np.array([step_sizes(own[: len(free)]) for own in series]).T
    variables = [
        replace(
            own,
            unit=float(np.median(unit[unit > 0])) if unit.any() else 1.0,
            usual=sizes * (not is_panel),
        )
        for own, unit, sizes in zip(variables, units, usual[0], strict=True)
    ]
    cycles = tuple(sorted({season for season in seasons if season > 1}))
    length = max(lags, WINDOW, WINDOW_CYCLES * max(seasons, default=0))
    length = min(length, max(lags, 2 * max(own.shape[1] for own in series)))
    if sizes and not is_panel:
        # The mean of a window that is still growing tells the time, which a slow input would use.
        length = max(lags, min(length, series[0].shape[1] // 5))
        inputs = known_terms(data.known[0])
        variables = [
            replace(own, level=_fixed_level(series[0][v], inputs))
            for v, own in enumerate(variables)
        ]
    return Viewer(tuple(variables), cycles, length, is_panel, known_terms), list(series)


def _fixed_level(row: Floats, terms: Floats) -> float | None:
    """Its mean, if what a regression on the inputs leaves of it reverts (Engle and Granger)."""
    seen = ~np.isnan(row)
    design, mean = np.vstack([np.ones(seen.sum()), terms[:, seen]]).T, float(row[seen].mean())
    left = (row[seen] - mean) / (np.abs(row[seen] - mean).max() or 1)
    left -= design @ np.linalg.lstsq(design, left)[0]
    lags = np.arange(1, 2 + min(24, len(left) // 10))
    windows = left[np.arange(lags[-1], len(left)) - lags[:, None]]
    return (
        mean if is_reverting(windows, left[lags[-1] :], lags.astype(float), FIXED_LEVEL_T) else None
    )


def _variable(data: Data, j: int) -> Variable:
    (lower, upper, rounded), rows = (
        data.supports[j],
        [own[j, ~np.isnan(own[j])] for own in data.values],
    )
    values, counts = np.unique(np.concatenate(rows), return_counts=True)
    shares = counts / counts.sum() / np.where(np.isin(values, (lower, upper)), AT_BOUND, ELSEWHERE)
    rests = (shares.max() > 1 and data.may_rest[j] and counts[shares.argmax()] > 2) or len(
        values
    ) == 1
    # Small counts may well reach 0.
    logged = (
        data.may_log
        and not rests
        and values[0] >= (10 if rounded else 1e-300)
        and _grows_in_proportion(rows)
    )
    lower, resting = (
        max(lower, sys.float_info.min) if logged else lower,
        float(values[shares.argmax()]),
    )
    return Variable(
        lower, upper, rounded, bool(logged), resting if rests else None, 1.0, np.zeros(2), None
    )


def _grows_in_proportion(rows: list[Floats]) -> bool:
    """Whether positive series' steps clearly scale with their level."""
    gain = 0.0
    for row in rows:
        plain, logged = (np.abs(np.diff(own)).sum() for own in (row, np.log(row)))
        if plain > 0 and logged > 0:  # the log-likelihood ratio for Laplace steps
            gain += (len(row) - 1) * np.log(plain / logged) - np.log(row[1:]).sum()
    return bool(gain > LOG_EVIDENCE + LOG_EVIDENCE_EACH * sum(map(len, rows)))


class _Past:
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
            units = (
                step_sizes(own)
                if self._viewer.is_panel
                else np.array([v.unit for v in self._viewer.variables])
            )
            filled, times = fill_gaps(own), np.arange(own.shape[1])
            line = (
                filled[:, :1]
                + slopes_of((own - filled[:, :1]) / units.clip(1e-300)[:, None])[1][:, None]
                * units[:, None]
                * times
            )
            own, filled = ((part - line) / units.clip(1e-300)[:, None] for part in (own, filled))
            sums, starts = (
                np.pad(filled.cumsum(axis=1), ((0, 0), (1, 0))),
                (ends - self._viewer.length).clip(0),
            )
            means = (sums[:, ends] - sums[:, starts]) / (ends - starts)
            targets = (
                own[:, ends] + 0 * own[:, ends - 1]
            )  # a filled latest value would give it away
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
    ) -> Any:
        owners, ends = zip(*self._by_series(chosen), strict=True)
        windows = self._viewer.windows([self._series[k] for k in owners], ends)
        future, known = (
            np.hstack(
                [
                    np.pad(source[k], ((0, 0), (0, self.farthest)), constant_values=np.nan)[
                        :, at[:, None] + np.arange(self.farthest)
                    ]
                    for k, at in zip(owners, ends, strict=True)
                ]
            )
            for source in (self._series, self._known)
        )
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
