import re
import subprocess
import sys
from pathlib import Path


def test_the_gpu_check_runs_on_whatever_device_there_is():
    command = [sys.executable, "-m", "benchmarks.gpu", "--size", "tiny", "--candidates", "100"]
    done = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"at most (\S+)", done.stdout)[1]) < 1e-4
    assert 50 < int(re.search(r"quine: (\d+) distinct", done.stdout)[1]) <= 100
