"""`fit` for a table."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core import Indices, is_whole
from ..._data import ColumnType
from ..._distributions.table.chain import Chain
from ..._distributions.table.marginal import SCALES, Marginal, parent_inputs, parent_sizes
from ..._distributions.table.step import ChainStep
from ..._distributions.transforms.column import NormalScores
from ..._optimize import Monitor, Result, Status, ending, interruptible, make_result
from ..arguments import FitArguments
from ..clusters import find_clusters
from ..regression.classes import fit_classifier
from ..regression.ensemble import PATIENCE
from ..regression.preprocessing import preprocess
from ..regression.quantiles import fit_regression, fit_simplest_regression
from ..rows import TrainingRows, rows_that_count
from ..transforms.point_masses import tally_values
from ..transforms.target import candidate_transforms
from .marginals import fit_calendar_effects, fit_marginal, missing_or_not
from .parents import MOST_PARENTS, DependenceScreen
from .relations import find_lookup, find_relations

TABLE_PATIENCE = 100  # steps; with few irrelevant inputs, the L1 gates need no time to close
SCORES_CREDIT = 0.1  # in log-likelihood, to normal scores, which keep a column's marginal best
MOST_CLASSES = 2048  # rarer states share the last
LEAST_ROWS = 6  # with fewer, a column is not regressed on the others


def fit_table(arguments: FitArguments) -> tuple[Chain, Result]:
    layout, rng = arguments.layout, arguments.options.rng
    x, y, weights, groups = rows_that_count(arguments)
    forms = [layout.form(j) for j in range(len(y))]
    bounds, choices = list(arguments.bounds), list(arguments.rounded)
    if not len(x) and (clusters := find_clusters(y, forms, rng)) is not None:
        y, forms = np.vstack([y, clusters]), [*forms, ColumnType("label")]
        bounds, choices = [*bounds, (0, math.inf)], [*choices, True]
    marginals = [
        fit_marginal(
            y[j],
            weights,
            bounds[j],
            choices[j],
            rng,
            labels=bool(form.levels) or form.kind == "label",
        )
        for j, form in enumerate(forms)
    ]
    rounded = [is_whole(np.nan_to_num(y[j])) if c is None else c for j, c in enumerate(choices)]
    relations = find_relations(y, marginals, forms, bounds, rounded, rng)
    for total in relations.sums:
        marginals[total.column] = missing_or_not(y[total.column], weights)
    rows = TrainingRows.of(arguments, x, y, weights, groups)
    builder = _ChainBuilder(rows, marginals, forms, choices, arguments)
    result = builder.fit()
    return Chain(relations, tuple(builder.steps), layout.dimensions, len(x)), result


class _ChainBuilder:
    """It begins with independent columns, and has a whole model wherever the fit stops."""

    def __init__(
        self,
        rows: TrainingRows,
        marginals: list[Marginal],
        forms: list[ColumnType],
        rounded: list[bool | None],
        arguments: FitArguments,
    ) -> None:
        self._rows, self._marginals, self._forms, self._rounded = rows, marginals, forms, rounded
        self._progress, self._results = arguments.options.progress, list[Result]()
        self._options = replace(arguments.options, progress=False)
        # Without x, at most some 25 passes over the rows.
        self._patience = PATIENCE if rows.sizes else min(TABLE_PATIENCE, len(rows.folds) // 6)
        self._features = lru_cache(3 * MOST_PARENTS)(
            lambda j, scale: marginals[j].features(rows.y[j], scale)
        )
        has_labels = [
            f.kind == "label" and len(m.shares) > 3 for f, m in zip(forms, marginals, strict=True)
        ]
        self._screen = DependenceScreen(rows.y, has_labels, self._options.rng)

        def place(j: int) -> tuple[int, int]:
            """A cluster, the discrete columns from the finest, numbers, and then sums."""
            if marginals[j].numeric >= 0:
                return 1 + (marginals[j].numbers is None), 0
            return -(j >= arguments.layout.dimensions), -len(marginals[j].shares)

        self.steps = [self._independent(j) for j in sorted(range(len(marginals)), key=place)]

    def fit(self) -> Result:
        result = make_result(**ending(Status.FINISHED))
        with interruptible(result), Monitor(len(self.steps), None, self._progress, "column") as bar:
            for place in range(len(self.steps)):
                self.steps[place] = self._fit_step(self.steps[place], self.steps[:place])
                bar.report(self._results[-1].fun if self._results else math.nan, dict)
                if self._results and self._results[-1].status == Status.INTERRUPTED:
                    raise KeyboardInterrupt
        result["history"] = np.concatenate([[], *(part.history for part in self._results)])
        return result

    def _independent(self, column: int) -> ChainStep:
        marginal, form, y = self._marginals[column], self._forms[column], self._rows.y[column]
        if form.kind != "time" or marginal.numbers is None:
            return ChainStep(column, marginal)
        rows = marginal.states(y) == marginal.numeric
        parts = y[rows], self._rows.weights[rows], form.tick, marginal.numbers, self._options.rng
        return ChainStep(column, marginal, calendar_effects=fit_calendar_effects(*parts))

    def _fit_step(self, step: ChainStep, earlier: list[ChainStep]) -> ChainStep:
        marginal, has_x = step.marginal, bool(self._rows.sizes)
        states = marginal.states(self._rows.y[step.column])
        sources = [other.column for other in earlier if other.marginal.sizes]
        step = replace(step, parents=self._screen.parents(step.column, sources, always=has_x))
        if marginal.numeric < 0 and marginal.sizes and (decided := self._as_lookup(step, states)):
            return decided
        if not (step.parents or has_x):
            return step
        everywhere, is_numeric = np.ones(len(states), bool), states == marginal.numeric
        if len(marginal.shares) > 1 and self._are_enough(everywhere):
            classes = np.minimum(states, MOST_CLASSES - 1).astype(np.float64)
            rows = replace(self._given(step, SCALES[0], everywhere), y=classes)
            classifier, result = fit_classifier(rows, self._options, self._patience)
            step = replace(step, classifier=classifier)
            self._note(result)
        if marginal.numbers is not None and self._are_enough(is_numeric):
            step = self._fit_numbers(step, marginal.numbers, is_numeric)
        return step if step.classifier or step.regression else replace(step, parents=())

    def _fit_numbers(self, step: ChainStep, scores: NormalScores, chosen: Any) -> ChainStep:
        """Without x, it may be linear in the normal scores, in the numbers or in their logs."""
        scale, rows = "plain", self._given(step, "plain", chosen)
        tally = tally_values(rows.y, rows.weights, self._rounded[step.column])
        transforms = candidate_transforms(tally, (scores.column.lower, scores.column.upper))
        if self._rows.sizes:
            regression, result, _ = fit_regression(rows, transforms, self._options)
        else:
            by_scale = {scale: self._given(step, scale, chosen) for scale in SCALES}
            prepared = {
                scale: preprocess(
                    rows, [scores] if scale == "scores" else transforms, None, self._options.rng
                )
                for scale, rows in by_scale.items()
            }
            scale = min(SCALES, key=lambda s: prepared[s].cost + SCORES_CREDIT * (s != "scores"))
            regression, result = fit_simplest_regression(
                by_scale[scale],
                prepared[scale],
                self._options,
                is_linear=True,
                patience=self._patience,
            )
        self._note(result)
        return replace(step, parent_scale=scale, regression=regression)

    def _as_lookup(self, step: ChainStep, states: Indices) -> ChainStep | None:
        """The step with one parent whose state decides this one's, if there is such."""
        marginals, shares = self._marginals, step.marginal.shares
        for parent in (j for j in step.parents if len(marginals[j].shares) >= len(shares)):
            table = find_lookup(states, shares, marginals[parent].states(self._rows.y[parent]))
            if table is not None:
                return replace(step, parents=(parent,), lookup=table)
        return None

    def _are_enough(self, chosen: NDArray[np.bool_]) -> bool:
        rows = self._rows
        return bool(
            chosen.sum() >= (2 if rows.sizes else LEAST_ROWS) and np.ptp(rows.folds[chosen])
        )

    def _given(self, step: ChainStep, scale: str, chosen: NDArray[np.bool_]) -> TrainingRows:
        """The chosen rows, as the step's regression or classifier sees them."""
        rows, parents = (
            replace(self._rows, y=self._rows.y[step.column]).take(chosen),
            [self._marginals[j] for j in step.parents],
        )
        features = [row[chosen] for row in parent_inputs(step.parents, scale, self._features)]
        return replace(
            rows, x=np.vstack([rows.x, *features]), sizes=rows.sizes + parent_sizes(parents)
        )

    def _note(self, result: Result) -> None:
        if self._options.steps != 0:
            self._results.append(result)
        self._options = self._options.after(result)
