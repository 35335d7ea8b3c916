"""Shortcuts that must change nothing but the time."""

import signal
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
    crowding.record(-0.012, now=0)
    assert not crowding.holds(0)
    crowding.record(1, now=1)
    crowding.record(-0.012, now=2)
    assert not crowding.holds(2)
    crowding.record(-0.012, now=3)
    assert crowding.holds(3.3)
    assert not crowding.holds(3.4)
    crowding.record(-100, now=4)
    assert not crowding.holds(6)


def test_a_pause_leaves_the_results_and_a_requested_thread_count_alone(monkeypatch):
    objective, theta = small_problem(20_000)
    expected = objective(theta)
    monkeypatch.setattr(threads, "_crowding", threads.Crowding())
    monkeypatch.setattr(threads._crowding, "_calm_at", np.inf)
    assert (threads.ThreadPolicy(None).size(), threads.ThreadPolicy(3).size()) == (1, 3)
    assert_same_bits(objective(theta), expected)
