"""Shortcuts that must change nothing but the time."""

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
    assert fused._problem._fused is not None
    monkeypatch.setattr(cpu.CpuBackend, "fuse", lambda *_: None)
    plain, _ = small_problem(rows, dtype, loss=loss)
    assert_same_bits(found, (*plain(theta), plain.value(theta)))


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
