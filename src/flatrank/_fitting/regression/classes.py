"""Fitting a classifier: a softmax on the same networks."""

from __future__ import annotations

import numpy as np

from ..._backends import CLASSES, LOGITS, Outcome
from ..._core import Floats
from ..._distributions.regression import LEAST_CHANCE, Classifier, class_chances, normalised
from ..._optimize import Result
from ..arguments import TrainingOptions
from ..rows import TrainingRows
from .ensemble import PATIENCE, CrossValidation, Ensemble, Score, default_steps
from .preprocessing import UNTRANSFORMED, preprocess


def fit_classifier(
    rows: TrainingRows, options: TrainingOptions, patience: int = PATIENCE
) -> tuple[Classifier | None, Result]:
    """y holds 0, 1, ... There is none unless it beats the classes' shares on held-out rows."""
    codes = rows.y.astype(np.intp)
    shares = np.bincount(codes, rows.weights) / rows.weights.sum()
    prepared = preprocess(rows, [UNTRANSFORMED], None, options.rng)
    folds = CrossValidation(rows, prepared, options, patience)
    held, thetas = folds.held_out, folds.first_thetas(LOGITS)
    weights, came = rows.weights[held], (codes[held], np.arange(len(held)))

    def losses(knots: Floats) -> Floats:
        return -weights * np.log(class_chances(knots, len(shares))[came])

    def score(knots: Floats) -> Score:
        """It has a floor, since so many rows cannot show that a class is rarer than that."""
        return Score(*[max(float(losses(knots).mean()), 0.2 / len(held))] * 2)

    for parts in map(folds.network.unpack, thetas):
        parts.head[:] = 0
        parts.head_bias[2:] = np.log(np.append(shares, [LEAST_CHANCE**2] * (CLASSES - len(shares))))
    targets = np.column_stack([codes, codes, rows.weights])
    ensemble = Ensemble(folds, targets, Outcome.CLASSES, thetas, score)
    result = ensemble.train(default_steps(len(codes)))
    if not rows.shows_gain(losses(ensemble.first_knots) - losses(ensemble.best_knots), held):
        return None, result
    chances, factors = class_chances(ensemble.best_knots, len(shares)), np.ones(len(shares))
    seen = np.bincount(came[0], weights, len(shares)) + 1
    for _ in range(10):  # iterative proportional fitting
        factors *= seen / (normalised(chances * factors[:, None]) @ weights + 1)
    return Classifier(prepared.encoding, ensemble.best_thetas, factors), result
