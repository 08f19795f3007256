"""Recognise the demonstrations that a user wrote out."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from promptshear.prompts import fences, fewshot
from promptshear.prompts.template import Prompt

Stretch = tuple[int, int]

_PARAGRAPH = re.compile(r"(?:[^\n]*\S[^\n]*\n?)+\n*")
_LINE = re.compile(r"[^\n]+")
_FIELD = re.compile(r"^([^\n:]{1,30}):[^\S\n]*(.*)", re.MULTILINE)
_ASKING = ("input", "q", "question", "user", "example")
_INPUT_FIELDS = (*_ASKING, "text")
_USUAL_FIELD = re.compile(rf"(?i)\s*(?:{'|'.join(_ASKING)}|output|a|answer|assistant)\s*\d*:")
_BEFORE_ANSWER = re.compile(r":|->|=>|→")


def certain(prompt: Prompt, labels: Collection[str]) -> Iterator[Stretch]:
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
        is_fenced = fences.ends_inside(text[: found.end()])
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


def _exchanges(prompt: Prompt, labels: Collection[str]) -> Iterator[Stretch]:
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


def possible(text: str, kinds: Sequence[str], labels: Collection[str], cue: bool) -> list[Stretch]:
    """When in doubt a line is part of a demonstration, since those are not rewritten.

    `kinds` has the kind of part that each character belongs to.
    """
    slots = {
        line.start(): kinds.index("slot", *line.span())
        for line in _LINE.finditer(text)
        if "slot" in kinds[line.start() : line.end()]
    }
    last_line = text.rstrip().rpartition("\n")[2].strip() if cue else ""
    headings = {text[start:slot].strip() for start, slot in slots.items()} - {""}
    found = []
    for paragraph in _PARAGRAPH.finditer(text):
        lines = list(_LINE.finditer(text, *paragraph.span()))
        before_row = [line for line in lines if all(line.start() < s for s in slots)]
        lines = [line for line in lines if line.start() not in slots]
        found += [line.span() for line in lines if _answered(line, labels)]
        # After the row comes the answer cue, which also reads like a field.
        lines = before_row if cue and len(before_row) < len(lines) else lines
        openers = [n for n in lines if n[0].startswith(tuple(headings)) or _USUAL_FIELD.match(n[0])]
        closers = [
            line
            for line in lines
            if _answered(line, labels)
            or (last_line.endswith(":") and line[0].startswith(last_line))
        ]
        if openers and not (closers and closers[0].start() == openers[0].start()):
            found.append((openers[0].start(), lines[-1].end()))
        elif closers:
            # With no heading, an example's input is the line above its answer.
            above = lines[max(0, lines.index(closers[0]) - 1)]
            inline = len(_BEFORE_ANSWER.split(closers[0][0])[0].split()) > 1
            found.append(((closers[0] if inline else above).start(), lines[-1].end()))
    return found


def _answered(line: re.Match[str], labels: Collection[str]) -> bool:
    return _BEFORE_ANSWER.split(line[0])[-1].strip(" \"'.") in labels


def plain_lines(text: str, kinds: Sequence[str]) -> list[re.Match[str]]:
    """Those without a placeholder."""
    return [line for line in _LINE.finditer(text) if "slot" not in kinds[slice(*line.span())]]
