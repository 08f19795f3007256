"""`auto`'s rules beside GEPA's rewrites, with the same target, rewriter, rows and feedback.

python -m benchmarks.learning simulated
python -m benchmarks.learning real --target MODEL

Both may edit the system prompt and nothing else, and neither pays twice for an answer. Each
finished run is kept, so a rerun goes on from there. It needs `gepa`.
"""

import argparse
import json
import math
import random
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import fmean, stdev
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from benchmarks import business_rules, data, hidden_rules
from benchmarks.peers import gepa_on_task
from benchmarks.runner import RESULTS, run
from benchmarks.table import print_table
from promptshear.config.budget import Budget
from promptshear.config.settings import Settings
from promptshear.loop.driver import Driver
from promptshear.loop.evaluator import Evaluator
from promptshear.loop.search import search_and_select
from promptshear.models.base import Delivery, ModelInfo, Reply, Usage
from promptshear.prepare.planning import Stages
from promptshear.prepare.probing import probed
from promptshear.prepare.request import prepare
from promptshear.prompts.template import Part, Prompt
from promptshear.search.auto.method import Auto, AutoSettings
from promptshear.search.problem import Costs, Limits, Problem
from promptshear.storage.store import Store
from promptshear.tasks.base import Layout
from promptshear.tasks.generation.decoding import Decoding
from promptshear.tasks.generation.metrics.json_fields import JsonFields
from promptshear.tasks.generation.task import Generation

CALLS = (250, 500, 1000, 2000)
INSIGHTS = (0.3, 0.9)
RANKING_ROWS = (100, 30)  # GEPA scores each accepted prompt on these. Fewer make it cheaper.
_PER_CALL = 1_000_000  # Methods plan in tokens. At a price that dwarfs any prompt, in calls.
_LAYOUT = Layout(Prompt((Part("text", "slot"),)))
_TASK = Generation(("text",), "answer", "json", JsonFields(), Decoding(max_tokens=32), _LAYOUT)


def kept(name, make):
    path = RESULTS / "learning" / f"{name}.json"
    if not path.exists():
        found = make()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(found))
    return json.loads(path.read_text())


@contextmanager
def evaluating(models, tokens):
    with (
        TemporaryDirectory() as folder,
        closing(Store.open(Path(folder), create={"job": "{}"})) as store,
    ):
        yield Evaluator(store, models, Budget(amount=tokens, unit="tokens"), 0)


class Scripted:
    """A world's target and rewriter as one model. It counts the words that it reads and writes."""

    info = ModelInfo("scripted", "scripted", "server", "words", chat=True, billed=True)
    split = staticmethod(str.split)

    def __init__(self, world):
        self.world, self.words, self.answers = world, 0, {}

    def length(self, text):
        return len(text.split())

    def is_plain(self, text):
        return True

    def ask(self, role, queries):
        for query in queries:
            if query not in self.answers:
                reply = self.world.answer([message.as_json() for message in query.chat])
                self.words += sum(map(self.length, [reply, *(m.text for m in query.chat)]))
                self.answers[query] = Reply(reply)
        return [self.answers[query] for query in queries]

    def prepare(self, queries):
        def deliver():
            yield Delivery(dict(enumerate(self.ask("", queries))), cost)

        cost = Usage(_PER_CALL * len(queries), calls=len(queries))
        return SimpleNamespace(limit=cost, expected=cost, run=deliver)


def judged(world, prompt, calls, words):
    rules = hidden_rules.rules_in(prompt)
    found = len(set(rules) & set(world.hidden))
    [outcomes] = _TASK.measure([Prompt((Part(prompt),))], world.test, Scripted(world).ask)
    figures = {"found": found, "wrong": len(rules) - found, "score": 100 * _TASK.score(outcomes)}
    return figures | {"calls": calls, "words": words}


