"""A prompt: a conversation of editable text, frozen text and placeholders."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, groupby
from typing import Literal, NamedTuple

from promptshear.errors import UsageError

MASK = "mask"
HISTORY = "placeholder"  # The role of a turn that stands for the messages in a row's cell.
ROLES = ("system", "developer", "user", "assistant", HISTORY)
_KEEP_TAG = re.compile(r"(</?keep>)")
BRACED = re.compile(r"\{(?P<name>[^{}\n]+)\}")


class Span(NamedTuple):
    """A stretch of a message. Row text is never read as tags or special tokens."""

    text: str
    kind: Literal["template", "row", "mask"] = "template"


class Part(NamedTuple):
    text: str  # For a slot, the column's name. For a turn, the role of the message that it opens.
    # `code` and `constant` are template code as it was written. A constant is the same on all rows.
    kind: Literal["text", "frozen", "slot", "turn", "code", "constant"] = "text"
    # The row that a demonstration was copied from. Those that the user wrote count down from -1.
    row: int | None = None

    @property
    def shown(self) -> str:
        if self.kind == "turn":
            return f"\n\n[{self.text}]\n\n"
        return f"{{{self.text}}}" if self.kind == "slot" else self.text

    @property
    def is_written(self) -> bool:
        """Whether its text is sent as it stands."""
        return self.kind in ("text", "frozen")

    @property
    def is_code(self) -> bool:
        return self.kind in ("code", "constant")


@dataclass(frozen=True, eq=False)
class Prompt:
    """Two prompts are equal when they read the same, however they were made."""

    parts: tuple[Part, ...]
    parent: Prompt | None = None
    edit: str = ""  # How it differs from its parent.

    @classmethod
    def parse(cls, source: str, columns: Collection[str]) -> Prompt:
        """Read `{column}` as a placeholder and `<keep>…</keep>` as frozen; all else is text.

        A JSON list of messages is read as a conversation.

        >>> Prompt.parse('<keep>Reply {"a": 1}</keep> to {text}', ["text"]).slots
        ('text',)
        """
        if messages := _messages(source):
            return cls.of(
                part
                for role, text in messages
                for part in (Part(role, "turn"), *_parse_text(text, columns))
            )
        return cls(_parse_text(source, columns))

    @classmethod
    def of(cls, parts: Iterable[Part]) -> Prompt:
        return cls(_merged(parts))

    def derive(self, parts: Iterable[Part], edit: str) -> Prompt:
        return Prompt(_merged(parts), self, edit)

    @cached_property
    def text(self) -> str:
        """The prompt as a person reads it: placeholders and roles, but no tags."""
        return "".join(part.shown for part in self.parts)

    @property
    def is_conversation(self) -> bool:
        return any(part.kind == "turn" for part in self.parts)

    @property
    def saved(self) -> str:
        """What `parse` reads back: the text or, for a conversation, a JSON list of messages."""
        if not self.is_conversation:
            return self.text
        return as_json((role, own.text) for role, own in self.turns())

    def turns(self, first_role: str = "user") -> list[tuple[str, Prompt]]:
        """Each message that has any content. Text before the first turn has `first_role`."""
        return [(role or first_role, own) for role, own in self._turns if own.parts]

    @cached_property
    def _turns(self) -> list[tuple[str, Prompt]]:
        turns: list[tuple[str, list[Part]]] = [("", [])]
        for part in self.parts:
            if part.kind == "turn":
                turns.append((part.text, []))
            else:
                turns[-1][1].append(part)
        return [(role, Prompt(tuple(parts))) for role, parts in turns]

    @cached_property
    def source(self) -> str:
        return "".join(
            f"<keep>{part.text}</keep>" if part.kind == "frozen" else part.shown
            for part in self.parts
        )

    @cached_property
    def bare(self) -> str:
        """The text without placeholders, whose length is the prompt's."""
        turns = (own.parts for _, own in self.turns())
        return "\n".join("".join(p.text for p in parts if p.is_written) for parts in turns)

    @cached_property
    def slots(self) -> tuple[str, ...]:
        return tuple(part.text for part in self.parts if part.kind == "slot")

    @cached_property
    def code(self) -> tuple[str, ...]:
        return tuple(part.text for part in self.parts if part.is_code)

    @property
    def has_row_code(self) -> bool:
        return any(part.kind == "code" for part in self.parts)

    @property
    def closing_quote(self) -> str:
        """What closes the quotation that the prompt ends by opening, if it does."""
        return self.text[-1].replace("“", "”") if re.search(r'[\s:]["“]\Z', self.text) else ""

    @property
    def demonstrations(self) -> list[int]:
        """The rows of which some text remains."""
        rows = {p.row for p in self.parts if p.row is not None and p.text.strip()}
        return sorted(row for row in rows if row >= 0)

    def places(self) -> Iterator[tuple[Part, int]]:
        """Each part, and where it begins in `text`."""
        starts = accumulate((len(part.shown) for part in self.parts), initial=0)
        return zip(self.parts, starts, strict=False)

    def between(self, start: int, stop: int | None = None) -> list[Part]:
        """The parts in a stretch of `text`. Slots and turns are never cut."""
        stop = len(self.text) if stop is None else stop
        return [
            part._replace(text=part.text[max(0, start - at) : stop - at])
            if part.is_written
            else part
            for part, at in self.places()
            if start < at + len(part.shown) and at < stop
        ]

    def lineage(self) -> list[Prompt]:
        """This prompt's ancestors, oldest first, and then itself."""
        line = [self]
        while (parent := line[-1].parent) is not None:
            line.append(parent)
        return line[::-1]

    def reads_back(self, columns: Collection[str]) -> bool:
        """Whether the saved text means this prompt: an edit can spell a placeholder or tag."""
        if not self.is_well_formed:
            return False
        saved = Prompt.parse(self.saved, columns)
        return (saved.slots, saved.is_conversation) == (self.slots, self.is_conversation)

    @property
    def is_well_formed(self) -> bool:
        if _KEEP_TAG.search(self.text) or "\r" in self.text:
            return False
        # Many chat templates refuse a conversation from which a turn is missing.
        if any(not own.parts for role, own in self._turns if role in ("user", "assistant")):
            return False
        return all(own.is_one_slot for role, own in self._turns if role == HISTORY)

    def keeps_frame_of(self, start: Prompt) -> bool:
        """Whether it has the start's columns, its code in order, and its beginning of a reply."""
        # A program's texts hold no row, and the last may be named "assistant".
        begins_reply = start.begins_reply and bool(start.slots or start.code)
        return (
            self.code == start.code
            and set(start.slots) <= {*self.slots, MASK}
            and (not begins_reply or self._turns[-1] == start._turns[-1])
        )

    @property
    def begins_reply(self) -> bool:
        """Whether its last turn is the assistant's, which leaves no place for demonstrations."""
        return self._turns[-1][0] == "assistant"

    def with_reply_frozen(self) -> Prompt:
        """A program that begins the model's reply relies on those very words."""
        size = len(self._turns[-1][1].parts) if self.begins_reply else 0
        kept, reply = self.parts[: len(self.parts) - size], self.parts[len(self.parts) - size :]
        return Prompt.of([*kept, *(Part(p.text, "frozen") if p.is_written else p for p in reply)])

    @property
    def is_one_slot(self) -> bool:
        return [part.kind for part in self.parts] == ["slot"]

    def fill(self, row: Mapping[str, str], outputs: Iterable[str] = ()) -> tuple[Span, ...]:
        """`outputs` has that of each piece of code."""
        left = iter(outputs)
        return tuple(Span(next(left), "row") if p.is_code else _span(p, row) for p in self.parts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prompt) and self.source == other.source

    def __hash__(self) -> int:
        return hash(self.source)

    def __repr__(self) -> str:
        return f"Prompt({self.source!r})"


