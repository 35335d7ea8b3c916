"""flatrank's losses and networks as differentiable PyTorch functions. Needs the torch extra."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ._backends import select_backend
from ._cupy import load_cupy
from ._losses import Loss
from ._network import MLP
from ._validation import Array, real_array, to_numpy, whole_number

try:
    import torch
    from torch.autograd.function import once_differentiable
except ImportError as error:
    raise ImportError("flatrank.torch needs PyTorch: install flatrank's `torch` extra") from error

__all__ = ["wrap"]


def wrap(obj: Loss | MLP, *, threads: int | None = None) -> Callable[..., torch.Tensor]:
    """A loss as `f(samples, y, seed=0)`, or a network as `f(theta, inputs)`.

    Tensors are shared, not copied, and those on a GPU go to the CUDA backend. A loss is
    differentiable in the samples and a network in both arguments, once.
    """
    select_backend("cpu", threads)  # refuses bad threads now, not at the first call
    if isinstance(obj, MLP):

        def network(theta: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
            theta, inputs = _on_one_device(theta=theta, inputs=inputs)
            if not _needs_gradient(theta, inputs):
                return _tensor(obj(_array(theta), _array(inputs), threads=threads))
            return _Network.apply(theta, inputs, obj, threads)  # type: ignore[no-untyped-call]

        return network
    if not isinstance(obj, Loss):
        raise TypeError(f"wrap takes a flatrank loss or MLP, not {obj!r}")

    def loss(samples: torch.Tensor, y: torch.Tensor, seed: int = 0) -> torch.Tensor:
        samples, y = _on_one_device(samples=samples, y=y)
        seed = whole_number("seed", seed.item() if isinstance(seed, torch.Tensor) else seed, 0)
        if _needs_gradient(y):
            raise ValueError("the loss has no gradient in y; pass y.detach()")
        if not _needs_gradient(samples):
            return _scalar(obj(_array(samples), _array(y), seed, threads=threads), samples)
        return _Loss.apply(samples, y, obj, seed, threads)  # type: ignore[no-untyped-call]

    return loss


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, samples: torch.Tensor, y: torch.Tensor, loss: Loss, seed: int, threads: int | None
    ) -> torch.Tensor:
        value, gradient = loss.value_and_grad(_array(samples), _array(y), seed, threads=threads)
        ctx.save_for_backward(_tensor(gradient))
        return _scalar(value, samples)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_value: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return d_value * ctx.saved_tensors[0], None, None, None, None


class _Network(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, theta: torch.Tensor, inputs: torch.Tensor, net: MLP, threads: int | None
    ) -> torch.Tensor:
        out, ctx.pullback = net.vjp(_array(theta), _array(inputs), threads=threads)
        return _tensor(out)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return *map(_tensor, ctx.pullback(_array(d_out))), None, None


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
        torch.tensor(value, dtype=torch.float64) if isinstance(value, float) else _tensor(value)
    )
    return tensor.to(torch.promote_types(samples.dtype, torch.float32))
