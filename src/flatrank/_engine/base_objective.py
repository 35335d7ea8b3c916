"""What SciPy and `minimize` need of an objective, whatever lies behind it."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._backends import Backend, Descent, Scalar
from .._core import (
    Array,
    Floats,
    check_length,
    finite_array,
    is_finite,
    overridden,
    positive_number,
    real_array,
    to_numpy,
)
from .shards import ALONE

if TYPE_CHECKING:
    from .network_search import NetworkSearch

COPIED_BYTES = 2**26
_IN_OWN_CALL: ContextVar[object] = ContextVar("the objective whose own __call__ runs", default=None)


class Steps(NamedTuple):
    """What Adam follows: `one(step, theta) -> (value, gradient)`, unless `many` has a descent."""

    one: Callable[[int, Array], tuple[Scalar, Array]] | None = None
    many: Callable[[], Descent | None] = lambda: None


class Chance(NamedTuple):
    """How the data's sampling error shows in an objective's value."""

    value: float = -math.inf  # that the true distribution would have, if that is known
    share: float = 1e-6  # of the value, by which it changes to no purpose
    unit: float = 0  # a change of 1 in a chi-square statistic, if that is known
    limit: float = 0  # that the true distribution would seldom pass, if that is known
    is_simulator: bool = False  # whether finite steps should confirm a minimum
    is_network: bool = False  # whether the check of the fit alone decides


class Barrier:
    """Gives a line search a high but finite value where the true one is not finite.

    SciPy's cannot interpolate from infinity, and L-BFGS-B then reports that it has converged.
    """

    def __init__(self) -> None:
        self._highest = -math.inf

    def __call__(self, value: float, gradient: Floats) -> tuple[float, Floats]:
        if math.isfinite(value) and is_finite(gradient):
            self._highest = max(self._highest, value)
            return value, gradient
        wall = self._highest + (abs(self._highest) or 1)  # NaN until there has been a finite value
        return math.inf if math.isnan(wall) else wall, np.zeros(len(gradient))


def keep(backend: Backend, rows_last: Array, dtype: DTypeLike) -> Array:
    """A private copy on the backend, unless the array is large or on a device already."""
    if not isinstance(rows_last, np.ndarray) or rows_last.nbytes > COPIED_BYTES:
        return backend.asarray(rows_last.T, dtype).T
    return backend.asarray(rows_last, dtype, copy=True)


def _noting_entry(call: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(call)
    def noted(objective: object, *arguments: Any, **options: Any) -> Any:
        token = _IN_OWN_CALL.set(objective)
        try:
            return call(objective, *arguments, **options)
        finally:
            _IN_OWN_CALL.reset(token)

    return noted


class BaseObjective(ABC):
    """A smooth function of some parameters."""

    _shards = ALONE

    def __init_subclass__(cls, **options: Any) -> None:
        """`value` follows a user's `__call__`, except from within it, where it is the base's."""
        super().__init_subclass__(**options)
        if "__call__" in vars(cls) and not cls.__module__.startswith("flatrank."):
            cls.__call__ = _noting_entry(cls.__call__)  # type: ignore[method-assign]

    def __init__(self, backend: Backend, n_params: int, dtype: np.dtype[Any]) -> None:
        self._backend, self._n_params, self._dtype, self._scale = backend, n_params, dtype, 1.0
        self._barrier = Barrier()

    @property
    def scale(self) -> float:
        """The value is `scale` times the loss. The default suits SciPy's default tolerances."""
        return self._scale

    @scale.setter
    def scale(self, scale: float) -> None:
        self._scale, self._barrier = positive_number("scale", scale), Barrier()

    def __call__(self, theta: ArrayLike) -> tuple[float, Floats]:
        """The value and a new float64 gradient.

        Where they would not be finite, it gives zeros and a value above all that it has given, so
        that a line search comes back. That is inf at first, and for a theta that is not finite.
        """
        point = self._usable_theta(theta)
        if point is None:
            return math.inf, np.zeros(self._n_params)
        return self._barrier(*self._value_and_grad(point))

    def value(self, theta: ArrayLike) -> float:
        """The value alone, which costs about half as much; `inf` where it would not be finite."""
        inherited = self._has_own("__call__") and not self._has_own("value")
        if inherited and _IN_OWN_CALL.get() is not self:
            return float(self(theta)[0])
        point = self._usable_theta(theta)
        value = math.inf if point is None else self._value(point)
        return value if math.isfinite(value) else math.inf

    def hessp(self, theta: ArrayLike, p: ArrayLike) -> Floats:
        """The Hessian times p, by a central difference of two exact gradients.

        Expect a relative error near 1e-8 in float64 and 1e-3 in float32, on smooth networks.
        """
        with self._shards.together("p") as shared:
            direction = self._host_vector("p", finite_array("p", p))
            shared.append(direction)
        point, largest = self._usable_theta(theta), float(np.abs(direction).max())
        if largest == 0 or point is None:
            return np.zeros_like(direction)
        direction = direction / largest
        step = 0.1 * float(np.finfo(self._dtype).eps) ** (1 / 3) / np.linalg.norm(direction)
        evaluate = self if self._has_own("__call__") else self._evaluate
        ahead, behind = (evaluate(point + h * direction) for h in (step, -step))
        if math.inf in (ahead[0], behind[0]):
            return np.zeros_like(point)
        return np.subtract(ahead[1], behind[1]) / (2 * step) * largest

    @abstractmethod
    def _value(self, theta: Floats) -> float: ...

    @abstractmethod
    def _value_and_grad(self, theta: Floats) -> tuple[float, Floats]: ...

    @abstractmethod
    def _steps(self, batch_size: int | None) -> Steps:
        """What one run of Adam follows."""

    def _is_stuck_at(self, theta: Floats, value: float) -> bool:
        return False

    def _misfit(self, theta: Floats) -> str | None:
        """Where the draws are far from the data, if that is known."""
        return None

    def _flaw(self, theta: Floats) -> str | None:
        """How a user's generator breaks its contract, if it does."""
        return None

    def _decorrelation(self, theta: Floats) -> Floats:
        """Columns that are moves in theta with unrelated effects."""
        return np.eye(len(theta))

    def _network_search(self) -> NetworkSearch | None:
        return None

    def _version(self) -> object:
        """It is another object once the function has changed."""
        return self

    def _chance(self) -> Chance:
        return Chance()

    def _has_own(self, method: str) -> bool:
        """Whether a user's subclass replaces it."""
        return bool(overridden(type(self), (method,)))

    def _host_vector(self, name: str, vector: Any) -> Floats:
        return np.asarray(to_numpy(check_length(name, vector, self._n_params)), np.float64)

    def _usable_theta(self, theta: ArrayLike) -> Floats | None:
        """theta on the host, or None if it is not finite in the generator's dtype."""
        if self._shards.comm is None:  # spares the common case the context manager's cost
            vector = self._host_vector("theta", real_array("theta", theta))
        else:
            with self._shards.together("theta and scale") as shared:
                vector = self._host_vector("theta", real_array("theta", theta))
                shared += [vector, self._scale]
        return vector if is_finite(vector, self._dtype) else None

    def _evaluate(self, theta: ArrayLike) -> tuple[float, Floats]:
        point = self._usable_theta(theta)
        if point is not None:
            value, gradient = self._value_and_grad(point)
            if math.isfinite(value) and is_finite(gradient):
                return value, gradient
        return math.inf, np.zeros(self._n_params)