def braced_names(source: str) -> list[str]:
    """Everything in single braces, whether or not it names a column."""
    return BRACED.findall(source)


def as_json(turns: Iterable[tuple[str, str]]) -> str:
    """A list of messages, one to a line."""
    lines = (json.dumps({"role": r, "content": text}, ensure_ascii=False) for r, text in turns)
    return "[\n  " + ",\n  ".join(lines) + "\n]"


def checked_messages(found: object) -> list[tuple[str, str]]:
    """The roles and texts, if this is a list of messages."""
    if not (isinstance(found, list) and all(isinstance(m, dict) and "role" in m for m in found)):
        return []
    for number, message in enumerate(found, 1):
        is_plain = message.keys() == {"role", "content"} and isinstance(message["content"], str)
        if not is_plain or message["role"] not in ROLES:
            raise UsageError(
                f'Message {number} of the prompt must have only a "content", which is text, and '
                f'a "role": one of {", ".join(ROLES)}.'
            )
    return [(message["role"], message["content"]) for message in found]


def with_keep_tags_read(parts: Iterable[Part]) -> tuple[Part, ...]:
    """Text between the tags is frozen. Code is never edited anyway, and only loses its tags."""
    read: list[Part] = []
    frozen = False
    for part in _merged(parts):
        if part.is_code:
            read.append(part._replace(text=_KEEP_TAG.sub("", part.text)))
        for piece in _KEEP_TAG.split(part.text):
            if piece not in ("<keep>", "</keep>"):
                own = "frozen" if frozen and part.is_written else part.kind
                read += [] if part.is_code else [Part(piece, own)]
            elif (piece == "<keep>") == frozen:
                raise UsageError(
                    f"The prompt has a stray {piece}. Write frozen text as <keep>…</keep>, "
                    "without nesting."
                )
            else:
                frozen = not frozen
    if frozen:
        raise UsageError("The prompt has a <keep> that is never closed. Add </keep>.")
    return _merged(read)


def _messages(source: str) -> list[tuple[str, str]]:
    try:
        found = json.loads(source) if source.lstrip().startswith("[") else []
    except ValueError, RecursionError:
        return []
    return checked_messages(found)


def _parse_text(text: str, columns: Collection[str]) -> tuple[Part, ...]:
    return with_keep_tags_read(_parse_slots(text, columns))


def _span(part: Part, row: Mapping[str, str]) -> Span:
    if part.kind != "slot":
        return Span(part.text)
    if part.text == MASK and MASK not in row:
        return Span("", "mask")
    return Span(row[part.text], "row")


def _parse_slots(text: str, columns: Collection[str]) -> Iterator[Part]:
    start = 0
    for match in BRACED.finditer(text):
        if match[1] in columns:
            yield Part(text[start : match.start()])
            yield Part(match[1], "slot")
            start = match.end()
    yield Part(text[start:])


def _merged(parts: Iterable[Part]) -> tuple[Part, ...]:
    merged: list[Part] = []
    for (kind, row), run in groupby((p for p in parts if p.text), lambda p: (p.kind, p.row)):
        if kind not in ("text", "frozen"):
            merged += run
        else:
            merged.append(Part("".join(part.text for part in run), kind, row))
    return tuple(merged)
