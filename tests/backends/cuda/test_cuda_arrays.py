"""Where arrays go, and the paths that only the CUDA backend has. On a GPU if there is one."""

import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import flatrank as fr
import reference
from flatrank._backends import cuda, select_backend
from flatrank._backends.cuda import network, table
from flatrank._backends.cuda.launch import Program
from flatrank._backends.operands import AdamSettings
from reference import relative_error
from support import TOLERANCE, assert_same_bits, mixture, random_theta, small_problem
from variants import fusion_of

pytestmark = pytest.mark.usefixtures("cupy")
NET = fr.MLP([2, 4, 1])
EXACTLY_48_KIB = [3, 34, 50, 3]
INPUTS = np.random.default_rng(0).standard_normal((20, 2))


def every_call(convert, **options):
    """The results of each public call that takes arrays and returns some."""
    theta, inputs, y = map(convert, (NET.init(0), INPUTS, INPUTS.sum(1)))
    out, pullback = NET.vjp(theta, inputs, **options)
    ranks, pull_ranks_back = fr.soft_rank.vjp(inputs, y, 0.3, **options)
    return [
        NET(theta, inputs, **options),
        *pullback(out),
        fr.RankLoss()(inputs, y, 0, **options),
        *(fr.RankLoss() + fr.EnergyScore()).value_and_grad(inputs, y, 0, **options),
        fr.PooledRankLoss(4).histogram(inputs[:, 0], y, 0, **options),
        *pull_ranks_back(ranks),
    ]


@pytest.mark.parametrize("backend", [None, "cuda", "cpu"])
def test_cupy_arrays_in_give_cupy_arrays_out(cupy, backend):
    found = every_call(cupy.asarray, backend=backend)
    for array, expected in zip(found, every_call(np.asarray), strict=True):
        assert isinstance(array, cupy.ndarray)
        assert array.shape == np.shape(expected)
        assert relative_error(array.get(), expected) < 1e-10


def test_numpy_arrays_in_give_numpy_arrays_out():
    found = every_call(np.asarray, backend="cuda")
    assert list(map(type, found)) == list(map(type, every_call(np.asarray)))


class Foreign:
    """Another library's device array."""

    def __init__(self, array):
        self.array, self.shape = array, array.shape
        self.__cuda_array_interface__ = array.__cuda_array_interface__


