"""Kill runs with SIGKILL at random moments, resume them, and compare with unbroken ones.

python -m benchmarks.kills
"""

import random
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import promptshear
from tests.fake_server import fake_server
from tests.jobs import COMMAND, critic, findings, flags, on, reviews, write_csv
from tests.tiny_models import build_tiny_model

KILLS = 25  # Of each kind of run.


def attempt(arguments, folder, seconds):
    """Run or resume, for that long after the first progress line. Whether it had to be killed."""
    for command in (["resume", folder], [*arguments, "--out", folder]):
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        if command[0] == "resume" and not (folder / "run.sqlite").exists():
            continue
        with subprocess.Popen([*COMMAND, *command], **pipes) as process:
            said = process.stderr.readline()
            with suppress(subprocess.TimeoutExpired):
                said += process.communicate(timeout=seconds)[1]
            process.kill()
        if process.returncode != 2 or "before its first step" not in said:
            assert process.returncode in (0, -9), said
            return process.returncode == -9
    raise AssertionError("The run could neither resume nor start again.")


def compare(name, options, root, server=None):
    arguments = ["optimize", write_csv(root / "rows.csv", reviews(40)), *flags(options, root)]
    began = time.monotonic()
    attempt(arguments, root / name, None)
    seconds, chance = time.monotonic() - began, random.Random(0)
    unbroken = promptshear.load(root / name).result
    calls, kills, runs, same = len(server.requests) if server else 0, 0, 0, 0
    while kills < KILLS:
        runs += 1
        folder = root / f"{name}-{runs}"
        while attempt(arguments, folder, chance.uniform(0, seconds / 4) if kills < KILLS else None):
            kills += 1
        same += findings(promptshear.load(folder).result) == findings(unbroken)
    repeated = f", {len(server.requests) - (runs + 1) * calls} calls repeated" if server else ""
    print(f"{name}: {kills} kills, {same} of {runs} runs equal the unbroken one{repeated}")


def main():
    with tempfile.TemporaryDirectory() as folder, fake_server(critic, latency=0.02) as server:
        root = Path(folder)
        compare("server", on(server, method="auto", budget="30k-tokens"), root, server)
        model = build_tiny_model(root / "model")
        compare("local", {"model": model, "budget": "60k-tokens"}, root)


if __name__ == "__main__":
    main()
