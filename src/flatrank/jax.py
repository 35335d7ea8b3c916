"""flatrank's losses and networks as differentiable JAX functions. Needs the jax extra."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._backends import select_backend
from ._core import Array, column_array, finite_array, load_cupy, real_array, to_numpy, whole_number
from ._engine import MLP, as_generator, network_vjp, read_inputs, read_theta
from ._losses import Loss, check_samples, criterion_of

try:
    import jax
    import jax.numpy as jnp
    from jax.experimental.buffer_callback import buffer_callback
except ImportError as error:
    raise ImportError("flatrank.jax needs a recent JAX: install flatrank's `jax` extra") from error

__all__ = ["wrap"]

DLPACK_CPU = 1


def wrap(obj: Loss | MLP, *, threads: int | None = None) -> Callable[..., jax.Array]:
    """A loss as `f(samples, y, seed=0, *, weights=None)`, or a network as `f(theta, inputs)`.

    They work under `jit`, `vmap` and first-order reverse differentiation, and the seed may be
    traced. The kernels read XLA's own buffers, with the CUDA backend for those on a GPU.
    A NaN in a JAX array is found only as the kernels run, so JAX raises that error as its own.

    Examples
    --------
    >>> samples, y = rng.normal(size=(500, 10)), rng.normal(size=500)
    >>> jax.jit(jax.grad(wrap(fr.RankLoss())))(samples, y).shape
    (500, 10)
    """
    select_backend("cpu", threads)  # refuses bad threads now, not at the first call
    if isinstance(obj, MLP):
        as_generator(obj)  # refuses a subclass whose own methods would be ignored
        return _wrap_network(obj, threads)
    if isinstance(obj, Loss):
        criterion_of(obj)
        return _wrap_loss(obj, threads)
    raise TypeError(f"wrap takes a flatrank loss or MLP, not {obj!r}")


def _wrap_loss(loss: Loss, threads: int | None) -> Callable[..., jax.Array]:
    @_callback
    def value(samples: Array, y: Array, seed: Array, weights: Array = None) -> Sequence[Array]:
        return [loss(samples, y, int(seed), weights=weights, threads=threads)]

    @_callback
    def value_and_grad(
        samples: Array, y: Array, seed: Array, weights: Array = None
    ) -> Sequence[Array]:
        return loss.value_and_grad(samples, y, int(seed), weights=weights, threads=threads)

    @jax.custom_vjp
    def differentiable(samples: jax.Array, data: tuple[jax.Array, ...]) -> jax.Array:
        return value([((), samples.dtype)], samples, *data)[0]

    def forward(samples: Any, data: Any) -> tuple[jax.Array, jax.Array]:
        if any(part.perturbed for part in data):
            raise ValueError("the loss has no gradient in y or weights; use jax.lax.stop_gradient")
        draws = samples.value
        results = [((), draws.dtype), (draws.shape, draws.dtype)]
        total, gradient = value_and_grad(results, draws, *(part.value for part in data))
        return total, _sharded_like(draws, gradient)

    def backward(gradient: jax.Array, d_value: Any) -> tuple[jax.Array | None, ...]:
        unused = isinstance(d_value, jax.custom_derivatives.SymbolicZero)
        return None if unused else d_value * gradient, None

    differentiable.defvjp(forward, backward, symbolic_zeros=True)

    @jax.jit
    def compiled(
        samples: jax.Array, y: jax.Array, seed: jax.Array, *weights: jax.Array
    ) -> jax.Array:
        real_array("samples", _blank(samples))
        check_samples(
            criterion_of(loss), samples.shape, column_array("y", _blank(y)), weighted=bool(weights)
        )
        return differentiable(samples, (y, seed, *weights))

    def function(samples: Any, y: Any, seed: Any = 0, *, weights: Any = None) -> jax.Array:
        if not isinstance(seed, jax.Array):
            seed = np.uint32(whole_number("seed", seed, 0, 2**32 - 1))
        elif seed.shape or not jnp.issubdtype(seed.dtype, jnp.integer):
            raise TypeError(f"seed must be one whole number, not {seed.dtype}{list(seed.shape)}")
        more = () if weights is None else (_floating("weights", weights),)
        return compiled(_floating("samples", samples), _floating("y", y), seed, *more)

    return function


def _wrap_network(net: MLP, threads: int | None) -> Callable[..., jax.Array]:
    @_callback
    def run(theta: Array, inputs: Array) -> Sequence[Array]:
        return [net(theta, inputs, threads=threads)]

    @_callback
    def pull_back(theta: Array, inputs: Array, d_out: Array) -> Sequence[Array]:
        # The network runs again, since JAX cannot hold the tape.
        return network_vjp(net, theta, inputs, None, threads, refuse_overflow=False)[1](d_out)

    @jax.custom_vjp
    def differentiable(theta: jax.Array, inputs: jax.Array) -> jax.Array:
        dtype = jax.dtypes.canonicalize_dtype(net.dtype)
        return run([((len(inputs), net.widths[-1]), dtype)], theta, inputs)[0]

    def backward(given: tuple[jax.Array, jax.Array], d_out: jax.Array) -> tuple[jax.Array, ...]:
        gradients = pull_back([(array.shape, array.dtype) for array in given], *given, d_out)
        return tuple(map(_sharded_like, given, gradients))

    differentiable.defvjp(lambda *given: (differentiable(*given), given), backward)

    @jax.jit
    def compiled(theta: jax.Array, inputs: jax.Array) -> jax.Array:
        read_theta(net, _blank(theta))
        read_inputs(_blank(inputs), net.widths[0], net.dtype)
        return differentiable(theta, inputs)

    def function(theta: Any, inputs: Any) -> jax.Array:
        return compiled(_floating("theta", theta), _floating("inputs", inputs))

    return function


def _floating(name: str, value: Any) -> jax.Array:
    if not any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(value)):
        host = to_numpy(finite_array(name, value, jax.dtypes.canonicalize_dtype(float)))
        value = np.asarray(host, "float32" if host.dtype.name == "float32" else "float64")
    array = jnp.asarray(value)
    if jnp.iscomplexobj(array):
        raise TypeError(f"{name} must hold real numbers, not complex numbers")
    if not jnp.issubdtype(array.dtype, jnp.floating):
        return array.astype(float)
    return array.astype(jnp.promote_types(array.dtype, jnp.float32))


def _sharded_like(given: jax.Array, gradient: jax.Array) -> jax.Array:
    """The kernels see whole arrays, and a gradient must have its argument's type."""
    sharding = jax.typeof(given).sharding
    return jax.sharding.reshard(gradient, sharding) if sharding.mesh.explicit_axes else gradient  # type: ignore[no-untyped-call]


