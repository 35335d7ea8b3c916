"""The plug-in for scipy.optimize."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._backends import select_backend
from ._backends.base import Backend
from ._errors import TrainingWarning
from ._losses import Loss, RankLoss
from ._losses.base import Criterion, draw_key
from ._network import MLP
from ._noise import as_distribution, as_noise_array
from ._problem import Problem, Rows, derive_key
from ._validation import (
    Array,
    Seed,
    column_array,
    finite_array,
    is_device_array,
    positive_number,
    real_array,
    whole_number,
)

DEFAULT_DRAWS = 10
DEFAULT_POOL = 512
MAX_POOL = 2**24
RANK_SCALE = 10.0
COPIED_BYTES = 2**26
_LARGEST = {dtype: float(np.finfo(dtype).max) for dtype in ("float32", "float64")}
STUCK = (
    "the gradient is zero at this theta, although the loss is high: the draws are too far from y "
    "to be compared softly, so an optimiser will not move. Standardise y (subtract its median, "
    "divide by its spread), start the output bias at y's median, or raise the temperature"
)


class Objective:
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
    ) -> None:
        if not isinstance(net, MLP):
            raise TypeError(f"net must be a flatrank.MLP, not {type(net).__name__}")
        loss = RankLoss() if loss is None else loss
        if not isinstance(loss, Loss):
            raise TypeError(f"loss must be a flatrank loss such as RankLoss(), not {loss!r}")
        if loss._is_pooled and x is not None:
            raise ValueError("x needs draws for each row, so it cannot go with a pooled loss")
        if draws is not None:
            draws = whole_number("draws", draws, most=MAX_POOL)
        self._net, self._loss = net, loss
        kernels = select_backend(backend, threads, y, x, noise)
        with kernels.active():
            rows = self._read_rows(kernels, y, x)
            distribution, pool = as_distribution(noise, net.dtype.name), None
            if noise is not None and distribution is None:
                columns = net.widths[0] - (0 if rows.x is None else len(rows.x))
                count = None if loss._is_pooled else rows.y.shape[1]
                array = as_noise_array(noise, net.dtype.name, count, columns, draws)
                draws, kept = array.shape[-2], self._keep(kernels, array.T)
                rows, pool = (rows, kept) if loss._is_pooled else (rows._replace(noise=kept), None)
            least = max(term._least_pool for _, term in loss._terms())
            draws = draws or (max(DEFAULT_POOL, least) if least else DEFAULT_DRAWS)
            if draws < least:
                raise ValueError(f"draws must be at least k = {least} for a pool, not {draws}")
            criterion = Criterion(loss, kernels, rows.y, draws)
        self._problem = Problem(
            kernels, net._architecture, criterion, rows, draws, distribution, draw_key(rng), pool
        )
        self._saturates = all(term._is_rank_loss for term in criterion.terms)
        self._scale = RANK_SCALE if self._saturates else 1.0
        self._start_checked = False

    @property
    def net(self) -> MLP:
        return self._net

    @property
    def loss(self) -> Loss:
        return self._loss

    @property
    def draws(self) -> int:
        return self._problem.draws

    @property
    def scale(self) -> float:
        """The value is `scale` times the loss. The default suits SciPy's default tolerances."""
        return self._scale

    @scale.setter
    def scale(self, scale: float) -> None:
        self._scale = positive_number("scale", scale)

    def __repr__(self) -> str:
        return (
            f"<Objective: {self._net!r}, {self._loss!r}, "
            f"{self._problem.n} observations, {self.draws} draws>"
        )

    def __call__(self, theta: ArrayLike) -> tuple[float, NDArray[np.float64]]:
        """The value and a new float64 gradient; `(inf, zeros)` where they would not be finite."""
        value, gradient = self._evaluate(self._problem, theta)
        # Only the first call is known to be a start: line searches may cross plateaus freely.
        if not self._start_checked:
            self._start_checked = True
            if self._is_stuck(value, gradient):
                warnings.warn(STUCK, TrainingWarning, stacklevel=2)
        return value, gradient

    def value(self, theta: ArrayLike) -> float:
        """The value alone, which costs about half as much; `inf` where it would not be finite."""
        point = self._usable_theta(theta)
        value = math.inf if point is None else self._problem.host_value(point, self._scale)
        return value if math.isfinite(value) else math.inf

    def hessp(self, theta: ArrayLike, p: ArrayLike) -> NDArray[np.float64]:
        """The Hessian times p, by a central difference of two exact gradients.

        Expect a relative error near 1e-8 in float64 and 1e-3 in float32, on smooth networks.
        """
        problem = self._problem
        point = self._host_vector("theta", real_array("theta", theta))
        direction = self._host_vector("p", finite_array("p", p))
        largest = float(np.abs(direction).max())
        if largest == 0 or self._usable_theta(point) is None:
            return np.zeros_like(point)
        direction = direction / largest
        step = 0.1 * float(np.finfo(self._net.dtype).eps) ** (1 / 3) / np.linalg.norm(direction)
        ahead, behind = (self._evaluate(problem, point + h * direction) for h in (step, -step))
        if math.inf in (ahead[0], behind[0]):
            return np.zeros_like(point)
        return (ahead[1] - behind[1]) / (2 * step) * largest

    def resample(self, y: ArrayLike | None = None, x: ArrayLike | None = None) -> None:
        """Draw new noise and jitter, and take new data if given, of any length.

        The temperature and a noise array stay as they are.
        """
        problem = self._problem
        old = problem.rows
        if x is not None and old.x is None:
            raise ValueError("x was given, but this objective was made without x")
        with problem.backend.active():
            rows = self._read_rows(problem.backend, y, x, old)
        if old.x is not None and rows.x is not None and len(rows.x) != len(old.x):
            raise ValueError(f"x has {len(rows.x)} columns; this objective takes {len(old.x)}")
        if old.noise is not None and rows.y.shape != old.y.shape:
            raise ValueError(f"y has {rows.y.shape[1]} rows, but the noise array has {problem.n}")
        self._problem = replace(problem, rows=rows, key=derive_key(problem.key, -1))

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

    def _keep(self, backend: Backend, rows_last: Array) -> Array:
        if is_device_array(rows_last) or rows_last.nbytes > COPIED_BYTES:
            return backend.asarray(rows_last.T, self._net.dtype).T
        return backend.asarray(rows_last, self._net.dtype, copy=True)

    def _host_vector(self, name: str, vector: Array) -> NDArray[np.float64]:
        self._net._check_length(name, vector)
        return np.asarray(vector.get() if is_device_array(vector) else vector, np.float64)

    def _usable_theta(self, theta: ArrayLike) -> NDArray[np.float64] | None:
        """theta on the host, or None if it is not finite in the network's dtype."""
        vector = self._host_vector("theta", real_array("theta", theta))
        return vector if np.abs(vector).max() <= _LARGEST[self._problem.net.dtype] else None

    def _evaluate(self, problem: Problem, theta: ArrayLike) -> tuple[float, NDArray[np.float64]]:
        point = self._usable_theta(theta)
        if point is not None:
            value, gradient = problem.host_value_and_grad(point, self._scale)
            if math.isfinite(value) and np.isfinite(gradient).all():
                return value, gradient
        return math.inf, np.zeros(self._net.n_params)

    def _is_stuck(self, value: float, gradient: NDArray[np.float64]) -> bool:
        """Whether this is a plateau: the histogram far from flat, and next to no gradient."""
        high = 0.05 * self._scale * sum(self._problem.criterion.weights)
        return self._saturates and high < value < math.inf and abs(gradient).max() < 1e-5 * value
