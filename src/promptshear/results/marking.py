"""A prompt as its messages, with what changed since the start marked."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from promptshear.prompts.changes import Change, compare
from promptshear.prompts.template import Part, Prompt
from promptshear.tasks.base import Layout

_MOST_CHARACTERS_TO_ALIGN = 2000


class Mark(NamedTuple):
    text: str
    kind: str  # kept, moved, removed, added, replaced, replacement, frozen or slot.


class MarkedTurn(NamedTuple):
    role: str  # Empty where the prompt is one plain text.
    marks: list[Mark]
    is_demonstration: bool


class MarkedPrompt(NamedTuple):
    turns: list[MarkedTurn]
    removed: list[tuple[str, str]]  # Each passage whole, with any text that replaced it.


def marked(start: Prompt, prompt: Prompt, layout: Layout) -> MarkedPrompt:
    """Every message that is sent, including the user's after a system prompt."""
    owners = [(part, i == 0) for part in prompt.parts for i in range(len(part.shown))]
    first_role = "system" if layout.user else "user" * prompt.is_conversation
    turns: list[tuple[str, list[Mark], list[Part]]] = [(first_role, [], [])]
    removed, place = [], 0
    for old, change in _paired(compare(start.text, prompt.text)):
        own = owners[place : place + len(change.text)]
        place += len(own)
        # A demonstration that follows a removed sentence does not stand in for it.
        replaces = change.kind == "added" and all(part.row is None for part, _ in own)
        new = change.text if replaces and change.text.strip() else ""
        removed += [(old.strip(), new.strip())] if old.strip() else []
        if old.strip() and new:
            marks = _cut(old, new) or _replaced(old, new)
        else:
            marks = [Mark(old, "removed"), Mark(change.text, change.kind)]
        remaining = iter(own)
        for text, kind in marks:
            if kind in ("removed", "replaced"):
                turns[-1][1].append(Mark(text, kind))
                continue
            for character, (part, is_first) in zip(text, remaining, strict=False):
                if part.kind != "turn":
                    turns[-1][1].append(Mark(character, kind if part.kind == "text" else part.kind))
                    turns[-1][2].append(part)
                elif is_first:
                    turns.append((part.text, [], []))
    shown = [
        MarkedTurn(role, joined, bool(parts) and all(part.row is not None for part in parts))
        for role, marks, parts in turns
        if (joined := _joined(marks))
    ]
    for role, message in layout.user.turns() if layout.user else ():
        marks = [Mark(p.shown, "slot" if p.kind == "slot" else "kept") for p in message.parts]
        shown.append(MarkedTurn(role, marks, False))
    return MarkedPrompt(shown, removed)


def _paired(changes: list[Change]) -> Iterator[tuple[str, Change]]:
    """Each piece of the new prompt, after the text that was removed just before it."""
    old = ""
    for change in [*changes, Change("kept", "")]:
        if change.kind == "removed":
            old = change.text
        else:
            yield old, change
            old = ""


def _joined(marks: list[Mark]) -> list[Mark]:
    runs = groupby((mark for mark in marks if mark.text), lambda mark: mark.kind)
    return [Mark("".join(mark.text for mark in run), kind) for kind, run in runs]


def _replaced(old: str, new: str) -> list[Mark]:
    space = new[: len(new) - len(new.lstrip())]
    return [Mark(space, "kept"), Mark(old.strip(), "replaced"), Mark(new.lstrip(), "replacement")]


def _cut(old: str, new: str) -> list[Mark]:
    """A word that only lost tokens was cut, not replaced. Stray letters are no token."""
    if len(old) > _MOST_CHARACTERS_TO_ALIGN:
        return []
    steps = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    marks = [Mark(old[a:b], "kept" if step == "equal" else "removed") for step, a, b, _, _ in steps]
    kept = [text for text, kind in marks if kind == "kept"]
    is_cut = "".join(kept) == new and not any(len(text) == 1 and text.isalpha() for text in kept)
    return marks if is_cut else []
