"""The target and the rewriter that every optimizer is given, on this project's engine.

So no peer is slowed by a server, and none loses a row to a badly formatted reply: the answer is
the likeliest label.
"""

import time
from itertools import count

from benchmarks.precision import PRECISION
from promptshear.models.asking import ask_directly
from promptshear.models.base import Complete, Message, Query, ScoreLabels
from promptshear.models.local.loading import Checkpoint
from promptshear.models.local.model import LocalModel
from promptshear.prompts.template import Span

QUERY = "Text: {text}\nLabel:"
MOST_REWRITE_TOKENS = 200


def template(instruction, demonstrations=()):
    shown = [f"{QUERY.format(text=row['text'])} {row['label']}" for row in demonstrations]
    return "\n\n".join(filter(None, [instruction, *shown, QUERY]))


def deadline(task):
    """A function that says whether the task's time has run out."""
    end = time.monotonic() + task["seconds"]
    return lambda: time.monotonic() > end


class Models:
    def __init__(self, job):
        self.target, self.rewriter = (
            LocalModel(Checkpoint.find(job[role]), PRECISION) for role in ("target", "rewriter")
        )
        self._seeds = count()
        # Loading is outside the peers' time.
        self.classify(["Hello"], ["yes", "no"])
        self.rewrite(["Hello"], stop=(" ",))

    def classify(self, texts, labels):
        scores = _ask(self.target, texts, [ScoreLabels(tuple(labels)) for _ in texts])
        return [labels[own.argmax()] for own in scores]

    def rewrite(self, requests, prefill="", stop=()):
        """Starting the reply in the form asked for keeps a small rewriter to that form."""
        questions = [
            Complete(MOST_REWRITE_TOKENS, stop, 0.7, seed=next(self._seeds), prefill=prefill)
            for _ in requests
        ]
        replies = _ask(self.rewriter, requests, questions)
        return [reply.text.removeprefix(prefill).strip() for reply in replies]


def _ask(model, texts, questions):
    chats = [(Message("user", (Span(text, "row"),)),) for text in texts]
    return ask_directly(model, list(map(Query, chats, questions, strict=True))) if texts else []
