"""Style transfer and steering on GPT-2, and reasoning on SmolLM2-360M-Instruct.

python -m benchmarks.generation [--minutes N] [RUN ...]

Yelp's style and fluency scorers are substitutes for the paper's (see SCORERS), so its published
4.6 -> 33.3 compares only loosely.
"""

from functools import partial

from benchmarks import data
from benchmarks.arguments import chosen_runs
from benchmarks.precision import PRECISION
from benchmarks.runner import GPT2, run
from benchmarks.table import print_table

SMOL = "HuggingFaceTB/SmolLM2-360M-Instruct"
SCORERS = {
    "style_model": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "fluency_model": "distilbert/distilgpt2",
    "perplexity_ratio": 3,
}
OPPOSITE = {"negative": "positive", "positive": "negative"}


def yelp(target, method, **settings):
    def rows(split):
        source = OPPOSITE[target]
        return [row for row in data.rows("yelp-style", split) if row["source_sentiment"] == source]

    return {
        "rows": rows("validation"),
        "model": GPT2,
        "test": rows("test"),
        "prompt": rows("icl_prompts")[0]["prompt"],
        "task": "generate",
        "metric": "style",
        "metric_options": {"target": target, **SCORERS},
        "method": method,
        "set": settings,
    }


def reasoning(task, shots, most_test_rows=None):
    """The starting prompt joins the demonstrations of the first 1-shot prompts."""
    halves = [data.starting_prompt(task, number).rpartition("\n\n") for number in range(shots)]
    return {
        "rows": data.rows(task, "validation"),
        "model": SMOL,
        "test": data.rows(task, "test")[:most_test_rows],
        "prompt": "\n\n".join([*(shown for shown, _, _ in halves), halves[0][2]]),
        "task": "generate",
        "metric": "number",
        "chat_template": False,  # The prompts are written to be continued.
    }


def piqa():
    return {
        "rows": data.rows("piqa", "validation"),
        "model": SMOL,
        "test": data.rows("piqa", "test")[:200],
        "prompt": data.starting_prompt("piqa", 0),
    }


# Each run's minutes and options.
RUNS = {
    **{
        f"yelp-{target}-{method}": (10, partial(yelp, target, method))
        for method in ("quine", "auto")
        for target in OPPOSITE
    },
    "yelp-positive-steering": (10, partial(yelp, "positive", "quine", fitness="steering")),
    "mawps": (20, partial(reasoning, "mawps", 4)),
    "gsm8k": (3, partial(reasoning, "gsm8k", 1, most_test_rows=100)),
    "piqa": (2, piqa),
}


def main():
    arguments = chosen_runs(__doc__, list(RUNS), list(RUNS))
    lines = []
    for name in arguments.runs:
        minutes, options = arguments.minutes or RUNS[name][0], RUNS[name][1]()
        options["test"] = options["test"][: arguments.test_rows]
        folder = f"generation/{name}-{minutes:g}m-{arguments.test_rows}"
        result = run(folder, budget=f"{minutes:g}m", dtype=PRECISION, **options)
        start, best = result.start, result.best
        scores = [100 * start.test.score, 100 * best.test.score, best.change.verdict]
        sizes = [f"{start.length} → {best.length}", result.spent.candidates, best.test.rows]
        lines.append([name, *scores, *sizes])
    print_table(["Run", "Start", "Best", "Verdict", "Length", "Candidates", "Test rows"], lines)


if __name__ == "__main__":
    main()
