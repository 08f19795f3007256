"""Take the new passage out of a rewriter's reply, or say why it cannot be used."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from promptshear.models.base import Reply
from promptshear.prompts.template import Part, Prompt
from promptshear.search.problem import Problem
from promptshear.search.rewriting.meta_prompt import Parent, shown

Flaw = Literal[
    "cut off",
    "empty or refused",
    "not in the format",
    "copied from the request",
    "holding a name or id from a row",
    "a bare label",
    "not a rule",
    "proposing no edit",
    "holding a score",
    "holding a placeholder or special token",
    "too long for the model",
]

_LAST_PAIR = re.compile(r"(.*?)\{+((?:[^{}]|\{[^{}]*\})*?)\}+[^{}]*", re.DOTALL)
_JSON_VALUE = re.compile(r'"[^"\n]*"\s*:\s*"(.*)",?', re.DOTALL)
_HEADING = re.compile(r"(?i)^(?:(?:new|better|current|improved) )?(?:instruction|prompt)\s*:\s*")
_QUOTED = re.compile(r"""["“']([^"“”]*)["”']""")
_SCORE = re.compile(r"(?i)\bscore\W{1,3}\d")
_SHARED_WORDS = 8  # So many in a row are a quotation.


class Rewriting(NamedTuple):
    text: str
    reason: str


def read(reply: Reply, stopped_at_brace: bool) -> Rewriting | Flaw:
    """The text inside the last pair of braces, and whatever came before it as the reason."""
    if not reply.finished:
        return "cut off"
    pair = _LAST_PAIR.fullmatch(reply.text + "}" * stopped_at_brace)
    if not pair:
        return "not in the format"
    if pair[1].count("{") > pair[1].count("}"):
        return "holding a placeholder or special token"
    text = pair[2].strip()
    for wrapper in (_JSON_VALUE, _QUOTED):
        if wrapped := wrapper.fullmatch(text):
            text = wrapped[1]
    text = _HEADING.sub("", text).strip()
    return Rewriting(text, " ".join(pair[1].split())) if _words(text) else "not in the format"


def passage_flaw(
    problem: Problem, text: str, parents: Sequence[Parent], request: str
) -> Flaw | None:
    """A passage's request shows scores and asks for braces, which invite a score or JSON."""
    old = " ".join(passage for passage, _ in parents)
    scores = [shown(score) for _, score in parents if score is not None]
    if any(score in text and score not in old for score in scores) or (
        _SCORE.search(text) and not _SCORE.search(old)
    ):
        return "holding a score"
    if re.search(r"\n\s*\n", text) or re.search(r'"\s*:\s*["\d\[]', text):
        return "not in the format"
    return flaw(problem, text, old, request)


def flaw(problem: Problem, text: str, old: str, request: str) -> Flaw | None:
    """Of any new text. It may repeat the `old` text, but nothing else of the request."""
    words = _words(text)
    is_text = not re.search("[{}]", text) and Prompt((Part(text),)).reads_back(problem.columns)
    if not (is_text and problem.model.is_plain(text)) or text in problem.columns:
        return "holding a placeholder or special token"
    labels = {word for label in problem.task.labels for word in _words(label)}
    if set(words) <= labels | {"class", "label", "answer"}:
        return "a bare label"
    # Naming the classes is no copying, though the request names them too.
    size = min(len(words), _SHARED_WORDS)
    runs = [words[at : at + size] for at in range(len(words) - size + 1)]
    phrases = [f" {' '.join(run)} " for run in runs if not labels & set(run) or len(runs) == 1]
    asked, inherited = (f" {' '.join(_words(source))} " for source in (request, old))
    if any(phrase in asked and phrase not in inherited for phrase in phrases):
        return "copied from the request"
    return None


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
