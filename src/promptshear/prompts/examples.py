"""Whole demonstrations in a prompt: find them, and add, drop or reorder them."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, zip_longest

from promptshear.prompts import fewshot
from promptshear.prompts.template import Part, Prompt

_PARAGRAPH = re.compile(r"(?:[^\n]*\S[^\n]*\n?)+\n*")
_FIELD = re.compile(r"^([^\n:]{1,30}):[^\S\n]*(.*)", re.MULTILINE)
_INPUT_FIELDS = {"input", "q", "question", "user", "text", "example"}


def marked(prompt: Prompt, labels: Collection[str]) -> Prompt:
    """The same prompt, with each demonstration and the gap after it numbered in `Part.row`."""
    parts, done = [], 0
    for number, (start, stop) in enumerate(sorted(_stretches(prompt, labels)), 1):
        own = prompt.between(start, stop)
        if start >= done and all(part.kind in ("text", "turn") for part in own):
            row = -number if own[0].row is None else own[0].row
            parts += [*prompt.between(done, start), *(part._replace(row=row) for part in own)]
            done = stop
    return Prompt.of([*parts, *prompt.between(done)])


def numbers(prompt: Prompt) -> list[int]:
    """In the prompt's order."""
    return list(dict.fromkeys(part.row for part in prompt.parts if part.row is not None))


def as_turns(prompt: Prompt) -> bool:
    return any(part.kind == "turn" and part.row is not None for part in prompt.parts)


def added(prompt: Prompt, parts: Sequence[Part]) -> list[Part]:
    """After the last demonstration, or else before the row, or else at the end."""
    own, shown = list(prompt.parts), numbers(prompt)
    parts = [part for part in parts if part.row not in shown]  # Two edits may add one row.
    if quoted := [index for index, part in enumerate(own) if part.row is not None]:
        head, rest = own[: quoted[-1] + 1], own[quoted[-1] + 1 :]
    else:
        head, rest = fewshot.split_query(prompt) if prompt.slots else (own, [])
    return _spaced([*head, *parts, *rest])


def without(prompt: Prompt, rows: Collection[int]) -> list[Part]:
    return _spaced([part for part in prompt.parts if part.row not in rows])


def reordered(prompt: Prompt, order: Sequence[int]) -> list[Part]:
    """The demonstrations in `order` trade places, and the others stay."""
    runs = [(row, list(run)) for row, run in groupby(prompt.parts, lambda part: part.row)]
    by_row = dict(runs)
    moved = iter(row for row in order if row in by_row)
    return _spaced([p for row, run in runs for p in (by_row[next(moved)] if row in order else run)])


def _spaced(parts: Sequence[Part]) -> list[Part]:
    """Each demonstration stands a blank line apart, and no gap ends a message."""
    spaced: list[Part] = []
    for part in filter(lambda part: part.text, parts):
        if spaced and (last := spaced[-1]).row != part.row and last.kind != "turn":
            spaced.append(Part("\n" * (2 - last.text[-2:].count("\n")), row=last.row))
        spaced.append(part)
    spaced = list(Prompt.of(spaced).parts)
    for index, (part, following) in enumerate(zip_longest(spaced, spaced[1:])):
        ends_message = following is None or following.kind == "turn"
        if ends_message and part.kind == "text" and part.text.endswith("\n\n"):
            spaced[index] = part._replace(text=part.text.rstrip("\n"))
    return spaced


def _stretches(prompt: Prompt, labels: Collection[str]) -> Iterator[tuple[int, int]]:
    """When in doubt a paragraph is no demonstration, since those may be dropped untested."""
    text, start = prompt.text, 0
    for row, run in groupby(prompt.parts, lambda part: part.row):
        stop = start + sum(len(part.shown) for part in run)
        if row is not None:
            gap = "".join(part.text for part in prompt.between(stop)[:1] if part.kind == "text")
            yield start, stop + len(gap) - len(gap.lstrip("\n"))
        start = stop
    yield from _exchanges(prompt, labels)
    turns = [at for part, at in prompt.places() if part.kind == "turn"]
    paragraphs = {}
    for found in _PARAGRAPH.finditer(text):
        fields = [_FIELD.fullmatch(line) for line in found[0].rstrip().split("\n")]
        stop = min([found.end(), *(at for at in turns if at >= found.start())])
        is_fenced = text.count("```", 0, found.end()) % 2
        if len(fields) > 1 and all(f and f[2].strip() for f in fields) and not is_fenced:
            paragraphs[found.start(), stop] = [(f[1], f[2]) for f in fields if f]
    shapes = Counter(tuple(name for name, _ in own) for own in paragraphs.values())
    query = _FIELD.match(Prompt(tuple(fewshot.split_query(prompt)[1])).text)
    for span, own in paragraphs.items():
        alike = shapes[tuple(name for name, _ in own)]
        opens = own[0][0].casefold() in _INPUT_FIELDS or (query and own[0][0] == query[1])
        if (
            (own[-1][1].strip(' ."') in labels and (opens or alike > 2))
            if labels
            else (opens and alike > 1)
        ):
            yield span


def _exchanges(prompt: Prompt, labels: Collection[str]) -> Iterator[tuple[int, int]]:
    """User turns that are worded like the last one, each with the label that answers it."""
    turns = [
        (part.text, at, at + len(part.shown)) for part, at in prompt.places() if part.kind == "turn"
    ]
    last = prompt.between(turns[-1][2]) if turns else []
    wording = "".join(".+" if part.kind == "slot" else re.escape(part.text) for part in last)
    for number, (asked, reply, following) in enumerate(
        zip(turns, turns[1:], turns[2:], strict=False)
    ):
        # With nothing before the row to match, the opening turn may hold the instruction too.
        if (asked[0], reply[0], following[0]) != ("user", "assistant", "user") or (
            not number and wording.startswith(".+")
        ):
            continue
        question, answer = prompt.text[asked[2] : reply[1]], prompt.text[reply[2] : following[1]]
        if answer in labels and re.fullmatch(wording, question):
            yield asked[2], following[2]
