"""A readout with no search, beside embeddings and SetFit, on the chat benchmark's rows.

python -m benchmarks.classifiers [--peers path/to/peers/bin/python]

The peers' environment needs setfit. SetFit trains for as long as the whole command took.
"""

import argparse
import sys
from statistics import fmean

from benchmarks.chat import GRANITE, TASKS, command, rows
from benchmarks.peers import harness
from benchmarks.table import print_table


def labelled(own):
    """The demo's tickets call their label `team`."""
    return [{"text": row["text"], "label": row.get("team") or row["label"]} for row in own]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=sys.executable, help="a Python that has setfit")
    python = parser.parse_args().peers
    lines, batches = [], []
    for task in TASKS:
        result, timing = command("readout", task, GRANITE, "--method", "readout")
        if not timing:
            sys.exit(f"The run on {task} was cut short, so it has no time. Delete its folder.")
        seconds = int(timing.split()[0])
        lines.append([task, seconds, 100 * result.tuned.test.score])
        train, test = map(labelled, rows(task))
        batches.append({"rows": train, "test": test, "seconds": seconds})
    for peer in ("with_embeddings", "with_setfit"):
        for line, found in zip(lines, harness.run(peer, {"batches": batches}, python), strict=True):
            line.append(100 * found["score"])
    lines.append(["Mean", *map(fmean, list(zip(*lines, strict=True))[1:])])
    print_table(["Task", "Seconds", "Readout", "MiniLM", "SetFit"], lines)


if __name__ == "__main__":
    main()
