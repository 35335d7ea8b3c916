"""Whatever `minimize` is given, in the one form that the optimisers take."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._backends import CPU, Backend, hand_over
from .._core import (
    Array,
    Floats,
    finite_array,
    is_device_array,
    read_pair,
    read_value,
    refuse_overrides,
    to_numpy,
)
from .._losses import Loss
from .base_objective import BaseObjective, Chance, Steps
from .network import MLP
from .network_search import NetworkSearch
from .shards import ALONE, Shards


class Target(NamedTuple):
    backend: Backend
    dtype: np.dtype[Any]
    start: Floats
    steps: Callable[[int | None], Steps]  # for a batch size
    value: Callable[[Floats], float]
    value_and_grad: Callable[[Floats], tuple[float, Floats]]
    hessp: Callable[[Floats, Floats], Floats]
    is_stuck_at: Callable[[Floats, float], bool]  # given the value there
    misfit: Callable[[Floats], str | None]  # where the draws are far from the data
    flaw: Callable[[Floats], str | None]  # how a user's generator breaks its contract
    decorrelation: Callable[[Floats], Floats]
    network_search: Callable[[], NetworkSearch | None]
    version: Callable[[], object]  # another object once the function has changed
    chance: Chance


class _FunctionObjective(BaseObjective):
    """A function `theta -> (value, gradient)`. It gets a CuPy array if the start was one."""

    def __init__(self, function: Callable[[Array], Any], n_params: int, on_device: bool) -> None:
        super().__init__(CPU, n_params, np.dtype("float64"))
        self._function, self._on_device = function, on_device

    def _value(self, theta: Floats) -> float:
        """For the methods that take no gradient, the function need give none."""
        found = self._function(hand_over(theta, self._on_device))
        is_pair = isinstance(found, tuple | list) and len(found) == 2
        return float(read_value(found[0] if is_pair else found))

    def _value_and_grad(self, theta: Floats) -> tuple[float, Floats]:
        found = self._function(hand_over(theta, self._on_device))
        value, gradient = read_pair(found, theta.shape, "gradient")
        return float(value), CPU.asarray(gradient, "float64", copy=True)

    def _steps(self, batch_size: int | None) -> Steps:
        if batch_size is not None:
            raise TypeError(
                "batch_size needs an Objective: a plain function has no rows to take batches of, "
                "and nor has a subclass's own __call__"
            )
        return Steps(lambda _step, theta: self._evaluate(theta))


def shards_of(objective: object) -> Shards:
    return objective._shards if isinstance(objective, BaseObjective) else ALONE


def as_target(objective: Any, theta: ArrayLike, needs_gradient: bool) -> Target:
    if not callable(objective) or isinstance(objective, MLP | Loss):
        raise TypeError(
            "objective must be a flatrank.Objective or a function theta -> (value, gradient), "
            f"not {type(objective).__name__}"
        )
    if isinstance(objective, BaseObjective):
        start = objective._host_vector("theta", finite_array("theta", theta, objective._dtype))
        own_call, own_value = map(objective._has_own, ("__call__", "value"))
        if own_value and not own_call and needs_gradient:
            refuse_overrides("objective", objective, ("value",), "give it a __call__ to match")
        face = _FunctionObjective(objective, len(start), False) if own_call else objective
        value, hessp = objective.value if own_value else face.value, objective.hessp
    else:
        start = np.asarray(to_numpy(finite_array("theta", theta)), np.float64)
        if start.ndim != 1:
            raise ValueError(f"theta must have shape (n_params,), not {start.shape}")
        face = _FunctionObjective(objective, len(start), is_device_array(theta))
        value, hessp = face.value, face.hessp
    return Target(
        backend=face._backend,
        dtype=face._dtype,
        start=start.copy(),
        steps=face._steps,
        value=value,
        value_and_grad=face._evaluate,
        hessp=hessp,
        is_stuck_at=face._is_stuck_at,
        misfit=face._misfit,
        flaw=face._flaw,
        decorrelation=face._decorrelation,
        network_search=face._network_search,
        version=face._version,
        chance=face._chance(),
    )
