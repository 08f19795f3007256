"""Where the time goes, on made-up jobs of every shape that no setting was tuned to.

python -m benchmarks.sweep [--profile] [JOB ...]
"""

import argparse
import cProfile
import random
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import promptshear
from benchmarks.runner import GPT2, print_table
from benchmarks.scale import measured
from promptshear.models.local.job import LocalJob
from promptshear.models.local.network import Network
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


@contextmanager
def timing(owner, method):
    """Yields a list of the seconds that each call takes."""
    original, seconds = getattr(owner, method), []

    def timed(*arguments):
        began = time.perf_counter()
        try:
            return original(*arguments)
        finally:
            seconds.append(time.perf_counter() - began)

    with patch.object(owner, method, timed):
        yield seconds


def sweep(name, folder, profile):
    rows, model, options = JOBS[name]
    data, run = write_csv(folder / "rows.csv", rows), folder / name
    began, profiler = time.perf_counter(), cProfile.Profile()
    if profile:
        profiler.enable()
    with timing(LocalJob, "_attempt") as computing, timing(Network, "__init__") as loading:
        result = promptshear.optimize(
            data, model, out=run, budget="60k-tokens", dtype="bfloat16", **options
        )
    whole = time.perf_counter() - began
    if profile:
        profiler.dump_stats(f"{name}.prof")
    write_csv(data.with_name("new.csv"), rows[:20])
    return [
        name,
        f"{whole:.1f} s",
        f"{sum(loading):.1f} s",
        f"{result.spent.tokens / result.spent.seconds:,.0f}",
        f"{1 - sum(computing) / whole:.1%}",
        *(measured(command, run) for command in ("resume", "report")),
        measured("predict", run, data.with_name("new.csv")),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--profile", action="store_true", help="write JOB.prof")
    arguments = parser.parse_args()
    print("--help:", measured("--help"))
    # The first run in a process pays for imports.
    promptshear.evaluate(tickets(2, 2), model=GPT2, prompt="{text}")
    with tempfile.TemporaryDirectory() as folder:
        lines = [sweep(name, Path(folder), arguments.profile) for name in arguments.jobs]
    header = ["Job", "`optimize`", "Loading", "Tokens/s", "Outside the model"]
    print_table([*header, "`resume`", "`report`", "`predict`"], lines)


if __name__ == "__main__":
    main()
