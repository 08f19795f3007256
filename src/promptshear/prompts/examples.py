"""Whole demonstrations in a prompt: find them, and add, drop or reorder them."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from promptshear.prompts import fewshot
from promptshear.prompts.template import Part, Prompt

_PARAGRAPH = re.compile(r"(?:[^\n]*\S[^\n]*\n?)+\n*")
_FIELD = re.compile(r"^([^\n:]{1,30}):[^\S\n]*(.*)", re.MULTILINE)
_INPUT_FIELDS = {"input", "q", "question", "user", "text", "example"}
_EXCHANGE = re.compile(r"(?<=\[user\]\n\n)((?:.+\n)+)\n\[assistant\]\n\n(.+)\n\n\[user\]\n\n")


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
    own = list(prompt.parts)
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
    """Each demonstration stands a blank line apart, and no gap ends the prompt."""
    spaced: list[Part] = []
    for part in filter(lambda part: part.text, parts):
        if spaced and (last := spaced[-1]).row != part.row and last.kind != "turn":
            spaced.append(Part("\n" * (2 - last.text[-2:].count("\n")), row=last.row))
        spaced.append(part)
    spaced = list(Prompt.of(spaced).parts)
    if spaced and spaced[-1].kind == "text" and spaced[-1].text.endswith("\n\n"):
        spaced[-1] = spaced[-1]._replace(text=spaced[-1].text.rstrip("\n"))
    return spaced


def _stretches(prompt: Prompt, labels: Collection[str]) -> Iterator[tuple[int, int]]:
    """When in doubt a paragraph is no demonstration, since those may be dropped untested."""
    text, start = prompt.text, 0
    for row, run in groupby(prompt.parts, lambda part: part.row):
        stop = start + sum(len(part.shown) for part in run)
        if row is not None:
            yield start, stop + len(text[stop:]) - len(text[stop:].lstrip("\n"))
        start = stop
    if prompt.is_conversation:
        yield from (found.span() for found in _EXCHANGE.finditer(text) if found[2] in labels)
    paragraphs = [p for p in _PARAGRAPH.finditer(text) if not text.count("```", 0, p.end()) % 2]
    fields = {p.span(): _FIELD.findall(p[0]) for p in paragraphs if _FIELD.match(p[0])}
    shapes = Counter(tuple(name for name, _ in own) for own in fields.values())
    query = _FIELD.match(Prompt(tuple(fewshot.split_query(prompt)[1])).text)
    for span, own in fields.items():
        names = tuple(name for name, _ in own)
        last_line = text[slice(*span)].rstrip().rpartition("\n")[2]
        opens = names[0].casefold() in _INPUT_FIELDS or (query and names[0] == query[1])
        answered = own[-1][1].strip(' ."') in labels if labels else bool(own[-1][1].strip())
        is_alike = opens or (labels and shapes[names] > 2)
        if len(own) > 1 and is_alike and answered and (_FIELD.match(last_line) or not labels):
            yield span
