"""promptolution's CAPO with its default settings, from a population of six."""

import random

import numpy as np
import pandas as pd
from promptolution.llms.base_llm import BaseLLM
from promptolution.optimizers import CAPO
from promptolution.predictors import FirstOccurrencePredictor
from promptolution.tasks import ClassificationTask
from promptolution.utils.callbacks import BaseCallback

from benchmarks.peers.harness import serve
from benchmarks.peers.shared_models import Models, deadline

POPULATION = 6


class Answering(BaseLLM):
    def __init__(self, answer):
        super().__init__()
        self.answer = answer

    def _get_response(self, prompts, system_prompts):
        return self.answer(prompts)


class Timer(BaseCallback):
    def __init__(self, is_over):
        self.is_over = is_over

    def on_step_end(self, optimizer):
        return not self.is_over()


def load(job):
    models = Models(job)

    def rewrite(requests):
        replies = models.rewrite(requests, "<prompt>", ("</prompt>",))
        return [f"<prompt>{reply}</prompt>" for reply in replies]

    def optimize(task):
        timer, labels, instruction = Timer(deadline(task)), task["labels"], task["instruction"]
        random.seed(0)
        np.random.seed(0)
        target = Answering(lambda texts: models.classify(texts, labels))
        rows = pd.DataFrame(task["rows"])
        optimizer = CAPO(
            FirstOccurrencePredictor(target, [label.lower() for label in labels]),
            ClassificationTask(rows[len(rows) // 10 :], instruction, "text", "label"),
            Answering(rewrite),
            [instruction] * POPULATION,
            df_few_shots=rows[: len(rows) // 10],  # Its default share, with the labels' case kept.
            callbacks=[timer],
        )
        best = optimizer.optimize(n_steps=1000)[0]
        assert timer.is_over(), "CAPO swallows errors, and one has ended it early."
        return {"prompt": f"{best}\n{{text}}"}

    return optimize


if __name__ == "__main__":
    serve(load)
