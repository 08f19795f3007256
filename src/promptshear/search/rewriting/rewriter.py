"""Have a second model rewrite a prompt's instruction, one passage at a time."""

import random
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from pydantic import Field, field_validator

from promptshear.models.base import Reply
from promptshear.prompts.passages import Passages
from promptshear.prompts.template import Prompt
from promptshear.prompts.units import shorten
from promptshear.search.method import MethodSettings
from promptshear.search.problem import Problem
from promptshear.search.requests import Rewrite, Steps
from promptshear.search.rewriting import meta_prompt, replies
from promptshear.search.rewriting.reply_log import ReplyLog
from promptshear.search.rewriting.row_details import copied_details, lower_case_words

_REASON_TOKENS = 100


class RewriterSettings(MethodSettings):
    request: str = Field(
        meta_prompt.REQUEST,
        description="What the rewriter is asked, with {task}, {parents} and {format}.",
    )
    description: str | None = Field(None, description="The task. By default, from the data.")
    reason_first: bool = Field(
        False, description="Reason before the braces, as in the paper. By default, start at them."
    )
    rewriter_temperature: float = Field(0.9, ge=0)
    reply_tokens: int | None = Field(None, ge=1, description="By default, sized to the passage.")

    @field_validator("request")
    @classmethod
    def _shows_parents(cls, text: str) -> str:
        if "{parents}" not in text:
            raise ValueError("add {parents} where the instructions to improve on go")
        return text


class Draft(NamedTuple):
    """A prompt, and its text for each of the passages that it was made from."""

    prompt: Prompt
    texts: tuple[str, ...]
    score: float | None = None


class Order(NamedTuple):
    """One child. It takes all but the rewritten passage from the first parent."""

    parents: Sequence[Draft]


class Rewriter:
    def __init__(
        self, problem: Problem, rng: random.Random, settings: RewriterSettings | None = None
    ) -> None:
        self._problem = problem
        self._rng = rng
        self._settings = settings or RewriterSettings.model_validate({})
        self._task = self._settings.description or meta_prompt.describe_task(problem)
        self._seen = {problem.start}
        self.log = ReplyLog()

    def passages(self, prompt: Prompt) -> Passages:
        task = self._problem.task
        return Passages.find(prompt, task.labels, cue=task.layout.user is None)

    def rewrite(self, passages: Passages, orders: Sequence[Order]) -> Steps[list[Draft]]:
        """The usable children, repeats included, from one batch. A spent rewriter is not asked."""
        if self.log.is_spent or not orders:
            return []
        settings, texts = self._settings, passages.texts
        weights = [len(text) or 1 for text in texts]
        places = self._rng.choices(range(len(texts)), weights, k=len(orders))
        messages = list(map(self._message, orders, places, strict=True))
        room = 40 + max(len(texts[place].encode()) for place in places) // 2
        answers: list[Reply] = yield Rewrite(
            messages,
            [self._rng.getrandbits(31) for _ in orders],
            settings.reply_tokens or room + _REASON_TOKENS * settings.reason_first,
            settings.rewriter_temperature,
            prefill="" if settings.reason_first else "{",
            stop=() if settings.reason_first else ("}",),
        )
        children = []
        for order, place, message, reply in zip(orders, places, messages, answers, strict=True):
            child = self._child(passages, order, place, message, reply)
            if isinstance(child, str):
                self.log.add(child, reply)
            else:
                self._seen.update(parent.prompt for parent in order.parents)
                self.log.add("repeated" if child.prompt in self._seen else "new", reply)
                self._seen.add(child.prompt)
                children.append(child)
        return children

    def _message(self, order: Order, place: int) -> str:
        is_excerpt = len(order.parents[0].texts) > 1
        return meta_prompt.filled(
            self._settings.request,
            task=self._task,
            parents=meta_prompt.describe_parents(_passages_at(place, order), is_excerpt),
            format=meta_prompt.REASON_FIRST if self._settings.reason_first else meta_prompt.AT_ONCE,
        )

    def _child(
        self, passages: Passages, order: Order, place: int, message: str, reply: Reply
    ) -> Draft | replies.Flaw:
        found = replies.read(reply, stopped_at_brace=not self._settings.reason_first)
        if isinstance(found, str):
            return found
        parents = _passages_at(place, order)
        if flaw := replies.passage_flaw(self._problem, found.text, parents, message):
            return flaw
        if self._copies_details(found.text, order):
            return "holding a name or id from a row"
        parent = order.parents[0]
        old = parent.texts[place]
        texts = (*parent.texts[:place], found.text, *parent.texts[place + 1 :])
        edit = f"Rewrote {shorten(old)!r} as" if old else "Added"
        edit += f" {shorten(found.text, 80)!r}"
        edit += f": {shorten(found.reason, 240)}" if found.reason else ""
        prompt = parent.prompt.derive(passages.filled(texts), edit)
        return Draft(prompt, texts) if self._problem.allows(prompt) else "too long for the model"

    def _copies_details(self, text: str, order: Order) -> bool:
        problem, task = self._problem, self._problem.task
        if task.labels or self._settings.description:
            return False
        row = problem.table[problem.rows[0]]  # The task's description quotes it.
        cells = [*(row[name] for name in task.inputs), task.answer(row) or ""]
        own = [passage for parent in order.parents for passage in parent.texts]
        allowed = " ".join([*own, *task.labels, *task.inputs, self._settings.request])
        return bool(copied_details(text, cells, allowed, self._ordinary_words))

    @cached_property
    def _ordinary_words(self) -> set[str]:
        inputs = self._problem.task.inputs
        return lower_case_words(row[name] for row in self._problem.table for name in inputs)


def _passages_at(place: int, order: Order) -> list[meta_prompt.Parent]:
    return [(parent.texts[place], parent.score) for parent in order.parents]
