"""SPELL and `auto` with a rewriter: RoBERTa-large, 16 rows a class, from the paper's instructions.

python -m benchmarks.rewriting [--minutes 15] [RUN ...]
"""

from typing import NamedTuple

from benchmarks import data
from benchmarks.arguments import chosen_runs
from benchmarks.precision import PRECISION
from benchmarks.runner import run
from benchmarks.table import print_table

TARGET = "FacebookAI/roberta-large"
REWRITER = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
ROWS_PER_CLASS = 16


class Setup(NamedTuple):
    prompt: str
    label_words: dict[str, str] | None
    tested_on: str
    published: float  # SPELL's, with Llama-2-Chat-7B rewriting.


# The paper does not say how its label words are spelt, and gives no instruction for AG News.
TASKS = {
    "sst2": Setup(
        "{text}\nClassify the following sentence.\nclass:",
        {"negative": "Negative", "positive": "Positive"},
        "sst2-glue-dev",
        89.2,
    ),
    "rte": Setup(
        "sentence1: {premise}\nsentence2: {hypothesis}\nClassify whether the relationship between "
        "the following sentence1 and sentence2 is entailment.\nclass:",
        {"entailment": "Yes", "not_entailment": "No"},
        "rte",
        50.9,
    ),
    "agnews": Setup("{text}\nClassify the following news article.\nclass:", None, "agnews", 70.0),
}
RUNS = [f"{method}-{task}" for method in ("spell", "auto") for task in TASKS]
USUAL_RUNS = ["spell-sst2", "auto-sst2", "auto-rte", "auto-agnews"]


def few_rows(task):
    rows = data.rows(task, "train")
    classes = sorted({row["label"] for row in rows})
    return [row for c in classes for row in [r for r in rows if r["label"] == c][:ROWS_PER_CLASS]]


def main():
    arguments = chosen_runs(__doc__, RUNS, USUAL_RUNS)
    minutes, lines = arguments.minutes or 15, []
    for name in arguments.runs:
        method, task = name.split("-")
        setup = TASKS[task]
        result = run(
            f"rewriting/{name}-{minutes:g}m-{arguments.test_rows}",
            few_rows(task),
            TARGET,
            test=data.rows(setup.tested_on, "test")[: arguments.test_rows],
            prompt=setup.prompt,
            label_words=setup.label_words,
            method=method,
            rewriter=REWRITER,
            budget=f"{minutes:g}m",
            dtype=PRECISION,
        )
        entries = (result.start, result.best, result.tuned)
        scores = [100 * entry.test.score if entry else "" for entry in entries]
        lines.append([method, task, *scores, setup.published, result.spent.candidates])
    print_table(
        ["Method", "Task", "Start", "Best", "Tuned", "Published SPELL", "Candidates"], lines
    )


if __name__ == "__main__":
    main()
