"""flatrank's losses and networks as differentiable PyTorch functions. Needs the torch extra."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ._backends import select_backend
from ._core import Array, load_cupy, real_array, to_numpy, whole_number
from ._engine import MLP, as_generator, network_vjp
from ._losses import Loss, criterion_of

try:
    import torch
    from torch.autograd.forward_ad import unpack_dual
except ImportError as error:
    raise ImportError("flatrank.torch needs PyTorch: install flatrank's `torch` extra") from error

__all__ = ["wrap"]


def wrap(obj: Loss | MLP, *, threads: int | None = None) -> Callable[..., torch.Tensor]:
    """A loss as `f(samples, y, seed=0, *, weights=None)`, or a network as `f(theta, inputs)`.

    Tensors are shared, not copied, and those on a GPU go to the CUDA backend. A loss is
    differentiable in the samples and a network in both arguments, once and in reverse mode. Second
    derivatives, forward mode, `torch.func` and `torch.jit.trace` raise a `RuntimeError`.

    Examples
    --------
    >>> samples = torch.randn(500, 10, requires_grad=True)
    >>> wrap(fr.RankLoss())(samples, torch.randn(500)).backward()
    >>> samples.grad.shape
    torch.Size([500, 10])
    """
    select_backend("cpu", threads)  # refuses bad threads now, not at the first call
    if isinstance(obj, MLP):
        as_generator(obj)  # refuses a subclass whose own methods would be ignored

        def network(theta: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
            theta, inputs = _on_one_device(theta=theta, inputs=inputs)
            if not _needs_gradient(theta, inputs):
                return _tensor(obj(_array(theta), _array(inputs), threads=threads))
            return _Network.apply(theta, inputs, obj, threads)  # type: ignore[no-untyped-call]

        return network
    if not isinstance(obj, Loss):
        raise TypeError(f"wrap takes a flatrank loss or MLP, not {obj!r}")
    criterion_of(obj)

    def loss(
        samples: torch.Tensor, y: torch.Tensor, seed: int = 0, *, weights: Any = None
    ) -> torch.Tensor:
        data = {"y": y} if weights is None else {"y": y, "weights": weights}
        samples, *tensors = _on_one_device(samples=samples, **data)
        seed = whole_number("seed", seed.item() if isinstance(seed, torch.Tensor) else seed, 0)
        options: dict[str, Any] = {"rng": seed, "threads": threads}
        for name, tensor in zip(data, tensors, strict=True):
            if _needs_gradient(tensor):
                raise ValueError(f"the loss has no gradient in {name}; pass {name}.detach()")
            options[name] = _array(tensor)
        if not _needs_gradient(samples):
            return _scalar(obj(_array(samples), **options), samples)
        return _Loss.apply(samples, obj, options)  # type: ignore[no-untyped-call]

    return loss


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, samples: torch.Tensor, loss: Loss, options: dict[str, Any]
    ) -> torch.Tensor:
        value, gradient = loss.value_and_grad(_array(samples), **options)
        ctx.save_for_backward(_tensor(gradient))
        ctx.sources = (samples,)
        return _scalar(value, samples)

    @staticmethod
    def backward(ctx: Any, d_value: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return d_value * _last_derivative(ctx.saved_tensors[0], *ctx.sources), None, None


class _Network(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, theta: torch.Tensor, inputs: torch.Tensor, net: MLP, threads: int | None
    ) -> torch.Tensor:
        arrays, ctx.sources = (_array(theta), _array(inputs)), (theta, inputs)
        out, ctx.pullback = network_vjp(net, *arrays, None, threads, refuse_overflow=False)
        return _tensor(out)

    @staticmethod
    def backward(ctx: Any, d_out: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        _refuse_transforms(d_out)
        gradients = map(_tensor, ctx.pullback(_array(d_out)))
        return *(_last_derivative(one, d_out, *ctx.sources) for one in gradients), None, None


class _LastDerivative(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gradient: torch.Tensor, *sources: torch.Tensor) -> torch.Tensor:
        return gradient.clone()

    @staticmethod
    def backward(ctx: Any, d_gradient: torch.Tensor) -> None:
        raise RuntimeError(
            "flatrank's kernels have no second derivative, so PyTorch cannot differentiate twice "
            "through them, as a gradient penalty does; write that part in PyTorch itself"
        )


def _last_derivative(gradient: torch.Tensor, *sources: torch.Tensor) -> torch.Tensor:
    """Under `create_graph`, ties a gradient to what it depends on. Else it would be a constant."""
    if not torch.is_grad_enabled():
        return gradient
    return _LastDerivative.apply(gradient, *sources)  # type: ignore[no-untyped-call]


def _refuse_transforms(tensor: torch.Tensor) -> None:
    """These cannot see into the kernels, and would take their result for a constant."""
    if torch.jit.is_tracing():  # type: ignore[attr-defined,no-untyped-call]
        transform = "torch.jit.trace"
    elif torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        transform = "torch.func"
    elif unpack_dual(tensor).tangent is not None:  # type: ignore[no-untyped-call]
        transform = "forward-mode differentiation"
    else:
        return
    raise RuntimeError(
        f"flatrank's kernels do not work under {transform}; "
        "call them eagerly, and use backward() or torch.autograd.grad"
    )


def _needs_gradient(*tensors: torch.Tensor) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def _on_one_device(**arguments: Any) -> list[torch.Tensor]:
    """The arguments as tensors. Other arrays join the tensors' device; tensors are never moved."""
    tensors = {name: value for name, value in arguments.items() if torch.is_tensor(value)}
    devices = {tensor.device for tensor in tensors.values()}
    if len(devices) > 1 or any(device.type not in ("cpu", "cuda") for device in devices):
        found = " and ".join(f"{name} on {tensor.device}" for name, tensor in tensors.items())
        raise ValueError(f"the tensors must share the CPU or one CUDA device; found {found}")
    for name, tensor in tensors.items():
        _refuse_transforms(tensor)
        if tensor.is_complex() or tensor.layout != torch.strided:
            found = "complex numbers" if tensor.is_complex() else str(tensor.layout)
            raise TypeError(f"{name} must be a dense tensor of real numbers, not {found}")
    device = next(iter(devices), None)
    return [
        value if name in tensors else _from_array(name, value).to(device)
        for name, value in arguments.items()
    ]


def _from_array(name: str, value: object) -> torch.Tensor:
    array = to_numpy(real_array(name, value))
    dtype = "float32" if array.dtype.name == "float32" else "float64"
    return torch.from_numpy(np.array(array, dtype, order="C"))


def _array(tensor: torch.Tensor) -> Array:
    tensor = tensor.detach().resolve_neg()
    if tensor.dtype in (torch.float16, torch.bfloat16):
        tensor = tensor.float()
    # DLPack also makes CuPy's stream wait for PyTorch's, and the reverse in _tensor.
    return load_cupy().from_dlpack(tensor) if tensor.is_cuda else tensor.numpy()


def _tensor(array: Array) -> torch.Tensor:
    return torch.from_dlpack(array)  # type: ignore[attr-defined]


def _scalar(value: Any, samples: torch.Tensor) -> torch.Tensor:
    tensor = (
        torch.tensor(value, dtype=torch.float64, device=samples.device)
        if isinstance(value, float)
        else _tensor(value)
    )
    return tensor.to(torch.promote_types(samples.dtype, torch.float32))