def _no_second_derivative(*_: object) -> Any:
    raise TypeError(
        "flatrank's kernels have no second derivative and no forward mode; "
        "use jax.grad or jax.vjp, once"
    )


def _blank(array: jax.Array) -> Array:
    """Zeros of that shape, so that a wrong shape is refused while tracing."""
    return np.broadcast_to(np.int8(0), array.shape)


def _callback(function: Callable[..., Sequence[Array]]) -> Callable[..., list[jax.Array]]:
    """function of NumPy or CuPy arrays, as one of (the results' shapes and dtypes, *JAX arrays)."""

    def fill(view: Callable[[Any], Array], outs: Sequence[Any], buffers: Sequence[Any]) -> None:
        for out, result in zip(outs, function(*map(view, buffers)), strict=True):
            view(out)[...] = result

    def on_buffers(context: Any, outs: Sequence[Any], *buffers: Any) -> None:
        kind, number = buffers[0].__dlpack_device__()
        if kind == DLPACK_CPU:
            fill(np.asarray, outs, buffers)
            return
        cupy = load_cupy()
        with cupy.cuda.Device(number), cupy.cuda.Stream.from_external(_Stream(context.stream)):
            fill(cupy.from_dlpack, outs, buffers)

    def call(results: Sequence[tuple[Any, Any]], *arrays: jax.Array) -> list[jax.Array]:
        types = [jax.ShapeDtypeStruct(*result) for result in results]  # type: ignore[no-untyped-call]
        kernels = jax.custom_jvp(buffer_callback(on_buffers, types, vmap_method="sequential"))
        kernels.defjvp(_no_second_derivative)
        return kernels(*arrays)

    return call


class _Stream:
    """XLA's stream, in the CUDA stream protocol."""

    def __init__(self, pointer: int) -> None:
        self._pointer = pointer

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._pointer
