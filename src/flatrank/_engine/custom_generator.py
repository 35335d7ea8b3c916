"""A generator that the user writes, such as a simulator."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._backends import Backend, Feed, Pullback, hand_over
from .._core import (
    MAX_PARAMS,
    MAX_WIDTH,
    Array,
    NoDerivativeError,
    check_callable,
    is_finite,
    read_result,
    real_array,
    refuse_overrides,
    to_numpy,
    whole_number,
)
from .generator import Generator
from .network import MLP, NetworkGenerator


@dataclass(frozen=True)
class CustomGenerator:
    """A function of your own from parameters and noise to draws, to stand where an `MLP` does.

    Parameters
    ----------
    function : callable
        `function(theta, inputs) -> (out, pullback)`, with `pullback(d_out) -> d_theta`. `inputs` is
        (rows, n_inputs), `out` and `d_out` are (rows, n_outputs), and all are float64; CuPy arrays
        if the data were. `out` may be (rows,) for one output, and then so is `d_out`.

        Each row is one draw, and must depend on `theta` and its own inputs alone: take all
        randomness from those. The number of rows varies. A pullback may be called several times,
        and after later calls of the function. Return `(out, None)` if you have no derivative.
    n_params : int
    n_inputs : int
        The columns of `x`, if there is one, and then the columns of noise.
    n_outputs : int
        The columns of `y`.

    Examples
    --------
    >>> def lognormal(theta, z):
    ...     out = np.exp(theta[0] + theta[1] * z)
    ...     return out, lambda d_out: [(d_out * out).sum(), (d_out * out * z).sum()]
    >>> generator = fr.CustomGenerator(lognormal, n_params=2)
    """

    function: Callable[[Array, Array], tuple[Array, Callable[[Array], Any] | None]]
    n_params: int
    n_inputs: int = 1
    n_outputs: int = 1

    def __post_init__(self) -> None:
        check_callable("function", self.function)
        limits = {"n_params": MAX_PARAMS, "n_inputs": MAX_WIDTH, "n_outputs": MAX_WIDTH}
        for name, most in limits.items():
            object.__setattr__(self, name, whole_number(name, getattr(self, name), most=most))


class FunctionGenerator:
    """A `CustomGenerator` as a `Generator`. Its function gets CuPy arrays if `on_device`."""

    architecture, units, dtype = None, None, np.dtype("float64")

    def __init__(self, custom: CustomGenerator, on_device: bool) -> None:
        self._function, self._give = custom.function, partial(hand_over, on_device=on_device)
        self.n_params = custom.n_params
        self.n_inputs, self.n_outputs = custom.n_inputs, custom.n_outputs

    def tape_size(self, backend: Backend, features: int, rows: int) -> int:
        """A guess at what the pullback holds, for the memory budget. The tape is not touched."""
        return 4 * (self.n_inputs + self.n_outputs) * rows

    def run(
        self, backend: Backend, theta: Array, feed: Feed, tape: Array | None
    ) -> tuple[Array, Pullback]:
        inputs = feed.joined(backend.xp)
        pair = self._function(self._give(theta), self._give(inputs.T))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(
                f"function must return (out, pullback), or (out, None) if it has no derivative, "
                f"not {type(pair).__name__}"
            )
        shape, own_pullback = (inputs.shape[1], self.n_outputs), pair[1]
        given = real_array("function's out", pair[0])
        if given.shape != shape[:1] or self.n_outputs > 1:
            read_result("function's out", given, shape)
        if own_pullback is not None:
            check_callable("function's pullback", own_pullback)
        out = backend.asarray(given.reshape(shape).T, self.dtype, copy=True)
        if not (finite := is_finite(out)):  # ranks would pass over an infinite draw
            out[:] = math.nan

        def pullback(d_out: Array) -> Array:
            if own_pullback is None:
                raise NoDerivativeError(
                    "this generator's function gives no pullback, so there is no gradient; use "
                    "least_squares(objective.residuals, theta), or a method such as Nelder-Mead"
                )
            if not finite:
                return backend.xp.full(self.n_params, math.nan, "float64")
            d_theta = own_pullback(self._give(d_out.T).reshape(given.shape))
            return backend.asarray(self._read_d_theta(d_theta), "float64", copy=True)

        return out, pullback

    def _read_d_theta(self, d_theta: Any) -> Array:
        if isinstance(d_theta, tuple | list):  # of 0-d arrays, which may be on a device
            d_theta = [to_numpy(entry) for entry in d_theta]
        elif self.n_params == 1 and getattr(d_theta, "shape", ()) == () and d_theta is not None:
            d_theta = [to_numpy(d_theta)]
        return read_result("pullback's d_theta", d_theta, (self.n_params,))


def as_generator(net: object, on_device: bool = False) -> Generator:
    """A user's `net=`, for the engine."""
    if isinstance(net, CustomGenerator):
        return FunctionGenerator(net, on_device)
    if not isinstance(net, MLP):
        raise TypeError(f"net must be a flatrank.MLP or CustomGenerator, not {type(net).__name__}")
    refuse_overrides("net", net, ("__call__", "vjp"), "use CustomGenerator(function, n_params)")
    return NetworkGenerator(net)
