"""`fit` for one numeric column given x: a regression, or a hurdle model of several."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from ..._backends import CPU
from ..._core import Floats, Indices, is_whole
from ..._distributions.hurdle import Hurdle
from ..._distributions.regression import QuantileRegression
from ..._optimize import Result, Status
from ..arguments import FitArguments
from ..rows import FEW_ROWS, Mask, Repeats, TrainingRows, assign_folds, rows_that_count
from ..transforms.point_masses import Tally, tally_values
from ..transforms.target import candidate_transforms
from .classes import fit_classifier
from .quantiles import RegressionFit, fit_regression

MOST_ATOMS = 8  # that are classes; the others are intervals of a regression's target
COMMON_ATOM = 0.05  # the share from which one between other values is a class
DOMINANT_COUNT = 0.4  # likewise for a whole number, whose neighbours otherwise tell of it
MOST_BRANCHES = 4


def fit_conditional(arguments: FitArguments) -> tuple[QuantileRegression | Hurdle, Result]:
    rows, repeats, groups = rows_that_count(arguments)
    fit = _HurdleFit(replace(rows, y=rows.y[0]), repeats, groups, arguments)
    distribution, result = fit.run()
    losses = fit.results[0].history
    if (
        arguments.options.learning_rate
        and len(losses) > 20
        and not np.median(losses[-10:]) < 3 * losses[0] + 0.1
    ):
        result["warning"] = "the fit is poor: the loss rose in training. Lower the learning rate"
    return distribution, result


def class_atoms(tally: Tally) -> Floats:
    """The point masses whose chances a classifier learns, the rest being fitted on its own rows."""
    shares, count = tally.weights / tally.weights.sum(), len(tally.values)
    if count <= 2:
        return tally.values[: 2 * (count == 2 and tally.is_atom.all())]
    is_end = np.isin(range(count), [0, count - 1])
    if tally.whole or tally.is_atom.all():
        is_sentinel = tally.is_atom & is_end & ~tally.is_atom.all()
        is_sentinel[[0, -1]] &= np.diff(tally.values)[[0, -1]] > 1
        chosen = is_sentinel | (shares > DOMINANT_COUNT) & (is_end | (shares > 0.7))
        chosen &= tally.rounded or not tally.whole
    else:
        chosen = tally.is_atom & (is_end | (shares > COMMON_ATOM))
    return np.sort(tally.values[chosen][np.argsort(-shares[chosen])[:MOST_ATOMS]])


class _HurdleFit:
    def __init__(
        self, rows: TrainingRows, repeats: Repeats, groups: Indices, arguments: FitArguments
    ) -> None:
        self._rows, self._repeats, self._groups = rows, repeats, groups
        self._options = arguments.options
        self._bounds, self._rounded = arguments.bounds[0], arguments.rounded[0]
        self._earlier, self.results = arguments.warm_start, list[Result]()

    def run(self) -> tuple[QuantileRegression | Hurdle, Result]:
        y, earlier = self._rows.y, self._earlier
        tally = tally_values(y, *self._repeats, self._rounded)
        atoms = class_atoms(tally)
        pieces = self._pieces(atoms, tally)
        if not all(np.ptp(y[chosen]) == 0 or np.ptp(self._groups[chosen]) for chosen, _ in pieces):
            atoms, pieces = atoms[:0], self._pieces(atoms[:0], tally)
        if len(atoms):  # a piece of one value is one more point mass
            atoms = np.union1d(
                atoms, [y[chosen][0] for chosen, _ in pieces if not np.ptp(y[chosen])]
            )
            pieces = [(chosen, bounds) for chosen, bounds in pieces if np.ptp(y[chosen])]
        starts = earlier.branches if isinstance(earlier, Hurdle) else [earlier]
        classes, branches = np.searchsorted(atoms, y), list[QuantileRegression]()
        for piece, bounds in pieces:
            for chosen, branch in self._branches(piece, bounds, starts if len(pieces) == 1 else []):
                classes[chosen] = len(atoms) + len(branches)
                branches.append(branch)
        if len(branches) == 1 and not len(atoms):
            return branches[0], self.results[0]
        shares = np.bincount(classes, self._rows.weights) / self._rows.weights.sum()
        start = earlier.classifier if isinstance(earlier, Hurdle) else None
        start = start if start and len(start.factors) == len(shares) else None
        rows = replace(self._rows, y=classes.astype(np.float64))
        classifier, result = fit_classifier(rows, self._options, earlier=start)
        self._note(result)
        stopped = (result for result in self.results if result.status != Status.FINISHED)
        result = next(stopped, self.results[0])
        return Hurdle(atoms, tuple(branches), shares, classifier), result

    def _pieces(self, atoms: Floats, tally: Tally) -> list[tuple[Mask, tuple[float, float]]]:
        """The other rows and their bounds. Whole numbers are cut at each atom, which they skip."""
        y, (lower, upper), step = self._rows.y, self._bounds, 1.0 * tally.whole
        cuts = atoms if tally.whole else np.intersect1d(atoms, tally.values[[0, -1]])
        pieces = []
        for low, high in pairwise([-math.inf, *cuts.tolist(), math.inf]):
            chosen = (y > low) & (y < high) & ~np.isin(y, atoms)
            least, most = max(lower, low + step), min(upper, high - step)
            if chosen.any():  # a sentinel of -999 does not make the others negative
                pieces.append(
                    (
                        chosen,
                        (
                            max(least, 0.0) if low > -math.inf and y[chosen].min() >= 0 else least,
                            most,
                        ),
                    )
                )
        return pieces

    def _branches(
        self, chosen: Mask, bounds: tuple[float, float], starts: Sequence[Any]
    ) -> list[tuple[Mask, QuantileRegression]]:
        """One regression for those rows, or one for each side of a gap that it leaves."""
        starts = [start for start in starts if isinstance(start, QuantileRegression)]
        if len(starts) > 1:
            x, y = self._rows.x, self._rows.y[:, None]
            likeliest = np.argmax([start.given(CPU, x).logpdf(y)[:, 0] for start in starts], axis=0)
            sides = [chosen & (likeliest == k) for k in range(len(starts))]
            if all(map(self._suffices, sides)):
                pairs = zip(sides, starts, strict=True)
                return [
                    (side, self._regress(side, bounds, start).regression) for side, start in pairs
                ]
        if starts:
            return [(chosen, self._regress(chosen, bounds, starts[0]).regression)]
        done: list[tuple[Mask, QuantileRegression]] = []
        waiting = [chosen]
        while waiting:
            chosen = waiting.pop()
            regression, _, above = self._regress(chosen, bounds, None)
            sides = [chosen.copy(), chosen.copy()]
            if above is not None:
                sides[0][chosen], sides[1][chosen] = above, ~above
            has_room = len(done) + len(waiting) + 2 <= MOST_BRANCHES and self._options.steps != 0
            if above is not None and has_room and all(map(self._suffices, sides)):
                waiting += sides
            else:
                done.append((chosen, regression))
        return done

    def _suffices(self, chosen: Mask) -> bool:
        return len(np.unique(self._groups[chosen])) >= FEW_ROWS and bool(
            np.ptp(self._rows.y[chosen])
        )

    def _regress(
        self, chosen: Mask, bounds: tuple[float, float], start: QuantileRegression | None
    ) -> RegressionFit:
        rows = self._rows
        if not chosen.all():
            groups = np.unique(self._groups[chosen], return_inverse=True)[1]
            rows = replace(rows.take(chosen), folds=assign_folds(groups, self._options.rng))
        tally = tally_values(rows.y, *self._repeats.take(chosen), self._rounded)
        if tally.whole and not is_whole(self._rows.y):
            tally = tally._replace(whole=False, rounded=False)
        fitted = fit_regression(rows, candidate_transforms(tally, bounds), self._options, start)
        self._note(fitted.result)
        return fitted

    def _note(self, result: Result) -> None:
        self.results.append(result)
        self._options = self._options.after(result)
