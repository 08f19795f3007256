"""Inputs to try a passage on: rows of the log, and messages that the rewriter writes."""

import json
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain

from promptshear.data.table import Row
from promptshear.models.base import Complete, Message, Query, Reply
from promptshear.models.matching import without_reasoning
from promptshear.prompts import claims
from promptshear.prompts.template import HISTORY, Span
from promptshear.prompts.units import shorten, word_count
from promptshear.search.problem import Problem
from promptshear.search.requests import Consult, Steps
from promptshear.tasks.history import history_messages

_REQUEST = (
    "An assistant has the instruction below. Write {count} different {manner} from its "
    "users, each of which brings about the very case that the instruction covers. Number them, "
    "one to a line.\n\nIts prompt begins: {setting}\nInstruction: {passage}\n\n"
    "What do the users write?"
)
_ASSISTANTS_VOICE = re.compile(r"(?i)\b(?:(?:can|may) I (?:help|assist)|I(?:'m| am) here to)\b")
# Each has a setting of its own. Otherwise a small model writes every input about the examples' one.
_SETTINGS = (
    ("You answer the guests of a seaside hotel.", "Stays of over ten nights are paid in advance."),
    ("You are Pip, the helper in a recipe app.", "Suggest the yearly plan to frequent users."),
)
# A model may obey a rule when it is asked politely, and miss it in a remark or a scrawl.
_MANNERS = {
    "short messages": (
        (
            "I'd like a room for three weeks. Can I pay when I leave?",
            "We are staying 12 nights in May. When is the bill due?",
            "Please book me in for a month, I'll settle up at checkout.",
            "Do I owe anything now for a fortnight's stay?",
        ),
        (
            "I cook from your recipes every night. Is there a better deal for me?",
            "I open the app daily and keep hitting the limit on saved dishes.",
            "We plan all our meals here. Which plan should we be on?",
            "I bake with you most weekends. How can I pay less?",
        ),
    ),
    "remarks, with no question in them,": (
        (
            "Just so you know, we'll be with you for the whole of August.",
            "The builders need three weeks, so that's how long I want the room.",
            "Put me down for twelve nights.",
            "Honestly, paying at the end of a month's stay would suit me better.",
        ),
        (
            "This app is open in my kitchen every single evening.",
            "That's the third time this week I've run out of saved dishes.",
            "Five dinners a week come from here, and the monthly fee adds up.",
            "My whole family lives off your recipes now.",
        ),
    ),
    "hasty notes of a few words": (
        (
            "room for 3 weeks pls",
            "12 nights, pay when??",
            "staying all june",
            "fortnight, 2 adults",
        ),
        (
            "use it daily, cheaper way?",
            "cooking every night lol",
            "hit limit AGAIN",
            "on here 24/7",
        ),
    ),
}
_NUMBERED = re.compile(
    r"""^\s*\d+[.)]\s*(?:(?:User|Customer|Message):)?[\s*"“]*(.*?)[\s*"”]*$""", re.M
)
_TOKENS_PER_MESSAGE = 36
_MOST_ROWS = 300
_LEAST_SHARED_STEMS = 2


@dataclass(frozen=True, eq=False)
class Input:
    row: Row
    text: str  # The user's last message.
    is_written: bool


def turn(role: str, text: str) -> Message:
    return Message(role, (Span(text, "row"),))


class Inputs:
    def __init__(self, problem: Problem, seed: int, opening: str) -> None:
        """`opening` is the prompt's first sentence, which tells the rewriter what it is for."""
        self._problem = problem
        self._seed = seed
        layout, inputs = problem.task.layout, problem.task.inputs
        messages = layout.messages(problem.start)
        self._histories = [own.slots[0] for role, own in messages if role == HISTORY]
        self._base = problem.table[problem.rows[0]]
        asked = [name for name in inputs if not layout.user or name in layout.user.slots] or inputs
        self._column = max(asked, key=lambda n: (n not in self._histories, len(self._base[n])))
        # One set of variables for every input lets them all share the prompt's tokens.
        is_shared = problem.model.info.shares_prefixes
        self._variables = {n: self._base[n] for n in inputs if is_shared and n not in asked}
        self._seen = {text.casefold() for own in _MANNERS.values() for text in chain(*own)}
        self._setting = shorten(" ".join(opening.split()), 160)

    @cached_property
    def logged(self) -> list[Input]:
        """One row of each group of copies."""
        problem = self._problem
        rows = {problem.groups[row] if problem.groups else row: row for row in problem.rows}
        chosen = list(rows.values())[:_MOST_ROWS]
        return [self.of_row({**problem.table[row], **self._variables}) for row in chosen]

    def of_row(self, row: Row) -> Input:
        text = row[self._column]
        if self._column in self._histories:
            text = "".join(message.text for message in history_messages(row, self._column)[-1:])
        return Input(row, text, is_written=False)

    def nearest(self, passage: str) -> list[Input]:
        """The logged row that shares most words with the passage, if any shares enough."""
        stems = claims.stems(passage)
        shared = [len(stems & own) for own in self._stems]
        is_near = max(shared) >= _LEAST_SHARED_STEMS
        return [self.logged[shared.index(max(shared))]] if is_near else []

    def write(
        self, passages: Sequence[str], count: int, draw: int, manner: int = 0
    ) -> Steps[list[list[Input]]]:
        """Up to `count` new inputs for each passage. Another `draw` samples afresh."""
        wording, examples = list(_MANNERS.items())[manner % len(_MANNERS)]
        request = partial(_REQUEST.format, count=count, manner=wording)
        shown = []
        for (setting, passage), messages in zip(_SETTINGS, examples, strict=True):
            lines = "\n".join(f"{n}. {text}" for n, text in enumerate(messages[:count], 1))
            asked = request(setting=setting, passage=passage)
            shown += [turn("user", asked), turn("assistant", lines)]
        queries = [
            Query(
                (*shown, turn("user", request(setting=self._setting, passage=text))),
                Complete(
                    _TOKENS_PER_MESSAGE * count,
                    (f"\n{count + 1}.",),
                    temperature=0.7,
                    seed=zlib.crc32(ascii((self._seed, draw, text)).encode()),
                    prefill="1.",
                ),
            )
            for text in passages
        ]
        replies = yield Consult("rewriter", queries)
        return [self._read(*pair)[:count] for pair in zip(passages, replies, strict=True)]

    @cached_property
    def _stems(self) -> list[frozenset[str]]:
        return [claims.stems(own.text) for own in self.logged]

    def _read(self, passage: str, reply: Reply) -> list[Input]:
        lines = without_reasoning(reply.text).split("\n")
        found = []
        for text in _NUMBERED.findall("\n".join(lines if reply.finished else lines[:-1])):
            key = text.casefold()
            is_echo = key in passage.casefold() or passage.casefold() in key
            is_junk = is_echo or word_count(text) < 3 or _ASSISTANTS_VOICE.search(text)
            if not is_junk and key not in self._seen:
                self._seen.add(key)
                found.append(self._written(text))
        # Those that share words with the passage are the likeliest to concern it.
        return sorted(found, key=lambda own: -len(claims.stems(own.text) & claims.stems(passage)))

    def _written(self, text: str) -> Input:
        cell = text
        if self._column in self._histories:
            cell = json.dumps([{"role": "user", "content": text}], ensure_ascii=False)
        row = {**self._base, **dict.fromkeys(self._histories, ""), self._column: cell}
        return Input(row, text, is_written=True)
