"""A prompt's text with what was removed, added and frozen marked."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from promptshear.prompts.changes import Change, compare
from promptshear.prompts.template import Prompt

_MOST_CHARACTERS_TO_ALIGN = 2000


class Marked(NamedTuple):
    text: str
    kind: str  # kept, removed, added, frozen or slot.


def marked(start: Prompt, prompt: Prompt) -> list[Marked]:
    """Without what is `removed`, the pieces join into the prompt."""
    kinds = (part.kind for part in prompt.parts for _ in part.shown)
    characters = []
    for change in _refined(compare(start.text, prompt.text)):
        for character in change.text:
            kind = "text" if change.kind == "removed" else next(kinds)
            characters.append((character, change.kind if kind == "text" else kind))
    return [
        Marked("".join(character for character, _ in run), kind)
        for kind, run in groupby(characters, lambda pair: pair[1])
    ]


def _refined(changes: list[Change]) -> Iterator[Change]:
    """A word that only lost tokens was cut, not replaced."""
    place = 0
    while place < len(changes):
        pair = changes[place : place + 2]
        if [c.kind for c in pair] == ["removed", "added"] and (
            cut := _cut(*(c.text for c in pair))
        ):
            yield from cut
            place += 2
        else:
            yield pair[0]
            place += 1


def _cut(old: str, new: str) -> list[Change]:
    if len(old) > _MOST_CHARACTERS_TO_ALIGN:
        return []
    steps = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    if any(operation in ("insert", "replace") for operation, *_ in steps):
        return []
    return [
        Change("kept" if operation == "equal" else "removed", old[first:last])
        for operation, first, last, _, _ in steps
    ]
