"""A `CustomGenerator` as a simulator, whose pullback gives the moments' slopes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backends import CPU, Feed, Pullback
from .._core import Floats, NoDerivativeError, column_array, to_numpy
from .._engine import CustomGenerator, as_generator
from .box import Box
from .features import Features
from .observations import Observations

NUDGE = 1e-6  # of a column's spread, for the features' slopes in a draw


@dataclass(frozen=True)
class GeneratorSimulator:
    """Its noise is standard normal."""

    generator: CustomGenerator

    def __call__(self, params: Any, given: Any, rng: np.random.Generator) -> Floats:
        return self.run(params, given, rng)[0].T

    def run(self, params: Any, given: Any, rng: np.random.Generator) -> tuple[Floats, Pullback]:
        """The draws (d, rows) for a size or for x, and their pullback."""
        theta = np.array(list(params.values()) if isinstance(params, Mapping) else params)
        x = (
            None
            if isinstance(given, int)
            else np.asarray(to_numpy(column_array("x", given)), float)
        )
        features, rows = (0, given) if x is None else x.shape
        feed = Feed(rng.standard_normal((self.generator.n_inputs - features, rows)), x)
        return as_generator(self.generator).run(CPU, theta, feed, None)

    def slopes(
        self, params: Any, given: Any, rng: np.random.Generator, features: Features
    ) -> Floats | None:
        """(features, n_params), on one run; None with no pullback."""
        draws, pull_back = self.run(params, given, rng)
        (d, n), weights = draws.shape, features.weights
        shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
        seeds = np.empty((len(features), d, n))
        for column, nudge in enumerate(np.diag(NUDGE * draws.std(axis=1).clip(1e-300))):
            up, down = (features.of_rows(draws + h[:, None], slice(None)) for h in (nudge, -nudge))
            seeds[:, column] = (up - down) * shares / (2 * nudge[column])
        try:
            return np.array([pull_back(own) for own in seeds])
        except NoDerivativeError:
            return None


def read_generator(
    generator: CustomGenerator, box: Box, observations: Observations, x: Any
) -> GeneratorSimulator:
    columns, features = len(observations.y), 0 if x is None else len(column_array("x", x))
    if observations.is_series:
        raise ValueError("a CustomGenerator's rows are independent, so series needs a function")
    if len(box.names) != generator.n_params:
        raise ValueError(f"bounds has {len(box.names)} entries for {generator.n_params} parameters")
    if columns != generator.n_outputs:
        raise ValueError(f"y has {columns} columns, but simulate has {generator.n_outputs} outputs")
    if features >= generator.n_inputs:
        raise ValueError(f"x has {features} columns, which leaves simulate no input for noise")
    return GeneratorSimulator(generator)
