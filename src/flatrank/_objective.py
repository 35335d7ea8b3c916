"""The plug-in for scipy.optimize."""

import math
import warnings
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from ._backends import select_backend
from ._backends.base import Backend
from ._base_objective import BaseObjective, Steps, Vector
from ._errors import TrainingWarning
from ._losses import Loss, RankLoss
from ._losses.base import Criterion, draw_key
from ._network import MLP
from ._noise import as_distribution, as_noise_array
from ._problem import Minibatches, Problem, Rows, derive_key
from ._shards import open_shards
from ._validation import Array, Seed, column_array, whole_number

DEFAULT_DRAWS = 10
DEFAULT_POOL = 512
MAX_POOL = 2**24
RANK_SCALE = 10.0
STUCK = (
    "the gradient is zero at this theta, although the loss is high: the draws are too far from y "
    "to be compared softly, so an optimiser will not move. Standardise y (subtract its median, "
    "divide by its spread), start the output bias at y's median, or raise the temperature"
)


def check_loss(loss: object, conditional: bool) -> Loss:
    if not isinstance(loss, Loss):
        raise TypeError(f"loss must be a flatrank loss such as RankLoss(), not {loss!r}")
    if conditional and loss._is_pooled:
        raise ValueError("x needs draws for each row, so it cannot go with a pooled loss")
    return loss


def choose_draws(loss: Loss, draws: int | None, default_pool: int) -> int:
    least = max(term._least_pool for _, term in loss._terms())
    if draws is not None and draws < least:
        raise ValueError(f"draws must be at least k = {least} for a pool, not {draws}")
    return draws or (max(default_pool, least) if least else DEFAULT_DRAWS)


