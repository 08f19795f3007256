"""Input past each limit is refused quickly, in a process that may use little memory."""

import json
import os
import subprocess
import sys

from tests.jobs import reviews, write_csv

_CAPPED = """
import json, resource, sys, time
import promptshear
from pathlib import Path

resource.setrlimit(resource.RLIMIT_DATA, (500 << 20, 500 << 20))
for data, prompt in json.loads(sys.argv[1]):
    started = time.process_time()
    try:
        promptshear.optimize(data, "never-loaded", prompt=prompt and Path(prompt))
    except promptshear.UsageError as error:
        print(json.dumps([str(error), time.process_time() - started]))
"""


def test_refusals_past_the_limits_under_a_memory_cap(tmp_path):
    write_csv(tmp_path / "fine.csv", reviews())
    classes = "".join(f"row {n},class {n // 2}\n" for n in range(2002))
    texts = {
        "cell.csv": "text,label\n" + "x" * 1_000_001 + ",a\n",
        "columns.csv": "\n".join(",".join(f"{c}{n}" for n in range(2001)) for c in "ab"),
        "classes.csv": "text,label\n" + classes,
        "nested.jsonl": '{"text": ' + "[" * 100_000 + "]" * 100_000 + ', "label": "a"}\n',
        "line.jsonl": '{"text": "' + "x" * 21_000_000,
        "prompt.txt": "word\n" * 300_000,
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    os.truncate(tmp_path / "line.jsonl", 600 << 20)  # Sparse, and larger than the cap.
    cases = [("fine.csv", name) if name == "prompt.txt" else (name, None) for name in texts]
    ended = subprocess.run(
        [sys.executable, "-c", _CAPPED, json.dumps(cases)],
        cwd=tmp_path,
        env=os.environ | {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stderr
    limits = ["1,000,000", "2,000 columns", "1,000.", "50 levels", "20,000,000", "1,000,000"]
    for line, limit in zip(ended.stdout.splitlines(), limits, strict=True):
        message, seconds = json.loads(line)
        assert "limit" in message and limit in message
        assert seconds < 5
