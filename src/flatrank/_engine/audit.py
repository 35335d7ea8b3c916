"""What a few trial runs show of a user's generator: above all, whether it keeps its contract."""

from __future__ import annotations

import numpy as np

from .._backends import Feed, Pullback
from .._core import Floats, NoDerivativeError
from .problem import Problem

ROWS, MOST_PARAMS = 256, 32
CURE = "use flatrank.fit_simulator, which takes any simulator"
SCIPYS_STEP = 1.5e-8  # of its finite differences


class Audit:
    """Runs the generator a few times on some made-up rows. Each finding is a message, or None."""

    def __init__(self, problem: Problem) -> None:
        backend, generator, x = problem.backend, problem.generator, problem.rows.x
        self._backend, self._generator = backend, generator
        shape = generator.n_inputs - (0 if x is None else len(x)), ROWS
        noise = problem.fresh_noise(shape, np.random.default_rng(0))
        if x is not None:
            x = x[:, backend.asarray(np.arange(ROWS) * problem.n // ROWS, "int64")]
        self._inputs = backend.to_host(Feed(noise, x).joined(backend.xp))

    def not_a_function_of_each_row(self, theta: Floats) -> str | None:
        """The first row stays, since a generator may seed its own numbers from it."""
        draws = self._draws(theta, self._inputs)
        if not np.isfinite(draws).all():
            return None
        tolerance = 1e-4 * draws.std(axis=1, keepdims=True) + 1e-6 * np.abs(draws)
        if (np.abs(self._draws(theta, self._inputs) - draws) > tolerance).any():
            return f"the generator gives other draws each time, as with an rng of its own; {CURE}"
        others = self._inputs.copy()
        others[:, 1::2] = others[:, :1]
        if (np.abs(self._draws(theta, others) - draws) > tolerance)[:, ::2].any():
            return f"the generator's rows depend on each other, as in a time series; {CURE}"
        return None

    def blind_pullback(self, theta: Floats, gradient: Floats) -> str | None:
        """A slope of exactly 0, here and further on, in a parameter that changes the draws."""
        for index in np.flatnonzero(gradient == 0).tolist() if len(theta) <= MOST_PARAMS else ():
            moved = self._moved(theta, index, 0.1)
            if self._differ(theta, moved) and self._slopes(moved)[0, index] == 0:
                return f"the slope in theta[{index}] is 0, although it changes the draws; {CURE}"
        return None

    def blind_differences(self, theta: Floats) -> str | None:
        """With no pullback, a parameter that SciPy's finite differences cannot see."""
        if len(theta) > MOST_PARAMS or not np.isnan(self._slopes(theta)).all():
            return None
        for index in range(len(theta)):
            small, large = (self._moved(theta, index, step) for step in (SCIPYS_STEP, 0.1))
            if not self._differ(theta, small) and self._differ(theta, large):
                return (
                    f"a small step in theta[{index}] leaves the draws as they are, as in float32 "
                    f"or with counts, so finite differences will not move it; {CURE}"
                )
        return None

    def decorrelation(self, theta: Floats) -> Floats:
        """Moves in theta, as columns near the axes, whose effects on the draws are unrelated."""
        slopes = self._slopes(theta, 4 * len(theta))
        sizes, axes = np.linalg.norm(slopes, axis=0), np.eye(len(theta))
        if np.isfinite(sizes).all() and (seen := sizes > 0).any():
            _, spreads, turn = np.linalg.svd(slopes[:, seen] / sizes[seen], full_matrices=False)
            root = turn.T / np.where(spreads > 1e-9, spreads, 1) @ turn
            axes[np.ix_(seen, seen)] = root * sizes[seen] / sizes[seen, None]
        return axes

    def _moved(self, theta: Floats, index: int, share: float) -> Floats:
        moved = theta.copy()
        moved[index] += share * (abs(theta[index]) or 1)
        return moved

    def _differ(self, one: Floats, other: Floats) -> bool:
        first, second = (self._draws(theta, self._inputs) for theta in (one, other))
        return bool(np.isfinite(second).all() and (first != second).any())

    def _run(self, theta: Floats, inputs: Floats) -> tuple[Floats, Pullback]:
        theta, inputs = (self._backend.asarray(array, "float64") for array in (theta, inputs))
        return self._generator.run(self._backend, theta, Feed(inputs), None)

    def _draws(self, theta: Floats, inputs: Floats) -> Floats:
        return self._backend.to_host(self._run(theta, inputs)[0])

    def _slopes(self, theta: Floats, count: int = 1) -> Floats:
        """(count, n_params): of random sums of the draws; NaN with no pullback."""
        backend, (out, pull_back) = self._backend, self._run(theta, self._inputs)
        seeds = np.random.default_rng(0).normal(size=(count, *out.shape))
        try:
            return np.array(
                [backend.to_host(pull_back(backend.asarray(own, "float64"))) for own in seeds]
            )
        except NoDerivativeError:
            return np.full((count, len(theta)), np.nan)
