"""The plug-in for scipy.optimize."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar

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
    real_array,
    refuse_overrides,
    whole_number,
)
from .._losses import Batch, Criterion, Form, Loss, RankMoments, criterion_of, read_weights
from .audit import Audit
from .base_objective import BaseObjective, Chance, Steps
from .custom_generator import CustomGenerator, as_generator
from .generator import Generator
from .minibatches import Minibatches
from .misfit import find_misfit
from .network import MLP
from .network_search import NetworkSearch
from .noise import as_distribution
from .observations import check_same_order, is_by_row, read_noise_array, read_rows, with_weights
from .problem import Problem, derive_key
from .residuals import count_residuals, residuals_and_jacobian, residuals_at
from .shards import open_shards

T = TypeVar("T")

DEFAULT_DRAWS = 10
SIMULATOR_DRAWS = 32  # for each row of x: their noise shows in a few parameters
LEAST_MOMENT_POOL = 256  # fewer draws than this cannot be meant as a pool for RankMoments
FEW_ROWS = 1000  # with fewer, a network is still brought as close to the data as with so many
RANK_SCALE, MOMENT_SCALE = 10.0, 100.0
STUCK = (
    "the gradient is zero at this theta, although the loss is high: the draws are too far from y "
    "to be compared softly, so an optimiser will not move. Use net.scaled_to(y), give the loss a "
    "temperature or sharpness that suits y's units, or call flatrank.minimize with the default "
    "loss and no settings"
)


def choose_draws(criterion: Criterion, draws: int | None, default_pool: int) -> int:
    """For a criterion that has been prepared, so that it knows whether it takes a pool."""
    least = criterion.traits.least_pool
    if draws is not None and draws < least:
        raise ValueError(f"draws must be at least k = {least} for a pool, not {draws}")
    return draws or (max(default_pool, least) if criterion.traits.pooled else DEFAULT_DRAWS)


def takes_pool(criterion: Criterion, has_x: bool, draws: int | None) -> bool:
    """Whether one pool serves all the rows. `RankMoments` takes one wherever it can."""
    if criterion.traits.pooled is not None or not criterion.traits.summarises:
        return bool(criterion.traits.pooled)
    return not has_x and (draws is None or draws >= LEAST_MOMENT_POOL)


def default_pool(generator: Generator, size: float) -> int:
    """A power of two, large enough that the pool's own error is small beside the data's.

    That error falls as 1 / m with one stratified column of noise, but nearly as 1 / sqrt(m) with
    many. A network's own error hides it sooner than a simulator's does.
    """
    if generator.n_inputs == 1:
        wanted = np.clip(8 * math.sqrt(size), 1024, 4096)
    else:
        wanted = np.clip(2 * size, 2048, 2**17 if generator.architecture is None else 2**14)
    return 2 ** math.ceil(math.log2(wanted))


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
        `RankMoments()` by default. A default temperature is worked out once, from this `y`.
    draws : int, optional
        Draws for each observation, 10 by default; or the size of a pooled loss's pool, which by
        default grows with the data. `RankMoments` takes a pool unless there is `x`, a noise array
        for each row, or `draws` under 256.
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
    >>> y = rng.lognormal(10, 0.5, size=500)
    >>> net = fr.MLP([1, 10, 1]).scaled_to(y)
    >>> objective = fr.Objective(net, y, rng=0)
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
            self._net, self._loss = net, RankMoments() if loss is None else loss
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
                pooled = takes_pool(criterion, x is not None, draws)
                if noise is not None and distribution is None:
                    if criterion.traits.pooled is None and criterion.traits.summarises:
                        pooled = x is None and not is_by_row(noise, rows, generator)
                    array = read_noise_array(kernels, generator, rows, noise, pooled, draws)
                    rows, pool = (rows, array) if pooled else (rows._replace(noise=array), None)
                    draws = array.shape[1]
            criterion.check(len(rows.y), choose_draws(criterion, draws, 1024), counts is not None)
            features = None if rows.x is None else len(rows.x)
            shared += [generator.architecture, generator.n_params, generator.n_inputs]
            shared += [generator.units, self._loss, pooled, draws, features, counts is None]
        super().__init__(kernels, generator.n_params, generator.dtype)
        self._shards = shards = shards.holding(rows.y.shape[1])
        self._first_key = key = shards.from_first_rank(key)
        with kernels.active():
            rows = with_weights(kernels, rows, counts, shards)
            criterion = criterion.at_scale(partial(shards.scale_of, kernels, rows))
            data = shards.dataset(kernels, rows, key, self._n_params, pooled)
            criterion = criterion.prepared(data)
            if draws is None and x is not None and criterion.traits.summarises:
                draws = SIMULATOR_DRAWS if generator.architecture is None else None
            draws = choose_draws(criterion, draws, default_pool(generator, data.size))
        self._problem = Problem(
            kernels, generator, criterion, rows, draws, distribution, key, pool, shards
        )
        self._data, self._names = data, (column_names(y), column_names(x))
        self._scale = _default_scale(criterion, data.size)
        self._start_checked = self._differences_checked = False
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
        """The value and a new float64 gradient.

        Where they would not be finite, it gives zeros and a value above all that it has given, so
        that a line search comes back. That is inf at first, and for a theta that is not finite.
        """
        value, gradient = super().__call__(theta)
        if not self._start_checked and value < math.inf:
            self._check_start(
                self._host_vector("theta", real_array("theta", theta)), value, gradient
            )
        return value, gradient

    def residuals(self, theta: ArrayLike) -> Floats:
        """A vector r with `r @ r == value(theta)`, for `scipy.optimize.least_squares`.

        It has an entry for each moment, or each bin of each slice, of each rank loss, and is all
        `inf` where the value would not be finite. Other losses are no sums of squares, and are
        refused.
        """
        point = self._least_squares_point("residuals", theta)
        if point is not None:
            residuals = residuals_at(self._problem, point, self._scale)
            if is_finite(residuals):
                if not self._differences_checked:
                    self._differences_checked = True
                    _warn(self._flaw(point) or self._audit(Audit.blind_differences, point))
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
                    self._check_start(point, float(residuals @ residuals), 2 * residuals @ jacobian)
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
        shards, criterion, data = self._shards.holding(n), problem.criterion, self._data
        with backend.active():
            rows = with_weights(backend, rows, counts, shards)
            if any(given is not None for given in (y, x, weights)):
                data = shards.dataset(backend, rows, data.key, self._n_params, data.pooled)
                criterion = criterion.prepared(data)
        backend.settle()
        self._shards, self._data, key = shards, data, derive_key(problem.key, -1)
        self._problem = replace(problem, criterion=criterion, rows=rows, key=key, shards=shards)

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
        if not count_residuals(self._problem):
            raise ValueError(
                f"{method} needs a loss of rank losses alone, which are sums of squares, "
                f"not {self._loss!r}; use minimize instead"
            )
        if not self._has_own(method):
            refuse_overrides("objective", self, ("__call__", "value"), f"give it its own {method}")
        return self._usable_theta(theta)

    def _check_start(self, theta: Floats, value: float, gradient: Floats) -> None:
        """Only the first call is known to be a start: line searches may cross plateaus freely."""
        self._start_checked = True
        if self._is_high(value) and _is_level(theta, value, gradient):
            _warn(STUCK, depth=1)
        else:
            _warn(self._flaw(theta) or self._audit(Audit.blind_pullback, theta, gradient), depth=1)

    def _flaw(self, theta: Floats) -> str | None:
        return self._audit(Audit.not_a_function_of_each_row, theta)

    def _audit(self, test: Callable[..., str | None], *given: Floats) -> str | None:
        if self._problem.generator.architecture is not None:
            return None
        return self._agreed(lambda: test(Audit(self._problem), *given))

    def _agreed(self, finding: Callable[[], T]) -> T:
        """What the first rank finds."""
        with self._shards.together(), self._backend.active():
            found = finding()
        return self._shards.from_first_rank(found)

    def _is_stuck_at(self, theta: Floats, value: float) -> bool:
        try:
            return self._is_high(value) and _is_level(theta, *self._evaluate(theta))
        except NoDerivativeError:
            return False

    def _is_high(self, value: float) -> bool:
        """Whether the ranks are far from uniform."""
        traits, factor = self._problem.criterion.traits, sum(self._problem.criterion.factors)
        high = (1.0 if traits.summarises else 0.05) * self._scale * factor
        return (traits.counts_ranks or traits.summarises) and high < value < math.inf

    def _network_search(self) -> NetworkSearch | None:
        if not isinstance(self._net, MLP):
            return None
        with self._backend.active():
            return NetworkSearch(self._net, self._problem, self._data, self._scale)

    def _version(self) -> object:
        return self._problem

    def _decorrelation(self, theta: Floats) -> Floats:
        return self._agreed(lambda: Audit(self._problem).decorrelation(theta))

    def _chance(self) -> Chance:
        criterion, size = self._problem.criterion, self._data.size
        traits, is_network = criterion.traits, isinstance(self._net, MLP)
        usual = float(np.dot(criterion.factors, [term.chance_value for term in criterion.terms]))
        unit = self._scale / size * traits.summarises
        falls_to_zero = count_residuals(self._problem) and self._problem.rows.x is None
        return Chance(
            value=self._scale / max(size, FEW_ROWS) * usual if usual > 0 else -math.inf,
            share=0.02 if falls_to_zero else min(0.02, 2 / size),
            unit=unit * sum(criterion.factors),
            limit=unit * (usual + 2 * math.sqrt(usual)) if traits.is_whitened else 0,
            is_simulator=not is_network,
            is_network=is_network and not traits.is_custom,
        )

    def _misfit(self, theta: Floats) -> str | None:
        return self._agreed(lambda: self._own_misfit(theta))

    def _own_misfit(self, theta: Floats) -> str | None:
        if self._problem.criterion.traits.is_custom:  # which may aim at something else
            return None
        columns = len(self._problem.rows.y)
        unnamed = ["y"] if columns == 1 else [f"column {index}" for index in range(columns)]
        return find_misfit(
            self._problem, self._data, list(map(str, self._names[0] or unnamed)), theta
        )


def _default_scale(criterion: Criterion, size: float) -> float:
    if criterion.traits.summarises:  # n times whitened moments have residuals of variance 1
        return size if criterion.traits.is_whitened else MOMENT_SCALE
    return RANK_SCALE if criterion.traits.counts_ranks else 1.0


def _is_level(theta: Floats, value: float, gradient: Floats) -> bool:
    return bool(value < math.inf and abs(gradient * np.maximum(abs(theta), 1)).max() < 1e-5 * value)


def _warn(message: str | None, depth: int = 0) -> None:
    if message is not None:
        warnings.warn(message, TrainingWarning, stacklevel=3 + depth)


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


def misfit_of(objective: Objective, theta: Floats) -> str | None:
    """A warning, if the draws at theta are far from the data. One MPI rank may ask alone."""
    with objective._backend.active():
        misfit = objective._own_misfit(theta)
    return misfit and (
        f"the fit is poor: {misfit}. Use flatrank.minimize with no settings to find theta; "
        "if it has, the generator may be unable to match y"
    )
