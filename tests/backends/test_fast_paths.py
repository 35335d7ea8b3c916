"""Shortcuts that must change nothing but the time."""

import os
import signal
import sys
import threading

import numpy as np
import pytest

import flatrank as fr
from flatrank._backends import cpu
from flatrank._backends.cpu import threads
from support import assert_same_bits, small_problem


@pytest.mark.parametrize("loss", [fr.BumpLoss(), 3 * fr.RankLoss()], ids=repr)
@pytest.mark.parametrize("rows", [10, 3001])
def test_the_fused_call_gives_the_bits_of_the_separate_kernels(loss, rows, dtype, monkeypatch):
    monkeypatch.setattr(cpu.CpuBackend, "tabulates", False)  # a table's draws are sorted first
    fused, theta = small_problem(rows, dtype, loss=loss)
    found = (*fused(theta), fused.value(theta))
    assert fused._problem.fused is not None
    monkeypatch.setattr(cpu.CpuBackend, "fuse", lambda *_: None)
    plain, _ = small_problem(rows, dtype, loss=loss)
    assert_same_bits(found, (*plain(theta), plain.value(theta)))


@pytest.mark.parametrize("batch_size", [None, 128, 37])
@pytest.mark.parametrize("loss", [fr.BumpLoss(), 3 * fr.RankLoss()], ids=repr)
@pytest.mark.parametrize("features", [0, 2])
def test_compiled_steps_give_the_bits_of_single_ones(
    features, loss, batch_size, dtype, monkeypatch
):
    net, rng = fr.MLP([1 + features, 30, 30, 1], dtype=dtype), np.random.default_rng(0)
    x, weights = (rng.random((300, 2)), rng.integers(3, size=300)) if features else (None, None)
    objective = fr.Objective(net, rng.random(300), loss, x=x, weights=weights, rng=0)

    def run():
        rates = []
        result = fr.minimize(
            objective, net.init(0), "adam", 25, lambda step: rates.append(step) or 0.01, batch_size
        )
        assert rates == list(range(25))
        return result.x, result.history, result.fun

    assert objective._steps(batch_size).many() is not None
    compiled = run()
    monkeypatch.setattr(cpu.CpuBackend, "descent", lambda *_: None)
    assert_same_bits(compiled, run())


@pytest.mark.parametrize("batch_size", [None, 37])
@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("features", [0, 2])
@pytest.mark.parametrize(
    ("loss", "columns"),
    [
        (fr.RankMoments(), 1),
        (fr.RankMoments(), 3),
        (2 * fr.EnergyScore(), 2),
        (fr.RankLoss(), 1),
        (fr.PooledRankLoss(8), 1),
        (fr.PooledRankLoss(8, dual=True), 1),
        (fr.EnergyScore() + 3 * fr.RankMoments() + fr.BumpLoss(), 1),
        (fr.Sliced(fr.RankLoss() + fr.EnergyScore(), 5), 3),
        (fr.Sliced(fr.RankMoments(), 4) + fr.RankMoments(), 2),
        (fr.Sliced(fr.PooledRankLoss(8, jitter=False), 3), 2),
    ],
    ids=repr,
)
def test_compiled_steps_follow_single_ones_for_each_loss_and_in_any_units(
    loss, columns, features, scaled, batch_size, monkeypatch
):
    rng = np.random.default_rng(0)
    x = 5 * rng.random((300, 2)) if features and "Pooled" not in repr(loss) else None
    weights = rng.integers(3, size=300) if features else None
    y = (rng.gamma(2, size=(300, columns)) * [1, 3, 9][:columns] + 2) * (40 if scaled else 1)
    net = fr.MLP([columns + (0 if x is None else features), 30, columns], dtype="float64")
    net = net.scaled_to(y, x) if scaled else net

    def run():
        objective = fr.Objective(net, y, loss, x=x, weights=weights, rng=0)
        result = fr.minimize(objective, net.init(0), "adam", 20, 0.01, batch_size)
        is_compiled = objective._steps(batch_size).many() is not None
        return is_compiled, result.x, result.history, objective.value(result.x)

    is_compiled, *found = run()
    monkeypatch.setattr(cpu.CpuBackend, "fuse", lambda *_: None)
    is_still_compiled, *expected = run()
    assert (is_compiled, is_still_compiled) == (True, False)
    for own, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(own, other, rtol=1e-7, atol=1e-9)


def test_whitened_moments_are_fused_too(monkeypatch):
    y = np.random.default_rng(0).gamma(3, size=2000)
    fused = fr.Objective(fr.MLP([1, 1]), y, rng=0)
    found = fused([1.5, 3])
    assert fused.scale == 2000
    assert fused._problem.fused is not None
    monkeypatch.setattr(cpu.CpuBackend, "fuse", lambda *_: None)
    for own, plain in zip(found, fr.Objective(fr.MLP([1, 1]), y, rng=0)([1.5, 3]), strict=True):
        np.testing.assert_allclose(own, plain, rtol=1e-10)


def test_ctrl_c_ends_compiled_steps_with_a_whole_history():
    objective, theta = small_problem(128)

    def rate(step):
        if step == 50:
            threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        return 0.01

    with pytest.warns(fr.TrainingWarning, match="interrupted"):
        result = fr.minimize(objective, theta, steps=10**8, learning_rate=rate)
    assert 50 <= result.nit == len(result.history) < 10**8
    assert result.fun == result.history.min() > 0


def test_threads_pause_when_they_keep_losing_time_but_not_for_one_delay():
    crowding = threads.Crowding()

    def pauses(*savings, now):
        for saved in savings:
            crowding.record(saved, now)
        return crowding.holds(now)

    assert not pauses(-5, -0.01, now=0)
    assert not pauses(1, -0.01, -0.01, now=1)
    assert pauses(-0.012, now=2)
    assert (crowding.holds(2.3), crowding.holds(2.5)) == (True, False)
    assert not pauses(-0.01, now=3)  # waking the threads after a pause starts no other
    assert pauses(-100, -100, now=4)
    assert not crowding.holds(6)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is asked for another CPU")
def test_a_lost_time_slice_leaves_the_affinity_as_it_was(monkeypatch):
    monkeypatch.setattr(threads, "_crowding", threads.Crowding())
    allowed = os.sched_getaffinity(0)
    try:
        for cpus in (allowed, {min(allowed)}):
            os.sched_setaffinity(0, cpus)
            threads.ThreadPolicy(2).record(-0.01)
            assert os.sched_getaffinity(0) == cpus
    finally:
        os.sched_setaffinity(0, allowed)


def test_a_pause_holds_for_any_thread_count_and_leaves_the_results_alone(monkeypatch):
    objective, theta = small_problem(20_000)
    expected = objective(theta)
    monkeypatch.setattr(threads, "_crowding", threads.Crowding())
    monkeypatch.setattr(threads._crowding, "_calm_at", np.inf)
    assert (threads.ThreadPolicy(None).size(), threads.ThreadPolicy(3).size()) == (1, 1)
    assert_same_bits(objective(theta), expected)
