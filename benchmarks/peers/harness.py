"""Hand work to an engine's process, and time it there."""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def run(engine, job, python=sys.executable):
    """Run `peers/<engine>.py` on the job's `batches`, after an untimed `warm_up` if it has one."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "job.json")
        path.write_text(json.dumps(job))
        command = [python, "-m", f"benchmarks.peers.{engine}", path]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{engine} failed:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")
        return json.loads(path.read_text())


def serve(load):
    """`load(job)` returns a function from a batch to its answers and any other figures."""
    path = Path(sys.argv[1])
    job = json.loads(path.read_text())
    answer = load(job)
    if "warm_up" in job:
        answer(job["warm_up"])
    results = []
    for batch in job["batches"]:
        start = time.perf_counter()
        result = answer(batch)
        result["seconds"] = time.perf_counter() - start
        result["peak_gb"] = _peak_bytes() / 1e9
        results.append(result)
    path.write_text(json.dumps(results))


def _peak_bytes():
    """`getrusage` would start from the size of the process that started this one."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def texts(batch):
    return [prompt.replace("{text}", row) for prompt in batch["prompts"] for row in batch["rows"]]


def label_ids(tokenizer, batch):
    spelt = tokenizer([f" {word}" for word in batch["labels"]], add_special_tokens=False).input_ids
    return [token for (token,) in spelt]