class Objective(BaseObjective):
    """A network, a loss, data and frozen noise, as a plain function of `theta`.

    Calling it gives `(value, gradient)`, for `scipy.optimize.minimize(objective, theta, jac=True)`.
    It pickles, and threads may share it.

    Parameters
    ----------
    net : MLP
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
    comm : mpi4py communicator, optional
        Each rank then passes its own shard of the rows, and all must make the same calls.

    Notes
    -----
    The arrays are copied, except those on a GPU or over 64 MB, which are read in place where
    their dtype and layout allow. Do not write to those while the objective is in use.
    """

    def __init__(
        self,
        net: MLP,
        y: ArrayLike,
        loss: Loss | None = None,
        draws: int | None = None,
        x: ArrayLike | None = None,
        noise: Any = None,
        rng: Seed = None,
        backend: str | None = None,
        threads: int | None = None,
        *,
        comm: Any = None,
    ) -> None:
        shards = open_shards(comm)
        with shards.together("net, loss, draws and the columns of x") as shared:
            super().__init__(net)
            self._loss = loss = check_loss(RankLoss() if loss is None else loss, x is not None)
            if shards.comm is not None and not all(t._splits_by_rows for _, t in loss._terms()):
                raise ValueError(
                    "a dual loss ranks draws among all the rows, so it cannot take comm"
                )
            kernels, key = select_backend(backend, threads, y, x, noise), draw_key(rng)
            distribution = as_distribution(noise, net.dtype.name)
            with kernels.active():
                rows = self._read_rows(kernels, y, x)
                array = noise if distribution is None else None
                rows, pool, draws = self._read_noise(kernels, rows, array, draws)
            loss._check_terms(len(rows.y), draws)
            shared += [net, loss, draws, None if rows.x is None else len(rows.x)]
        self._shards = shards = shards.holding(rows.y.shape[1])
        with kernels.active():
            criterion = Criterion(loss, kernels, rows.y, draws, shards)
        key = shards.from_first_rank(key)
        self._problem = Problem(
            kernels, net._architecture, criterion, rows, draws, distribution, key, pool, shards
        )
        self._saturates = all(term._is_rank_loss for term in criterion.terms)
        self._scale = RANK_SCALE if self._saturates else 1.0
        self._start_checked = False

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

    def __call__(self, theta: ArrayLike) -> tuple[float, Vector]:
        """The value and a new float64 gradient; `(inf, zeros)` where they would not be finite."""
        value, gradient = self._evaluate(theta)
        # Only the first call is known to be a start: line searches may cross plateaus freely.
        if not self._start_checked:
            self._start_checked = True
            if self._is_stuck(value, gradient):
                warnings.warn(STUCK, TrainingWarning, stacklevel=2)
        return value, gradient

    def resample(self, y: ArrayLike | None = None, x: ArrayLike | None = None) -> None:
        """Draw new noise and jitter, and take new data if given, of any length.

        The temperature and a noise array stay as they are.
        """
        problem = self._problem
        old = problem.rows
        with self._shards.together(), problem.backend.active():
            if x is not None and old.x is None:
                raise ValueError("x was given, but this objective was made without x")
            rows = self._read_rows(problem.backend, y, x, old)
            n = rows.y.shape[1]
            if old.x is not None and rows.x is not None and len(rows.x) != len(old.x):
                raise ValueError(f"x has {len(rows.x)} columns; this objective takes {len(old.x)}")
            if old.noise is not None and n != problem.n:
                raise ValueError(f"y has {n} rows, but the noise array has {problem.n}")
        self._shards, key = self._shards.holding(n), derive_key(problem.key, -1)
        self._problem = replace(problem, rows=rows, key=key, shards=self._shards)

    @property
    def _backend(self) -> Backend:
        return self._problem.backend

    def _value(self, theta: Vector) -> float:
        return self._problem.on_host(theta, self._scale, False)[0]

    def _value_and_grad(self, theta: Vector) -> tuple[float, Vector]:
        return self._problem.on_host(theta, self._scale, True)

    def _steps(self, batch_size: int | None) -> Steps:
        batches = Minibatches(batch_size)
        # The problem is read at every step, since a callback may have resampled it.
        return lambda step, theta: batches(self._problem, step).value_and_grad(theta, self._scale)

    def _read_noise(
        self, backend: Backend, rows: Rows, noise: Any, draws: int | None
    ) -> tuple[Rows, Array | None, int]:
        """The rows with their noise array if there is one, a pool's, and the number of draws."""
        pool, pooled = None, self._loss._is_pooled
        if draws is not None:
            draws = whole_number("draws", draws, most=MAX_POOL)
        if noise is not None:
            columns = self._net.widths[0] - (0 if rows.x is None else len(rows.x))
            count = None if pooled else rows.y.shape[1]
            array = as_noise_array(noise, self._net.dtype.name, count, columns, draws)
            draws, kept = array.shape[-2], self._keep(backend, array.T)
            rows, pool = (rows, kept) if pooled else (rows._replace(noise=kept), None)
        return rows, pool, choose_draws(self._loss, draws, DEFAULT_POOL)

    def _read_rows(
        self, backend: Backend, y: ArrayLike | None, x: ArrayLike | None, old: Rows | None = None
    ) -> Rows:
        """y and x, checked and on the backend; what is not given comes from old."""
        rows, (n_in, *_, n_out) = old or Rows(None, None, None), self._net.widths
        if y is not None or old is None:
            rows = rows._replace(y=self._keep(backend, column_array("y", y, self._net.dtype)))
        if x is not None:
            rows = rows._replace(x=self._keep(backend, column_array("x", x, self._net.dtype)))
        if len(rows.y) != n_out:
            raise ValueError(f"y has {len(rows.y)} columns, but net has {n_out} outputs")
        if rows.x is not None and rows.x.shape[1] != rows.y.shape[1]:
            raise ValueError(f"x has {rows.x.shape[1]} rows, but y has {rows.y.shape[1]}")
        if rows.x is not None and len(rows.x) >= n_in:
            raise ValueError(
                f"x has {len(rows.x)} columns, so net needs at least {len(rows.x) + 1} inputs "
                f"to have one for noise; it has {n_in}"
            )
        return rows

    def _is_stuck(self, value: float, gradient: Vector) -> bool:
        """Whether this is a plateau: the histogram far from flat, and next to no gradient."""
        high = 0.05 * self._scale * sum(self._problem.criterion.weights)
        return self._saturates and high < value < math.inf and abs(gradient).max() < 1e-5 * value
