"""Launching the losses' kernels."""

from collections.abc import Callable
from functools import cache

from ..._core import Array
from ..operands import Basis, Ranking, RankMap
from .launch import THREADS, Device, Kernel, Program
from .totals import add_partials

REGISTER_DRAWS = {4: 32, 8: 20}  # by itemsize: up to here a thread has the bins in registers
SCRATCH_BYTES = 2**28
WARPS = THREADS // 32
POOLED = Program(("soft_rank", "binomial"), "float64")
BINOMIAL_TILE = 32  # rows; few, so that a small batch still fills the device
PAIR_BYTES = 2 * THREADS * 8  # two doubles for each thread
TRIPLE_BYTES = 3 * THREADS * 8


@cache
def _comparisons(itemsize: int, draws: int) -> Program:
    fixed = draws if draws <= REGISTER_DRAWS[itemsize] else 0
    return Program(("comparisons",), f"float{8 * itemsize}", macros=(("DRAWS", fixed),))


def compare(device: Device, samples: Array, ranking: Ranking, d_counts: Array | None) -> Array:
    """Runs a kernel of comparisons.cu. Returns the counts, or given d_counts, d_samples."""
    y, jitter, weights, sharpness, width = ranking
    loss, more = ("rank", ()) if width is None else ("bump", (width,))
    name = f"{loss}_counts" if d_counts is None else f"{loss}_pull_back"
    cupy, (slices, draws, rows) = device.cupy, samples.shape
    kernel = device.kernel(_comparisons(samples.itemsize, draws), name)
    blocks, scratch = kernel.blocks(rows, groups=slices), None
    if draws > REGISTER_DRAWS[samples.itemsize]:
        entries = slices * 2 * (draws + 1) * THREADS
        blocks = min(blocks, max(1, SCRATCH_BYTES // (entries * samples.itemsize)))
        scratch = cupy.empty(blocks * entries, samples.dtype)
    arrays = (samples, y, jitter, weights)
    common = (slices * blocks, *arrays, float(sharpness), draws, rows, blocks, scratch)
    if d_counts is None:
        partials = cupy.empty((slices, blocks * WARPS, draws + 1), "float64")
        kernel(*common, partials, *more)
        return add_partials(device, partials)
    d_samples = cupy.empty(samples.shape, samples.dtype)
    kernel(*common, d_counts, d_samples, *more)
    return d_samples


def energy(
    device: Device,
    samples: Array,
    y: Array,
    weights: Array | None,
    dimensions: int,
    factor: Array | None,
) -> Array:
    """The scores' sum, or given a factor, that times the sum's gradient."""
    program = Program(("energy_score",), f"float{8 * samples.itemsize}")
    kernel = device.kernel(program, "energy_total" if factor is None else "energy_pull_back")
    items = samples.size // dimensions
    blocks = kernel.blocks(items)
    common = (samples, y, weights, dimensions, *samples.shape[1:], items)
    if factor is None:
        partials = device.cupy.empty((blocks, 1), "float64")
        kernel(blocks, *common, partials, shared=8 * WARPS)
        return add_partials(device, partials)
    d_samples = device.cupy.empty(samples.shape, samples.dtype)
    kernel(blocks, *common, factor, d_samples)
    return d_samples


def soft_ranks(
    device: Device, values: Array, reference: Array, weights: Array | None, sharpness: float
) -> tuple[Array, Callable[[Array], tuple[Array, Array]]]:
    device.refuse_recording()
    ranks, factor = device.cupy.empty(values.shape, "float64"), 0.5 * sharpness / reference.shape[1]
    each = passed = None
    if weights is not None:
        each = device.cupy.empty(reference.shape, "float64")
        each[:] = weights
        passed = _densities(device, reference, each, values, 0.0, (1.0, 0.0))  # no decay
    slopes = _densities(device, reference, each, values, sharpness, (factor, factor), ranks, passed)

    def pull_back(d_ranks: Array) -> tuple[Array, Array]:
        d_reference = _densities(device, values, d_ranks, reference, sharpness, (-factor, -factor))
        return d_ranks * slopes, d_reference if weights is None else d_reference * weights

    return ranks, pull_back


def _densities(
    device: Device,
    points: Array,
    weights: Array | None,
    values: Array,
    sharpness: float,
    factors: tuple[float, float],
    ranks: Array | None = None,
    weight_passed: Array | None = None,
) -> Array:
    """sum_l weights[s, l] exp(-sharpness |values[s, i] - points[s, l]|). Fills ranks.

    The points below a value count with the first factor, and those above with the second.
    """
    cupy, (slices, size) = device.cupy, points.shape
    # CuPy sorts a vector by radix, and the rows of a matrix by the slower merging.
    order = cupy.argsort(points[0] if slices == 1 else points, axis=-1)
    tiles, tables, carries = -(-size // THREADS), cupy.empty((slices, 3, size), "float64"), None
    scan = device.kernel(POOLED, "scan_tiles")
    scan(slices * tiles, points, order, weights, size, sharpness, tables, shared=PAIR_BYTES)
    if tiles > 1:
        carries = cupy.empty((slices, 2, tiles), "float64")
        scan = device.kernel(POOLED, "scan_carries")
        scan(2 * slices, tables, size, sharpness, carries, shared=PAIR_BYTES)
    densities, look_up = cupy.empty(values.shape, "float64"), device.kernel(POOLED, "look_up")
    table, queries = (tables, carries, size), (values, values.shape[1], values.size)
    outputs = (weight_passed, densities, ranks)
    look_up(look_up.blocks(values.size), *table, *queries, sharpness, *factors, *outputs)
    return densities


def binomial_counts(device: Device, ranks: Array, weights: Array | None, k: int) -> Array:
    kernel, (slices, rows) = device.kernel(POOLED, "binomial_counts"), ranks.shape
    blocks = kernel.blocks(rows, BINOMIAL_TILE, groups=slices, shared=TRIPLE_BYTES)
    partials = device.cupy.empty((slices, blocks, k + 1), "float64")
    kernel(
        slices * blocks,
        ranks,
        weights,
        rows,
        k,
        BINOMIAL_TILE,
        blocks,
        partials,
        shared=TRIPLE_BYTES,
    )
    return add_partials(device, partials)


def binomial_pull_back(
    device: Device, ranks: Array, weights: Array | None, d_counts: Array
) -> Array:
    kernel, (slices, rows) = device.kernel(POOLED, "binomial_pull_back"), ranks.shape
    k, d_ranks = d_counts.shape[1] - 1, device.cupy.empty(ranks.shape, "float64")
    blocks = kernel.blocks(rows, groups=slices, shared=8 * k)
    kernel(slices * blocks, ranks, weights, rows, k, blocks, d_counts, d_ranks, shared=8 * k)
    return d_ranks


def _moment_kernel(device: Device, name: str, like: Array) -> Kernel:
    return device.kernel(Program(("moments",), f"float{8 * like.itemsize}"), name)


def smooth_ranks(device: Device, values: Array, table: RankMap) -> tuple[Array, Array]:
    kernel, items = _moment_kernel(device, "smooth_ranks", values), values.size
    ranks, slopes = (device.cupy.empty(values.shape, values.dtype) for _ in range(2))
    places = table.knots.shape[1]
    kernel(kernel.blocks(items), values, items // len(values), items, *table, places, ranks, slopes)
    return ranks, slopes


def _legendre_sizes(ranks: Array, basis: Basis) -> tuple[tuple[Array, ...], int]:
    """The arguments that both kernels take, and the number of features."""
    columns, (orders, crossed, products, _) = len(ranks), basis
    count = columns * orders + (0 if products is None else len(products))
    return (columns, ranks.size // columns, ranks.shape[-1], orders, crossed, products), count


def legendre_sums(
    device: Device, ranks: Array, basis: Basis, covariates: Array | None, weights: Array | None
) -> Array:
    kernel, squares = _moment_kernel(device, "legendre_sums", ranks), int(basis.with_squares)
    sizes, count = _legendre_sizes(ranks, basis)
    blocks = kernel.blocks(sizes[1], groups=count)
    partials = device.cupy.empty(((1 + squares) * count, blocks, 1), "float64")
    arguments = (ranks, covariates, weights, *sizes, blocks, squares, partials)
    kernel(count * blocks, *arguments, shared=8 * WARPS)
    return add_partials(device, partials).reshape(1, -1)


def legendre_pull_back(
    device: Device,
    ranks: Array,
    slopes: Array,
    basis: Basis,
    covariates: Array | None,
    weights: Array | None,
    d_sums: Array,
) -> Array:
    kernel, squares = _moment_kernel(device, "legendre_pull_back", ranks), int(basis.with_squares)
    sizes, count = _legendre_sizes(ranks, basis)
    d_values = device.cupy.empty(ranks.shape, ranks.dtype)
    arguments = (ranks, covariates, weights, *sizes, count, squares, d_sums, slopes, d_values)
    kernel(kernel.blocks(ranks.size), *arguments)
    return d_values
