"""Have a second model rewrite a prompt's instruction, one passage at a time."""

import random
from collections import Counter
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
from promptshear.search.rewriting import meta_prompt as request
from promptshear.search.rewriting import replies
from promptshear.search.rewriting.meta_prompt import Mistake
from promptshear.search.rewriting.row_details import copied_details, lower_case_words

_MISTAKES_SHOWN = 3
_RECENT = 30  # Replies by which a rewriter is judged.
_NEARLY_ALL = 0.95
_PATIENCE = 100  # Replies with nothing new.
_REASON_TOKENS = 100


class RewriterSettings(MethodSettings):
    request: str = Field(
        request.REQUEST,
        description="What the rewriter is asked, with {task}, {parents}, {mistakes} and {format}.",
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
    mistakes: Sequence[Mistake] = ()


class Rewriter:
    def __init__(
        self, problem: Problem, rng: random.Random, settings: RewriterSettings | None = None
    ) -> None:
        self._problem = problem
        self._rng = rng
        self._settings = settings or RewriterSettings.model_validate({})
        self._task = self._settings.description or request.describe_task(problem)
        self._seen = {problem.start}
        self._fates: list[str] = []  # Each reply's: "new", "repeated" or its flaw.
        self._last_bad = ""

    def passages(self, prompt: Prompt) -> Passages:
        task = self._problem.task
        return Passages.find(prompt, task.labels, cue=task.layout.user is None)

    def improve(
        self, parent: Prompt, mistakes: Sequence[Mistake], count: int
    ) -> Steps[list[Prompt]]:
        """Up to `count` prompts that are new, each written after seeing a few of the mistakes."""
        passages = self.passages(parent)
        shown = min(len(mistakes), _MISTAKES_SHOWN)
        orders = [
            Order([Draft(parent, passages.texts)], self._rng.sample(mistakes, shown))
            for _ in range(count)
        ]
        known = self._seen | {parent}
        children = yield from self.rewrite(passages, orders)
        return [p for p in dict.fromkeys(child.prompt for child in children) if p not in known]

    def rewrite(self, passages: Passages, orders: Sequence[Order]) -> Steps[list[Draft]]:
        """The usable children, repeats included, from one batch. A spent rewriter is not asked."""
        if self.is_spent or not orders:
            return []
        settings, texts = self._settings, passages.texts
        weights = [len(text) or 1 for text in texts]
        places = self._rng.choices(range(len(texts)), weights, k=len(orders))
        messages = list(map(self._message, orders, places))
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
                self._fates.append(child)
                self._last_bad = reply.text
            else:
                self._seen.update(parent.prompt for parent in order.parents)
                self._fates.append("repeated" if child.prompt in self._seen else "new")
                self._seen.add(child.prompt)
                children.append(child)
        return children

    @property
    def is_failing(self) -> bool:
        bad = sum(fate not in ("new", "repeated") for fate in self._fates[-_RECENT:])
        return len(self._fates) >= _RECENT and bad >= _NEARLY_ALL * _RECENT

    @property
    def is_spent(self) -> bool:
        stale = len(self._fates) >= _PATIENCE and "new" not in self._fates[-_PATIENCE:]
        return stale or self.is_failing

    def summary(self) -> str:
        counts = Counter(self._fates)
        new, repeated = counts.pop("new", 0), counts.pop("repeated", 0)
        flaws = ", ".join(f"{count:,} {flaw}" for flaw, count in counts.most_common())
        text = (
            f"Of the rewriter's {len(self._fates):,} replies, {new:,} were new, {repeated:,} "
            f"repeated and {counts.total():,} skipped{f' ({flaws})' if flaws else ''}."
        )
        if self.is_failing:
            return (
                f"{text} Rewriting stopped because nearly all were unusable, such as "
                f"{shorten(self._last_bad, 120)!r}. Name a larger chat model with --rewriter."
            )
        return text + " Rewriting stopped because it brought nothing new." * self.is_spent

    def _message(self, order: Order, place: int) -> str:
        is_excerpt = len(order.parents[0].texts) > 1
        return request.filled(
            self._settings.request,
            task=self._task,
            parents=request.describe_parents(_passages_at(place, order), is_excerpt),
            mistakes=request.describe_mistakes(self._problem, order.mistakes),
            format=request.REASON_FIRST if self._settings.reason_first else request.AT_ONCE,
        )

    def _child(
        self, passages: Passages, order: Order, place: int, message: str, reply: Reply
    ) -> Draft | replies.Flaw:
        found = replies.read(reply, stopped_at_brace=not self._settings.reason_first)
        if isinstance(found, str):
            return found
        if flaw := replies.flaw(self._problem, found.text, _passages_at(place, order), message):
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
        shown = [row for row, _ in order.mistakes]
        if not (task.labels or self._settings.description):
            shown.append(problem.rows[0])  # The task's description quotes it.
        rows = [problem.table[row] for row in shown]
        cells = [row[name] for row in rows for name in task.inputs]
        cells += [task.answer(row) or "" for row in rows]
        own = [passage for parent in order.parents for passage in parent.texts]
        allowed = " ".join([*own, *task.labels, *task.inputs, self._settings.request])
        return bool(rows and copied_details(text, cells, allowed, self._ordinary_words))

    @cached_property
    def _ordinary_words(self) -> set[str]:
        inputs = self._problem.task.inputs
        return lower_case_words(row[name] for row in self._problem.table for name in inputs)


def _passages_at(place: int, order: Order) -> list[request.Parent]:
    return [(parent.texts[place], parent.score) for parent in order.parents]
