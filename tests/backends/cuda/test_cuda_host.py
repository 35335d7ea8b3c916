"""What only a pretended machine can show: missing parts, a second GPU, and every wait."""

import sys
from collections import Counter
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

import flatrank as fr
from emulator import arrays, stand_in, state
from flatrank._backends import select_backend
from flatrank._backends.cuda import launch
from flatrank._backends.cuda.launch import Program
from support import assert_same_bits, mixture, run_python, small_problem

NET = fr.MLP([1, 6, 1])


@pytest.mark.slow
def test_cupy_is_imported_only_when_cuda_is_asked_for():
    code = """
        import sys, flatrank as fr
        net = fr.MLP([1, 2, 1])
        fr.minimize(fr.Objective(net, [0.0, 0.5, 1.0]), net.init(0), steps=2)
        fr.show_config()
        print([name for name in sys.modules if name == "cupy" or name.endswith(".cuda")])
    """
    assert run_python(code).splitlines()[-1] == "[]"


def test_cuda_without_cupy_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(fr.BackendUnavailableError, match=r"not installed.*flatrank\[cuda13\]"):
        NET(NET.init(0), [0.0], backend="cuda")


def test_cuda_with_a_broken_cupy_passes_on_its_message(monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text("raise ImportError('libcudart.so.12 is missing')")
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(fr.BackendUnavailableError, match=r"libcudart.so.12 is missing.*Uninstall"):
        NET(NET.init(0), [0.0], backend="cuda")


@pytest.mark.slow
def test_cuda_with_real_cupy_and_no_gpu_names_the_cause():
    pytest.importorskip("cupy")
    code = """
        import flatrank as fr
        try:
            fr.Objective(fr.MLP([1, 1]), [0.0], backend="cuda")
        except fr.BackendUnavailableError as error:
            print(error)
    """
    message = run_python(code, CUDA_VISIBLE_DEVICES="")
    assert "no NVIDIA driver" in message or "no device" in message


@pytest.mark.parametrize(
    ("status", "driver", "message"),
    [
        (35, 0, "no NVIDIA driver. Install one"),
        (35, 12040, r"driver for CUDA 12.4, too old.*flatrank\[cuda12\]"),
        (100, 13000, "no device. Check nvidia-smi, CUDA_VISIBLE_DEVICES"),
        (3, 13000, "could not start CUDA.*'spawn'"),
        (0, 13000, r"needs NVRTC.*libnvrtc.*flatrank\[cuda13\]"),
    ],
)
def test_cuda_without_a_driver_device_or_compiler_gives_cause_and_cure(
    monkeypatch, status, driver, message
):
    def count_devices():
        if status:
            raise state.CUDARuntimeError(status)
        return 1

    def load_nvrtc():
        raise RuntimeError("CuPy failed to load libnvrtc.so")

    class Cupy:
        cuda = SimpleNamespace(
            nvrtc=SimpleNamespace(getVersion=load_nvrtc),
            runtime=SimpleNamespace(
                CUDARuntimeError=state.CUDARuntimeError,
                getDeviceCount=count_devices,
                driverGetVersion=lambda: driver,
            ),
        )

    monkeypatch.setitem(sys.modules, "cupy", Cupy)
    with pytest.raises(fr.BackendUnavailableError, match=message):
        fr.RankLoss()([[0.0]], [0.0], backend="cuda")


@pytest.mark.parametrize(
    "error",
    [
        state.CompileException("nvrtc: error: invalid value for --gpu-architecture (-arch)"),
        RuntimeError("Failed to find CUDA headers."),
    ],
)
def test_a_gpu_that_nvrtc_cannot_compile_for_gives_cause_and_cure(
    emulated_cupy, monkeypatch, error
):
    monkeypatch.setattr(emulated_cupy, "zeros", Mock(side_effect=error))
    launch.open_device.cache_clear()
    with pytest.raises(fr.BackendUnavailableError, match=r"capability 80 .*(arch|headers).*cuda12"):
        fr.RankLoss()([[0.0]], [0.0], backend="cuda")


def events_of(work):
    before = state.events.copy()
    work()
    return state.events - before


@pytest.mark.slow
@pytest.mark.usefixtures("emulated_cupy")
@pytest.mark.parametrize("batch_size", [None, 20])
@pytest.mark.parametrize(
    "loss", [fr.RankLoss(), fr.PooledRankLoss(8), fr.Sliced(fr.EnergyScore(), 2)], ids=repr
)
def test_cuda_adam_never_waits_between_steps(loss, batch_size):
    def train(steps):
        objective, theta = small_problem(60, loss=loss, draws=10, backend="cuda")
        options = {"steps": steps, "batch_size": batch_size, "learning_rate": 1e-9}
        fr.minimize(objective, theta, progress=False, **options)

    short, long = events_of(lambda: train(2)), events_of(lambda: train(12))
    assert long["kernels"] + long["graphs"] > short["kernels"] + short["graphs"]
    assert long["waits"] <= short["waits"] + 2  # the last check of a run that has not moved


@pytest.mark.slow
@pytest.mark.usefixtures("emulated_cupy")
@pytest.mark.parametrize("batch_size", [None, 7])
@pytest.mark.parametrize("loss", [None, fr.RankLoss(), fr.BumpLoss() + fr.EnergyScore()], ids=repr)
def test_a_hundred_cuda_adam_steps_are_a_few_graphs_and_are_the_cpus(loss, batch_size):
    def train(name):
        objective, theta = small_problem(20, loss=loss, draws=3, backend=name)
        backend, descent = objective._backend, objective._steps(batch_size).many()
        if descent is None:
            options = {"steps": 200, "learning_rate": 0.003, "batch_size": batch_size}
            return fr.minimize(objective, theta, progress=False, **options).x, None
        held = [np.outer([1, 0, 0, 1], theta), theta, np.append(np.inf, np.zeros(200))]
        held = [backend.asarray(array, "float64", copy=True) for array in held]
        pace = np.full(100, 0.003), 0.9, 0.999, 1e-8
        descent.run(*held, 0, *pace)
        events = events_of(lambda: descent.run(*held, 100, *pace))
        assert descent.reached == 200
        return backend.to_host(held[1]), events

    found, events = train("cuda")
    np.testing.assert_allclose(found, train("cpu")[0], atol=1e-6)
    assert (events["kernels"], events["uploads"]) == (0, 1)
    assert events["graphs"] <= 10
    assert events["waits"] <= 1


@pytest.mark.parametrize(
    "loss",
    [fr.RankLoss(), fr.BumpLoss(), fr.EnergyScore(), fr.RankMoments(), fr.PooledRankLoss(8)],
    ids=repr,
)
def test_a_loss_on_cuda_arrays_waits_once_and_still_refuses_nan(emulated_cupy, loss):
    shape = (90,) if isinstance(loss, fr.PooledRankLoss) else (30, 3)
    samples, y = (
        emulated_cupy.asarray(mixture(90).reshape(shape)),
        emulated_cupy.asarray(mixture(30)),
    )
    assert events_of(lambda: loss.value_and_grad(samples, y, rng=0))["waits"] == 1
    for name, spoilt in (("samples", (np.nan * samples, y)), ("y", (samples, y - np.inf))):
        with pytest.raises(ValueError, match=f"{name} has .* (NaN|infinite)"):
            loss(*spoilt)


def test_another_librarys_cuda_array_is_read_through_dlpack(emulated_cupy):
    y = emulated_cupy.asarray(mixture(30))
    names = ("shape", "__cuda_array_interface__", "__dlpack__", "__dlpack_device__")
    foreign = SimpleNamespace(**{name: getattr(y, name) for name in names})
    assert events_of(lambda: fr.Objective(NET, foreign, rng=0))["streams ordered"]


@pytest.mark.usefixtures("emulated_cupy")
def test_a_scipy_call_on_cuda_moves_only_theta_the_value_and_the_gradient():
    objective, theta = small_problem(backend="cuda")
    calls = [events_of(lambda: objective(theta)) for _ in range(4)]
    assert (calls[1]["uploads"], calls[1]["waits"]) == (1, 2)
    assert calls[3] == Counter(graphs=1, waits=1)


def test_cuda_work_runs_on_the_arrays_device(emulated_cupy):
    def results(y):
        objective = fr.Objective(NET, y, rng=0)
        trained = fr.minimize(objective, NET.init(0), steps=2).x
        out, pullback = NET.vjp(trained, y)
        arrays = (out, *pullback(out), fr.RankLoss()(out, y, 0), NET(trained, y, backend="cpu"))
        assert {array.device.id for array in arrays} == {y.device.id}
        return [*(objective(trained)[1] for _ in range(4)), *(array.get() for array in arrays)]

    with emulated_cupy.cuda.Device(1):
        elsewhere = emulated_cupy.asarray(mixture(30))
    assert_same_bits(results(elsewhere), results(emulated_cupy.asarray(mixture(30))))
    assert state.current.device == 0


def test_another_librarys_array_is_read_on_its_own_device(emulated_cupy):
    with emulated_cupy.cuda.Device(1):
        y = emulated_cupy.asarray(mixture(30))
    foreign = SimpleNamespace(shape=y.shape, __cuda_array_interface__=y.__cuda_array_interface__)
    held = fr.Objective(NET, foreign, rng=0)._problem.rows.y
    assert (held.data.ptr, held.device.id) == (y.data.ptr, 1)


def test_arrays_on_different_cuda_devices_are_refused(emulated_cupy):
    here = emulated_cupy.asarray(NET.init(0))
    with emulated_cupy.cuda.Device(1):
        there = emulated_cupy.asarray(mixture(30))
    with pytest.raises(ValueError, match=r"different GPUs \(0 and 1\)"):
        NET(here, there)
    with pytest.raises(ValueError, match="on GPU 1, but this work is on GPU 0"):
        fr.Objective(NET, here).resample(y=there)
    kernel = select_backend("cuda", None)._device.kernel(
        Program(("noise",), "float64"), "fill_noise"
    )
    with pytest.raises(TypeError, match="out must be on GPU 0, not GPU 1"):
        kernel(1, there, 1, 3, 0, 0, None, 0, 0)
    with emulated_cupy.cuda.Device(1), pytest.raises(RuntimeError, match="not the current device"):
        kernel(1, here, 1, 3, 0, 0, None, 0, 0)


def launch_noise(cupy, out, shared=0):
    kernel = cupy.RawModule(code=Program(("noise",), "float64").source()).get_function("fill_noise")
    kernel((1,), (128,), (out, 1, 3, 0, 0, 0, 0, 0), shared_mem=shared)


def read_while_recording(cupy, array):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        try:
            array.get()
        finally:
            stream.end_capture()


REFUSED = {
    "implicit conversion": lambda cupy, array: np.asarray(array),
    "host operand": lambda cupy, array: array + np.ones(3),
    "host argument of a function": lambda cupy, array: cupy.abs(np.ones(3)),
    "host argument of a kernel": lambda cupy, array: launch_noise(cupy, np.ones(3)),
    "shared memory without opting in": lambda cupy, array: launch_noise(cupy, array, 50_000),
    "set from another dtype": lambda cupy, array: array.set(np.ones(3, "float32")),
    "text": lambda cupy, array: cupy.asarray(np.array([None])),
    "reading while recording": read_while_recording,
}


@pytest.mark.parametrize("name", REFUSED)
def test_the_cuda_stand_in_refuses_what_cupy_refuses(cupy, name):
    """Where there is a GPU this runs on CuPy itself, which keeps the list true."""
    with pytest.raises((TypeError, ValueError, RuntimeError)):
        REFUSED[name](cupy, cupy.asarray(np.ones(3)))


def test_the_cuda_stand_in_offers_nothing_that_cupy_lacks():
    cupy = pytest.importorskip("cupy")
    pairs = [
        (stand_in, cupy),
        (stand_in.cuda, cupy.cuda),
        (stand_in.cuda.runtime, cupy.cuda.runtime),
        (stand_in.RawModule, cupy.RawModule),
        (stand_in.RawKernel, cupy.RawKernel),
        (stand_in.Stream, cupy.cuda.Stream),
        (stand_in.Graph, cupy.cuda.Graph),
        (arrays.Device, cupy.cuda.Device),
        (arrays.ndarray, cupy.ndarray),
    ]
    imported = {"ctypes", "itertools", "contextmanager", "partial", "SimpleNamespace", "np"}
    imported |= {"arrays", "machine", "state", "Stream", "Graph"}
    for ours, theirs in pairs:
        names = {name for name in vars(ours) if name[0] != "_"} - imported
        assert [name for name in names if not hasattr(theirs, name)] == []
