import re
import subprocess
import sys


def test_the_demo_prints_its_time_and_a_good_fit(tmp_path):
    command = [sys.executable, "-m", "flatrank"]
    output = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert re.search(r"trained in [\d.]+ s", output)
    assert float(re.search(r"KS distance to the truth: ([\d.]+)", output)[1]) < 0.03
