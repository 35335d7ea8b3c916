"""`fit` for a table: each column's margin, the exact relations, and then the chain."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._backends import CLASSES
from ..._core import Floats, is_whole
from ..._data import Form, describe_x
from ..._optimize import Callback, Monitor, Status, ending, interruptible, make_result
from ..._transforms import candidate_axes, survey_values
from ..arguments import FitArguments, check_rows
from ..conditional.classes import fit_classifier
from ..conditional.fitting import fit_link, fit_simplest_link
from ..conditional.folds import assign_folds
from ..conditional.recipe import arrange_rows, check_groups, effort_of
from ..conditional.rows import Rows
from ..conditional.start import lay_groundwork
from .clusters import find_clusters
from .margin import VIEWS, Margin, fit_margin, gaps_of, inputs_from, sizes_of
from .model import TableModel
from .parents import MOST_PARENTS, Screen, normal_scores
from .relations import find_lookup, find_relations
from .rhythm import fit_rhythm
from .step import Step

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

PATIENCE = 100  # steps; most links have few inputs and no idle ones, so no gates to wait for
OWN_LAW = 0.1  # in log-likelihood: the credit to normal scores, which keep a column's law best
LEAST_ROWS = 6  # with fewer, a column is not tried on the others


def fit_table(arguments: FitArguments, x: Any) -> tuple[TableModel, OptimizeResult]:
    layout, rng = arguments.layout, arguments.rng
    schema = None if x is None else describe_x(x)
    given = np.empty((0, arguments.y.shape[1])) if schema is None else schema.read(x)
    if schema is not None:
        check_rows(arguments, given.shape[1])
    given, y, weights, groups = arrange_rows(given, arguments)
    if schema is not None:
        check_groups(groups, arguments)
    forms = [layout.form(j) for j in range(len(y))]
    bounds, choices = list(arguments.bounds), list(arguments.rounded)
    if schema is None and (clusters := find_clusters(y, forms, rng)) is not None:
        y, forms = np.vstack([y, clusters]), [*forms, Form("label")]
        bounds, choices = [*bounds, (0, math.inf)], [*choices, True]
    margins = [
        fit_margin(
            y[j],
            weights,
            bounds[j],
            choices[j],
            rng,
            labels=bool(form.levels) or form.kind == "label",
        )
        for j, form in enumerate(forms)
    ]
    rounded = [
        is_whole(np.nan_to_num(row)) if own is None else own
        for row, own in zip(y, choices, strict=True)
    ]
    relations = find_relations(y, margins, forms, bounds, rounded, rng)
    for own in relations.sums:
        margins[own.column] = gaps_of(y[own.column], weights)

    rows = Rows(
        x=given,
        sizes=schema.sizes if schema else (),
        y=y,
        weights=weights / weights.mean(),
        folds=assign_folds(groups, rng),
    )
    chain = _Chain(rows, margins, forms, choices, arguments)
    result = chain.fit()
    some = normal_scores(y[: layout.dimensions, :: 1 + y.shape[1] // 20_000])
    return TableModel(layout, schema, relations, chain.steps, _root(some), result.history), result


def _root(scores: Floats) -> Floats:
    """R, with R.T @ R their covariance."""
    return np.linalg.cholesky(scores @ scores.T / scores.shape[1] + 1e-9 * np.eye(len(scores))).T


class _Chain:
    """It begins as independent columns, and is a whole model wherever the fit stops."""

    def __init__(
        self,
        rows: Rows,
        margins: list[Margin],
        forms: list[Form],
        rounded: list[bool | None],
        arguments: FitArguments,
    ) -> None:
        self._rows, self._margins, self._forms, self._rounded = rows, margins, forms, rounded
        self._progress, self._results = arguments.progress, list[Any]()
        self._features = lru_cache(3 * MOST_PARENTS)(
            lambda j, view: margins[j].features(rows.y[j], view)
        )
        self._effort = replace(effort_of(arguments), progress=False)
        if not rows.sizes:
            callback = arguments.callback and _as_without_x(arguments.callback)
            patience = min(PATIENCE, len(rows.folds) // 6)  # some 25 passes over the rows
            self._effort = replace(self._effort, patience=patience, callback=callback)
        has_labels = [
            form.kind == "label" and len(margin.shares) > 3
            for form, margin in zip(forms, margins, strict=True)
        ]
        self._screen = Screen(rows.y, has_labels, arguments.rng)

        def place(j: int) -> tuple[int, int]:
            """A cluster, the columns of states alone from the finest, numbers, and then sums."""
            if margins[j].other >= 0:
                return 1 + (margins[j].rest is None), 0
            return -(j >= arguments.layout.dimensions), -len(margins[j].shares)

        self.steps = [self._alone(j) for j in sorted(range(len(margins)), key=place)]

    def fit(self) -> OptimizeResult:
        result = make_result(**ending(Status.FINISHED))
        with interruptible(result), Monitor(len(self.steps), None, self._progress, "column") as bar:
            for place in range(len(self.steps)):
                self.steps[place] = self._fit_step(self.steps[place], self.steps[:place])
                bar.report(self._results[-1].fun if self._results else math.nan, dict)
                if self._results and self._results[-1].status == Status.INTERRUPTED:
                    raise KeyboardInterrupt
        result["history"] = np.concatenate([[], *(own.history for own in self._results)])
        return result

    def _alone(self, column: int) -> Step:
        margin, form, y = self._margins[column], self._forms[column], self._rows.y[column]
        if form.kind != "time" or margin.rest is None:
            return Step(column, margin)
        own = margin.states(y) == margin.other
        parts = y[own], self._rows.weights[own], form.tick, margin.rest, self._effort.rng
        return Step(column, margin, rhythm=fit_rhythm(*parts))

    def _fit_step(self, step: Step, earlier: list[Step]) -> Step:
        margin, has_x = step.margin, bool(self._rows.sizes)
        states = margin.states(self._rows.y[step.column])
        sources = [own.column for own in earlier if own.margin.sizes]
        step = replace(step, parents=self._screen.parents(step.column, sources, always=has_x))
        if margin.other < 0 and margin.sizes and (found := self._find_lookup(step, states)):
            return found
        if not (step.parents or has_x):
            return step
        everywhere = np.ones(len(states), bool)
        if len(margin.shares) > 1 and (rows := self._given(step, VIEWS[0], everywhere)):
            classes = np.minimum(states, CLASSES - 1).astype(np.float64)
            classifier, result = fit_classifier(replace(rows, y=classes), self._effort)
            step = replace(step, classifier=classifier)
            self._note(result)
        if margin.rest is not None and self._given(step, VIEWS[0], states == margin.other):
            step = self._fit_number(step, states == margin.other)
        return step if step.classifier or step.link else replace(step, parents=())

    def _fit_number(self, step: Step, chosen: Any) -> Step:
        """Without x, its line may be straight in the normal scores, the numbers or their logs."""
        rest, rng = step.margin.rest, self._effort.rng
        views = {view: self._given(step, view, chosen) for view in VIEWS}
        rows = views["plain"]
        assert rest is not None
        assert rows is not None
        found = survey_values(rows.y, rows.weights, self._rounded[step.column])
        bounds = rest.column.lower, rest.column.upper
        if self._rows.sizes:
            view, (link, result) = "plain", fit_link(rows, found, bounds, self._effort, None)
        else:
            axes = {"scores": [rest]} | dict.fromkeys(VIEWS[1:], candidate_axes(found, bounds))
            grounds = {v: lay_groundwork(views[v], axes[v], None, rng) for v in VIEWS}
            view = min(VIEWS, key=lambda own: grounds[own].cost + OWN_LAW * (own != "scores"))
            link, result = fit_simplest_link(
                views[view], grounds[view], self._effort, with_line=True
            )
        self._note(result)
        return replace(step, view=view, link=link)

    def _find_lookup(self, step: Step, states: Any) -> Step | None:
        margins, y = self._margins, self._rows.y
        finer = [j for j in step.parents if len(margins[j].shares) >= len(step.margin.shares)]
        found = find_lookup(states, step.margin.shares, [margins[j].states(y[j]) for j in finer])
        return found and replace(step, parents=(finer[found[0]],), lookup=found[1])

    def _given(self, step: Step, view: str, chosen: Any) -> Any:
        """The chosen rows as the step's link or classifier sees them, if they are enough."""
        rows, margins = self._rows, [self._margins[j] for j in step.parents]
        if chosen.sum() < (2 if rows.sizes else LEAST_ROWS) or not np.ptp(rows.folds[chosen]):
            return None
        features = [row[chosen] for row in inputs_from(step.parents, view, self._features)]
        return Rows(
            x=np.vstack([rows.x[:, chosen], *features]),
            sizes=rows.sizes + sizes_of(margins),
            y=rows.y[step.column, chosen],
            weights=rows.weights[chosen] / rows.weights[chosen].mean(),
            folds=rows.folds[chosen],
        )

    def _note(self, result: OptimizeResult) -> None:
        if self._effort.steps != 0:
            self._results.append(result)
        if result.status in (Status.STOPPED, Status.INTERRUPTED):  # the rest get their lines
            self._effort = replace(self._effort, steps=0)


def _as_without_x(callback: Callback) -> Callback:
    """Callbacks of a fit without x may read these two, which a trunk has no use for."""
    return lambda so_far: callback(make_result(**so_far, k=CLASSES + 1, temperature=0.0))
