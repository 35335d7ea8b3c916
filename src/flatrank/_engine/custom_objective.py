"""An objective whose loss the user writes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._backends import Feed, Scalar, select_backend
from .._core import Array, Floats, check_callable, is_device_array, is_finite, read_pair
from .base_objective import BaseObjective, Steps, keep
from .custom_generator import CustomGenerator, as_generator
from .generator import new_tape, read_inputs
from .network import MLP


class CustomObjective(BaseObjective):
    """A network on fixed inputs and a loss of your own, as a plain function of `theta`.

    It has `Objective`'s call, `value`, `hessp` and `scale`, so it works in `scipy.optimize` and
    `minimize`. It pickles if the function does, and threads may share it if they may the function.

    Parameters
    ----------
    net : MLP or CustomGenerator
    inputs : array (rows, n_in)
    function : callable
        `function(outputs) -> (value, d_outputs)`, with both arrays (rows, n_out). The outputs are
        a CuPy array if the inputs are. `check_gradient` tests such a function.
    backend, threads
        As for `Objective`.

    Examples
    --------
    >>> net, x = fr.MLP([1, 8, 1]), np.linspace(-1, 1, 50)[:, None]
    >>> squares = fr.CustomObjective(net, x, lambda out: (np.sum((out - x) ** 2), 2 * (out - x)))
    >>> fr.check_gradient(squares, net.init(rng=0)) < 1e-6
    True
    """

    def __init__(
        self,
        net: MLP | CustomGenerator,
        inputs: ArrayLike,
        function: Callable[[Array], tuple[Any, Array]],
        backend: str | None = None,
        threads: int | None = None,
    ) -> None:
        self._net, self._on_device = net, is_device_array(inputs)
        self._generator = generator = as_generator(net, self._on_device)
        check_callable("function", function)
        self._function, kernels = function, select_backend(backend, threads, inputs)
        super().__init__(kernels, generator.n_params, generator.dtype)
        with kernels.active():
            columns = read_inputs(inputs, generator.n_inputs, self._dtype)
            self._inputs = keep(kernels, columns, self._dtype)
        kernels.settle()

    @property
    def net(self) -> Any:
        return self._net

    def __repr__(self) -> str:
        return f"<CustomObjective: {self._net!r}, {self._inputs.shape[1]} rows>"

    def _value(self, theta: Floats) -> float:
        with self._backend.active():
            parameters = self._backend.asarray(theta, self._dtype)
            out, _ = self._generator.run(self._backend, parameters, Feed(self._inputs), None)
            return self._scale * float(self._apply(out)[0])

    def _value_and_grad(self, theta: Floats) -> tuple[float, Floats]:
        with self._backend.active():
            value, gradient = self._step(0, self._backend.asarray(theta, self._dtype))
            return float(value), self._backend.to_host(gradient)

    def _steps(self, batch_size: int | None) -> Steps:
        if batch_size is not None:
            raise ValueError("batch_size cannot go with a CustomObjective, which takes all rows")
        return Steps(self._step)

    def _step(self, _step: int, theta: Array) -> tuple[Scalar, Array]:
        backend, generator = self._backend, self._generator
        size = generator.tape_size(backend, 0, self._inputs.shape[1])
        tape = new_tape(backend, size, self._dtype)
        out, pull_back = generator.run(backend, theta, Feed(self._inputs), tape)
        value, d_out = self._apply(out)
        gradient = pull_back(backend.asarray(d_out, self._dtype).T)
        stays = is_device_array(value) and backend.name != "cpu"
        value = backend.asarray(value, "float64") if stays else float(value)
        return self._scale * value, self._scale * gradient

    def _apply(self, columns: Array) -> tuple[Array, Array]:
        out = self._backend.asarray(columns.T, self._dtype)
        given = out if self._on_device else self._backend.to_host(out)
        # The function may refuse such outputs. On a device, looking would make Adam wait.
        if not self._on_device and not is_finite(given, out.dtype):
            return np.array(np.inf), np.zeros_like(given)
        return read_pair(self._function(given), out.shape, "d_outputs")
