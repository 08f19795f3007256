"""Run optimizations one after another. Finished runs are kept, and stopped ones resume."""

import os
import sys
from hashlib import sha256
from pathlib import Path
from statistics import fmean

import promptshear
from benchmarks import data
from benchmarks.precision import PRECISION

ROOT = Path(os.environ.get("PROMPTSHEAR_RESULTS", "benchmarks/results"))
_SOURCES = sorted(Path(promptshear.__file__).parent.rglob("*.py"))
# Runs are kept by the code that made them, so that a change never returns an old figure.
RESULTS = ROOT / sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest()[:12]
GPT2 = "openai-community/gpt2"
TASKS = ("sst2", "subj", "agnews", "snli", "yelp5", "yahoo")


def run(name, rows, model, **options):
    """The result of the run called `name`, made now if it is not there yet."""
    folder = RESULTS / name
    if folder.exists() and any(folder.iterdir()):
        result = promptshear.resume(folder)
    else:
        result = promptshear.optimize(rows, model, out=folder, **options)
    entries = {"start": result.start, "best": result.best, "tuned": result.tuned}
    shown = (f"{n} {100 * e.test.score:.1f} ({e.length})" for n, e in entries.items() if e)
    spent = result.spent
    print(
        name, *shown, f"{spent.tokens:,} tokens, {spent.seconds:.0f} s", sep="  ", file=sys.stderr
    )
    return result


def from_prompt(name, task, number, model=GPT2, test_rows=1000, test_split="test", **options):
    """A run from one of the paper's starting prompts, with `validation.jsonl` as DATA."""
    return run(
        f"{name}/{task}-{number}",
        data.rows(task, "validation"),
        model,
        test=data.rows(task, test_split)[:test_rows],
        prompt=data.starting_prompt(task, number),
        label_words=data.LABEL_WORDS.get(task),
        dtype=PRECISION,
        **options,
    )


def mean_score(results, entry):
    return 100 * fmean(getattr(result, entry).test.score for result in results)


def mean_removed(results):
    return 100 * fmean(1 - result.best.length / result.start.length for result in results)
