"""The network's two passes: in one kernel each, or a layer at a time through cuBLAS.

There is no tape. Recomputing a tile costs less than a trip to device memory and back.
"""

from collections.abc import Iterator
from itertools import pairwise

from ..._core import Array
from ..operands import ACTIVATIONS, SAVE_SLOPES, Architecture
from .fusion import Fusion, choose_fusion
from .launch import THREADS, Device, Program
from .totals import add_partials

LAYER_BYTES = 2**28  # for all the layers' values of the rows in hand


def fusion_on(device: Device, net: Architecture) -> Fusion | None:
    shared_bytes = device.limits["MaxSharedMemoryPerBlockOptin"]
    return choose_fusion(net, device.has_tensor_cores, shared_bytes)


def _matrix(array: Array | None) -> tuple[Array | None, int]:
    """A matrix in either order, as a C-contiguous array and whether that is its transpose."""
    return (array, 0) if array is None or array.flags.c_contiguous else (array.T, 1)


def forward(
    device: Device,
    net: Architecture,
    theta: Array,
    inputs: Array,
    out: Array,
    used: Array | None = None,
) -> None:
    """`used`, on the device, may say that fewer rows count. Matrices are then in Fortran order."""
    fusion, rows = fusion_on(device, net), inputs.shape[1]
    if fusion is None:
        layers = _Layers(device, net, theta)
        for part in layers.parts(rows):
            out[:, part] = layers.forward(inputs[:, part], None)
        return
    kernel, shared = device.kernel(fusion.program, "forward"), fusion.forward_shared
    blocks = kernel.blocks(rows, fusion.tile_rows, shared=shared)
    kernel(blocks, theta, *_matrix(inputs), *_matrix(out), rows, used, shared=shared)


def pull_back(
    device: Device,
    net: Architecture,
    theta: Array,
    inputs: Array,
    d_out: Array,
    d_inputs: Array | None,
    used: Array | None = None,
) -> Array:
    fusion, rows = fusion_on(device, net), inputs.shape[1]
    if fusion is None:
        layers, d_theta = _Layers(device, net, theta), device.cupy.zeros(theta.shape, "float64")
        for part in layers.parts(rows):
            d_part = None if d_inputs is None else d_inputs[:, part]
            layers.pull_back(inputs[:, part], d_out[:, part], d_theta, d_part)
        return d_theta
    kernel, shared = device.kernel(fusion.program, "pull_back"), fusion.backward_shared
    blocks = kernel.blocks(rows, fusion.tile_rows, shared=shared)
    partials = device.cupy.empty((blocks, fusion.n_params), theta.dtype)
    matrices = (*_matrix(inputs), *_matrix(d_out), *_matrix(d_inputs))
    kernel(blocks, theta, *matrices, rows, used, partials, shared=shared)
    return add_partials(device, partials)


class _Layers:
    """For networks that outgrow a multiprocessor's registers or shared memory."""

    def __init__(self, device: Device, net: Architecture, theta: Array) -> None:
        device.refuse_recording()
        self._device, self._net, self._layers = device, net, self._unpack(net, theta)
        self._program = Program(("activations", "network_layers"), net.dtype)
        self._row_bytes = 2 * sum(net.widths) * theta.itemsize

    @staticmethod
    def _unpack(net: Architecture, flat: Array) -> list[Array]:
        """Views (n_in + 1, n_out): each layer's weights, with its bias as the last row."""
        layers, stop = [], 0
        for n_in, n_out in pairwise(net.widths):
            start, stop = stop, stop + (n_in + 1) * n_out
            layers.append(flat[start:stop].reshape(n_in + 1, n_out))
        return layers

    def parts(self, rows: int) -> Iterator[slice]:
        step = max(1, LAYER_BYTES // self._row_bytes)
        return (slice(start, start + step) for start in range(0, rows, step))

    def _product(self, left: Array, right: Array) -> Array:
        return self._device.cupy.ascontiguousarray(self._device.cupy.matmul(left, right))

    def forward(self, values: Array, record: list[tuple[Array, Array]] | None) -> Array:
        """record gets each layer's inputs, and what its slopes follow from."""
        kernel = self._device.kernel(self._program, "activate_layer")
        for layer, name in zip(self._layers, self._net.activations, strict=True):
            below, values, slopes = values, self._product(layer[:-1].T, values), None
            if record is not None:
                slopes = self._device.cupy.empty_like(values) if name in SAVE_SLOPES else None
                record.append((below, values if slopes is None else slopes))
            units, rows = values.shape
            blocks = kernel.blocks(rows, groups=units)
            kernel(units * blocks, values, layer[-1], ACTIVATIONS.index(name), slopes, rows, blocks)
        return values

    def pull_back(self, inputs: Array, d_out: Array, d_theta: Array, d_in: Array | None) -> None:
        """Adds to d_theta, and fills d_in if given."""
        device, record = self._device, list[tuple[Array, Array]]()
        self.forward(inputs, record)
        kernel = device.kernel(self._program, "pull_back_layer")
        d, d_layers = d_out.copy(order="C"), self._unpack(self._net, d_theta)
        for index in reversed(range(len(record))):
            (below, saved), (units, rows) = record.pop(), d.shape
            blocks = kernel.blocks(rows, groups=units)
            partials = device.cupy.empty((blocks, units), "float64")
            code = ACTIVATIONS.index(self._net.activations[index])
            kernel(units * blocks, d, saved, code, rows, blocks, partials, shared=THREADS // 4)
            d_weights, d_bias = d_layers[index][:-1], d_layers[index][-1]
            d_weights += self._product(below, d.T)
            d_bias += add_partials(device, partials)
            if index or d_in is not None:
                d = self._product(self._layers[index][:-1], d)
        if d_in is not None:
            d_in[...] = d
