"""Prompts with one thing left out, which show what that thing is worth."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from promptshear.prompts import units
from promptshear.prompts.label_lists import any_label
from promptshear.prompts.template import Part, Prompt
from promptshear.prompts.units import Units

_PUNCTUATION = r"""[ \t"'“”.,;*]*"""
_FIELD_NAME = r"^[^\n:]{1,30}:"


def cuts(prompt: Prompt, labels: Collection[str]) -> Iterator[tuple[str, Units]]:
    """Ever coarser ways to cut the prompt, each with the name of its pieces."""
    name, finest = "word", units.words(prompt)
    yield name, finest
    sentences = units.sentences(prompt, labels)
    # Sentences that hold a placeholder are not units, so a short prompt may have none.
    if 2 <= len(sentences) < len(finest):
        name, finest = "sentence", sentences
        yield name, finest
    count = len(finest)
    while (count := count * 2 // 3) >= 2:
        runs = np.array_split(np.arange(len(finest)), count)
        groups = tuple(
            tuple(piece for unit in run for piece in finest.groups[unit]) for run in runs
        )
        yield "passage", replace(finest, groups=groups)


def mentions(prompt: Prompt, label: str) -> int:
    return len(re.findall(any_label([label]), prompt.bare, re.IGNORECASE))


def without_answers(
    prompt: Prompt, labels: Sequence[str], query: Sequence[Part]
) -> tuple[Prompt, Prompt]:
    """Without its demonstrations' label words, and without their whole output lines.

    An answer is a label that ends a demonstration or, in text that the user wrote, a line that
    names no other label. Its output line adds what is left of the cue that ends `query`.
    """
    text, label = prompt.text, any_label(labels)
    last_slot = max((i for i, part in enumerate(query) if part.kind == "slot"), default=-1)
    cue = "|".join(
        map(re.escape, re.findall(r"\w+|\S", Prompt(tuple(query[last_slot + 1 :])).bare))
    )
    answer = re.compile(rf"[ \t]*{label}(?={_PUNCTUATION}$)", re.IGNORECASE)
    field = re.compile(_FIELD_NAME + _PUNCTUATION)
    lead = re.compile(rf"(?:\s*(?:(?<!\w)|(?!\w))(?:{cue or '(?!)'}))*\s*$")
    quoted = [(part, start) for part, start in prompt.places() if part.row is not None]
    demonstrations = {p.row: start + len(p.text.rstrip()) for p, start in quoted if p.text.strip()}
    inside = {start + i for part, start in quoted for i in range(len(part.text))}
    line_ends = [m.end() for m in re.finditer(r"\S(?=[^\S\n]*$)", text, re.MULTILINE)]
    words: set[int] = set()
    lines: set[int] = set()
    for end in {*demonstrations.values(), *(end for end in line_ends if end - 1 not in inside)}:
        start = text.rfind("\n", 0, end) + 1
        line, known = text[start:end], end in demonstrations.values()
        found = answer.search(line)
        if not known and not (found and len(re.findall(label, line, re.IGNORECASE)) == 1):
            continue
        before = line[: found.start()] if found else line
        if found:
            words.update(range(start + found.start(), start + found.end()))
        cued = lead.search(before)
        first = 0 if field.fullmatch(before) or not cued else cued.start()
        # A line that goes whole takes its line break along.
        lines.update(range(start + first - (first == 0), end))
    return _without(prompt, words), _without(prompt, lines)


def _without(prompt: Prompt, places: Collection[int]) -> Prompt:
    """Frozen text and placeholders stay."""
    return Prompt.of(
        part._replace(text="".join(c for i, c in enumerate(part.text, start) if i not in places))
        if part.kind == "text"
        else part
        for part, start in prompt.places()
    )


def sendable(prompt: Prompt) -> Prompt:
    """With a mark in each turn that lost all its text, since servers refuse a missing turn."""
    parts = []
    for part, following in zip_longest(prompt.parts, prompt.parts[1:]):
        is_empty = part.kind == "turn" and (following is None or following.kind == "turn")
        parts += [part, Part("…")] if is_empty and part.text != "system" else [part]
    return Prompt(tuple(parts))
