"""Random shapes, strides, dtypes and magnitudes, against the reference.

FLATRANK_FUZZ=20 tries twenty times as many.
"""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import flatrank as fr
import reference
from flatrank._backends import select_backend
from flatrank._backends.operands import Law, Stream
from flatrank._losses.sliced import directions
from reference import ACTIVATIONS
from support import EFFORT, TOLERANCE, random_theta

SEEDS = st.integers(0, 2**32)
# Around the vectors' and the tiles' sizes, and anywhere between.
ROWS = st.sampled_from([1, 2, 3, 7, 8, 9, 15, 17, 31, 33, 63, 64, 65, 127, 129]) | st.integers(
    1, 200
)
FLOATS = st.sampled_from(["<f4", "<f8", ">f4", ">f8"])
DTYPES = FLOATS | st.sampled_from(["f2", "i2", "i8", "g"])
# Powers of two change no digits, so the reference can work at magnitude 1.
MAGNITUDES = st.integers(-50, 50).map(lambda power: 2.0**power)
LAYOUTS = st.tuples(
    st.booleans(),
    st.lists(st.sampled_from([1, 1, -1, 2, -3]), min_size=3, max_size=3),
    st.booleans(),
)
examples = settings(max_examples=20 * EFFORT)


def laid_out(array, layout):
    """A read-only view of equal values: C or Fortran order, any steps, and perhaps unaligned."""
    fortran, steps, unaligned = layout
    steps = steps[: array.ndim]
    shape = [length * abs(step) for length, step in zip(array.shape, steps, strict=True)]
    memory = np.full(np.prod(shape) * array.itemsize + unaligned, 255, "u1")  # NaN between values
    whole = memory[int(unaligned) :].view(array.dtype).reshape(shape, order="CF"[fortran])
    view = whole[tuple(slice(None, None, step) for step in steps)]
    view[...] = array
    view.flags.writeable = False
    return view


def precision(*arrays):
    return "float32" if all(array.dtype.name == "float32" for array in arrays) else "float64"


def assert_close(found, expected, dtype, floor):
    """floor is the size of the terms, for a result that cancels to less than their rounding."""
    assert np.shape(found) == np.shape(expected)
    error = np.linalg.norm(np.subtract(found, expected, dtype=float))
    assert error <= TOLERANCE[dtype] * max(np.linalg.norm(expected), floor)


@st.composite
def networks(draw, outputs=None):
    widths = draw(st.lists(st.integers(1, 9) | st.integers(1, 70), min_size=2, max_size=5))
    *hidden, output = (draw(st.sampled_from(list(ACTIVATIONS))) for _ in widths[1:])
    dtype = draw(st.sampled_from(list(TOLERANCE)))
    return fr.MLP([*widths[:-1], outputs or widths[-1]], hidden, output, dtype)


@examples
@given(networks(), ROWS, DTYPES, MAGNITUDES, MAGNITUDES, LAYOUTS, LAYOUTS, SEEDS)
def test_network(backend, net, rows, stored, size, d_size, layout, d_layout, seed):
    rng = np.random.default_rng(seed)
    size = size if np.dtype(stored).kind == "f" and stored != "f2" else 1
    theta = random_theta(net, rng)
    plain = (2 * rng.standard_normal((rows, net.widths[0]))).astype("f4").astype(stored)
    d_out = rng.uniform(0.5, 1.5, (rows, net.widths[-1])).astype("f4")
    expected_out, expected_pullback = reference.network(net, theta.copy(), plain)
    first = slice(net.widths[0] * net.widths[1])
    theta[first] /= size
    theta, inputs = laid_out(theta, d_layout), laid_out((size * plain).astype(stored), layout)
    out, pullback = net.vjp(theta, inputs, backend=backend)
    d_theta, d_inputs = pullback(laid_out(d_size * d_out, d_layout))
    assert {array.dtype for array in (out, d_theta, d_inputs)} == {net.dtype}
    d_theta, d_inputs = d_theta.astype(float) / d_size, d_inputs.astype(float) * size / d_size
    d_theta[first] /= size
    found = (net(theta, inputs, backend=backend), out, d_theta, d_inputs)
    expected = (expected_out, expected_out, *expected_pullback(d_out))
    for array, truth in zip(found, expected, strict=True):
        assert_close(array, truth, net.dtype.name, 0.01)


def rank(size, temperature, seed, rows):
    noise = reference.jitter(seed, rows)
    return fr.RankLoss(size * temperature), lambda g, y: reference.rank_loss(
        g, y, temperature, noise
    )


def bump(size, temperature, *_):
    loss = fr.BumpLoss(1 / temperature / size, 0.5)
    return loss, lambda g, y: reference.bump_loss(g, y, 1 / temperature, 0.5)


def check_loss(backend, loss, expected, samples, y, size, layouts, seed, unit=1):
    """unit is what the value is multiplied by when samples and y are by size."""
    given = [
        laid_out((size * array).astype(array.dtype), layout)
        for array, layout in zip((samples, y), layouts, strict=True)
    ]
    value, gradient = loss.value_and_grad(*given, seed, backend=backend)
    dtype = precision(samples)
    assert (gradient.dtype.name, value) == (dtype, loss(*given, seed, backend=backend))
    assert_close(value / unit, expected[0], dtype, 0.01)
    assert_close(gradient.astype(float) * size / unit, expected[1], dtype, 0.1 / len(y))
    if len(expected) > 2:
        assert_close(loss.histogram(*given, seed, backend=backend), expected[2], dtype, 1)


