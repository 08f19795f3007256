"""The work that searches really do, beside vLLM, in this machine's search precision.

python -m benchmarks.workloads --vllm path/to/vllm-environment/bin/python [WORK…] [--model MODEL]

vLLM always caches prefixes. `--variants` also tries its structured choice and its n-gram
speculation, and takes its fastest time for each workload.
"""

import argparse
import json
import tempfile
from contextlib import suppress
from dataclasses import replace
from statistics import fmean, geometric_mean
from unittest.mock import patch

import promptshear
from benchmarks import business_rules, data
from benchmarks.chat import GRANITE
from benchmarks.peers import harness
from benchmarks.peers.mutants import generation
from benchmarks.peers.replies import chat
from benchmarks.precision import PRECISION
from benchmarks.runner import RESULTS
from benchmarks.shrinking.rules import CASES
from benchmarks.table import print_table
from promptshear.config.callback import Callback
from promptshear.models.base import CompleteLabel
from promptshear.models.local.model import LocalModel
from promptshear.prompts.outline import Outline
from promptshear.prompts.template import Prompt

MODELS = [GRANITE, "HuggingFaceTB/SmolLM2-360M-Instruct"]
CHILDREN = 30
NGRAM = {"method": "ngram", "num_speculative_tokens": 4, "prompt_lookup_max": 4}
VARIANTS = {
    "plain": {"choice": False, "settings": {}},
    "choice": {"choice": True, "settings": {}},
    "ngram": {"choice": False, "settings": {"speculative_config": NGRAM}},
}


class SearchEnded(Exception):
    pass


class UntilSelection(Callback):
    def update(self, status):
        if status.stage != "Searching":
            raise SearchEnded


def search(model):
    """The requests of `auto`'s search on 200 rows of SST-2, with a budget of 40k tokens."""
    path, requests, prepare = RESULTS / "workloads" / f"{model}.json", [], LocalModel.prepare

    def recording(self, queries):
        def compute():
            chats = [[(message.role, message.spans) for message in q.chat] for q in queries]
            if isinstance(question := queries[0].question, CompleteLabel):
                own = {"max_tokens": question.max_tokens, "labels": question.labels}
                requests.append({"chats": chats, **own})
            return batch.compute()

        batch = prepare(self, queries)
        return replace(batch, compute=compute)

    if not path.exists():
        rows = data.rows("sst2", "train")
        options = {"test": rows[200:220], "budget": "40k-tokens", "callback": UntilSelection()}
        with (
            tempfile.TemporaryDirectory() as folder,
            patch.object(LocalModel, "prepare", recording),
            suppress(SearchEnded),
        ):
            promptshear.optimize(rows[:200], model, out=folder, **options)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(requests))
    return [{"requests": json.loads(path.read_text())}]


def labels(_model):
    """500 rows of CLINC, behind a prompt that lists its 150 intents."""
    names = sorted({row["label"] for row in data.rows("clinc-all", "train")})
    system = f"Which intent is the user's message: {', '.join(names)}? Answer with it alone."
    chats = [chat(system, row["text"]) for row in data.rows("clinc-all", "train")[:500]]
    return [{"requests": [{"chats": chats, "max_tokens": 12, "labels": names}]}]


def cuts(_model):
    """A model-written system prompt, without each of 30 passages in turn, on 24 logged messages."""
    case = CASES / "tenants"
    system = (case / "system.md").read_text(encoding="utf-8").strip()
    lines = (case / "log.jsonl").read_text(encoding="utf-8").splitlines()[:24]
    rows = [json.loads(line)["messages"][0]["content"] for line in lines]
    outline = Outline(Prompt.parse(system, []))
    numbers = [n * len(outline.passages) // CHILDREN for n in range(CHILDREN)]
    children = [outline.edited({number: ""}).text for number in numbers]
    parent = {"requests": [{"chats": [chat(system, row) for row in rows], "max_tokens": 32}]}
    return [parent, {"cuts": children, "rows": rows, "max_tokens": 32}]


def children(model):
    """An extraction prompt, each child without a few of its tokens, on 32 model-written rows."""
    rows = [row["text"] for row in business_rules.rows(32)]
    mutants = generation(model, business_rules.START + "{text}", CHILDREN)

    def batch(systems):
        chats = [chat(own.removesuffix("{text}"), row) for own in systems for row in rows]
        return {"requests": [{"chats": chats, "max_tokens": 48}]}

    return [batch([business_rules.START]), batch(mutants)]


# Only a workload's last batch counts. One before it has the parent's replies.
WORKLOADS = {work.__name__: work for work in (search, labels, cuts, children)}


def timed(engine, job, workloads, *python):
    batches = [batch for own in workloads for batch in own]
    results = iter(harness.run(engine, job | {"batches": batches}, *python))
    return [[next(results) for _ in own][-1] for own in workloads]


def lines(model, arguments):
    names = arguments.work or list(WORKLOADS)
    workloads = [WORKLOADS[name](model) for name in names]
    warm_up = {"requests": [{"chats": [chat("Be brief.", "Hello.")] * 4, "max_tokens": 4}]}
    job = {"model": model, "precision": PRECISION, "warm_up": warm_up}
    own, peers = timed("replies_promptshear", job, workloads), {}
    for name in arguments.variants:
        variant = VARIANTS[name] | {
            "settings": VARIANTS[name]["settings"] | {"max_model_len": 4096}
        }
        peers[name] = timed("replies_vllm", job | variant, workloads, arguments.vllm)
    ratios = []
    for place, (name, ours) in enumerate(zip(names, own, strict=True)):
        variant = min(peers, key=lambda variant: peers[variant][place]["seconds"])
        theirs = peers[variant][place]
        ratios.append(theirs["seconds"] / ours["seconds"])
        same = fmean(a == b for a, b in zip(ours["answers"], theirs["answers"], strict=True))
        yield [
            name,
            ours["seconds"],
            theirs["seconds"],
            variant,
            f"{ratios[-1]:.2f}",
            f"{same:.1%}",
        ]
    yield ["Geometric mean", "", "", "", f"{geometric_mean(ratios):.2f}", ""]
    yield ["Peak memory (GB)", own[-1]["peak_gb"], "", "", "", ""]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", metavar="WORK", choices=WORKLOADS)
    parser.add_argument("--vllm", required=True, help="a Python interpreter that has vLLM")
    parser.add_argument("--model", action="append", help=f"Default: {' and '.join(MODELS)}")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    arguments = parser.parse_args()
    for model in arguments.model or MODELS:
        print(f"\n{model}, in {PRECISION}")
        header = ["Work", "Seconds", "vLLM's", "vLLM's variant", "Ratio", "Same answers"]
        print_table(header, list(lines(model, arguments)))


if __name__ == "__main__":
    main()
