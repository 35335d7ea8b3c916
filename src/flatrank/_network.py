"""The multilayer perceptron: a description of a network, apart from its parameters."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._backends import deliver, select_backend
from ._backends.base import ACTIVATIONS, Architecture, Backend
from ._validation import (
    Array,
    Seed,
    column_array,
    finite_array,
    one_of,
    random_generator,
    real_array,
    whole_number,
)

MAX_WIDTH = 2**16
MAX_LAYERS = 1024
MAX_PARAMS = 2**28
_RECTIFIERS = ("relu", "leaky_relu", "elu", "softplus", "silu")


class MLP:
    """A fully connected network whose parameters are one flat vector, `theta`.

    For each layer in turn, `theta` holds the weights (n_in, n_out), row-major, then the bias.

    Parameters
    ----------
    widths : sequence of int
        The inputs, each hidden layer's units, and the outputs.
    activation : str or sequence of str
        For all hidden layers, or one for each: "tanh", "relu", "leaky_relu" (slope 0.01), "elu",
        "sigmoid", "softplus", "silu" or "identity".
    output_activation : str
        For the last layer.
    dtype : "float32" or "float64"
        The precision of the arithmetic and of the results. Other input is converted.
    """

    def __init__(
        self,
        widths: Sequence[int],
        activation: str | Sequence[str] = "tanh",
        output_activation: str = "identity",
        dtype: DTypeLike = "float64",
    ) -> None:
        sizes = _check_widths(widths)
        activations = (
            *_hidden_activations(activation, len(sizes) - 2),
            one_of("output_activation", output_activation, ACTIVATIONS),
        )
        self._architecture = Architecture(sizes, activations, _check_dtype(dtype))
        self._dtype = np.dtype(self._architecture.dtype)
        self._n_params = sum((n_in + 1) * n_out for n_in, n_out in pairwise(sizes))
        if self._n_params > MAX_PARAMS:
            raise ValueError(f"widths give {self._n_params} parameters; the limit is {MAX_PARAMS}")

    @property
    def widths(self) -> tuple[int, ...]:
        return self._architecture.widths

    @property
    def activations(self) -> tuple[str, ...]:
        """One name for each layer, the output layer last."""
        return self._architecture.activations

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def n_params(self) -> int:
        return self._n_params

    def __repr__(self) -> str:
        *hidden, output = self.activations
        activation = hidden[0] if len(set(hidden)) == 1 else hidden
        return (
            f"MLP({list(self.widths)}, activation={activation!r}, "
            f"output_activation={output!r}, dtype={self.dtype.name!r})"
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MLP) and self._architecture == other._architecture

    def __hash__(self) -> int:
        return hash(self._architecture)

    def init(self, rng: Seed = None) -> NDArray[np.float64]:
        """Random parameters: He's uniform weights before a rectifier, else Glorot's.

        They are float64 for either dtype, since SciPy's SLSQP and TNC refuse a float32 start.
        """
        generator = random_generator(rng)
        theta = np.zeros(self.n_params)
        for (weights, _), name in zip(self.unpack(theta), self.activations, strict=True):
            n_in, n_out = weights.shape
            limit = np.sqrt(6 / (n_in if name in _RECTIFIERS else n_in + n_out))
            weights[:] = generator.uniform(-limit, limit, weights.shape)
        return theta

    def unpack(self, theta: ArrayLike) -> list[tuple[Array, Array]]:
        """Each layer's `(weights, bias)`, as views: writing to them changes the array `theta`."""
        flat = self._check_length("theta", real_array("theta", theta))
        layers, start = [], 0
        for n_in, n_out in pairwise(self.widths):
            split = start + n_in * n_out
            layers.append((flat[start:split].reshape(n_in, n_out), flat[split : split + n_out]))
            start = split + n_out
        return layers

    def __call__(
        self,
        theta: ArrayLike,
        inputs: ArrayLike,
        *,
        backend: str | None = None,
        threads: int | None = None,
    ) -> Array:
        """The outputs (rows, n_out) for inputs (rows, n_in)."""
        kernels = select_backend(backend, threads, theta, inputs)
        with kernels.active():
            parameters, columns = self._prepare(kernels, theta, inputs, copy=False)
            return deliver(kernels, self._forward(kernels, parameters, columns), theta, inputs)

    def vjp(
        self,
        theta: ArrayLike,
        inputs: ArrayLike,
        *,
        backend: str | None = None,
        threads: int | None = None,
    ) -> tuple[Array, Callable[[ArrayLike], tuple[Array, Array]]]:
        """The outputs, and `pullback(d_out) -> (d_theta, d_inputs)`.

        The pullback keeps its own copy of what it needs. It may be called again, from any thread.
        """
        net, kernels = self._architecture, select_backend(backend, threads, theta, inputs)
        with kernels.active():
            parameters, columns = self._prepare(kernels, theta, inputs, copy=True)
            tape = self._new_tape(kernels, columns.shape[1])
            out = deliver(kernels, self._forward(kernels, parameters, columns, tape), theta, inputs)
        input_shape, out_shape = np.shape(inputs), out.shape

        def pullback(d_out: ArrayLike) -> tuple[Array, Array]:
            with kernels.active():
                seeds = column_array("d_out", d_out, net.dtype).T
                if seeds.shape != out_shape:
                    raise ValueError(f"d_out must have shape {out_shape}, not {np.shape(d_out)}")
                seeds = kernels.asarray(seeds, net.dtype)
                d_inputs = kernels.xp.empty(columns.shape[::-1], net.dtype)
                d_theta = kernels.pull_back(net, parameters, columns, seeds.T, d_inputs.T, tape)
                return (
                    deliver(kernels, d_theta.astype(net.dtype), theta, inputs, d_out),
                    deliver(kernels, d_inputs.reshape(input_shape), theta, inputs, d_out),
                )

        return out, pullback

    def _check_length(self, name: str, vector: Array) -> Array:
        if vector.shape != (self._n_params,):
            raise ValueError(
                f"{name} must have shape ({self._n_params},) for this network, not {vector.shape}"
            )
        return vector

    def _check_theta(self, theta: ArrayLike) -> Array:
        return self._check_length("theta", finite_array("theta", theta, self._architecture.dtype))

    def _check_inputs(self, inputs: ArrayLike) -> Array:
        """(n_in, rows)"""
        widths, _, dtype = self._architecture
        columns = column_array("inputs", inputs, dtype)
        if len(columns) != widths[0]:
            raise ValueError(f"inputs must have shape (rows, {widths[0]}), not {np.shape(inputs)}")
        return columns

    def _new_tape(self, backend: Backend, rows: int) -> Array | None:
        """None, which means recomputing, if it would be too large."""
        size = backend.tape_size(self._architecture, rows)
        keep = size * self.dtype.itemsize <= backend.kept_bytes
        return backend.xp.empty(size, self._architecture.dtype) if keep else None

    def _prepare(
        self, backend: Backend, theta: ArrayLike, inputs: ArrayLike, *, copy: bool
    ) -> tuple[Array, Array]:
        """theta and the inputs (n_in, rows), checked and on the backend."""
        dtype = self._dtype
        parameters, columns = self._check_theta(theta), self._check_inputs(inputs)
        return (
            backend.asarray(parameters, dtype, copy=copy),
            backend.asarray(columns.T, dtype, copy=copy).T,
        )

    def _forward(
        self, backend: Backend, theta: Array, columns: Array, tape: Array | None = None
    ) -> Array:
        out = backend.xp.empty((columns.shape[1], self._architecture.widths[-1]), theta.dtype)
        backend.forward(self._architecture, theta, columns, out.T, tape)
        return out


