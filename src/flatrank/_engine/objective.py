"""The plug-in for scipy.optimize."""

import math
import warnings
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._backends import select_backend
from .._core import (
    MAX_POOL,
    Floats,
    Name,
    NoDerivativeError,
    Seed,
    TrainingWarning,
    column_names,
    draw_key,
    is_device_array,
    is_finite,
    refuse_overrides,
    whole_number,
)
from .._losses import Batch, Criterion, Form, Loss, RankLoss, criterion_of, read_weights
from .base_objective import BaseObjective, Steps
from .custom_generator import CustomGenerator, as_generator
from .minibatches import Minibatches
from .misfit import Misfit
from .network import MLP
from .noise import as_distribution
from .observations import check_same_order, read_noise_array, read_rows, with_weights
from .problem import Problem, derive_key
from .residuals import count_residuals, residuals_and_jacobian, residuals_at
from .shards import open_shards

DEFAULT_DRAWS = 10
DEFAULT_POOL = 512
RANK_SCALE = 10.0
STUCK = (
    "the gradient is zero at this theta, although the loss is high: the draws are too far from y "
    "to be compared softly, so an optimiser will not move. Standardise y (subtract its median, "
    "divide by its spread), start the output bias at y's median, or raise the temperature"
)


def choose_draws(criterion: Criterion, draws: int | None, default_pool: int) -> int:
    least = criterion.traits.least_pool
    if draws is not None and draws < least:
        raise ValueError(f"draws must be at least k = {least} for a pool, not {draws}")
    return draws or (max(default_pool, least) if least else DEFAULT_DRAWS)


