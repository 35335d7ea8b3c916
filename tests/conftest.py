import pytest
from hypothesis import HealthCheck, settings

from flatrank._backends import cpu
from flatrank._backends.cpu import runtime

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(params=runtime.instruction_sets())
def backend(request, monkeypatch):
    """A value for `backend=`, once for each build that this machine can run."""
    monkeypatch.setattr(cpu, "instruction_set", request.param)
    return "cpu"


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param