def _check_widths(widths: Sequence[int]) -> tuple[int, ...]:
    if isinstance(widths, str) or not isinstance(widths, Iterable):
        raise TypeError(f"widths must be a sequence such as [1, 10, 1], not {widths!r}")
    given = islice(widths, MAX_LAYERS + 2)
    sizes = tuple(whole_number("each of widths", width, most=MAX_WIDTH) for width in given)
    if not 2 <= len(sizes) <= MAX_LAYERS + 1:
        raise ValueError(
            f"widths must have from 2 (inputs and outputs) to {MAX_LAYERS + 1} entries, "
            f"not {len(sizes) if len(sizes) < 2 else 'more'}"
        )
    return sizes


def _hidden_activations(activation: str | Sequence[str], layers: int) -> list[str]:
    if isinstance(activation, str) or not isinstance(activation, Iterable):
        return [one_of("activation", activation, ACTIVATIONS)] * layers
    names = [one_of("activation", name, ACTIVATIONS) for name in activation]
    if len(names) != layers:
        raise ValueError(
            f"activation has {len(names)} names for {layers} hidden layers; "
            "the last layer's is output_activation"
        )
    return names


def _check_dtype(dtype: DTypeLike) -> str:
    try:
        name: object = np.dtype(dtype).name
    except TypeError:
        name = dtype
    return one_of("dtype", name, ("float32", "float64"))