class Objective(BaseObjective):
    """A generator, a loss, data and frozen noise, as a plain function of `theta`.

    Calling it gives `(value, gradient)`, for `scipy.optimize.minimize(objective, theta, jac=True)`.
    It pickles, and threads may share it.

    Parameters
    ----------
    net : MLP or CustomGenerator
        The generator. Its input is `[x, noise]`, and it has an output for each column of `y`.
    y : array (n,) or (n, d)
        The observations.
    loss : loss, optional
        `RankLoss()` by default. A default temperature is worked out once, from this `y`.
    draws : int, optional
        Draws for each observation, 10 by default; or the size of a pooled loss's pool, 512.
    x : array (n,) or (n, features), optional
        Conditioning inputs.
    noise : array (n, draws, columns) or scipy.stats distribution, optional
        Standard normal by default. A pool's is stratified, or an array (draws, columns).
    rng : seed or numpy.random.Generator, optional
        Seeds the noise and the jitter.
    backend : "cpu" or "cuda", optional
        By default, where the arrays are.
    threads : int, optional
        CPU threads. Results do not depend on it.
    weights : array (n,), optional
        A weight of 3 counts as the row three times, and 0 leaves it out. Fractions will do.
    comm : mpi4py communicator, optional
        Each rank then passes its own shard of the rows, and all must make the same calls.

    Notes
    -----
    The arrays are copied, except those on a GPU or over 64 MB, which are read in place where
    their dtype and layout allow. Do not write to those while the objective is in use.

    Examples
    --------
    >>> net = fr.MLP([1, 10, 1])
    >>> objective = fr.Objective(net, rng.normal(size=500), fr.PooledRankLoss(k=16), rng=0)
    >>> value, gradient = objective(net.init(rng=0))
    >>> gradient.shape
    (31,)
    """

    def __init__(
        self,
        net: MLP | CustomGenerator,
        y: ArrayLike,
        loss: Loss | None = None,
        draws: int | None = None,
        x: ArrayLike | None = None,
        noise: Any = None,
        rng: Seed = None,
        backend: str | None = None,
        threads: int | None = None,
        *,
        weights: ArrayLike | None = None,
        comm: Any = None,
    ) -> None:
        shards = open_shards(comm)
        with shards.together("net, loss, draws, the columns of x and the use of weights") as shared:
            self._net, self._loss = net, RankLoss() if loss is None else loss
            on_device = any(map(is_device_array, (y, x, noise, weights)))
            generator = as_generator(net, on_device)
            criterion = criterion_of(self._loss, conditional=x is not None)
            if shards.comm is not None and not criterion.traits.splits_by_rows:
                raise ValueError(
                    "a dual loss or a CustomLoss needs all the rows at once, so it cannot take comm"
                )
            kernels, key = select_backend(backend, threads, y, x, noise, weights), draw_key(rng)
            distribution, pool = as_distribution(noise, generator.dtype.name), None
            draws = None if draws is None else whole_number("draws", draws, most=MAX_POOL)
            with kernels.active():
                rows = read_rows(kernels, generator, y, x, Batch(None))
                rows = rows._replace(form=Form(flat=np.ndim(y) == 1, on_device=on_device))
                counts = None if weights is None else read_weights(weights, y, rows.y.shape[1])
                if noise is not None and distribution is None:
                    pooled = bool(criterion.traits.pooled)
                    array = read_noise_array(kernels, generator, rows, noise, pooled, draws)
                    rows, pool = (rows, array) if pooled else (rows._replace(noise=array), None)
                    draws = array.shape[1]
            draws = choose_draws(criterion, draws, DEFAULT_POOL)
            criterion.check(len(rows.y), draws, counts is not None)
            features = None if rows.x is None else len(rows.x)
            shared += [generator.architecture, generator.n_params, generator.n_inputs]
            shared += [self._loss, draws, features, counts is None]
        super().__init__(kernels, generator.n_params, generator.dtype)
        self._shards = shards = shards.holding(rows.y.shape[1])
        with kernels.active():
            rows = with_weights(kernels, rows, counts, shards)
            criterion = criterion.at_scale(partial(shards.scale_of, kernels, rows))
        self._first_key = key = shards.from_first_rank(key)
        self._problem = Problem(
            kernels, generator, criterion, rows, draws, distribution, key, pool, shards
        )
        self._names = column_names(y), column_names(x)
        self._scale = RANK_SCALE if criterion.traits.counts_ranks else 1.0
        self._start_checked = False
        kernels.settle()

    @property
    def net(self) -> Any:
        return self._net

    @property
    def loss(self) -> Loss:
        return self._loss

    @property
    def draws(self) -> int:
        return self._problem.draws

    def __repr__(self) -> str:
        return (
            f"<Objective: {self._net!r}, {self._loss!r}, "
            f"{self._shards.all_rows} observations, {self.draws} draws>"
        )

    def __call__(self, theta: ArrayLike) -> tuple[float, Floats]:
        """The value and a new float64 gradient; `(inf, zeros)` where they would not be finite."""
        value, gradient = self._evaluate(theta)
        if not self._start_checked:
            self._check_start(value, gradient)
        return value, gradient

    def residuals(self, theta: ArrayLike) -> Floats:
        """A vector r with `r @ r == value(theta)`, for `scipy.optimize.least_squares`.

        It has an entry for each bin of each slice of each rank loss, and is all `inf` where the
        value would not be finite. Other losses are no sums of squares, and are refused.
        """
        point = self._least_squares_point("residuals", theta)
        if point is not None:
            residuals = residuals_at(self._problem, point, self._scale)
            if is_finite(residuals):
                return residuals
        return np.full(count_residuals(self._problem), math.inf)

    def jacobian(self, theta: ArrayLike) -> Floats:
        """The exact slopes of `residuals`, (residuals, n_params); zeros where not finite.

        Each row costs one way back through the generator.
        """
        point = self._least_squares_point("jacobian", theta)
        if point is not None:
            residuals, jacobian = residuals_and_jacobian(self._problem, point, self._scale)
            if is_finite(jacobian):
                if not self._start_checked:
                    self._check_start(float(residuals @ residuals), 2 * residuals @ jacobian)
                return jacobian
        return np.zeros((count_residuals(self._problem), self._n_params))

    def resample(
        self,
        y: ArrayLike | None = None,
        x: ArrayLike | None = None,
        *,
        weights: ArrayLike | None = None,
    ) -> None:
        """Draw new noise and jitter, and take new data if given, of any length.

        What is not given stays as it is, and so do the temperature and a noise array. A new `y`
        needs new weights, if the old one had any.
        """
        problem, backend = self._problem, self._backend
        old = problem.rows
        with self._shards.together("the use of weights") as shared, backend.active():
            if x is not None and old.x is None:
                raise ValueError("x was given, but this objective was made without x")
            check_same_order("y", y, self._names[0])
            check_same_order("x", x, self._names[1])
            rows = read_rows(backend, problem.generator, y, x, old)
            n = rows.y.shape[1]
            if old.x is not None and rows.x is not None and len(rows.x) != len(old.x):
                raise ValueError(f"x has {len(rows.x)} columns; this objective takes {len(old.x)}")
            if old.noise is not None and n != problem.n:
                raise ValueError(f"y has {n} rows, but the noise array has {problem.n}")
            if weights is None and old.weights is not None and y is not None:
                raise ValueError("this objective's weights belong to its old y; give new weights")
            counts = None if weights is None else read_weights(weights, y, n)
            problem.criterion.check(len(rows.y), problem.draws, counts is not None)
            shared.append(counts is None)
        with backend.active():
            rows = with_weights(backend, rows, counts, self._shards)
        backend.settle()
        self._shards, key = self._shards.holding(n), derive_key(problem.key, -1)
        self._problem = replace(problem, rows=rows, key=key, shards=self._shards)
        vars(self).pop("_judge", None)

    def _value(self, theta: Floats) -> float:
        return self._problem.on_host(theta, self._scale, False)[0]

    def _value_and_grad(self, theta: Floats) -> tuple[float, Floats]:
        return self._problem.on_host(theta, self._scale, True)

    def _steps(self, batch_size: int | None) -> Steps:
        batches = Minibatches(batch_size, self._first_key)
        descent = lru_cache(maxsize=1)(batches.descent)
        # The problem is read at every step, since a callback may have resampled it.
        return Steps(
            lambda step, theta: batches(self._problem, step).value_and_grad(theta, self._scale),
            lambda: descent(self._problem, self._scale),
        )

    def _least_squares_point(self, method: str, theta: ArrayLike) -> Floats | None:
        if not self._problem.criterion.traits.counts_ranks:
            raise ValueError(
                f"{method} needs a loss of rank losses alone, which are sums of squares, "
                f"not {self._loss!r}; use minimize instead"
            )
        if not self._has_own(method):
            refuse_overrides("objective", self, ("__call__", "value"), f"give it its own {method}")
        return self._usable_theta(theta)

    def _check_start(self, value: float, gradient: Floats) -> None:
        """Only the first call is known to be a start: line searches may cross plateaus freely."""
        self._start_checked = True
        if self._is_high(value) and _is_level(value, gradient):
            warnings.warn(STUCK, TrainingWarning, stacklevel=3)

    def _is_stuck_at(self, theta: Floats, value: float) -> bool:
        try:
            return self._is_high(value) and _is_level(*self._evaluate(theta))
        except NoDerivativeError:
            return False

    def _is_high(self, value: float) -> bool:
        """Whether the histogram is far from flat."""
        criterion = self._problem.criterion
        high = 0.05 * self._scale * sum(criterion.factors)
        return criterion.traits.counts_ranks and high < value < math.inf

    def _misfit(self, theta: Floats) -> float | None:
        if self._problem.criterion.traits.is_custom:  # which may aim at something else
            return None
        with self._backend.active():
            return self._judge.if_poor(theta)

    @cached_property
    def _judge(self) -> Misfit:
        return Misfit(self._problem)


def _is_level(value: float, gradient: Floats) -> bool:
    return bool(value < math.inf and abs(gradient).max() < 1e-5 * value)


class Blueprint(NamedTuple):
    """What an objective knows of the model that it trains."""

    net: MLP | CustomGenerator
    noise: Any
    form: Form
    y_names: tuple[Name, ...] | None
    x_names: tuple[Name, ...] | None
    x_columns: int


def blueprint_of(objective: object) -> Blueprint:
    if not isinstance(objective, Objective):
        raise TypeError(f"objective must be a flatrank.Objective, not {type(objective).__name__}")
    problem, rows = objective._problem, objective._problem.rows
    if problem.pool is not None or rows.noise is not None:
        raise ValueError(
            "objective has an array for its noise, so a model could not draw more; "
            "use an Objective whose noise is None or a scipy.stats distribution"
        )
    x_columns = 0 if rows.x is None else len(rows.x)
    return Blueprint(objective.net, problem.distribution, rows.form, *objective._names, x_columns)
