"""A problem whose target model and rewriter are plain functions."""

import numpy as np

from promptshear.models.base import MeanState, ModelInfo, Query, Reply, ScoreText
from promptshear.prompts.template import Prompt
from promptshear.search.problem import Limits, Problem
from promptshear.search.requests import Consult, ReadStates, Rewrite, Score
from promptshear.tasks.classification.task import Classification

PAPER_PROMPT = "{text}\nClassify the following sentence.\nclass:"
CLASSES = ("negative", "positive")
TABLE = [
    {"text": f"review {n} says that the film was rather {word} overall", "label": label}
    for n in range(20)
    for word, label in zip(("dull", "fun"), CLASSES, strict=True)
]


class Words:
    def __init__(self, **info):
        self.info = ModelInfo("words", "words", "float32", "tokens", **info)

    def split(self, text):
        return text.split(" ")

    def length(self, text):
        return len(text.split())

    def is_plain(self, text):
        return "<|end|>" not in text


def problem(source=PAPER_PROMPT, is_masked=False, is_chat=False, has_surrogates=False, **fields):
    limits = {name: fields.pop(name) for name in Limits._fields if name in fields}
    questions = frozenset([ScoreText] * has_surrogates)
    defaults = {
        "start": Prompt.parse(source, ["text"]),
        "task": Classification("label", CLASSES, CLASSES, inputs=("text",)),
        "table": TABLE,
        "rows": range(len(TABLE)),
        "columns": ("text", "label"),
        "model": Words(masked=is_masked, chat=is_chat, questions=questions),
        "limits": Limits(**{"has_rewriter": True} | limits),
    }
    return Problem(**defaults | fields)


def likes_mood(query):
    """Right on four more rows for each "mood" in the prompt."""
    text = query.chat[-1].text
    number = int(text.split("review ")[-1].split()[0])
    right = number < 2 + 2 * text.count("mood")
    return np.array([0.0, 1.0] if ("fun" in text) == right else [1.0, 0.0])


def drive(steps, problem, rewriter, target=likes_mood):
    """The steps' result, and every request that they made."""

    def ask(role, queries):
        return [target(query) for query in queries]

    requests, answer = [], None
    while True:
        try:
            request = steps.send(answer)
        except StopIteration as end:
            return end.value, requests
        requests.append(request)
        answer = None
        if isinstance(request, Rewrite):
            replies = map(rewriter, request.messages, request.seeds, strict=True)
            answer = [Reply(reply) if isinstance(reply, str) else reply for reply in replies]
        elif isinstance(request, ReadStates):
            chats = [problem.task.layout.chat(p, problem.table[row]) for p, row in request.cases]
            answer = np.array([target(Query(chat, MeanState((chat,)))) for chat in chats])
        elif isinstance(request, Consult):
            answer = ask(request.role, request.queries)
        elif isinstance(request, Score):
            rows = [problem.table[row] for row in request.rows]
            answer = (request.task or problem.task).measure(request.prompts, rows, ask)
