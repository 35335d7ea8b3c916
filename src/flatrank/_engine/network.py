"""The multilayer perceptron: a description of a network, apart from its parameters."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._backends import ACTIVATIONS, Architecture, Backend, Feed, Pullback, deliver, select_backend
from .._core import (
    MAX_LAYERS,
    MAX_PARAMS,
    MAX_WIDTH,
    Array,
    Record,
    Seed,
    check_length,
    column_array,
    one_of,
    random_generator,
    real_array,
    whole_number,
)
from .generator import new_tape, read_inputs, read_theta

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

    Examples
    --------
    >>> net = fr.MLP([2, 16, 1])
    >>> out, pullback = net.vjp(net.init(rng=0), np.ones((5, 2)))
    >>> d_theta, d_inputs = pullback(np.ones_like(out))
    >>> out.shape, d_theta.shape, d_inputs.shape
    ((5, 1), (65,), (5, 2))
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
        flat = check_length("theta", real_array("theta", theta), self._n_params)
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
            if len(columns) == 1:  # which may be tabulated
                drawn, _ = kernels.generate(self._architecture, parameters, Feed(columns), None)
                return deliver(kernels, kernels.asarray(drawn.T, self._dtype), theta, inputs)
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
        return network_vjp(self, theta, inputs, backend, threads, refuse_overflow=True)

    def _prepare(
        self, backend: Backend, theta: ArrayLike, inputs: ArrayLike, *, copy: bool
    ) -> tuple[Array, Array]:
        """theta and the inputs (n_in, rows), checked and on the backend."""
        dtype = self._dtype
        parameters, columns = read_theta(self, theta), read_inputs(inputs, self.widths[0], dtype)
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


def network_vjp(
    net: MLP,
    theta: ArrayLike,
    inputs: ArrayLike,
    backend: str | None,
    threads: int | None,
    *,
    refuse_overflow: bool,
) -> tuple[Array, Callable[[ArrayLike], tuple[Array, Array]]]:
    """`MLP.vjp`. The frameworks expect an infinite or NaN d_out to pass through."""
    layers, dtype = net._architecture, net.dtype
    kernels = select_backend(backend, threads, theta, inputs)
    with kernels.active():
        parameters, columns = net._prepare(kernels, theta, inputs, copy=True)
        tape = new_tape(kernels, kernels.tape_size(layers, columns.shape[1]), dtype)
        out = deliver(kernels, net._forward(kernels, parameters, columns, tape), theta, inputs)
    input_shape, out_shape = np.shape(inputs), out.shape

    def pullback(d_out: ArrayLike) -> tuple[Array, Array]:
        with kernels.active(), np.errstate(over="ignore"):
            seeds = column_array("d_out", d_out, dtype).T if refuse_overflow else d_out
            if np.shape(seeds) != out_shape:
                raise ValueError(f"d_out must have shape {out_shape}, not {np.shape(d_out)}")
            d_columns = kernels.asarray(seeds, dtype).T
            d_inputs = kernels.xp.empty(columns.shape[::-1], dtype)
            d_theta = kernels.pull_back(layers, parameters, columns, d_columns, d_inputs.T, tape)
            return (
                deliver(kernels, d_theta.astype(dtype), theta, inputs, d_out),
                deliver(kernels, d_inputs.reshape(input_shape), theta, inputs, d_out),
            )

    return out, pullback


class NetworkGenerator:
    """An MLP as a `Generator`."""

    def __init__(self, net: MLP) -> None:
        self.architecture = net._architecture
        self.n_inputs, self.n_outputs = net.widths[0], net.widths[-1]
        self.n_params, self.dtype = net.n_params, net.dtype

    def tape_size(self, backend: Backend, features: int, rows: int) -> int:
        return backend.generator_tape_size(self.architecture, features, rows)

    def run(
        self, backend: Backend, theta: Array, feed: Feed, tape: Array | None
    ) -> tuple[Array, Pullback]:
        return backend.generate(self.architecture, theta, feed, tape)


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


def net_record(net: MLP) -> Record:
    return {"widths": net.widths, "activations": net.activations, "dtype": net.dtype.name}


def read_net(record: Record) -> MLP:
    *hidden, output = record["activations"]
    return MLP(record["widths"], hidden, output, record["dtype"])
