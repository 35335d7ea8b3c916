import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import flatrank as fr

HERE = Path(__file__).parent


def on_two_ranks(script):
    pytest.importorskip("mpi4py")
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if launcher is None:
        pytest.skip("needs mpiexec")
    # Under `-m mpi4py`, an exception on one rank ends them all.
    command = [launcher, "-n", "2", sys.executable, "-m", "mpi4py", str(script)]
    path = os.pathsep.join(filter(None, [str(HERE.parent), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": path}
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()


@pytest.mark.slow
def test_two_ranks_match_one_process_and_fail_together():
    assert len(on_two_ranks(HERE / "two_ranks.py")) == 6


@pytest.mark.slow
def test_the_example_has_the_right_gradient_and_trains():
    check, losses = on_two_ranks(HERE.parent.parent / "docs" / "examples" / "mpi_shards.py")
    assert float(check.split()[-1]) < 1e-7
    assert float(losses.split()[-1]) < 0.01


def test_what_is_no_communicator_is_refused():
    with pytest.raises(TypeError, match="comm must be an mpi4py communicator"):
        fr.Objective(fr.MLP([1, 1]), [0, 1], comm="world")
