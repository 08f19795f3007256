"""What spreading a batch over Ray costs, and the scaling that this would allow.

python -m benchmarks.dispatch
"""

import tempfile
import time
from functools import partial

import ray

from benchmarks import data
from benchmarks.peers.mutants import generation
from benchmarks.runner import GPT2, print_table
from promptshear.models.base import Message, Query, ScoreLabels
from promptshear.models.cluster.pool import Pool
from promptshear.models.cluster.sharding import shard
from promptshear.models.local.loading import Checkpoint
from promptshear.models.local.model import LocalModel
from promptshear.prompts.template import Prompt
from tests.tiny_models import build_tiny_model

CANDIDATES, ROWS = 50, 200
GPU_TOKENS_PER_SECOND = 40_000  # Assumed: an 8B model at 60% of an H100's bfloat16 rate.


def fastest(work):
    seconds = []
    for _ in range(3):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return min(seconds)


@ray.remote
class Echo:
    """Receives and answers a shard as a worker does, without the model."""

    def answer(self, queries, value):
        return {place: value.copy() for place in range(len(queries))}


def main():
    question, rows = ScoreLabels(("subjective", "objective")), data.rows("subj", "validation")
    prompts = generation(GPT2, data.starting_prompt("subj", 0), CANDIDATES)
    queries = [
        Query((Message("user", prompt.fill(row)),), question)
        for prompt in (Prompt.parse(text, ["text"]) for text in prompts)
        for row in rows[:ROWS]
    ]
    with tempfile.TemporaryDirectory() as folder:
        model = LocalModel(Checkpoint.find(build_tiny_model(folder)))
        value = Pool(1, None).answer(model.info, queries[:1]).values[0]
    echo, tokens = Echo.remote(), model.prepare(queries).limit.tokens

    def dispatch(count):
        shards = [[queries[place] for place in own] for own in shard(queries, count, True)]
        ray.get([echo.answer.remote(own, value) for own in shards])
        return shards

    pricing = fastest(lambda: model.prepare(queries))
    alone, lines = pricing + tokens / GPU_TOKENS_PER_SECOND, []
    for count in (2, 8, 64):
        seconds = fastest(partial(dispatch, count))
        sizes = [model.prepare(own).limit.tokens for own in dispatch(count)]
        spread = pricing * (1 + 1 / count) + seconds + max(sizes) / GPU_TOKENS_PER_SECOND
        shares = [f"{sum(sizes) / tokens - 1:.1%}", f"{max(sizes) * count / sum(sizes) - 1:.1%}"]
        lines.append([count, f"{1000 * seconds:.0f} ms", *shares, f"{alone / spread:.1f}x"])
    print(f"{len(queries):,} queries, {tokens:,} tokens, priced in {1000 * pricing:.0f} ms")
    print_table(["Workers", "Dispatch", "Repeated", "Largest over mean", "Estimated gain"], lines)


if __name__ == "__main__":
    main()
