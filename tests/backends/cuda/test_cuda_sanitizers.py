"""The kernels' own text, checked for races and stray accesses, with proof that the checks bite."""

import re
from importlib.resources import files

import pytest

import workload
from emulator import machine, stand_in, state

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def launches():
    """The workload's launches, each with its arrays as they were before it."""
    if not machine.has_compiler():
        pytest.skip("the CUDA emulator needs g++ on Linux")
    found = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("flatrank._core.cupy._import_cupy", lambda: stand_in)
        patch.setattr(state, "observers", [lambda launch: found.append(launch.copy())])
        workload.run()
    return found


def sabotaged(launches, name, old, new):
    """The first launch of that kernel with `old` in its source, with that replaced."""
    launch = next(one for one in launches if one.name == name and old in one.source)
    assert launch.source.count(old) == 1
    return launch._replace(source=launch.source.replace(old, new))


def test_the_workload_launches_every_cuda_kernel_in_several_blocks(launches):
    for path in (files("flatrank._backends.cuda") / "kernels").iterdir():
        text = path.read_text()
        own = [launch for launch in launches if text in launch.source]
        for name in machine.kernel_names(text):
            most = max(launch.blocks for launch in own if launch.name == name)
            assert most > 1 or name in ("flatness", "next_row", "receive", "send")
    teams = {team for launch in launches for team in re.findall(r"define TEAM (\d)", launch.source)}
    assert len(teams) > 1


@pytest.mark.parametrize("sanitizer", ["thread", "address"])
def test_cuda_kernels_are_clean_under_the_sanitizer(launches, sanitizer):
    done = machine.sanitize(launches, sanitizer)
    assert (done.returncode, done.stderr, done.stdout) == (0, "", f"{len(launches)} launches\n")


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        (
            "pull_back",
            "stage(d, ds, OUT_STRIDE);\n        sync_team();",
            "stage(d, ds, OUT_STRIDE);",
        ),
        (
            "pull_back",
            "fill_tables<true>(theta);\n    __syncthreads();",
            "fill_tables<true>(theta);",
        ),
        ("add_partials", "= sum;\n    __syncthreads();", "= sum;"),
        ("scan_tiles", "sharpness);\n        __syncthreads();", "sharpness);"),
    ],
    ids=["warp's stage", "weights", "totals", "scan"],
)
def test_a_removed_cuda_barrier_is_caught(launches, name, old, new):
    done = machine.sanitize([sabotaged(launches, name, old, new)], "thread")
    assert "ThreadSanitizer: data race" in done.stderr


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("fill_noise", "if (4 * group + j < slots) ", ""),
        (
            "add_partials",
            "sums[threadIdx.x / 32 * COLUMNS + ",
            "sums[1 + threadIdx.x / 32 * COLUMNS + ",
        ),
    ],
    ids=["device memory", "shared memory"],
)
def test_a_stray_cuda_write_is_caught(launches, name, old, new):
    done = machine.sanitize([sabotaged(launches, name, old, new)], "address")
    assert "heap-buffer-overflow" in done.stderr
    assert "WRITE of size" in done.stderr


def test_no_two_cuda_blocks_write_one_address(launches):
    several = [launch for launch in launches if launch.blocks > 1]
    assert [fault for launch in several for fault in machine.block_conflicts(launch)] == []


def test_cuda_blocks_that_write_one_address_are_caught(launches):
    launch = sabotaged(launches, "energy_total", "partials[blockIdx.x] =", "partials[0] =")
    assert machine.block_conflicts(launch) == ["energy_total: two blocks write one address"]


def test_a_cuda_barrier_that_some_threads_skip_is_caught(launches):
    old = "= sum;\n    __syncthreads();"
    launch = sabotaged(launches, "add_partials", old, "= sum; if (threadIdx.x) __syncthreads();")
    with pytest.raises(RuntimeError, match="barrier that others never reach"):
        launch.copy().run()