LAYOUTS = {
    "fortran": lambda cupy, a: cupy.asarray(a.T.copy()).T,
    "reversed": lambda cupy, a: cupy.asarray(a[::-1].copy())[::-1],
    "strided": lambda cupy, a: cupy.asarray(np.repeat(a, 2, axis=0))[::2],
    "foreign": lambda cupy, a: Foreign(cupy.asarray(a)),
    "big-endian on the host": lambda cupy, a: a.astype(">f8"),
    "reversed on the host": lambda cupy, a: a[::-1].copy()[::-1],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_clean_arrays_results(cupy, layout):
    def results(convert):
        inputs, y = convert(INPUTS), convert(INPUTS.sum(1))
        objective = fr.Objective(NET, y, x=convert(INPUTS[:, 0]), rng=0, backend="cuda")
        arrays = (
            *NET.vjp(convert(NET.init(0)), inputs, backend="cuda")[1](y),
            fr.RankLoss().value_and_grad(inputs, y, 0, backend="cuda")[1],
            objective(convert(NET.init(0)))[1],
        )
        return [a.get() if isinstance(a, cupy.ndarray) else a for a in arrays]

    assert_same_bits(results(lambda a: LAYOUTS[layout](cupy, a)), results(np.asarray))


def test_a_broadcast_device_array_gives_the_full_arrays_results(cupy):
    def results(convert):
        return every_call(lambda a: convert(cupy.broadcast_to(cupy.asarray(a[:1]), a.shape)))

    found, expected = results(lambda a: a), results(cupy.ascontiguousarray)
    assert_same_bits(*([array.get() for array in own] for own in (found, expected)))


def test_large_host_arrays_arrive_alike(monkeypatch):
    expected = every_call(np.asarray, backend="cuda")
    monkeypatch.setattr(cuda, "STAGED_BYTES", 0)
    assert_same_bits(every_call(lambda a: a.astype(">f8"), backend="cuda"), expected)


def test_an_objective_reads_cupy_arrays_in_place_and_answers_on_the_host(cupy):
    y, x = cupy.asarray(INPUTS.sum(1)), cupy.asarray(INPUTS[:, :1].copy())
    objective = fr.Objective(NET, y, x=x, rng=0)
    rows = objective._problem.rows
    assert (rows.y.data.ptr, rows.x.data.ptr) == (y.data.ptr, x.data.ptr)
    value, gradient = objective(NET.init(0))
    assert (type(value), type(gradient), gradient.dtype) == (float, np.ndarray, np.float64)


@pytest.mark.parametrize("size", [5, 100_001])
@pytest.mark.parametrize(("bad", "word"), [(np.nan, "NaN"), (-np.inf, "infinite")])
def test_bad_values_on_the_device_are_named(cupy, dtype, size, bad, word):
    y = np.where(np.arange(size) == 3, bad, 1).astype(dtype)
    with pytest.raises(ValueError, match=rf"y has 1 {word} value \(first at row 3\)"):
        fr.Objective(NET, cupy.asarray(y))


def test_work_on_another_stream_gives_the_same_bits(cupy):
    def results():
        objective, theta = small_problem(backend="cuda")
        return [fr.minimize(objective, theta, steps=3).x, *(objective(theta)[1] for _ in range(4))]

    expected = results()
    with cupy.cuda.Stream(non_blocking=True):
        assert_same_bits(results(), expected)


def test_an_objective_built_on_one_stream_is_ready_on_another(cupy):
    expected, theta = small_problem(5000, backend="cuda")
    with cupy.cuda.Stream(non_blocking=True):
        objective, _ = small_problem(5000, backend="cuda")
    for _ in range(4):
        with cupy.cuda.Stream(non_blocking=True):
            found = objective(theta)
        assert_same_bits(found, expected(theta))


RECORDED = {
    "rank": (fr.MLP([1, 6, 1]), fr.RankLoss(), True),
    "sum": (fr.MLP([1, 6, 1]), fr.Sliced(fr.BumpLoss(), 2) + fr.EnergyScore(), True),
    "pooled": (fr.MLP([1, 6, 1]), fr.PooledRankLoss(8), False),
    "tabulated": (fr.MLP([1, 8, 8, 1]), fr.RankLoss(), True),
    "wide": (fr.MLP([1, 300, 1]), fr.RankLoss(), False),
}


@pytest.mark.parametrize("name", RECORDED)
@pytest.mark.slow
def test_replayed_calls_give_the_bits_of_plain_calls(name, monkeypatch):
    monkeypatch.setattr(table, "LEAST_WORK", 0)
    net, loss, recordable = RECORDED[name]
    objective = fr.Objective(net, mixture(100), loss, rng=0, backend="cuda")
    for call in range(9):
        if call == 4:
            objective.scale = 3
        theta, fresh = net.init(call), pickle.loads(pickle.dumps(objective))
        assert_same_bits(objective(theta), fresh(theta))
        assert objective.value(theta) == fresh.value(theta)
    assert [one._recording is not None for one in objective._problem._evaluators] == [
        recordable
    ] * 2


def test_threads_may_record_and_replay_at_once():
    def results(seed):
        objective, theta = small_problem(100 + seed, backend="cuda")
        return [objective(theta + 0.01 * call)[1] for call in range(5)]

    with ThreadPoolExecutor(8) as pool:
        parallel = list(pool.map(results, range(16)))
    for seed, found in enumerate(parallel):
        assert_same_bits(found, results(seed))


@pytest.mark.parametrize(
    "widths",
    [
        [1, 32, 32, 1],
        [2, 32, 32, 32, 2],
        [12, 64, 57, 3],
        [8, 64, 64, 64, 1],
        [2, 300, 2],
        [40, 9],
        [20, 64, 64, 1],
        [1, 128, 128, 1],
        EXACTLY_48_KIB,
    ],
    ids=str,
)
@pytest.mark.slow
def test_each_kind_of_network_kernel_matches_the_reference(widths, monkeypatch):
    monkeypatch.setattr(network, "LAYER_BYTES", 2**20)
    rng, net = np.random.default_rng(0), fr.MLP(widths, dtype="float32")
    theta, inputs = random_theta(net, rng), rng.standard_normal((555, widths[0]))
    out, pullback = net.vjp(theta, inputs, backend="cuda")
    truth, true_pullback = reference.network(net, theta, inputs)
    for found, expected in zip((out, *pullback(out)), (truth, *true_pullback(out)), strict=True):
        assert relative_error(found, expected) < 1e-5


def test_one_of_those_takes_all_the_shared_memory_that_needs_no_asking():
    assert fusion_of(EXACTLY_48_KIB, "tanh", "float32").backward_shared == 48 * 1024


def test_each_network_that_the_manual_assigns_to_a_kernel_reaches_it():
    page = (Path(__file__).parents[3] / "docs" / "gpu.md").read_text()
    rows = re.findall(r"\| ((?:\d+-[\d-]+,? )+)\| a (thread|warp|layer)", page)
    files = {"thread": "network_rows", "warp": "network_tiles", "layer": None}
    assert [kind for _, kind in rows] == list(files)
    for names, kind in rows:
        for name in names.replace(",", "").split():
            fusion = fusion_of(list(map(int, name.split("-"))), "tanh", "float32")
            assert (fusion and fusion.program.files[-1]) == files[kind], name


def test_a_gpu_without_tensor_cores_goes_a_layer_at_a_time(monkeypatch):
    monkeypatch.setattr(select_backend("cuda", None)._device, "has_tensor_cores", False)
    net = fr.MLP([2, 32, 32, 1])
    found = net(net.init(0), INPUTS, backend="cuda")
    assert relative_error(found, net(net.init(0), INPUTS)) < 1e-12


@pytest.mark.parametrize("draws", [20, 21, 32, 33, 300])
def test_rank_gradients_match_the_cpus_for_many_draws(dtype, draws):
    data = np.random.default_rng(0).standard_normal((40, 1 + draws)).astype(dtype)
    arguments = (data[:, 1:], data[:, 0], 0)
    for loss in (fr.RankLoss(0.01), fr.RankLoss(5)):
        found = loss.value_and_grad(*arguments, backend="cuda")[1]
        assert relative_error(found, loss.value_and_grad(*arguments)[1]) < TOLERANCE[dtype]


def test_soft_ranks_carry_over_many_tiles():
    values, pool = np.random.default_rng(0).standard_normal((2, 40_000))
    (ranks, pullback), (truth, true_pullback) = (
        fr.soft_rank.vjp(values, pool, 0.5, backend=name) for name in ("cuda", "cpu")
    )
    pairs = zip((ranks, *pullback(pool)), (truth, *true_pullback(pool)), strict=True)
    assert max(relative_error(*pair) for pair in pairs) < 1e-11


@pytest.mark.parametrize("size", [7, 9001])
def test_adam_skips_a_bad_step_and_keeps_the_best_as_on_the_cpu(size):
    def run(name):
        backend, rng = select_backend(name, None), np.random.default_rng(0)
        state, theta, log = (
            backend.asarray(array, "float64")
            for array in (rng.random((4, size)), np.zeros(size), np.full(6, np.inf))
        )
        for step, (value, last) in enumerate([(3, 1), (1, 1e200), (2, 1), (np.nan, 1), (4, 1)]):
            gradient = backend.asarray(np.append(rng.standard_normal(size - 1), last), "float64")
            backend.adam_step(state, theta, gradient, log, float(value), step, AdamSettings(0.1))
        return map(backend.to_host, (state, theta, log))

    for found, expected in zip(run("cuda"), run("cpu"), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda out, rows: (out.get(), rows), "out must be a CuPy array, not numpy.ndarray"),
        (lambda out, rows: (out.astype("float64"), rows), "out must have dtype float32"),
        (lambda out, rows: (out.T, rows), "out must be C-contiguous"),
        (lambda out, rows: (out, float(rows)), "rows must be a Python int, not float"),
        (lambda out, rows: (out, np.int32(rows)), "rows must be a Python int, not int32"),
    ],
)
def test_the_launcher_refuses_arguments_that_the_kernel_would_misread(cupy, spoil, message):
    kernel = select_backend("cuda", None)._device.kernel(
        Program(("noise",), "float32"), "fill_noise"
    )
    out, rows = spoil(cupy.empty((2, 3), "float32"), 3)
    with pytest.raises(TypeError, match=message):
        kernel(1, out, 2, rows, 0, 0, 0, 0)


@pytest.mark.parametrize("widths", [[1, 3], [3, 17, 3]], ids=str)
def test_more_than_two_billion_entries_are_addressed(cupy, widths):
    if cupy.__name__ != "cupy" or cupy.cuda.Device().mem_info[0] < 60 * 2**30:
        pytest.skip("needs a GPU with 60 GB free")
    net, rows = fr.MLP(widths, dtype="float32"), 2**31 // 3 + 2**20
    inputs = cupy.zeros((rows, widths[0]), "float32")
    inputs[-9:] = cupy.asarray(INPUTS[:9, :1])
    found = net(net.init(0), inputs)[-9:].get()
    assert relative_error(found, net(net.init(0), inputs[-9:].get())) < 1e-5
    d_out = cupy.zeros((rows, 3), "float32")
    d_out[-9:] = 1
    d_theta, d_inputs = net.vjp(net.init(0), inputs)[1](d_out)
    expected = net.vjp(net.init(0), inputs[-9:].get())[1](np.ones((9, 3)))
    assert relative_error(d_theta.get(), expected[0]) < 1e-5
    assert relative_error(d_inputs[-9:].get(), expected[1]) < 1e-5
    del inputs, d_out, d_inputs
    cupy.get_default_memory_pool().free_all_blocks()
