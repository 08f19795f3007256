"""Where the time goes, on made-up jobs of every shape that no setting was tuned to.

python -m benchmarks.sweep [JOB ...]
"""

import argparse
import random
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np

import promptshear
from benchmarks.precision import PRECISION
from benchmarks.runner import GPT2
from benchmarks.scale import measured
from benchmarks.table import print_table
from promptshear.config.callback import Callback
from promptshear.models.local.batch import LocalBatch
from tests.jobs import write_csv

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
THINGS = ("card", "loan", "fee", "transfer", "refund", "cheque", "wallet", "bill", "pin", "app")
STATES = ("late", "lost", "wrong", "blocked", "pending", "declined", "doubled", "new")
FILLER = "I wrote to you last week and then rang twice , but nobody there could help me at all"


def tickets(count, classes, words=10):
    chance, filler = random.Random(0), FILLER.split()
    kinds = [f"{thing} {state}" for state in STATES for thing in THINGS][:classes]
    return [
        {
            "text": f"My {kind.replace(' ', ' is ')}. {' '.join(chance.choices(filler, k=words))}",
            "label": kind if classes > len(THINGS) else kind.split()[0],
        }
        for kind in (kinds[number % classes] for number in range(count))
    ]


def rules(tokens):
    lines = (f"Rule {number} is to read each ticket with care." for number in range(tokens // 12))
    return " ".join(lines) + "\n\nTicket: {text}\nAbout:"


JOBS = {
    "20-rows": (tickets(20, 2), GPT2, {}),
    "77-classes": (tickets(462, 77), GPT2, {"shots": 0}),
    "2000-token-prompt": (tickets(120, 4), SMOL, {"prompt": rules(2000)}),
    "long-rows": (tickets(60, 2, words=350), GPT2, {"shots": 0}),
    "masked": (tickets(120, 4), "FacebookAI/roberta-base", {}),
    "generation": (tickets(120, 4), GPT2, {"task": "generate"}),
}


class Clock(Callback):
    """Notes when each stage begins, and how long the model had computed by then."""

    def __init__(self):
        self.computed, self.stages = 0.0, {}

    def update(self, status):
        self.stages.setdefault(status.stage, (time.perf_counter(), self.computed))

    def timing_the_model(self):
        attempt = LocalBatch._attempt

        def timed(job):
            began = time.perf_counter()
            values = attempt(job)
            self.computed += time.perf_counter() - began
            return values

        return patch.object(LocalBatch, "_attempt", timed)


def sweep(name, folder):
    rows, model, options = JOBS[name]
    data, run, clock = write_csv(folder / "rows.csv", rows), folder / name, Clock()
    options = options | {"out": run, "budget": "60k-tokens", "dtype": PRECISION}
    began = time.perf_counter()
    with clock.timing_the_model():
        promptshear.optimize(data, model, callback=clock, **options)
    whole = time.perf_counter() - began
    searching, computing = np.subtract(clock.stages["Selecting"], clock.stages["Searching"])
    new = write_csv(folder / "new.csv", rows[:20])
    commands = [("resume", run), ("report", run), ("predict", run, new)]
    return [
        name,
        whole,
        f"{1 - clock.computed / whole:.0%}",
        f"{1 - computing / searching:.1%}",
        *(measured(*command)[0] for command in commands),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", default=list(JOBS), help=", ".join(JOBS))
    arguments = parser.parse_args()
    print(f"--help: {measured('--help')[0]:.2f} s")
    # The first run in a process pays for imports.
    promptshear.evaluate(tickets(2, 2), model=GPT2, prompt="{text}")
    with tempfile.TemporaryDirectory() as folder:
        lines = [sweep(name, Path(folder)) for name in arguments.jobs]
    header = ["Job", "`optimize`", "Outside the model", "The same, in the search"]
    print_table([*header, "`resume`", "`report`", "`predict`"], lines)


if __name__ == "__main__":
    main()
