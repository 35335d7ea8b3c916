"""The tabulated path, for networks of one input. kernels/table.cu has the method."""

from functools import lru_cache

import numpy as np
from numpy.polynomial.polynomial import polyfromroots, polyval

from ..._core import Array
from ..operands import Architecture
from . import network
from .fusion import ROW_REGISTERS, network_program
from .launch import Device, Program
from .totals import add_partials

CELLS, WARP = 1024, 32
LEAST_WORK = 2**28  # rows times parameters, whose direct pass outlasts a table's seven launches
RUN = 8 * WARP  # rows, from which a block is worth starting


def is_repaid(device: Device, net: Architecture, rows: int) -> bool:
    """cuBLAS cannot take the number of strays from the device, so the network must be fused."""
    fusion = network.fusion_on(device, net) if net.widths[0] == 1 else None
    return fusion is not None and rows * (fusion.n_params - ROW_REGISTERS) >= LEAST_WORK


@lru_cache(maxsize=256)
def program_for(net: Architecture) -> Program:
    stencil = np.dtype(net.dtype).itemsize
    nodes = np.arange(stencil) - (stencil - 1) / 2
    products = [polyfromroots(np.delete(nodes, j)) for j in range(stencil)]
    basis = np.ravel([own / polyval(node, own) for node, own in zip(nodes, products, strict=True)])
    terms = ", ".join(map(repr, basis.tolist()))
    return network_program(net, ("table",), WARP, CELLS=CELLS, STENCIL=stencil, BASIS_TERMS=terms)


class Table:
    """One evaluation. Nothing here waits for the device, so that a graph can record it."""

    def __init__(self, device: Device, net: Architecture, theta: Array, inputs: Array) -> None:
        self._device, self._net, self._theta, self._program = device, net, theta, program_for(net)
        empty, dtype, rows, n_out = device.cupy.empty, net.dtype, inputs.shape[1], net.widths[-1]
        nodes = CELLS + theta.itemsize - 1
        grid, usable, faults = (empty(size, dtype) for size in (2, CELLS, nodes))
        values, table = empty((nodes, n_out), dtype), empty((n_out, CELLS, theta.itemsize), dtype)
        self._points, self._strays = empty((1, nodes + rows), dtype), empty(rows, "int64")
        self._located, self.points_used = (inputs, rows, grid, usable), empty(1, "int64")
        self.out = empty((n_out, rows), dtype)

        survey, fill, read, list_strays, place_strays = (
            device.kernel(self._program, name)
            for name in ("survey", "fill_table", "read_table", "list_strays", "place_strays")
        )
        shared = 6 * max(net.widths) * theta.itemsize
        survey(nodes, theta, inputs, rows, grid, self._points, values, faults, shared=shared)
        fill(CELLS // WARP, values, faults, table, usable)
        blocks = read.blocks(rows, RUN)
        counts, direct = empty(blocks, "int64"), empty((nodes + rows, n_out), dtype)
        read(blocks, *self._located, table, self.out, counts)
        list_strays(blocks, *self._located, counts, self._strays, self._points, self.points_used)
        network.forward(device, net, theta, self._points, direct.T, self.points_used)
        place_strays(blocks, direct, self._strays, self.points_used, rows, self.out)

    def pull_back(self, d_out: Array) -> Array:
        device, net, theta, used = self._device, self._net, self._theta, self.points_used
        cupy, (n_out, rows), size = device.cupy, d_out.shape, theta.itemsize * CELLS
        spread, seed = (device.kernel(self._program, name) for name in ("spread", "seed_points"))
        d_out, shared = cupy.ascontiguousarray(d_out), size * theta.itemsize
        blocks = spread.blocks(rows, RUN, groups=n_out, shared=shared)
        partials = cupy.empty((n_out, blocks, size), net.dtype)
        spread(n_out * blocks, *self._located, d_out, partials, shared=shared)
        d_points = cupy.empty((self._points.size, n_out), net.dtype)
        moments = add_partials(device, partials)
        seed(seed.blocks(len(d_points), RUN), moments, d_out, rows, self._strays, used, d_points)
        return network.pull_back(device, net, theta, self._points, d_points.T, None, used)
