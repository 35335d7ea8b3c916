"""What comes before the trunks: x's coding, y's axis and a line."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats
from ..._transforms import LINEAR_REACH, Axis, Coding, fit_coding, place_outcomes, some_rows
from .effects import fit_effects
from .line import Line, fit_lines
from .rows import Rows, tamed

SAMPLE_ROWS = 20_000
SAMPLE_VALUES = 2**22  # a wide x has fewer rows sampled, down to a tenth
CHUNK_VALUES = 2**20


class Groundwork(NamedTuple):
    axis: Axis
    coding: Coding
    line: Line
    encoded: NDArray[np.float32]  # the trunks' x
    predicted: Floats  # by the line, for each row as if it were held out
    cost: float  # the line's negative log-likelihood for a row, up to a constant


def lay_groundwork(
    rows: Rows, axes: Sequence[Axis], coding: Coding | None, rng: np.random.Generator
) -> Groundwork:
    """Of the axes, it takes the one on which a line is likeliest."""
    (columns, n), x = rows.x.shape, rows.x
    most = int(np.clip(SAMPLE_VALUES // columns, SAMPLE_ROWS // 10, SAMPLE_ROWS))
    if coding is None:
        has_gaps = np.array([np.isnan(column).any() for column in x])
        coding = fit_coding(some_rows(x, rng, most), rows.sizes, has_gaps, n)
    effects, held_out = fit_effects(rows, tamed(place_outcomes(axes[-1], rows.y).middles))
    coding = replace(coding, effects=effects)

    def encode(chosen: slice | NDArray[np.intp]) -> tuple[Floats, NDArray[np.float32]]:
        scaled = coding.standardise(x[:, chosen])
        for index, own in held_out.items():
            scaled[index] = own[chosen]
        return scaled, coding.encode(x[:, chosen], scaled)

    some = rng.permutation(n)[:most]
    scaled, encoded = encode(some)
    ordinary = np.abs(scaled).max(axis=0) <= LINEAR_REACH
    if ordinary.mean() > 0.9:
        some, scaled, encoded = some[ordinary], scaled[:, ordinary], encoded[ordinary]
    placed, weights = [place_outcomes(axis, rows.y[some]) for axis in axes], rows.weights[some]
    targets = tamed(np.array([outcomes.middles for outcomes in placed]))
    fits = fit_lines(coding, scaled, encoded, targets, weights, rows.folds[some])
    costs = [  # Laplace likelihoods, compared in y's units
        np.log(fit.error + 1e-300) - np.average(outcomes.log_slopes.clip(-1e3, 1e3), 0, weights)
        for fit, outcomes in zip(fits, placed, strict=True)
    ]
    best = int(np.argmax(costs <= np.min(costs) + 1e-6))  # the straightest, if they tie

    line, step = fits[best].line, max(1, CHUNK_VALUES // columns)
    encoded, predicted = np.empty((n, 2, columns), np.float32), np.empty(n)
    for chunk in (slice(start, start + step) for start in range(0, n, step)):
        scaled, encoded[chunk] = encode(chunk)
        predicted[chunk] = line(coding, scaled, encoded[chunk])
    predicted[some] = fits[best].held_out
    return Groundwork(axes[best], coding, line, encoded, predicted, costs[best])
