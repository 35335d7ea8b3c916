import signal
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

from emulator import machine, stand_in
from flatrank import BackendUnavailableError
from flatrank._backends import cpu
from flatrank._core.cupy import load_cupy

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")
# A shell's background job starts with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@cache
def cupy_with_a_device():
    try:
        return load_cupy()
    except BackendUnavailableError:
        return None


def pytest_report_header():
    return f"cuda: {'a real device' if cupy_with_a_device() else 'the emulator'}"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Without a GPU, the CUDA cases run on the emulator."""
    for item in items:
        backend = getattr(getattr(item, "callspec", None), "params", {}).get("backend")
        if (backend == "cuda" or "cupy" in item.fixturenames) and not cupy_with_a_device():
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def emulated_cupy(monkeypatch):
    """The emulator's stand-in, which flatrank takes for CuPy for the length of the test."""
    if not machine.has_compiler():
        pytest.skip("the CUDA emulator needs g++ on Linux")
    monkeypatch.setattr("flatrank._core.cupy._import_cupy", lambda: stand_in)
    return stand_in


@pytest.fixture
def cupy(request):
    """CuPy if there is a GPU, else the stand-in."""
    return cupy_with_a_device() or request.getfixturevalue("emulated_cupy")


@pytest.fixture(params=[*cpu.instruction_sets, "cuda"])
def backend(request, monkeypatch):
    """A value for `backend=`, once for each CPU build that this machine can run, and for CUDA."""
    if request.param == "cuda":
        request.getfixturevalue("cupy")
        return "cuda"
    monkeypatch.setattr(cpu, "instruction_set", request.param)
    return "cpu"


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param
