"""The multilayer perceptron: a description of a network, apart from its parameters."""

import copy
from collections.abc import Callable, Iterable, Sequence
from itertools import islice, pairwise
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._backends import ACTIVATIONS, Architecture, Backend, Feed, Pullback, deliver, select_backend
from .._core import (
    MAX_LAYERS,
    MAX_PARAMS,
    MAX_WIDTH,
    Array,
    Floats,
    Record,
    Seed,
    check_length,
    checked_array,
    column_array,
    one_of,
    random_generator,
    real_array,
    require,
    to_numpy,
    whole_number,
)
from .._losses import read_weights, weight_unit
from .generator import new_tape, read_inputs, read_theta
from .units import UNIT_ROWS, Units, units_of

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

    _units: Units | None = None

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
            + ("" if self._units is None else ".scaled_to(...)")
        )

    def __eq__(self, other: object) -> bool:
        alike = isinstance(other, MLP) and self._architecture == other._architecture
        return alike and self._units == other._units  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash(self._architecture)

    def scaled_to(
        self, y: ArrayLike, x: ArrayLike | None = None, *, weights: ArrayLike | None = None
    ) -> Self:
        """A copy that works in the data's units, so that `theta` stays near 1.

        Each output is multiplied by its column's robust scale and moved to its median, and the
        inputs that hold `x` are standardised. Those numbers are fixed, and no part of `theta`.
        With an `output_activation` the outputs are not moved, and bounded ones not scaled.
        If the objective has `weights`, give them here too.
        """
        outputs = _some_rows("y", y, self._dtype, weights)
        inputs = None if x is None else _some_rows("x", x, self._dtype, weights)
        if len(outputs) != self.widths[-1]:
            raise ValueError(f"y has {len(outputs)} columns, but net has {self.widths[-1]} outputs")
        if inputs is not None and len(inputs) > self.widths[0]:
            raise ValueError(f"x has {len(inputs)} columns, but net has {self.widths[0]} inputs")
        return with_units(self, units_of(outputs, inputs, self.activations[-1]))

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
                out = self._in_units(kernels, kernels.asarray(drawn.T, self._dtype))
            else:
                out = self._forward(kernels, parameters, columns)
            return deliver(kernels, out, theta, inputs)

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
        """theta and the standardised inputs (n_in, rows), checked and on the backend."""
        dtype = self._dtype
        parameters, columns = read_theta(self, theta), read_inputs(inputs, self.widths[0], dtype)
        features = len(self._units.x_scales) if self._units else 0
        columns = backend.asarray(columns.T, dtype, copy=copy or features > 0).T
        if self._units and features:
            centres, scales = self._units.columns(backend, dtype)[2:]
            columns[:features] = (columns[:features] - centres) / scales
        return backend.asarray(parameters, dtype, copy=copy), columns

    def _forward(
        self, backend: Backend, theta: Array, columns: Array, tape: Array | None = None
    ) -> Array:
        out = backend.xp.empty((columns.shape[1], self._architecture.widths[-1]), theta.dtype)
        backend.forward(self._architecture, theta, columns, out.T, tape)
        return self._in_units(backend, out)

    def _in_units(self, backend: Backend, out: Array) -> Array:
        """In place, for out (rows, n_out)."""
        if self._units is not None:
            centres, scales = self._units.columns(backend, self._dtype)[:2]
            with np.errstate(over="ignore"):
                out *= scales.T
                out += centres.T
        return out


Net = TypeVar("Net", bound=MLP)


def with_units(net: Net, units: Units | None) -> Net:
    scaled = copy.copy(net)
    scaled._units = units
    return scaled


def _some_rows(name: str, value: ArrayLike, dtype: DTypeLike, weights: ArrayLike | None) -> Floats:
    """(columns, rows) on the host. With weights, a row from each equal share of their total."""
    columns = column_array(name, value, dtype)
    if weights is not None:
        counts = read_weights(weights, value, columns.shape[1])
        totals = np.cumsum(counts / weight_unit(counts.max()))
        shares = (np.arange(UNIT_ROWS) + 0.5) / UNIT_ROWS
        columns = columns[:, totals.searchsorted(shares * totals[-1])]
    elif columns.shape[1] > UNIT_ROWS:
        columns = columns[:, np.random.default_rng(0).integers(columns.shape[1], size=UNIT_ROWS)]
    return np.asarray(to_numpy(columns), np.float64)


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
            if net._units is not None:
                _, y_scales, _, x_scales = net._units.columns(kernels, dtype)
                d_columns = d_columns * y_scales
            d_theta = kernels.pull_back(layers, parameters, columns, d_columns, d_inputs.T, tape)
            if net._units is not None:
                d_inputs[:, : len(x_scales)] /= x_scales.T
            return (
                deliver(kernels, d_theta.astype(dtype), theta, inputs, d_out),
                deliver(kernels, d_inputs.reshape(input_shape), theta, inputs, d_out),
            )

    return out, pullback


class NetworkGenerator:
    """An MLP as a `Generator`."""

    def __init__(self, net: MLP) -> None:
        self.architecture, self.units = net._architecture, net._units
        self._held: tuple[Backend | None, list[Array]] = None, []  # the units on the last backend
        self.n_inputs, self.n_outputs = net.widths[0], net.widths[-1]
        self.n_params, self.dtype = net.n_params, net.dtype

    def tape_size(self, backend: Backend, features: int, rows: int) -> int:
        return backend.generator_tape_size(self.architecture, features, rows)

    def run(
        self, backend: Backend, theta: Array, feed: Feed, tape: Array | None
    ) -> tuple[Array, Pullback]:
        if self.units is None:
            return backend.generate(self.architecture, theta, feed, tape)
        held, columns = self._held
        if held is not backend:
            self._held = _, columns = backend, self.units.columns(backend, self.dtype)
        y_centres, y_scales, x_centres, x_scales = columns
        with np.errstate(all="ignore"):
            if (features := len(x_scales)) and feed.x is not None and len(feed.x) == features:
                feed = feed._replace(x=(feed.x - x_centres) / x_scales)
            elif features:
                feed = Feed(feed.joined(backend.xp).copy())
                feed.noise[:features] = (feed.noise[:features] - x_centres) / x_scales
            out, pull_back = backend.generate(self.architecture, theta, feed, tape)
            return out * y_scales + y_centres, lambda d_out: pull_back(d_out * y_scales)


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
    record: Record = {"widths": net.widths, "activations": net.activations, "dtype": net.dtype.name}
    if net._units is not None:
        y_centres, y_scales, x_centres, x_scales = net._units
        record["y_units"] = np.array([y_centres, y_scales])
        record["x_units"] = np.array([x_centres, x_scales])
    return record


def read_net(record: Record) -> MLP:
    *hidden, output = record["activations"]
    net = MLP(record["widths"], hidden, output, record["dtype"])
    if "y_units" not in record:
        return net
    y = checked_array(record["y_units"], 2, net.widths[-1])
    x = checked_array(record["x_units"], 2, record["x_units"].shape[-1])
    require(x.shape[1] <= net.widths[0] and (y[1] > 0).all() and (x[1] > 0).all())
    return with_units(net, Units(*map(tuple, (*y.tolist(), *x.tolist()))))
