"""Chat models with no options, scored on their replies. Whole commands are timed.

python -m benchmarks.chat [granite] [free] [smollm] [ideas]
"""

import json
import subprocess
import sys
import time
from statistics import fmean

import torch

import promptshear
from benchmarks import data
from benchmarks.arithmetic import matrix_rate
from benchmarks.precision import PRECISION
from benchmarks.runner import RESULTS, run
from benchmarks.table import print_table
from promptshear.data.demo import demo_rows

GRANITE = "ibm-granite/granite-4.0-350m"
TASKS = ("sst2", "subj", "agnews", "clinc-work", "tickets")
# For free edits, which need more candidates. In thousands of tokens.
BUDGETS = dict(zip(TASKS, (103, 89, 62, 62, 116), strict=True))


def rows(task):
    """200 to search on, and 300 to test on (200 for the demo's tickets)."""
    if task == "tickets":
        return demo_rows()[:200], demo_rows()[200:]
    return data.rows(task, "train")[:200], data.rows(task, "test")[:300]


def command(name, task, model, *options):
    """The result, and the command's seconds with the cores' GFLOP/s before and after it.

    A run that was cut short resumes, and has no time.
    """
    folder = RESULTS / name / task
    out, timing = folder / "run", folder / "seconds"
    if out.exists():
        return promptshear.resume(out), timing.read_text() if timing.exists() else ""
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / "data.jsonl", folder / "test.jsonl"]
    for path, own in zip(files, rows(task), strict=True):
        path.write_text("".join(json.dumps(row) + "\n" for row in own), encoding="utf-8")
    words = ["optimize", files[0], "--test", files[1], "--model", model, "--out", out, *options]
    before, began = matrix_rate(torch.device("cpu")), time.monotonic()
    subprocess.run([sys.executable, "-m", "promptshear", *words], check=True, stdout=sys.stderr)
    seconds, after = time.monotonic() - began, matrix_rate(torch.device("cpu"))
    timing.write_text(f"{seconds:.0f} ({before / 1e9:.0f}, {after / 1e9:.0f})")
    return command(name, task, model)


def table(name, model, *options, budgets=None):
    lines = []
    for task in TASKS:
        budget = ["--budget", f"{budgets[task]}k-tokens"] if budgets else []
        result, seconds = command(name, task, model, *options, *budget)
        scores = [100 * entry.test.score for entry in result.entries.values()]
        tokens = f"{result.start.tokens.input:.0f} → {result.best.tokens.input:.0f}"
        lines.append([task, *scores, tokens, seconds])
    lines.append(["Mean", *(fmean(line[n] for line in lines) for n in (1, 2, 3)), "", ""])
    print_table(["Task", "Start", "Best", "Tuned", "Tokens in", "Seconds (GFLOP/s)"], lines)


def granite():
    table("granite", GRANITE)


def free():
    table("free", GRANITE, "--unit", "word", "--dtype", PRECISION, budgets=BUDGETS)


def smollm():
    table("smollm", "HuggingFaceTB/SmolLM2-360M-Instruct")


def ablate(name, model, variants, **options):
    """These guide tuning, so they are scored on training rows that the search did not have."""
    lines = []
    for variant, settings in variants.items():
        scores = []
        for task in TASKS[:3]:
            own = data.rows(task, "train")
            result = run(
                f"{name}/{variant}/{task}",
                own[:200],
                model,
                test=own[200:400],
                dtype=PRECISION,
                set=settings,
                **options,
            )
            scores.append(100 * result.best.test.score)
        lines.append([variant, *scores, fmean(scores)])
    print_table(["Search", *TASKS[:3], "Mean"], lines)


def ideas():
    variants = {"all": {}, "no-shifts": {"shifts": False}, "no-sets": {"combinations": False}}
    ablate("chat-ideas", GRANITE, variants, budget="80k-tokens")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (granite, free, smollm, ideas)}
    for name in sys.argv[1:] or parts:
        parts[name]()
