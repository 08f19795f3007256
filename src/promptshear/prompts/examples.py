"""Whole demonstrations in a prompt: number them, and add, drop or reorder them."""

from collections.abc import Collection, Sequence
from itertools import groupby, zip_longest

from promptshear.prompts import demonstrations, fewshot
from promptshear.prompts.template import Part, Prompt


def marked(prompt: Prompt, labels: Collection[str]) -> Prompt:
    """The same prompt, with each demonstration and the gap after it numbered in `Part.row`."""
    parts, done = [], 0
    for number, (start, stop) in enumerate(sorted(demonstrations.certain(prompt, labels)), 1):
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
        head, rest = (
            fewshot.split_query(prompt) if prompt.slots or prompt.has_row_code else (own, [])
        )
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
