"""`fit` for one numeric column given x."""

from __future__ import annotations

import numpy as np

from ..._distributions.regression import QuantileRegression
from ..._optimize import Result
from ..arguments import FitArguments
from ..rows import TrainingRows, assign_folds, rows_that_count
from ..transforms.point_masses import tally_values
from ..transforms.target import candidate_transforms
from .quantiles import fit_regression


def fit_conditional(arguments: FitArguments) -> tuple[QuantileRegression, Result]:
    options, earlier = arguments.options, arguments.warm_start
    x, (y,), weights, groups = rows_that_count(arguments)
    folds = assign_folds(groups, options.rng)
    rows = TrainingRows(
        x=x, sizes=arguments.sizes, y=y, weights=weights / weights.mean(), folds=folds
    )
    transforms = candidate_transforms(
        tally_values(y, weights, arguments.rounded[0]), arguments.bounds[0]
    )
    start = earlier if isinstance(earlier, QuantileRegression) else None
    regression, result = fit_regression(rows, transforms, options, start)
    losses = result.history
    if (
        options.learning_rate
        and len(losses) > 20
        and not np.median(losses[-10:]) < 3 * losses[0] + 0.1
    ):
        result["warning"] = "the fit is poor: the loss rose in training. Lower the learning rate"
    return regression, result
