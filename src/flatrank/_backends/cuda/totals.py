"""Adding up the blocks' partial sums."""

from ..._core import Array
from .launch import Device, Program

THREADS, COLUMNS = 256, 4
PROGRAMS = {
    size: Program(("totals",), f"float{8 * size}", THREADS, (("COLUMNS", COLUMNS),))
    for size in (4, 8)
}
SHARED_BYTES = THREADS // 32 * COLUMNS * 8


def add_partials(device: Device, partials: Array) -> Array:
    """(count, width) or (groups, count, width), summed over `count` in float64."""
    *groups, count, width = partials.shape
    totals = device.cupy.empty((*groups, width), "float64")
    kernel = device.kernel(PROGRAMS[partials.itemsize], "add_partials")
    blocks = totals.size // width * -(-width // COLUMNS)
    kernel(blocks, partials, count, width, totals, shared=SHARED_BYTES)
    return totals


def flatness(device: Device, counts: Array, weight: float) -> tuple[Array, Array]:
    slices, bins = counts.shape
    value, d_counts = device.cupy.empty((), "float64"), device.cupy.empty((slices, bins), "float64")
    kernel = device.kernel(PROGRAMS[8], "flatness")
    kernel(1, counts, slices, bins, float(weight) / slices, value, d_counts, shared=SHARED_BYTES)
    return value, d_counts
