"""The default search: its accuracy, its compute beside `quine`, its parts, and other models.

python -m benchmarks.auto [accuracy] [compute] [ideas] [masked]
"""

import sys

from benchmarks.quine import complete_run
from benchmarks.runner import TASKS, from_prompt, mean_removed, mean_score
from benchmarks.table import print_table

TEST_ROWS = 500
THREE_TASKS = TASKS[:3]
IDEAS = {
    "Everything": {},
    "No forecasts from shifts": {"shifts": False},
    "No combinations": {"combinations": False},
    "No added words": {"wording": False},
}


def summary(name, results):
    scores = [mean_score(results, entry) for entry in ("start", "best", "tuned")]
    tokens = sum(result.spent.tokens for result in results) / len(results)
    return [name, *scores, f"{mean_removed(results):.0f}%", f"{tokens / 1000:.0f}k"]


def show(first_column, lines):
    print_table([first_column, "Start", "Best", "Tuned", "Removed", "Tokens"], lines)


def by_task(results):
    """From one list of results for each task."""
    everything = [result for own in results.values() for result in own]
    show("Task", [*(summary(*pair) for pair in results.items()), summary("Mean", everything)])


def accuracy():
    results = {task: [] for task in TASKS}
    for number in range(3):
        for task in TASKS:
            options = {"test_rows": TEST_ROWS, "budget": "300k-tokens"}
            results[task].append(from_prompt("auto", task, number, **options))
    by_task(results)


def compute():
    lines = []
    for task, number in [("sst2", 0), ("sst2", 1), ("subj", 0)]:
        quine = complete_run("quine", task, number)
        auto = from_prompt("twentieth", task, number, budget=f"{quine.spent.tokens // 20}-tokens")
        figures = [(100 * r.best.test.score, f"{r.spent.tokens:,}") for r in (quine, auto)]
        lines.append([task, number, *figures[0], *figures[1]])
    print_table(["Task", "Prompt", "`quine`", "Tokens", "`auto`", "Tokens"], lines)


def ideas():
    """These guide tuning, so they use another starting prompt, and no test row."""
    options = {"test_rows": 300, "test_split": "train", "budget": "80k-tokens"}
    variants = {name: {"set": settings} for name, settings in IDEAS.items()}
    lines = []
    for place, (name, own) in enumerate((variants | {"`quine`": {"method": "quine"}}).items()):
        results = [from_prompt(f"ideas/{place}", t, 3, **options, **own) for t in THREE_TASKS]
        lines.append(summary(name, results))
    show("Search", lines)


def masked():
    model = "FacebookAI/roberta-large"
    by_task({task: [from_prompt("masked", task, 0, model, TEST_ROWS)] for task in THREE_TASKS})


if __name__ == "__main__":
    every = (accuracy, compute, ideas, masked)
    parts = {part.__name__: part for part in every}
    for name in sys.argv[1:] or parts:
        parts[name]()
