"""Fitting one variable's base forecast: its scale, its inputs' effects and its settings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._backends import Backend
from ..._core import Floats, Indices, special
from ..._distributions.forecast.corrections import MEAN_SIZE
from ..._distributions.forecast.histories import History
from ..._distributions.forecast.structural import (
    FilterRules,
    Outlook,
    StructuralModel,
    typical_change,
    typical_size,
)
from ..._distributions.forecast.variable import Variable
from .effects import EffectSearch
from .settings import (
    Waves,
    choose_waves,
    mutated,
    panel_weights,
    prior_draws,
    settings_of,
    without_drift,
)

RULES = FilterRules(
    discount=0.97,
    forgetting=0.995,
    tempering=0.5,
    outlier=20.0,
    shift=20.0,
    shift_run=5.9,
    least_weight=0.003,
    prior_count=4.0,
)
TAIL = 12.0
MEMORY, MEMORY_CYCLES = 2000, 8
LEARNED_EFFECTS = 6
LOG_PRIOR = 1.0  # the log of the prior odds that a positive series moves in proportion
LARGE_CHANGE = 0.25  # in logs, beside the drift: the most by which a level commonly moves
MOST_DRAWS, LEAST_DRAWS, WORK = 128, 32, 3e8  # WORK: values times settings times states squared
JUDGED_VALUES = 12_000  # in the series on which the settings are judged
SEARCH_VALUES = 250  # a lone series with more has its settings refined
SEARCH_ROUNDS, KEPT_ALONE, KEPT_IN_PANEL = 3, 12, 48
DRIFT_DOUBT = 2.0  # the log of the prior odds that a long series has no drift
DOUBT = 5.0  # in logs: the most by which a kept setting starts behind the best


class _Trial(NamedTuple):
    """A model on one scale, and what its filter makes of the series that judge it."""

    variable: Variable
    model: StructuralModel
    waves: Waves
    draws: Indices
    outlooks: list[Outlook]

    @property
    def likelihoods(self) -> Floats:
        """(series, settings), tempered."""
        return RULES.tempering * np.array([outlook.likelihoods for outlook in self.outlooks])


class BaseFit:
    """For one variable, whose amounts are the histories' only values."""

    def __init__(
        self,
        histories: Sequence[History],
        sizes: tuple[int, ...],
        seasons: tuple[float, ...],
        backend: Backend,
        rng: np.random.Generator,
    ) -> None:
        self._sizes, self._seasons, self._backend, self._rng = sizes, seasons, backend, rng
        self._memory = max(MEMORY, round(MEMORY_CYCLES * max(seasons, default=0)))
        self._histories = [histories[k] for k in rng.permutation(len(histories))]
        lengths = np.array([min(each.ends[-1], self._memory) for each in self._histories])
        self._judges = self._histories[: 1 + np.searchsorted(lengths.cumsum(), JUDGED_VALUES)]
        self._judged = int(lengths[: len(self._judges)].sum())

    def run(self, variable: Variable, may_log: bool) -> tuple[Variable, StructuralModel]:
        scales = (False, True)[: 1 + may_log]
        trial = max((self._start(replace(variable, logged=s)) for s in scales), key=self._evidence)
        if self._judged > SEARCH_VALUES:
            trial = self._pruned(self._refined(trial))
        return trial.variable, self._measured(trial)

    def _refined(self, trial: _Trial) -> _Trial:
        """Long series tell settings apart more finely than the prior's draws do."""
        for _ in range(SEARCH_ROUNDS * (self._judged > SEARCH_VALUES * len(self._judges))):
            best = trial.draws[self._ranked(trial)[: KEPT_ALONE * min(len(self._judges), 2)]]
            fresh = mutated(best, max(LEAST_DRAWS, len(trial.draws) // 2), self._rng)
            trial = self._judge(trial, np.vstack([best, without_drift(best[:4]), fresh]))
        return self._with_effects(trial, 1) if trial.model.effects else trial

    def _pruned(self, trial: _Trial) -> _Trial:
        """To the likeliest settings, whose prior is then what the training series say of them."""
        is_panel = len(self._judges) > 1
        best = self._ranked(trial)[: KEPT_IN_PANEL if is_panel else KEPT_ALONE]
        likelihoods = trial.likelihoods[:, best]
        dynamics, priors, wanders = settings_of(trial.draws[best], trial.waves)
        own = likelihoods[0] / RULES.tempering - DRIFT_DOUBT * (priors[:, 0] > 0)
        dynamics[:, 0] = panel_weights(likelihoods) if is_panel else (own - own.max()).clip(-DOUBT)
        model = replace(trial.model, dynamics=dynamics, priors=priors, wanders=wanders)
        return trial._replace(model=model)

    def _start(self, variable: Variable) -> _Trial:
        levels = [variable.levels(each.values[0])[-self._memory :] for each in self._judges]
        waves, unit = choose_waves(self._seasons, levels), typical_change(levels[0]) or 1e-200
        work = self._judged * (4 + len(waves.orders)) ** 2
        count = 2 ** int(np.log2(np.clip(WORK / work, LEAST_DRAWS, MOST_DRAWS)))
        draws = prior_draws(count, len(self._seasons))
        model = StructuralModel(
            *settings_of(draws, waves),
            self._seasons,
            waves.frequencies,
            waves.phases,
            RULES,
            self._memory,
            effects=(),
            learned=LEARNED_EFFECTS,
            unit=1.0 if variable.logged else unit if len(self._histories) == 1 else None,
            noise=1.0,
            relative_noise=0.0,
            least_noise=0.0,
            tail=TAIL,
            shares=(1.0, 1.0),
        )
        return self._with_effects(self._judge(_Trial(variable, model, waves, draws, []), draws), 2)

    def _judge(self, trial: _Trial, draws: Indices) -> _Trial:
        """Under those settings."""
        dynamics, priors, wanders = settings_of(draws, trial.waves, self._steady_odds(trial))
        model = replace(trial.model, dynamics=dynamics, priors=priors, wanders=wanders)
        signals = [
            model.signal(trial.variable.levels(each.values[0]), each, 0, each.ends[-1])
            for each in self._judges
        ]
        return trial._replace(
            model=model, draws=draws, outlooks=model.filter(self._backend, signals)
        )

    def _steady_odds(self, trial: _Trial) -> float:
        """In logs a change has a size of its own, and a large one is more often noise."""
        if not trial.variable.logged:
            return 1
        levels = trial.variable.levels(self._judges[0].values[0])[-self._memory :]
        lag = round(max(self._seasons, default=1))
        changes = levels[lag:] - levels[:-lag]
        changes = changes[~np.isnan(changes)]
        size = typical_size(changes - np.median(changes)) if len(changes) else 0
        return max(1, size / LARGE_CHANGE) ** 2

    def _with_effects(self, trial: _Trial, rounds: int) -> _Trial:
        """Feasible generalised least squares: the effects given the settings, and those again."""
        if not self._sizes and np.isnan(self._histories[0].days).any():
            return trial
        search = EffectSearch(
            self._histories, trial.variable, trial.model.unit, self._sizes, self._backend
        )
        for _ in range(rounds):
            likelihoods = trial.likelihoods
            usual = np.full(len(self._histories) - len(likelihoods), likelihoods.sum(0).argmax())
            model = search.run(trial.model, np.append(likelihoods.argmax(axis=1), usual))
            if not (model.effects or trial.model.effects):
                break
            trial = self._judge(trial._replace(model=model), trial.draws)
        return trial

    def _evidence(self, trial: _Trial) -> float:
        """The tempered marginal likelihood of the amounts themselves, times the scale's prior."""
        log_prior = trial.model.dynamics[:, 0]
        evidence = float(special.logsumexp(trial.likelihoods + log_prior, axis=1).sum())
        if not trial.variable.logged:
            return evidence
        pairs = zip(self._judges, trial.outlooks, strict=True)
        slopes = sum(np.nan_to_num(np.log(each.values[0])) @ seen.worths for each, seen in pairs)
        return float(evidence - RULES.tempering * slopes + LOG_PRIOR)

    def _ranked(self, trial: _Trial) -> Indices:
        """The distinct settings, the best first."""
        likelihoods = trial.likelihoods
        distinct = np.unique(likelihoods.round(9), axis=1, return_index=True)[1]
        likelihoods = likelihoods[:, distinct]
        scores = panel_weights(likelihoods) if len(likelihoods) > 1 else likelihoods[0]
        return distinct[np.lexsort([-likelihoods.sum(axis=0), -scores.round(1)])]

    def _measured(self, trial: _Trial) -> StructuralModel:
        """With the usual size of a step's error, for histories too short to show theirs."""
        noises, ratios = [], []
        for history, outlook in zip(self._judges, trial.outlooks, strict=True):
            levels = trial.variable.levels(history.values[0])
            if len(errors := outlook.errors[~np.isnan(outlook.errors)]):
                noises.append(typical_size(errors) / MEAN_SIZE)
                ratios.append(noises[-1] / (np.nanmean(np.abs(levels)) or 1))
        noise = float(np.median(noises)) / (trial.model.unit or np.inf)
        noise = trial.model.noise if trial.model.effects else noise
        return replace(
            trial.model,
            noise=max(noise, 1e-9),
            relative_noise=float(np.median(ratios)),
            least_noise=float(np.quantile(noises, 0.1)),
        )
