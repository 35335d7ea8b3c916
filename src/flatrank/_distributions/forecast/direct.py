"""Direct multi-step forecasts: each step is forecast from the history, never from a draw."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ..._backends import Backend
from ..._core import MAX_LAGS, Floats, require, special, stored
from ..._data import Schema
from ..base import CHUNK_VALUES, refuse_overflow
from ..summary import atom_phrases, listed, support_phrases
from ..transforms.column import restrict
from .autoregression import Autoregression
from .features import FeatureExtractor
from .predictive import Predictive

Support: TypeAlias = tuple[float, float, bool]  # a variable's bounds, and whether it is whole


@stored("direct", "inputs lags free slopes offsets supports features autoregression predictives")
@dataclass(frozen=True, eq=False)
class DirectForecasts:
    """The steps and variables are joined by a Gaussian copula, that of the autoregression's errors.

    Only the variables in `free` are forecast. The others are offsets + slopes @ those.
    """

    inputs: Schema | None
    lags: int
    free: tuple[int, ...]
    slopes: Floats
    offsets: Floats
    supports: tuple[Support, ...]
    extractor: FeatureExtractor
    autoregression: Autoregression
    predictives: tuple[Predictive, ...]  # for each free variable

    @cached_property
    def logs(self) -> tuple[bool, ...]:
        """Whether each variable is modelled in logs."""
        variables = dict(zip(self.free, self.extractor.variables, strict=True))
        return tuple(j in variables and variables[j].logged for j in range(len(self.offsets)))

    @cached_property
    def floors(self) -> tuple[float, ...]:
        return tuple(lower for lower, *_ in self.supports)

    def usable(self, past: Floats) -> tuple[int, str]:
        """How many of a history's values count toward the lags, and a phrase for which ones."""
        return int((~np.isnan(past[list(self.free)])).sum(axis=1).min()), ""

    def findings(self) -> list[list[str]]:
        phrases = [["affine in others"] for _ in self.supports]
        seasons = self.extractor.seasons
        for j, variable, predictive in zip(
            self.free, self.extractor.variables, self.predictives, strict=True
        ):
            phrases[j] = support_phrases(*self.supports[j]) + ["in logs"] * variable.logged
            if variable.point_mass is not None:
                phrases[j] += atom_phrases([variable.point_mass], np.array([predictive.share]))
            phrases[j] += [f"seasons of {listed(seasons)} steps"] * bool(seasons)
            has_networks = predictive.regression and len(predictive.regression.thetas)
            phrases[j].append("corrected by networks" if has_networks else "no networks")
        return phrases

    @refuse_overflow
    def paths(
        self,
        backend: Backend,
        pasts: Sequence[Floats],
        known: Floats,
        size: int,
        rng: np.random.Generator,
    ) -> Floats:
        """(d, origins, horizon, size), for pasts (d, n) and known (inputs, origins, horizon)."""
        out, free = np.empty((len(self.offsets), *known.shape[1:], size)), list(self.free)
        # A history that ends in missing values is forecast from its last one, so much further.
        delays = np.array([np.isnan(past[free, ::-1]).all(axis=0).argmin() for past in pasts])
        for delay in np.unique(delays):
            chosen, steps = np.flatnonzero(delays == delay), delay + known.shape[2]
            spreads, longest = self.autoregression.spreads(steps), self.autoregression.lags[-1]
            each = len(free) * max((steps + longest) * size, 8 * self.extractor.length)
            chunks = min(len(chosen), 1 + len(chosen) * each // (4 * CHUNK_VALUES))
            for part in np.array_split(chosen, chunks):
                histories = [pasts[k][free, : pasts[k].shape[1] - delay] for k in part]
                given = np.pad(known[:, part], ((0, 0), (0, 0), (delay, 0)), "edge")
                draws = self._draw(backend, histories, given, spreads, size, rng)
                out[np.c_[free], part] = draws[:, :, delay:]
        for j in sorted(set(range(len(out))) - set(free)):
            implied = self.offsets[j] + np.tensordot(self.slopes[j], out[free], 1)
            out[j] = restrict(implied, *self.supports[j])
        return out

    def _draw(
        self,
        backend: Backend,
        pasts: list[Floats],
        known: Floats,
        spreads: Floats,
        size: int,
        rng: np.random.Generator,
    ) -> Floats:
        (d, horizon), count, extractor = spreads.shape, len(pasts), self.extractor
        series = [extractor.prepare(past[:, -4 * extractor.length :])[0] for past in pasts]
        windows = extractor.windows(series, [np.array([rows.shape[1]]) for rows in series])
        origins, steps = np.divmod(np.arange(count * horizon), horizon)
        features = extractor.extract(windows, known, self.autoregression, origins, steps + 1)
        errors = self.autoregression.errors(rng.standard_normal((d, horizon, count * size)))
        draws = special.ndtr(errors / spreads[..., None]).reshape(d, horizon, count, size)
        draws, together = draws.swapaxes(1, 2).reshape(d, -1, size), max(1, CHUNK_VALUES // size)
        for v, (predictive, variable) in enumerate(
            zip(self.predictives, extractor.variables, strict=True)
        ):
            for rows in (
                slice(start, start + together) for start in range(0, len(steps), together)
            ):
                growth = spreads[v, steps[rows]] / spreads[v, 0]
                draws[v, rows] = predictive.quantiles(
                    backend, variable, features[v].take(rows), growth, draws[v, rows]
                )
        return draws.reshape(d, count, horizon, size)

    def _check_record(self) -> None:
        d, f, extractor = len(self.supports), len(self.free), self.extractor
        sizes = self.inputs.sizes if self.inputs else ()
        require(0 < len(set(self.free) & set(range(d))) == f == len(extractor.variables))
        require(self.slopes.shape == (d, f), self.offsets.shape == (d,), 0 < self.lags <= MAX_LAGS)
        require(self.autoregression.known.shape == (f, len(extractor.input_terms.scales)))
        require(extractor.input_terms.sizes == sizes)
        windows, known = np.zeros((2 * f, 1, extractor.length)), np.zeros((len(sizes), 1, 1))
        examples = extractor.extract(
            windows, known, self.autoregression, np.array([0]), np.array([1])
        )
        parts = zip(self.predictives, extractor.variables, examples, strict=True)
        require(all(each.suits(variable, example, sizes) for each, variable, example in parts))
