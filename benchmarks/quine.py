"""PromptQuine, run to completion at the paper's settings on GPT-2.

python -m benchmarks.quine
"""

from benchmarks.runner import from_prompt
from benchmarks.table import print_table

RUNS = [(method, "sst2", number) for method in ("quine", "quine-steady") for number in (0, 1)]
RUNS.append(("quine", "subj", 0))


def complete_run(method, task, number):
    # A budget that the method's own stopping rule ends long before.
    return from_prompt(method, task, number, method=method, budget="100m-tokens")


def main():
    lines = []
    for method, task, number in RUNS:
        result = complete_run(method, task, number)
        start, best, spent = result.start, result.best, result.spent
        scores = [100 * start.test.score, 100 * best.test.score]
        costs = [f"{spent.candidates:,}", f"{spent.tokens:,}"]
        lines.append([method, task, number, *scores, f"{start.length} → {best.length}", *costs])
    header = ["Method", "Task", "Prompt", "Start", "Best", "Length", "Candidates", "Tokens"]
    print_table(header, lines)


if __name__ == "__main__":
    main()
