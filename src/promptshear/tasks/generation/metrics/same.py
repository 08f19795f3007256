"""Whether two replies behave alike, as far as that can be told without a judge."""

import re
from collections import defaultdict

from promptshear.models.base import Reply
from promptshear.prompts.units import word_count
from promptshear.tasks.forms import reply_form
from promptshear.tasks.generation.metrics.base import Case
from promptshear.tasks.generation.metrics.text_match import TokenF1

# Patterns rather than parsers, because a reply may be cut off or hold several tool calls.
_JSON_FIELD = re.compile(r'"([^"\\\n]+)"\s*:\s*("(?:[^"\\]|\\.)*"?|\[[^\[\]{}]*\]|[\w.+-]*)')
_ELEMENT = re.compile(r"<(\w+)>([^<]*)")
_LINE_FIELD = re.compile(r"^\W*(\w[\w ]{0,30})[*_]*:[*_]* (.*)$", re.MULTILINE)
_OPENING = re.compile(r'\s*(```|\{|\[\s*[{"]|<)?')


def is_tool_call(reply: str) -> bool:
    return reply.startswith('{"name": ') and '"arguments": ' in reply


def is_structured(reply: str) -> bool:
    return bool(_opening(reply) or _fields(reply) or _LINE_FIELD.search(reply) or _word(reply))


def plainly_differ(one: Reply, other: Reply) -> bool:
    """In their format, their tool calls or a field that holds a single word or number.

    >>> plainly_differ(Reply('{"do": "ask", "say": "Hi there"}'), Reply('{"do": "deny"}', False))
    True
    """
    texts, are_whole = (one.text, other.text), one.finished and other.finished
    old, new = map(_fields, texts)
    if _opening(one.text) != _opening(other.text) or bool(one.text) != bool(other.text):
        return True
    if are_whole and (
        reply_form(one.text) != reply_form(other.text)
        or old.keys() != new.keys()
        or (is_tool_call(one.text) and one.text.count("\n") != other.text.count("\n"))
    ):
        return True
    pairs = [
        pair for key in old.keys() & new.keys() for pair in zip(old[key], new[key], strict=False)
    ]
    lines = [dict(_LINE_FIELD.findall(text)) for text in texts]
    pairs += [(lines[0][key], lines[1][key]) for key in lines[0].keys() & lines[1].keys()]
    words = [(_word(a), _word(b)) for a, b in [*pairs, texts]]
    return any(a and b and a != b for a, b in words)


class Same(TokenF1):
    """0 where the reply plainly differs from the reference, and otherwise their words' F1."""

    def score(self, case: Case) -> float:
        if plainly_differ(Reply(case.reference), Reply(case.output, case.finished)):
            return 0
        return super().score(case)


def _opening(reply: str) -> str:
    found = _OPENING.match(reply)
    return (found[1] or "")[:1] if found else ""


def _fields(reply: str) -> dict[str, list[str]]:
    fields = defaultdict(list)
    for key, value in (*_JSON_FIELD.findall(reply), *_ELEMENT.findall(reply)):
        is_cut = value.count('"') == 1
        fields[key].append("" if is_cut else value)
    return fields


def _word(value: str) -> str:
    """The value if it is a single word, or a list of them. Wording is left to a judge."""
    if value.startswith("["):
        words = [_word(item) for item in value.strip("[]").split(",") if item.strip()]
        return f"[{','.join(sorted(words))}]" if all(words) else ""
    bare = value.strip().strip('"*').rstrip(".!").casefold()
    return bare if word_count(bare) == 1 and not bare.startswith(("{", "<")) else ""
