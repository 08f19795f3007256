"""`auto` beside other prompt optimizers, with the same target, rewriter, rows and start.

python -m benchmarks.optimizers --peers path/to/peers-environment/bin/python

That environment needs this project, gepa, dspy[optuna], promptolution, llmlingua and
sentence-transformers. `auto` runs twice: in the others' time, and in half of it.
"""

import argparse
import json
import random
from statistics import fmean

from transformers import AutoTokenizer

import promptshear
from benchmarks import data
from benchmarks.peers import harness
from benchmarks.peers.shared_models import template
from benchmarks.precision import PRECISION
from benchmarks.runner import RESULTS, run
from benchmarks.table import print_table

MODELS = {
    "target": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "rewriter": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
}
ASKED = {
    "sst2": "the sentiment of the movie review",
    "subj": "the sentence about a movie",
    "agnews": "the topic of the news article",
}
OPTIMIZERS = {"GEPA": "with_gepa", "MIPROv2": "with_mipro", "CAPO": "with_capo"}
TEST_ROWS = 300


def described(name, seconds):
    rows = data.rows(name, "validation")
    random.Random(0).shuffle(rows)
    labels = sorted({row["label"] for row in rows})
    instruction = f"Classify {ASKED[name]}. Answer with one of: {', '.join(labels)}."
    return {"rows": rows, "labels": labels, "instruction": instruction, "seconds": seconds}


def own_results(tasks, tests, seconds):
    return [
        run(
            f"optimizers/auto-{seconds:g}s/{name}",
            task["rows"],
            MODELS["target"],
            test=test,
            prompt=template(task["instruction"]),
            rewriter=MODELS["rewriter"],
            answer="ranked",  # As the peers are answered.
            unit="word",
            budget=f"{seconds:g}s",
            dtype=PRECISION,
        )
        for name, task, test in zip(ASKED, tasks, tests, strict=True)
    ]


def peer_results(engine, tasks, tests, python, folder):
    """Each task's prompt, time, length and test score. They are kept, so a rerun skips them."""
    path = RESULTS / folder / f"{engine}.json"
    if not path.exists():
        results = harness.run(engine, MODELS | {"batches": tasks}, python)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(results))
    results = json.loads(path.read_text())
    tokenizer = AutoTokenizer.from_pretrained(MODELS["target"])
    for result, rows in zip(results, tests, strict=True):
        if "score" not in result:
            tested = promptshear.evaluate(
                rows,
                model=MODELS["target"],
                prompt=result["prompt"],
                answer="ranked",
                dtype=PRECISION,
            )
            length = len(tokenizer.encode(result["prompt"].replace("{text}", "")))
            result |= {"score": tested.score, "length": length}
            path.write_text(json.dumps(results))
    return results


def line(name, results):
    def cell(result):
        length = f" ({result['length']})" if "length" in result else ""
        return f"{100 * result['score']:.1f}{length}"

    seconds = f"{fmean(result['seconds'] for result in results):.0f} s"
    return [name, *map(cell, results), 100 * fmean(r["score"] for r in results), seconds]


def own_line(name, results, entry):
    entries = [(getattr(r, entry), r.spent.seconds * (entry != "start")) for r in results]
    return line(
        name, [{"score": e.test.score, "length": e.length, "seconds": s} for e, s in entries]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="a Python interpreter that has the peers")
    parser.add_argument("--seconds", type=int, default=120, help="for each peer on each task")
    arguments = parser.parse_args()
    folder = f"optimizers/{arguments.seconds}s"
    tasks = [described(name, arguments.seconds) for name in ASKED]
    tests = [data.rows(name, "test")[:TEST_ROWS] for name in ASKED]
    whole, half = (own_results(tasks, tests, arguments.seconds / share) for share in (1, 2))
    lines = [
        own_line("The start", whole, "start"),
        own_line("`best`", whole, "best"),
        own_line("`best`, in half the time", half, "best"),
        own_line("`tuned`", whole, "tuned"),
    ]
    cut = [task | {"length": r.best.length} for task, r in zip(tasks, whole, strict=True)]
    fitted = [task | {"test": test} for task, test in zip(tasks, tests, strict=True)]
    peers = {name: (engine, tasks) for name, engine in OPTIMIZERS.items()}
    peers |= {"LLMLingua-2": ("with_llmlingua", cut), "Embeddings": ("with_embeddings", fitted)}
    for name, (engine, given) in peers.items():
        lines.append(line(name, peer_results(engine, given, tests, arguments.peers, folder)))
    print_table(["Optimizer", *ASKED, "Mean", "Time"], lines)


if __name__ == "__main__":
    main()
