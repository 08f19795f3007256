"""What spreading a batch over Ray costs, and the scaling that this would allow.

python -m benchmarks.dispatch
"""

import pickle
import time
from functools import partial

import numpy as np
import ray

from benchmarks import data
from benchmarks.peers.mutants import generation
from benchmarks.runner import GPT2
from benchmarks.table import print_table
from promptshear.models.base import Delivery, Message, Query, ScoreLabels, Usage
from promptshear.models.cluster.joining import join
from promptshear.models.cluster.model import ClusterModel
from promptshear.models.cluster.pool import Pool
from promptshear.models.cluster.worker import Worker
from promptshear.models.local.loading import Checkpoint
from promptshear.models.local.model import LocalModel
from promptshear.prompts.template import Prompt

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
    """Answers at once with what a worker found before, so that only the driver's time is left."""

    def __init__(self, results):
        self.results = results

    def work(self, method, _info, packed):
        return self.results[packed][method]


def main():
    question, rows = ScoreLabels(("subjective", "objective")), data.rows("subj", "validation")
    prompts = generation(GPT2, data.starting_prompt("subj", 0), CANDIDATES)
    queries = [
        Query((Message("user", prompt.fill(row)),), question)
        for prompt in (Prompt.parse(text, ["text"]) for text in prompts)
        for row in rows[:ROWS]
    ]
    checkpoint, worker, lines = Checkpoint.find(GPT2), Worker(1), []
    model = LocalModel(checkpoint)
    tokens, pricing = model.prepare(queries).limit.tokens, fastest(lambda: model.prepare(queries))
    alone = pricing + tokens / GPU_TOKENS_PER_SECOND
    join(None)
    for count in (2, 8, 64):
        pool = Pool(count, None)
        pool.actors = [None] * count
        shards = pool.shards(model.info, queries)
        results = {
            packed: {
                "price": worker.work("price", model.info, packed),
                "answer": pickle.dumps(Delivery(dict(enumerate(np.zeros((len(own), 2)))), Usage())),
            }
            for own, packed in shards
        }
        pool.actors = [Echo.remote(results)] * count
        spread = ClusterModel(checkpoint, "float32", chat_template=True, pool=pool)
        assert spread.prepare(queries).limit.tokens == tokens
        driver = fastest(lambda spread=spread: list(spread.prepare(queries).run()))
        sizes = [price.limit.tokens for price in pool.map("price", model.info, shards)]
        # A worker reads and tokenizes its shard twice: for its price, and for its answers.
        largest = shards[np.argmax(sizes)].queries
        reading = 2 * fastest(partial(worker.work, "price", model.info, largest))
        seconds = driver + reading + max(sizes) / GPU_TOKENS_PER_SECOND
        shares = [f"{sum(sizes) / tokens - 1:.1%}", f"{max(sizes) * count / sum(sizes) - 1:.1%}"]
        times = [f"{own:.2f} s" for own in (driver, reading)]
        lines.append([count, *times, *shares, f"{alone / seconds:.1f}x"])
    print(
        f"{len(queries):,} queries, {tokens:,} tokens. One process prices them in {pricing:.2f} s."
    )
    header = ["Workers", "Driver", "A worker's tokenizing", "Repeated", "Largest over mean"]
    print_table([*header, "Estimated gain"], lines)


if __name__ == "__main__":
    main()