def simulated_auto(seed, insight, calls):
    world = hidden_rules.World(seed, insight)
    model, rows = Scripted(world), min(len(world.rows), calls // 8)  # As a run's plan has it.
    problem = Problem(
        Prompt((Part(hidden_rules.START),)),
        _TASK,
        world.rows,
        range(len(world.rows)),
        ("text",),
        model,
        Limits(readable=True, written_by_user=True, may_demonstrate=False, has_rewriter=True),
        Costs(_PER_CALL, pass_rows=rows),
    )
    with evaluating({"target": model, "rewriter": model}, calls * _PER_CALL) as evaluator:
        selected = search_and_select(
            Auto(problem, AutoSettings(), random.Random(seed)),
            Driver(problem, evaluator, 0.0, lambda _: None),
            Stages(1 - 0.4 * rows / calls, 1.0, 1.0, rows),
            [],
            None,
            lambda _, ceiling: setattr(evaluator, "ceiling", ceiling),
        )
    return judged(world, selected.best.text, len(model.answers), model.words)


def simulated_gepa(seed, insight, ranking_rows):
    """GEPA does not plan for a budget, so one run shows its best prompt within each."""
    world = hidden_rules.World(seed, insight)
    model, steps = Scripted(world), []

    def is_over(best):
        steps.append((best, len(model.answers), model.words))
        # Once every row is right, it may ask nothing new.
        return len(model.answers) > max(CALLS) or len(steps) > max(CALLS)

    start = hidden_rules.START
    gepa_on_task.optimize(_TASK, model.ask, start, world.rows, ranking_rows, seed, is_over)
    return [judged(world, *[s for s in steps if s[1] <= calls][-1]) for calls in CALLS]


def simulate(seeds):
    def auto(seed, insight):
        return [simulated_auto(seed, insight, calls) for calls in CALLS]

    def cell(runs):
        found = [own["found"] for own in runs]
        wrong, score, calls, words = (
            fmean(own[name] for own in runs) for name in ("wrong", "score", "calls", "words")
        )
        error = stdev(found) / len(found) ** 0.5
        return (
            f"{fmean(found):.1f} ± {error:.1f}, {wrong:.1f} wrong; {score:.1f}; "
            f"{calls:,.0f} calls, {words / 1000:.0f}k words"
        )

    rivals = {"auto": auto}
    rivals |= {f"GEPA-{n}": partial(simulated_gepa, ranking_rows=n) for n in RANKING_ROWS}
    lines = []
    for insight in INSIGHTS:
        for name, one in rivals.items():
            runs = [
                kept(f"simulated/{name}-{insight}-{s}", partial(one, s, insight)) for s in seeds
            ]
            lines.append([f"{insight}", name, *map(cell, zip(*runs, strict=True))])
    print("A simulation. Rules found of ten (± standard error); held-out score; what was spent.")
    print_table(["Insight", "Optimizer", *(f"{calls:,} calls" for calls in CALLS)], lines)


def real_tasks():
    """Each task's rows, test rows and options."""
    orders = business_rules.rows(400)
    work = [data.rows("clinc-work", split) for split in ("validation", "test")]
    names = sorted({row["label"] for row in work[0]})
    codes = [f"{first}{second}" for first in "KQXZ" for second in "BJVW"][: len(names)]
    code_of = dict(zip(names, random.Random(0).sample(codes, len(codes)), strict=True))
    rows, test = (
        [row | {"label": code_of[row["label"]]} for row in random.Random(0).sample(own, 200)]
        for own in work
    )
    routing = f"Route the request. Answer with one of these codes only: {', '.join(codes)}."
    return {
        "orders": (
            orders[:200],
            orders[200:],
            {"system": business_rules.START, "task": "generate"},
        ),
        "clinc-work": (rows, test, {"system": routing}),
    }


@contextmanager
def opened(rows, test, options, final=False):
    """The job and an evaluator. Its weights are freed afterwards, since each run loads its own."""
    job = probed(prepare(rows, None, test, Settings.read(options)))
    with evaluating(job.models(final=final), math.inf) as evaluator:
        yield job, evaluator
    for model in evaluator.models.values():
        model.release()


def held_out(rows, test, options, prompts):
    """Each prompt's score and length, measured alike and outside every budget."""
    with opened(rows, test, options, final=True) as (job, tester):
        tested = job.task.measure(prompts, job.spec.rows.test, tester.ask)
        return [
            (job.task.score(own), job.problem.length(prompt))
            for prompt, own in zip(prompts, tested, strict=True)
        ]


def real_gepa(rows, test, options, seconds):
    with opened(rows, test, options) as (job, evaluator):
        end = time.monotonic() + seconds
        prompt = gepa_on_task.optimize(
            job.task,
            evaluator.ask,
            options["system"],
            job.search_rows(len(rows)),
            min(RANKING_ROWS),
            0,
            lambda _: time.monotonic() > end,
        )
    return {"prompt": prompt, "tokens": evaluator.usage.tokens, "seconds": evaluator.seconds}


def compare(tasks, models, seconds):
    """`auto` runs twice: in GEPA's time, and on half of its tokens."""
    lines, pair = [], "-".join(Path(models[role]).name for role in ("model", "rewriter"))
    for task, (rows, test, own) in tasks.items():
        name, options = f"{pair}/{seconds:g}s/{task}", models | own
        peer = kept(f"{name}-gepa", partial(real_gepa, rows, test, options, seconds))
        budgets = {
            "the same time": f"{seconds:g}s",
            "half the tokens": f"{peer['tokens'] // 2}-tokens",
        }
        # On a server a run pays for its own test, as GEPA does not, so that test has few rows.
        results = {
            label: run(f"learning/{name}-{budget}", rows, test=test[:2], budget=budget, **options)
            for label, budget in budgets.items()
        }
        found = {
            "The start": (results["the same time"].start.template, 0, 0),
            "GEPA": (Prompt((Part(peer["prompt"]),)), peer["tokens"], peer["seconds"]),
        } | {
            f"`auto`, {label}": (r.best.template, r.spent.tokens, r.spent.seconds)
            for label, r in results.items()
        }
        prompts = [prompt for prompt, _, _ in found.values()]
        tested = kept(f"{name}-tested", partial(held_out, rows, test, options, prompts))
        lines += [
            [task, who, 100 * score, length, f"{tokens:,}", f"{took:.0f} s"]
            for (who, (_, tokens, took)), (score, length) in zip(found.items(), tested, strict=True)
        ]
    print_table(["Task", "Optimizer", "Held-out score", "Length", "Tokens", "Time"], lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(dest="part", required=True)
    simulated, real = parts.add_parser("simulated"), parts.add_parser("real")
    simulated.add_argument("--first-seed", type=int, default=0, help="Tune from 100 up.")
    simulated.add_argument("--seeds", type=int, default=20)
    real.add_argument("--target", required=True, help="A model that can follow a rule.")
    real.add_argument("--rewriter", default="HuggingFaceTB/SmolLM3-3B")
    real.add_argument("--base-url", help="A server for both.")
    real.add_argument("--minutes", type=float, default=20)
    given = parser.parse_args()
    if given.part == "simulated":
        simulate(range(given.first_seed, given.first_seed + given.seeds))
    else:
        models = {"model": given.target, "rewriter": given.rewriter}
        models |= {"base_url": given.base_url, "rewriter_url": given.base_url}
        compare(real_tasks(), models, 60 * given.minutes)


if __name__ == "__main__":
    main()
