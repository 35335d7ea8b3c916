"""`fit` for a table."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from graphlib import TopologicalSorter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..._backends import CPU
from ..._core import Floats, Indices, is_whole
from ..._data import ColumnType
from ..._distributions.regression import Classifier, QuantileRegression
from ..._distributions.table.chain import Chain
from ..._distributions.table.formulas import Bins, DerivedStep, Formula
from ..._distributions.table.marginal import SCALES, Marginal, parent_inputs, parent_sizes, t_scores
from ..._distributions.table.step import ChainStep
from ..._distributions.transforms.column import NormalScores, TargetTransform
from ..._distributions.transforms.curve import Curve
from ..._optimize import Monitor, Result, Status, ending, interruptible, make_result
from ..arguments import FitArguments
from ..clusters import find_clusters
from ..regression.classes import fit_classifier
from ..regression.ensemble import PATIENCE
from ..regression.preprocessing import Preprocessed, preprocess
from ..regression.quantiles import best_scaling, fit_regression, fit_step_regression
from ..rows import FEW_ROWS, Mask, Repeats, TrainingRows, rows_that_count
from ..transforms.point_masses import tally_values
from ..transforms.target import candidate_transforms, place_outcomes
from .formulas import find_copy, find_formulas
from .marginals import fit_calendar_effects, fit_marginal, missing_or_not, with_the_datas_spread
from .parents import MOST_PARENTS, DependenceScreen
from .relations import find_lookup, find_relations

TABLE_PATIENCE = 100  # steps; with few irrelevant inputs, the L1 gates need no time to close
SCORES_CREDIT = 0.1  # in log-likelihood, to normal scores, which keep a column's marginal best
MOST_CLASSES = 2048  # rarer states share the last
SMALL_TABLE_ROWS = 50
TIGHT = 0.05  # of a column's spread: a regression with smaller errors keeps its slope
LEAST_ROWS = 6  # with fewer, a column is not regressed on the others
Step: TypeAlias = ChainStep | DerivedStep


def fit_table(arguments: FitArguments) -> tuple[Chain, Result]:
    layout, rng = arguments.layout, arguments.options.rng
    rows, repeats, _ = rows_that_count(arguments)
    x, y = rows.x, rows.y
    forms = [layout.form(j) for j in range(len(y))]
    bounds, choices = list(arguments.bounds), list(arguments.rounded)
    if not len(x) and (clusters := find_clusters(y, forms, rng)) is not None:
        y, forms = np.vstack([y, clusters]), [*forms, ColumnType("label")]
        bounds, choices = [*bounds, (0, math.inf)], [*choices, True]
    columns = zip(y, forms, bounds, choices, strict=True)
    marginals = [
        fit_marginal(row, repeats, ends, choice, rng, labels=form.is_label)
        for row, form, ends, choice in columns
    ]
    is_small = not len(x) and y.shape[1] < max(SMALL_TABLE_ROWS, len(y))
    if is_small:
        marginals = list(map(with_the_datas_spread, marginals, y))
    rounded = [is_whole(np.nan_to_num(y[j])) if c is None else c for j, c in enumerate(choices)]
    relations = find_relations(y, marginals, forms, bounds, rounded, rng)
    for total in relations.sums:
        grid = marginals[total.column].grid
        marginals[total.column] = replace(
            missing_or_not(y[total.column], repeats.counts), grid=grid
        )
    columns_of = _Columns(
        marginals, forms, bounds, choices, find_formulas(y, marginals, forms, repeats, rng)
    )
    builder = _ChainBuilder(replace(rows, y=y), repeats, columns_of, arguments)
    result = builder.fit()
    chain = Chain(relations, tuple(builder.steps), layout.dimensions, len(x))
    return _with_the_datas_spreads(chain, y, rng) if is_small else chain, result


def _with_the_datas_spreads(chain: Chain, data: Floats, rng: np.random.Generator) -> Chain:
    """With few rows, each regression's errors add to those before it. So each is rescaled."""
    y, steps = np.zeros((len(data), 2000)), []
    for step, given in chain.walk(CPU, np.empty((0, 1)), y):
        if isinstance(step, ChainStep) and (regression := step.regression):
            marginal, transform = step.marginal, regression.transform
            drawn = step.draw(given, rng.random((2, given.rows)), rng)
            own, seen = (
                place_outcomes(transform, row[marginal.states(row) == marginal.numeric]).middles
                for row in (drawn, data[step.column])
            )
            if regression.spread > TIGHT * seen.std() and own.std() > seen.std(ddof=1) > 0:
                curve, ratio = regression.correction, seen.std(ddof=1) / own.std()
                curve = Curve(curve.inputs, seen.mean() + ratio * (curve.values - own.mean()))
                step = replace(step, regression=replace(regression, correction=curve))
        y[step.column] = step.draw(given, rng.random((2, given.rows)), rng)
        steps.append(step)
    return replace(chain, steps=tuple(steps))