@st.composite
def stored_normals(draw):
    """A function from a shape to values that float32 holds exactly, perhaps with many ties."""
    rng, decimals = np.random.default_rng(draw(SEEDS)), draw(st.sampled_from([0, 9]))
    stored = iter(draw(st.tuples(FLOATS, FLOATS)))
    return lambda *shape: (
        rng.standard_normal(shape).round(decimals).astype("f4").astype(next(stored))
    )


TEMPERATURES, TWO_LAYOUTS = st.sampled_from([0.125, 0.5, 2]), st.tuples(LAYOUTS, LAYOUTS)
COMMON = {"rows": ROWS, "normals": stored_normals(), "size": MAGNITUDES, "layouts": TWO_LAYOUTS}


@examples
@given(
    kind=st.sampled_from([rank, bump]), k=st.integers(1, 20), tau=TEMPERATURES, seed=SEEDS, **COMMON
)
def test_rank_losses(backend, kind, k, tau, seed, rows, normals, size, layouts):
    samples, y, (loss, formula) = normals(rows, k), normals(rows), kind(size, tau, seed, rows)
    check_loss(backend, loss, formula(samples.astype(float), y), samples, y, size, layouts, seed)


@examples
@given(m=ROWS, k=st.integers(1, 70), dual=st.booleans(), tau=TEMPERATURES, seed=SEEDS, **COMMON)
def test_pooled_loss(backend, m, k, dual, tau, seed, rows, normals, size, layouts):
    samples, y, k = normals(m), normals(rows), min(k, m)
    noise = reference.jitter(seed, m if dual else rows, stats.laplace)
    expected = reference.pooled_loss(samples, y, k, tau, noise, dual)
    loss = fr.PooledRankLoss(k, size * tau, dual=dual)
    check_loss(backend, loss, expected, samples, y, size, layouts, seed)


@examples
@given(k=st.integers(2, 20), d=st.integers(1, 9), **COMMON)
def test_energy_score(backend, k, d, rows, normals, size, layouts):
    samples, y = normals(rows, k, d), normals(rows, d)
    expected = reference.energy_score(samples, y.astype(float))
    check_loss(backend, fr.EnergyScore(), expected, samples, y, size, layouts, 0, unit=size)


@examples
@given(k=st.integers(1, 9), d=st.integers(1, 9), slices=st.integers(1, 9), seed=SEEDS, **COMMON)
def test_sliced_loss(backend, k, d, slices, seed, rows, normals, size, layouts):
    samples, y = normals(rows, k, d), normals(rows, d)
    noise = reference.jitter(seed, rows, slices=slices).reshape(slices, rows)
    expected = reference.sliced(
        lambda index, g, v: reference.rank_loss(g, v, 0.5, noise[index]),
        samples,
        y,
        directions(reference.key_of(seed), d, slices),
    )
    loss = fr.Sliced(fr.RankLoss(size / 2), slices)
    check_loss(backend, loss, expected, samples, y, size, layouts, seed)


@examples
@given(m=ROWS, tau=TEMPERATURES, **COMMON)
def test_soft_rank(backend, m, tau, rows, normals, size, layouts):
    pair, d_ranks = (normals(rows), normals(m)), np.linspace(0.5, 1.5, rows)
    given = [
        laid_out((size * a).astype(a.dtype), how) for a, how in zip(pair, layouts, strict=True)
    ]
    ranks, pullback = fr.soft_rank.vjp(*given, size * tau, backend=backend)
    expected, slopes = reference.soft_rank(*pair, tau)
    dtype = precision(*pair)
    assert ranks.dtype.name == dtype
    assert_close(ranks, expected, dtype, 0.01)
    gradients = pullback(laid_out(d_ranks, layouts[0]))
    for found, truth in zip(gradients, (d_ranks * slopes.sum(1), -d_ranks @ slopes), strict=True):
        assert_close(found.astype(float) * size, truth, dtype, 0.01)


def keyed_normals(backend, dtype, seed, shape):
    """The kernels' own, since their quantile is an approximation that test_noise.py bounds."""
    kernels = select_backend(backend, None)
    with kernels.active():
        out = kernels.xp.empty((shape[0] * shape[1], shape[2]), dtype)
        kernels.fill_noise(out, Law.NORMAL, reference.key_of(seed), Stream.INPUTS, 0)
        return kernels.to_host(out).reshape(shape).T


@pytest.mark.filterwarnings("ignore:the gradient is zero")  # a random network may be dead
@examples
@given(
    net=networks(outputs=1),
    kind=st.sampled_from([rank, bump]),
    k=st.integers(1, 12),
    features=st.integers(0, 8),
    keyed=st.booleans(),
    seed=SEEDS,
    rows=ROWS,
    normals=stored_normals(),
    layouts=TWO_LAYOUTS,
)
def test_objective(backend, net, kind, k, features, keyed, seed, rows, normals, layouts):
    features = min(features, net.widths[0] - 1)
    y, x = normals(rows), normals(rows, features) if features else None
    noise = keyed_normals(backend, net.dtype, seed, (net.widths[0] - features, k, rows))
    theta = random_theta(net, np.random.default_rng(seed))
    loss, formula = kind(1, 0.5, seed, rows)
    objective = fr.Objective(
        net,
        laid_out(y, layouts[0]),
        loss,
        k,
        None if x is None else laid_out(x, layouts[1]),
        None if keyed else laid_out(noise, layouts[1]),
        seed,
        backend,
    )
    expected = reference.objective(net, theta, lambda g: formula(g, y), noise, x)
    found = objective(laid_out(theta, layouts[0]))
    assert objective.value(theta) == found[0]
    for array, truth in zip(found, expected, strict=True):
        assert_close(array / objective.scale, truth, net.dtype.name, 0.01)
