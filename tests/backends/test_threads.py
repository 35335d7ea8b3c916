import math
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock, patch

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import flatrank as fr
from flatrank._backends import cpu
from flatrank._backends.cpu import runtime, threads
from flatrank._backends.cpu.threads import _cpu_quota
from flatrank._optimize import blas, single_threaded_blas
from support import run_python

openmp = pytest.mark.skipif(not runtime.openmp_version(), reason="built without OpenMP")
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

SETUP = """
import os, numpy as np, scipy.linalg, flatrank as fr
net = fr.MLP([1, 10, 1])
def evaluate(rows=20_000, **options):
    y = np.linspace(-1, 1, rows)
    return fr.Objective(net, y, fr.RankLoss(), rng=0, **options)(net.init(0))[0]
def threads_used(**options):
    before = len(os.listdir("/proc/self/task"))
    evaluate(**options)
    return len(os.listdir("/proc/self/task")) - before + 1
"""


@openmp
@linux
@pytest.mark.parametrize(
    ("code", "environment", "expected"),
    [
        ("print(threads_used(threads=7))", {}, 7),
        ("print(threads_used(threads=7, rows=10))", {}, 1),
        ("print(threads_used())", {"OMP_NUM_THREADS": "1"}, 1),
        ("print(threads_used())", {"OMP_NUM_THREADS": "3"}, 3),
        (
            "import threadpoolctl\nwith threadpoolctl.threadpool_limits(1): print(threads_used())",
            {"OMP_NUM_THREADS": "3"},
            1,
        ),
        ("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); print(threads_used())", {}, 1),
        ("fr._backends.cpu.threads._quota = 1; print(threads_used())", {}, 1),
    ],
)
@pytest.mark.slow
def test_thread_limits_are_honoured(code, environment, expected):
    assert run_python(SETUP + code, **environment) == str(expected)


@pytest.mark.slow
@openmp
@linux
@pytest.mark.parametrize("count", [1, 2])
def test_threads_bound_to_cpus_are_as_many_as_those(count):
    cpus = sorted(os.sched_getaffinity(0))[:count]
    code = SETUP + "fr._backends.cpu.threads._quota = 99; print(threads_used())"
    assert run_python(code, GOMP_CPU_AFFINITY=" ".join(map(str, cpus))) == str(len(cpus))


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/a/b\n", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("3:cpu,cpuacct:/\n", {"cpu/cpu.cfs_quota_us": "50", "cpu/cpu.cfs_period_us": "100"}, 1),
        ("3:cpu:/\n", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, math.inf),
        ("", {}, math.inf),
    ],
)
def test_a_containers_quota_is_read(tmp_path, membership, files, expected):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert _cpu_quota(tmp_path, tmp_path / "membership") == expected


FORK = """
import signal
if os.fork() == 0:
    signal.alarm(30)
    {child}
    os._exit(0)
assert os.wait()[1] == 0
"""


def test_a_forked_child_works_after_openmp_has_run():
    child = "print(evaluate(threads=2) == expected, flush=True)"
    code = SETUP + "expected = evaluate(threads=2)" + FORK.format(child=child)
    assert run_python(code) == "True"


@pytest.mark.slow
def test_a_forked_child_fits_and_draws_as_its_parent_did():
    draw = """
def draw():
    y, options = np.sin(np.arange(3000) ** 2), {"rng": 0, "threads": 2}
    return np.concatenate([
        fr.fit(y, steps=2, **options).sample(20_000, **options),
        fr.fit_forecaster(y, 1, lags=2, steps=2, **options).sample(20_000, y, **options)[0],
    ])
expected = draw()"""
    child = "print(np.array_equal(draw(), expected), flush=True)"
    assert run_python(SETUP + draw + FORK.format(child=child)) == "True"


@linux
@pytest.mark.slow
def test_a_child_may_import_flatrank_after_torch_has_run_openmp():
    pytest.importorskip("torch")
    parent = "import os, torch; torch.set_num_threads(2); torch.ones(10**7).sin()"
    child = f"exec({SETUP!r}); print(evaluate(threads=2) > 0, flush=True)"
    assert run_python(parent + FORK.format(child=child)) == "True"


@pytest.mark.parametrize("neighbour", ["torch", "sklearn.cluster"])
@pytest.mark.parametrize("order", ["import {}\nimport flatrank", "import flatrank\nimport {}"])
@pytest.mark.slow
def test_import_order_does_not_matter_and_subnormals_survive(neighbour, order):
    pytest.importorskip(neighbour)
    check = "print(evaluate(threads=2) == evaluate(threads=1), np.float64(5e-324) * 2 > 0)"
    assert run_python(order.format(neighbour) + SETUP + check) == "True True"


def test_the_kernels_release_the_gil():
    net = fr.MLP([2, 256, 256, 256, 1])
    theta, inputs, ticks, done = net.init(0), np.ones((2000, 2)), [], threading.Event()

    def tick():
        while not done.wait(0.001):
            ticks.append(None)

    interval, ticker = sys.getswitchinterval(), threading.Thread(target=tick)
    sys.setswitchinterval(100)  # so the ticker runs only while this thread lets go
    try:
        ticker.start()
        for _ in range(500):  # however long the system takes to give the ticker a turn
            if (seen := len(ticks)) > 5:
                break
            net(theta, inputs, threads=1)
    finally:
        done.set()
        sys.setswitchinterval(interval)
        ticker.join()
    assert seen > 5


def test_show_config_tells_the_instruction_set_openmp_and_threads(capsys):
    fr.show_config()
    lines = dict(line.split(": ", 1) for line in capsys.readouterr().out.splitlines()[1:])
    assert lines["instruction set"].startswith(cpu.instruction_sets[-1])
    assert lines["OpenMP"].startswith("yes" if runtime.openmp_version() else "no")
    assert 1 <= int(lines["threads"]) <= int(os.environ.get("OMP_NUM_THREADS", os.cpu_count()))


def test_overlapping_limits_on_blas_are_lifted_by_whichever_thread_ends_last():
    def counts():
        return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]

    with single_threaded_blas():
        pass
    before, first, second = counts(), single_threaded_blas(), single_threaded_blas()
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        during = counts()
        other.submit(second.__exit__, None, None, None).result()
    assert (set(during), counts()) == ({1}, before)


def test_blas_on_openmp_keeps_its_count_which_is_the_kernels_too():
    libraries = [Mock(internal_api="openblas", threading_layer=k) for k in ("openmp", "pthreads")]
    with patch("threadpoolctl.ThreadpoolController") as controller:
        controller().select().lib_controllers = libraries
        assert blas._libraries.__wrapped__() == libraries[1:]


def test_threads_that_lose_time_are_given_up_even_if_asked_for(monkeypatch):
    monkeypatch.setattr(threads, "_crowding", threads.Crowding())
    policy = threads.ThreadPolicy(2)
    assert policy.size() == 2
    for _ in range(3):
        policy.record(-0.1)
    assert policy.size() == 1