class _Columns(NamedTuple):
    marginals: list[Marginal]
    forms: list[ColumnType]
    bounds: list[tuple[float, float]]
    rounded: list[bool | None]
    formulas: dict[int, Formula | Bins]

    def order(self, screen: DependenceScreen, dimensions: int) -> list[int]:
        """A cluster, dates that have parts, discrete columns from the finest, numbers, then sums.

        A column that has a formula comes right after its terms.
        """
        free = [j for j in range(len(self.marginals)) if j not in self.formulas]
        dates = {
            each.source for each in self.formulas.values() if isinstance(each, Bins) and each.part
        }
        discrete = [j for j in free if self.marginals[j].numeric < 0]
        discrete.sort(key=lambda j: (j < dimensions, -len(self.marginals[j].shares)))
        numbers = screen.order([j for j in free if self.marginals[j].numbers and j not in dates])
        order = [*sorted(dates), *discrete, *numbers]
        order += sorted(set(free) - set(order))
        sorter = TopologicalSorter({column: each.terms for column, each in self.formulas.items()})
        for column in (j for j in sorter.static_order() if j in self.formulas):
            order.insert(1 + max(map(order.index, self.formulas[column].terms)), column)
        return order


class _ChainBuilder:
    """It begins with independent columns, and has a whole model wherever the fit stops."""

    def __init__(
        self, rows: TrainingRows, repeats: Repeats, columns: _Columns, arguments: FitArguments
    ) -> None:
        self._rows, self._repeats, self._columns = rows, repeats, columns
        self._marginals, self._forms = marginals, forms = columns.marginals, columns.forms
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
        order = columns.order(self._screen, arguments.layout.dimensions)
        self.steps: list[Step] = [self._independent(j, marginals[j]) for j in order]

    def fit(self) -> Result:
        result = make_result(**ending(Status.FINISHED))
        with interruptible(result), Monitor(len(self.steps), None, self._progress, "column") as bar:
            for place in range(len(self.steps)):
                self.steps[place] = self._fit_step(place)
                bar.report(self._results[-1].fun if self._results else math.nan, dict)
                if self._results and self._results[-1].status == Status.INTERRUPTED:
                    raise KeyboardInterrupt
        result["history"] = np.concatenate([[], *(part.history for part in self._results)])
        return result

    def _independent(self, column: int, marginal: Marginal) -> ChainStep:
        form, y = self._forms[column], self._rows.y[column]
        if form.kind != "time" or marginal.numbers is None:
            return ChainStep(column, marginal)
        rows = (marginal.states(y) == marginal.numeric) & self._repeats.are_first(y)
        parts = y[rows], self._rows.weights[rows], form.tick, marginal.numbers, self._options.rng
        return ChainStep(column, marginal, calendar_effects=fit_calendar_effects(*parts))

    def _fit_step(self, place: int) -> Step:
        step, y = self.steps[place], self._rows.y
        assert isinstance(step, ChainStep)
        column, form = step.column, self._forms[step.column]
        sources = [other.column for other in self.steps[:place] if other.marginal.sizes]
        parents = self._screen.parents(column, sources, always=bool(self._rows.sizes))
        formula = self._columns.formulas.get(column)
        if formula is None and step.marginal.numbers:
            alike = [
                j
                for j in parents
                if (self._forms[j].kind, self._forms[j].tick) == (form.kind, form.tick)
            ]
            formula = find_copy(y, column, step.marginal, alike)
        if formula is None:
            return self._fit_plain(replace(step, parents=parents), np.ones(y.shape[1], bool))
        holds, has_terms = formula.holds(y, column), np.isfinite(formula.of(y))
        share = float(np.average(holds[has_terms], weights=self._rows.weights[has_terms]))
        classifier = None
        if holds[has_terms].all():
            share = 1.0
        elif self._are_enough(has_terms):
            classifier = self._classify(replace(step, parents=parents), holds, has_terms)
        if not holds.all():
            support = self._columns.bounds[column], self._columns.rounded[column]
            others = fit_marginal(
                y[column, ~holds],
                self._repeats.take(~holds),
                *support,
                self._options.rng,
                labels=step.marginal.numeric < 0,
            )
            if (
                others.numeric < 0 <= step.marginal.numeric
                and np.isfinite(others.outcomes).any()
                and holds.mean() > 0.9
            ):
                others = step.marginal  # a few exceptions are not to be copied out
            others = replace(others, grid=step.marginal.grid)
            if others.shares is not step.marginal.shares:
                step = self._fit_plain(
                    replace(self._independent(column, others), parents=parents), ~holds
                )
        return DerivedStep(self._marginals[column], parents, formula, share, classifier, step)

    def _fit_plain(self, step: ChainStep, chosen: Mask) -> ChainStep:
        """To the chosen rows."""
        marginal, has_x = step.marginal, bool(self._rows.sizes)
        states = marginal.states(self._rows.y[step.column])
        if (
            marginal.numeric < 0
            and marginal.sizes
            and chosen.all()
            and (decided := self._as_lookup(step, states))
        ):
            return decided
        if not (step.parents or has_x):
            return step
        if len(marginal.shares) > 1 and self._are_enough(chosen):
            classifier = self._classify(step, np.minimum(states, MOST_CLASSES - 1), chosen)
            step = replace(step, classifier=classifier)
        if marginal.numbers and self._are_enough(
            is_numeric := chosen & (states == marginal.numeric)
        ):
            step = self._fit_numbers(step, marginal.numbers, is_numeric)
        return step if step.models else replace(step, parents=())

    def _classify(self, step: ChainStep, classes: NDArray[Any], chosen: Mask) -> Classifier | None:
        rows = replace(self._given(step, SCALES[0], chosen), y=classes[chosen].astype(np.float64))
        classifier, result = fit_classifier(rows, self._options, self._patience)
        self._note(result)
        return classifier

    def _fit_numbers(self, step: ChainStep, scores: NormalScores, chosen: Any) -> ChainStep:
        """Without x, it may be linear in the normal scores, in the numbers or in their logs."""
        regression: QuantileRegression | None
        scale, rows = "plain", self._given(step, "plain", chosen)
        tally = tally_values(
            rows.y, *self._repeats.take(chosen), self._columns.rounded[step.column]
        )
        transforms = candidate_transforms(tally, (scores.column.lower, scores.column.upper))
        if self._rows.sizes:
            regression, result, _ = fit_regression(rows, transforms, self._options)
        else:
            has_numbers = any(self._marginals[j].numbers for j in step.parents)
            targets: dict[str, Sequence[TargetTransform]]
            targets = {"scores": [scores], "plain": transforms, "logs": transforms}
            targets |= {"t": [_in_t_scores(scores)]} if has_numbers else {}
            by_scale = {scale: self._given(step, scale, chosen) for scale in targets}
            prepared = {
                scale: preprocess(rows, targets[scale], None, self._options.rng)
                for scale, rows in by_scale.items()
            }
            credits = {s: SCORES_CREDIT * self._risk(step, s) for s in SCALES[:3]}
            scale = min(credits, key=lambda s: prepared[s].cost + credits[s])
            if scale == "scores" and has_numbers:
                costs = {s: _scaled_cost(by_scale[s], prepared[s]) for s in ("scores", "t")}
                scale = min(costs, key=costs.__getitem__)
            scale = SCALES[0] if len(rows.y) < FEW_ROWS else scale
            regression, result = fit_step_regression(
                by_scale[scale],
                prepared[scale],
                self._options,
                self._patience,
                is_scaled=has_numbers,
            )
        self._note(result)
        return replace(step, parent_scale=scale, regression=regression)

    def _risk(self, step: ChainStep, scale: str) -> float:
        """Of a line on that scale, which goes wild where a parent's tail is far from its bulk."""
        reach = 8.0
        for row in (self._features(j, scale).number for j in step.parents):
            if row is not None and not np.isnan(row).all():
                least, low, high, most = np.nanquantile(row, [0, 0.25, 0.75, 1])
                reach = max(reach, (most - least) / (high - low or math.inf))
        return math.log2(reach / 4) * (scale != "scores")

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


def _in_t_scores(scores: NormalScores) -> NormalScores:
    z = np.union1d(scores.curve.inputs.clip(-7, 7).round(6), np.linspace(-7, 7, 57))
    return replace(scores, curve=Curve(t_scores(z), scores.curve.at(z)))


def _scaled_cost(rows: TrainingRows, prepared: Preprocessed) -> float:
    """A row's negative normal log-likelihood, if the spread follows the first input."""
    outcomes = place_outcomes(prepared.transform, rows.y)
    errors = (outcomes.middles - prepared.predicted).clip(-1e3, 1e3)
    gain = best_scaling(rows.x[0], errors, rows.weights)[0] / len(errors)
    slopes = np.average(outcomes.log_slopes.clip(-1e3, 1e3), weights=rows.weights)
    return float(np.log(rows.weights @ errors**2 + 1e-300) / 2 - gain - slopes)
