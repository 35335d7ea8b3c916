"""An objective whose loss the user writes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._backends import select_backend
from ._backends.base import Backend, Scalar
from ._base_objective import BaseObjective, Steps, Vector
from ._gradient_check import read_pair
from ._network import MLP
from ._validation import Array, is_device_array, is_finite


class CustomObjective(BaseObjective):
    """A network on fixed inputs and a loss of your own, as a plain function of `theta`.

    It has `Objective`'s call, `value`, `hessp` and `scale`, so it works in `scipy.optimize` and
    `minimize`. It pickles if the function does, and threads may share it if they may the function.

    Parameters
    ----------
    net : MLP
    inputs : array (rows, n_in)
    function : callable
        `function(outputs) -> (value, d_outputs)`, with both arrays (rows, n_out). The outputs are
        a CuPy array if the inputs are. `check_gradient` tests such a function.
    backend, threads
        As for `Objective`.
    """

    def __init__(
        self,
        net: MLP,
        inputs: ArrayLike,
        function: Callable[[Array], tuple[Any, Array]],
        backend: str | None = None,
        threads: int | None = None,
    ) -> None:
        super().__init__(net)
        if not callable(function):
            raise TypeError(f"function must be callable, not {function!r}")
        self._function, self._kernels = function, select_backend(backend, threads, inputs)
        self._on_device = is_device_array(inputs)
        with self._kernels.active():
            self._inputs = self._keep(self._kernels, net._check_inputs(inputs))

    def __repr__(self) -> str:
        return f"<CustomObjective: {self._net!r}, {self._inputs.shape[1]} rows>"

    @property
    def _backend(self) -> Backend:
        return self._kernels

    def _value(self, theta: Vector) -> float:
        with self._kernels.active():
            parameters = self._kernels.asarray(theta, self._net.dtype)
            return self._scale * float(self._apply(parameters, None)[0])

    def _value_and_grad(self, theta: Vector) -> tuple[float, Vector]:
        with self._kernels.active():
            value, gradient = self._step(0, self._kernels.asarray(theta, self._net.dtype))
            return float(value), self._kernels.to_host(gradient)

    def _steps(self, batch_size: int | None) -> Steps:
        if batch_size is not None:
            raise ValueError("batch_size cannot go with a CustomObjective, which takes all rows")
        return self._step

    def _step(self, _step: int, theta: Array) -> tuple[Scalar, Array]:
        backend, net = self._kernels, self._net._architecture
        tape = self._net._new_tape(backend, self._inputs.shape[1])
        value, d_out = self._apply(theta, tape)
        d_out = backend.asarray(d_out, net.dtype)
        gradient = backend.pull_back(net, theta, self._inputs, d_out.T, None, tape)
        stays = is_device_array(value) and backend.name != "cpu"
        value = backend.asarray(value, "float64") if stays else float(value)
        return self._scale * value, self._scale * gradient

    def _apply(self, theta: Array, tape: Array | None) -> tuple[Array, Array]:
        out = self._net._forward(self._kernels, theta, self._inputs, tape)
        given = out if self._on_device else self._kernels.to_host(out)
        # The function may refuse such outputs. On a device, looking would make Adam wait.
        if not self._on_device and not is_finite(given, out.dtype):
            return np.array(np.inf), np.zeros_like(given)
        return read_pair(self._function(given), out.shape, "d_outputs")
