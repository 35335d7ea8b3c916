"""Which kernel takes a network through all its layers at once, if any can."""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..operands import ACTIVATIONS, SAVE_SLOPES, Architecture
from .launch import THREADS, Program

# Budgets in 32-bit registers, of a thread's 255. The rest are for addresses and arithmetic.
ROW_REGISTERS = 64  # for theta, and as many for its gradient
MAX_DEPTH = 16  # the layers are unrolled, so compiling takes longer with each
# (strips of 16 rows for a warp, warps in a team, warps in a block, budget), fastest first
TILE_SHAPES = {
    "float32": ((2, 1, 4, 176), (1, 1, 4, 176), (1, 4, 4, 176), (1, 8, 8, 196)),
    "float64": ((2, 1, 4, 160), (1, 1, 4, 160), (1, 4, 4, 160), (1, 8, 8, 160)),
}


class Fusion(NamedTuple):
    program: Program
    tile_rows: int  # what a block takes at a time
    forward_shared: int  # bytes
    backward_shared: int
    n_params: int


@lru_cache(maxsize=256)
def choose_fusion(net: Architecture, tensor_cores: bool, shared_bytes: int) -> Fusion | None:
    if len(net.activations) > MAX_DEPTH:
        return None
    itemsize = np.dtype(net.dtype).itemsize
    n_params = sum((n_in + 1) * n_out for n_in, n_out in pairwise(net.widths))
    if n_params * itemsize <= 4 * ROW_REGISTERS:
        batch = 4 if (net.widths[0] + net.widths[-1]) * itemsize <= 12 else 1
        program = network_program(net, ("network_rows",), THREADS, BATCH=batch)
        return Fusion(program, batch * THREADS, 0, THREADS // 32 * n_params * itemsize, n_params)
    for strips, team, warps, budget in TILE_SHAPES[net.dtype] if tensor_cores else ():
        values, forward, backward = _tile_needs(net, strips, team, warps)
        if values * itemsize > 4 * budget or backward * itemsize > shared_bytes:
            continue
        macros = {"FORWARD_SHARED": forward, "BACKWARD_SHARED": backward}
        files = ("tensor_cores", "network_tiles")
        program = network_program(net, files, 32 * warps, STRIPS=strips, TEAM=team, **macros)
        return Fusion(
            program, 16 * strips * warps, forward * itemsize, backward * itemsize, n_params
        )
    return None


def network_program(
    net: Architecture, files: tuple[str, ...], threads: int, **macros: object
) -> Program:
    described = {
        "DEPTH": len(net.activations),
        "WIDTHS": ", ".join(map(str, net.widths)),
        "ACTIVATIONS": ", ".join(str(ACTIVATIONS.index(name)) for name in net.activations),
        **macros,
    }
    files = ("activations", "architecture", *files)
    return Program(files, net.dtype, threads, tuple(described.items()))


def _tile_needs(net: Architecture, strips: int, team: int, warps: int) -> tuple[int, int, int]:
    """A lane's live values at their peak, and a block's shared values for either pass.

    The names follow network_tiles.cu, which asserts the two shared sizes.
    """
    depth = len(net.activations)
    thin = [depth > 1 and level in (0, depth) and n <= 2 for level, n in enumerate(net.widths)]
    octets = [-(-n // 8) for n in net.widths]
    held = [
        n if own else 2 * eights for n, own, eights in zip(net.widths, thin, octets, strict=True)
    ]
    sums = tables = biases = stage = peak = 0
    kept = 2 * strips * held[0]
    for layer, activation in enumerate(net.activations):
        below, above = layer, layer + 1
        if thin[below] or thin[above]:
            fresh = 0
            sums += (held[below] + 1) * held[above]
            tables += 16 * -(-held[below] * held[above] // 4)
        else:
            bands = -(-net.widths[below] // 16)
            down = 1 if team == 1 or bands < 2 else 2 if bands < 4 else 4
            across = -(-octets[above] // (team // down))
            fresh = 4 * -(-bands // down) * across
            sums += fresh + across
            tables += 64 * octets[below] * octets[above]
            stage = max(stage, 8 * (octets[below] | 1) + 8 * (octets[above] | 1))
        biases += 16 * -(-held[above] // 4)
        tile = 2 * strips * held[above]
        kept += tile * (2 if activation in SAVE_SLOPES else 1)
        peak = max(peak, kept + max(fresh, tile, 2 * strips * held[below]))
    return sums + peak, biases + tables, biases + 2 * tables + 16 * strips * warps * stage
