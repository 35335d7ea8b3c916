"""The limits in docs/limits.md, work too large for memory, and memory that must not grow."""

import os
import re
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import flatrank as fr
from entries import (
    KNOWN,
    PAIRS,
    SERIES,
    THETA,
    UNTRAINED,
    Y,
    conditional,
    fit_series,
    model,
    objective,
)
from flatrank._storage import file as storage
from support import run_python

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc and RLIMIT_AS")


def stop(_):
    raise StopIteration


def table(columns):
    return np.zeros((16, columns))


def pool(size):
    return objective(loss=fr.PooledRankLoss(), draws=size)


# The row's label in docs/limits.md: (the limit, calls that take a size)
LIMITS = {
    "a layer's width": (65_536, [lambda n: fr.MLP([1, n, 1])(np.zeros(3 * n + 1), Y)]),
    "layers": (1024, [lambda n: fr.MLP([1] * (n + 1))(np.zeros(2 * n), Y)]),
    "parameters": (2**28, [lambda n: fr.MLP([2**14 - 1, -(-n // 2**14)])]),
    "K, the draws for each row": (
        4096,
        [
            lambda n: fr.RankLoss()(np.zeros((1, n)), [0]),
            lambda n: fr.BumpLoss().value_and_grad(np.zeros((1, n)), [0]),
            lambda n: fr.EnergyScore()(np.zeros((1, n)), [0]),
            lambda n: objective(loss=fr.RankLoss(), draws=n),
            lambda n: model().check(Y, draws=n),
            lambda n: fr.fit(Y, PAIRS, draws=n, **UNTRAINED),
        ],
    ),
    "a pool in an objective or a fit": (2**24, [pool, lambda n: fr.fit(Y, draws=n, **UNTRAINED)]),
    "`PooledRankLoss`'s `k`": (
        1024,
        [lambda n: fr.PooledRankLoss(n).value_and_grad(np.arange(n), Y)],
    ),
    "`Sliced`'s `slices`": (4096, [lambda n: fr.Sliced(fr.RankLoss(), n)(PAIRS, Y)]),
    "`threads`": (1024, [lambda n: objective(threads=n)(THETA)]),
    "`steps`": (10**9, [lambda n: fr.minimize(objective(), THETA, "TNC", n, callback=stop)]),
    "a network's inputs in `fit` without `x`": (
        2048,
        [lambda n: fr.fit(Y, net=fr.MLP([n, 1]), rng=0, callback=stop)],
    ),
    "columns of `y` in `fit`": (1024, [lambda n: fr.fit(table(n), **UNTRAINED)]),
    "columns of `y` with `x`, or variables in a series": (
        256,
        [lambda n: fr.fit(table(n), KNOWN, **UNTRAINED)],
    ),
    "`horizon`": (100_000, [lambda n: fr.fit_forecaster(SERIES, n, **UNTRAINED)]),
    "number of `seasons`": (16, [lambda n: fit_series(seasons=np.arange(1, n + 1))]),
    "a season's length": (2048, [lambda n: fit_series(seasons=np.array(n))]),
}
# Work at these limits takes too long for a test.
ONLY_REFUSED = {
    "columns of `x`": (
        8192,
        [lambda n: fr.fit(KNOWN, table(n))],
    ),
    "columns of `y` with `x`, or variables in a series": (256, [lambda n: fit_series(table(n))]),
    "a simulator's free parameters": (64, [lambda n: fr.fit_simulator(stop, Y, [(0, 1)] * n)]),
    "`lags`": (4096, [lambda n: fr.fit_forecaster(SERIES, lags=n)]),
    "`size` of a sample": (2**40, [lambda n: model().sample(n), lambda n: model().rvs((n, n))]),
}
FILES = {"a file's header, in bytes": 2**26, "a file's arrays, in bytes": 2**32}


@pytest.mark.parametrize("name", LIMITS)
def test_a_size_at_its_limit_works_and_one_more_is_refused(name):
    limit, calls = LIMITS[name]
    for call in calls:
        call(limit)
        with pytest.raises(ValueError, match=str(limit + (name == "layers"))):
            call(limit + 1)


@pytest.mark.parametrize("name", ONLY_REFUSED)
def test_a_size_past_its_limit_is_refused(name):
    limit, calls = ONLY_REFUSED[name]
    for call in calls:
        with pytest.raises(ValueError, match=str(limit)):
            call(limit + 1)


def test_the_docs_list_these_limits():
    text = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()
    rows = re.findall(r"^\| (.+?) \| ([\d,]+) \|", text, re.MULTILINE)
    expected = {name: limit for name, (limit, _) in (LIMITS | ONLY_REFUSED).items()} | FILES
    assert {name: int(number.replace(",", "")) for name, number in rows} == expected


@pytest.mark.parametrize("part", [0, 1], ids=["header", "arrays"])
def test_a_file_past_the_limit_is_refused_unread(part, tmp_path):
    sizes, limit = [0, 0], list(FILES.values())[part]
    sizes[part] = limit + 1
    (tmp_path / "model").write_bytes(storage.PREFIX.pack(storage.MAGIC, 1, *sizes))
    os.truncate(tmp_path / "model", storage.PREFIX.size + limit + 5)  # sparse, so it takes no room
    with pytest.raises(ValueError, match=f"limit is {limit}"):
        fr.load(tmp_path / "model")
    (tmp_path / "model").unlink()


@pytest.mark.parametrize("limit", ["MAX_HEADER_BYTES", "MAX_ARRAY_BYTES"])
def test_save_writes_no_file_that_load_would_refuse(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, limit, 100)
    with pytest.raises(ValueError, match="limit is 100"):
        model().save(tmp_path / "model")
    assert not os.listdir(tmp_path)


@linux
@pytest.mark.slow
def test_work_that_cannot_fit_raises_memory_error_before_it_takes_memory():
    output = run_python(f"""
        import resource, sys
        sys.path.insert(0, {str(Path(__file__).parents[1])!r})
        from entries import *
        wide, rows = fr.MLP([1, 2**16]), np.zeros(10**6)
        many = np.zeros((10**5, 2))
        calls = [
            lambda: wide(wide.init(0), rows),
            lambda: wide.vjp(wide.init(0), rows),
            lambda: fr.CustomObjective(wide, rows, squares)(wide.init(0)),
            lambda: fr.soft_rank(np.broadcast_to(0, 10**12), Y, 1),
            lambda: fr.RankLoss()(np.broadcast_to(0, (10**12, 2)), np.broadcast_to(0, 10**12)),
            lambda: fr.fit(np.broadcast_to(0, 10**12)),
            lambda: model().sample(10**12),
            lambda: conditional().sample(10**6, many),
            lambda: conditional().quantile(rows, many),
            lambda: conditional().cdf(rows[:10**5], many),
            lambda: forecaster().sample(10**12, SERIES, x=Y),
            lambda: forecaster().backtest(SERIES, 8, x=KNOWN, size=10**12),
        ]
        model(), conditional(), forecaster(), objective()(THETA)
        taken = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (taken + 2**32, taken + 2**32))
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for number, call in enumerate(calls):
            try:
                call()
                print("fitted", number)
            except MemoryError:
                pass
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 2**18)
        print(objective()(THETA)[0] > 0)
    """)
    assert output.split() == ["True", "True"]


def test_many_draws_for_one_row_take_little_more_memory_than_the_result(monkeypatch):
    monkeypatch.setattr("flatrank._distributions.model.CHUNK_VALUES", 2**11)
    fitted = conditional()
    tracemalloc.start()
    try:
        draws = fitted.sample(100_000, PAIRS[:1], rng=0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * draws.nbytes
    assert len(np.unique(draws)) > 99_000  # chunks do not repeat


@linux
@pytest.mark.slow
def test_memory_does_not_grow_over_100_000_calls():
    output = run_python(f"""
        import gc, resource, sys
        sys.path.insert(0, {str(Path(__file__).parents[1])!r})
        from entries import *
        def refused():
            try:
                NET(THETA, Y)
            except ValueError:
                pass
        rank, pooled, own = objective(), objective(loss=fr.PooledRankLoss(4), draws=8), custom()
        both = objective(loss=fr.EnergyScore() + fr.BumpLoss(), draws=2)
        calls = [
            lambda: rank(THETA),
            lambda: pooled(THETA),
            lambda: both.value(THETA),
            lambda: (both.resample(), both(THETA)),
            lambda: own(THETA),
            lambda: NET(THETA, PAIRS),
            lambda: NET.vjp(THETA, PAIRS)[1](Y),
            lambda: fr.RankLoss(1).value_and_grad(PAIRS, Y, 0),
            lambda: fr.soft_rank.vjp(Y, Y, 1)[1](Y),
            refused,
        ]
        def held_after(rounds):
            for _ in range(rounds):
                for call in calls:
                    call()
            gc.collect()
            pages = int(open("/proc/self/statm").read().split()[1])
            return np.array([pages * resource.getpagesize(), sys.getallocatedblocks()])
        before = held_after(500)
        print(*held_after(10_000) - before)
    """)
    resident_bytes, objects = map(int, output.split())
    assert resident_bytes < 2**18  # under 32 bytes for each of any one entry's calls
    assert objects < 1000
