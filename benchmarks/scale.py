"""Time and peak memory of the commands as rows and prompts grow, on a tiny random model.

python -m benchmarks.scale
"""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.table import print_table
from tests.jobs import COMMAND, reviews, write_csv
from tests.tiny_models import build_tiny_model

SIZES = [(1_000, 200), (10_000, 200), (100_000, 200), (1_000, 2_000), (100_000, 2_000)]


def measured(*arguments):
    began = time.monotonic()
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    _, status, usage = os.wait4(subprocess.Popen([*COMMAND, *arguments], **silent).pid, 0)
    assert status == 0, arguments
    return time.monotonic() - began, usage.ru_maxrss * 1024 / 1e9


def main():
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        model = build_tiny_model(root / "model", max_position_embeddings=4096)
        for rows, tokens in SIZES:
            data, run = write_csv(root / "rows.csv", reviews(rows // 2)), root / f"{rows}-{tokens}"
            rules = " ".join(
                f"Rule {n} is to read each review with care." for n in range(tokens // 10)
            )
            (root / "prompt.txt").write_text(rules + "\n\nReview: {text}\nMood:")
            options = ["--model", model, "--prompt", root / "prompt.txt", "--out", run]
            searching = measured("optimize", data, *options, "--budget", "100k-tokens")
            predicting = measured("predict", run, data, "--use", "start")
            cells = [f"{seconds:.0f} s, {gb:.2f} GB" for seconds, gb in (searching, predicting)]
            lines.append([f"{rows:,}", f"{tokens:,}", *cells])
    print_table(["Rows", "Prompt tokens", "`optimize`", "`predict`"], lines)


if __name__ == "__main__":
    main()
