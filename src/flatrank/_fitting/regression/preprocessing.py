"""What comes before the networks: x's encoding, y's transform and a linear model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._core import Floats, Indices, Singles
from ..._distributions.base import CHUNK_VALUES
from ..._distributions.regression import LinearModel
from ..._distributions.transforms.column import ColumnTransform, TargetTransform
from ..._distributions.transforms.inputs import InputEncoding
from ..._distributions.transforms.warp import Warp
from ..robust import winsorised
from ..rows import TrainingRows
from ..transforms.inputs import fit_input_encoding, fit_target_encodings, sampled_rows
from ..transforms.target import place_outcomes
from .linear import fit_linear_models

UNTRANSFORMED = ColumnTransform(Warp(), -np.inf, np.inf, whole=False, rounded=False)


class Preprocessed(NamedTuple):
    transform: TargetTransform
    encoding: InputEncoding
    linear: LinearModel
    encoded: Singles  # the networks' x
    predicted: Floats  # by the linear model, for each row as if it were held out
    cost: float  # its negative log-likelihood for a row, up to a constant


def preprocess(
    rows: TrainingRows,
    transforms: Sequence[TargetTransform],
    encoding: InputEncoding | None,
    rng: np.random.Generator,
) -> Preprocessed:
    """Of the transforms, it takes the one under which a linear model is likeliest."""
    (columns, n), x = rows.x.shape, rows.x
    most, encoding = sampled_rows(columns), encoding or fit_input_encoding(rows, rng)
    target = winsorised(place_outcomes(transforms[-1], rows.y).middles)
    target_encodings, out_of_fold = fit_target_encodings(rows, target)
    encoding = replace(encoding, target_encodings=target_encodings)

    def encode(chosen: slice | Indices) -> tuple[Floats, Singles]:
        scaled = encoding.standardise(x[:, chosen])
        for index, values in out_of_fold.items():
            scaled[index] = values[chosen]
        return scaled, encoding.encode(x[:, chosen], scaled)

    some = rng.permutation(n)[:most]
    scaled, encoded = encode(some)
    ordinary = np.abs(scaled).max(axis=0) <= encoding.reach
    if ordinary.mean() > 0.9:
        some, scaled, encoded = some[ordinary], scaled[:, ordinary], encoded[ordinary]
    placed, weights = (
        [place_outcomes(each, rows.y[some]) for each in transforms],
        rows.weights[some],
    )
    targets = winsorised(np.array([outcomes.middles for outcomes in placed]))
    fits = fit_linear_models(encoding, scaled, encoded, targets, weights, rows.folds[some])
    costs = [  # Laplace likelihoods, compared in y's units
        np.log(fit.error + 1e-300) - np.average(outcomes.log_slopes.clip(-1e3, 1e3), 0, weights)
        for fit, outcomes in zip(fits, placed, strict=True)
    ]
    best = int(np.argmax(costs <= np.min(costs) + 1e-6))  # the first, if they tie

    linear, step = fits[best].linear, max(1, CHUNK_VALUES // columns)
    encoded, predicted = np.empty((n, 2, columns), np.float32), np.empty(n)
    for chunk in (slice(start, start + step) for start in range(0, n, step)):
        scaled, encoded[chunk] = encode(chunk)
        predicted[chunk] = linear(encoding, scaled, encoded[chunk])
    predicted[some] = fits[best].out_of_fold
    return Preprocessed(transforms[best], encoding, linear, encoded, predicted, costs[best])
