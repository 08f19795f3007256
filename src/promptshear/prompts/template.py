"""A prompt: editable text, frozen text and placeholders."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Literal, NamedTuple

from promptshear.errors import UsageError

MASK = "mask"
_KEEP_TAG = re.compile(r"(</?keep>)")
_BRACED = re.compile(r"\{([^{}\n]+)\}")


class Span(NamedTuple):
    """A stretch of a message. Row text is never read as tags or special tokens."""

    text: str
    kind: Literal["template", "row", "mask"] = "template"


class Part(NamedTuple):
    text: str  # For a slot, the column's name.
    kind: Literal["text", "frozen", "slot"] = "text"
    row: int | None = None  # The row that this text was copied from, in a demonstration.

    @property
    def shown(self) -> str:
        return f"{{{self.text}}}" if self.kind == "slot" else self.text


@dataclass(frozen=True, eq=False)
class Prompt:
    """Two prompts are equal when they read the same, however they were made."""

    parts: tuple[Part, ...]
    parent: "Prompt | None" = None
    edit: str = ""  # How it differs from its parent.

    @classmethod
    def parse(cls, source: str, columns: Collection[str]) -> "Prompt":
        """Read `{column}` as a placeholder and `<keep>…</keep>` as frozen; all else is text.

        >>> Prompt.parse('<keep>Reply {"a": 1}</keep> to {text}', ["text"]).slots
        ('text',)
        """
        parts: list[Part] = []
        frozen = False
        for piece in _KEEP_TAG.split(source):
            if piece not in ("<keep>", "</keep>"):
                parts += _parse_slots(piece, columns, "frozen" if frozen else "text")
            elif (piece == "<keep>") == frozen:
                raise UsageError(
                    f"The prompt has a stray {piece}. Write frozen text as <keep>…</keep>, "
                    "without nesting."
                )
            else:
                frozen = not frozen
        if frozen:
            raise UsageError("The prompt has a <keep> that is never closed. Add </keep>.")
        return cls(_merged(parts))

    @classmethod
    def of(cls, parts: Iterable[Part]) -> "Prompt":
        return cls(_merged(parts))

    def derive(self, parts: Iterable[Part], edit: str) -> "Prompt":
        return Prompt(_merged(parts), self, edit)

    @cached_property
    def text(self) -> str:
        """The prompt as it is pasted elsewhere: placeholders, but no tags."""
        return "".join(part.shown for part in self.parts)

    @cached_property
    def source(self) -> str:
        return "".join(
            f"<keep>{part.text}</keep>" if part.kind == "frozen" else part.shown
            for part in self.parts
        )

    @cached_property
    def bare(self) -> str:
        """The text without placeholders, whose length is the prompt's."""
        return "".join(part.text for part in self.parts if part.kind != "slot")

    @cached_property
    def slots(self) -> tuple[str, ...]:
        return tuple(part.text for part in self.parts if part.kind == "slot")

    @property
    def closing_quote(self) -> str:
        """What closes the quotation that the prompt ends by opening, if it does."""
        return self.text[-1].replace("“", "”") if re.search(r'[\s:]["“]\Z', self.text) else ""

    @property
    def demonstrations(self) -> list[int]:
        """The rows of which some text remains."""
        return sorted({p.row for p in self.parts if p.row is not None and p.text.strip()})

    def lineage(self) -> list["Prompt"]:
        """This prompt's ancestors, oldest first, and then itself."""
        line = [self]
        while (parent := line[-1].parent) is not None:
            line.append(parent)
        return line[::-1]

    def reads_back(self, columns: Collection[str]) -> bool:
        """Whether the saved text means this prompt: an edit can spell a placeholder or tag."""
        if _KEEP_TAG.search(self.text) or "\r" in self.text:
            return False
        return Prompt.parse(self.text, columns).slots == self.slots

    def fill(self, row: Mapping[str, str]) -> tuple[Span, ...]:
        return tuple(_span(part, row) for part in self.parts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prompt) and self.source == other.source

    def __hash__(self) -> int:
        return hash(self.source)

    def __repr__(self) -> str:
        return f"Prompt({self.source!r})"


def braced_names(source: str) -> list[str]:
    """Everything in single braces, whether or not it names a column."""
    return _BRACED.findall(source)


def _span(part: Part, row: Mapping[str, str]) -> Span:
    if part.kind != "slot":
        return Span(part.text)
    if part.text == MASK and MASK not in row:
        return Span("", "mask")
    return Span(row[part.text], "row")


def _parse_slots(
    text: str, columns: Collection[str], kind: Literal["text", "frozen"]
) -> Iterator[Part]:
    start = 0
    for match in _BRACED.finditer(text):
        if match[1] in columns:
            yield Part(text[start : match.start()], kind)
            yield Part(match[1], "slot")
            start = match.end()
    yield Part(text[start:], kind)


def _merged(parts: Iterable[Part]) -> tuple[Part, ...]:
    merged: list[Part] = []
    for (kind, row), run in groupby((p for p in parts if p.text), lambda p: (p.kind, p.row)):
        if kind == "slot":
            merged += run
        else:
            merged.append(Part("".join(part.text for part in run), kind, row))
    return tuple(merged)
