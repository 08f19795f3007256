"""A prompt as its author keeps it. `PromptFile.read(…).prompt` reads it, and `write` saves an edit.

>>> file = PromptFile.read("Hi from {{shop}}. Be kind. {{ text }}", ["text"], {"shop": "Volt"})
>>> file.write(Prompt.of(part._replace(text=part.text.replace("kind", "brief"))
...                      for part in file.prompt.parts))
'Hi from {{shop}}. Be brief. {{ text }}'
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import cycle

from promptshear.errors import UsageError
from promptshear.messages import listed
from promptshear.prompts import syntaxes
from promptshear.prompts.file_kinds import Document, read_document
from promptshear.prompts.syntaxes import Lexeme, Scope, Syntax
from promptshear.prompts.template import (
    HISTORY,
    Part,
    Prompt,
    as_json,
    braced_names,
    with_keep_tags_read,
)


@dataclass(frozen=True)
class PromptFile:
    """Its fields are stored with a run. All else is worked out from them."""

    source: str
    syntax: Syntax
    columns: tuple[str, ...]
    variables: dict[str, str] = field(hash=False)
    also_braces: bool = False  # Whether `{column}` is a placeholder too.

    @classmethod
    def read(
        cls,
        source: str,
        columns: Collection[str] = (),
        variables: Mapping[str, str] = {},
        syntax: Syntax | None = None,
        *,
        holds_row: bool = False,
    ) -> PromptFile:
        """Raises `UsageError` for a variable that is neither in `columns` nor in `variables`.

        A prompt that `holds_row`, but whose template reads no column, may have it as `{column}`.
        """
        source = source.replace("\r\n", "\n").replace("\r", "\n")
        text = "\n".join(text for _, text in read_document(source).turns)
        scope = Scope(columns, variables)
        file = cls(source, syntax or syntaxes.detect(text, scope), tuple(columns), dict(variables))
        if missing := list(dict.fromkeys(n for piece in file._pieces for n in piece.missing)):
            raise UsageError(
                f"The prompt has no value for {listed(missing)}. Add such a column, or give "
                f"--var {missing[0]}=VALUE. If the prompt is not in the {file.syntax} syntax, "
                "name its own with --template."
            )
        is_doubled = syntax is None and file.syntax in ("double-braces", "jinja")
        return replace(file, also_braces=holds_row and is_doubled and not file.column_names)

    @cached_property
    def document(self) -> Document:
        return read_document(self.source)

    @cached_property
    def prompt(self) -> Prompt:
        return Prompt.of(
            part
            for role, text in self.document.turns
            for part in (Part(role, "turn"), *self._parts(text))
        )

    @property
    def names(self) -> list[str]:
        """The columns and variables that it reads."""
        return list(dict.fromkeys(name for piece in self._pieces for name in piece.names))

    @property
    def column_names(self) -> list[str]:
        """What it takes from a row. In `braces`, also any other `{words}`, which may be slips."""
        names = self.names
        if self.syntax == "braces":
            names = [name for _, text in self.document.turns for name in braced_names(text)]
        return [name for name in names if self._scope.kind(name) != "constant"]

    def write(self, prompt: Prompt) -> str:
        """The file's text with this prompt in place of its own, and without `<keep>` tags."""
        prompt = self._without_logged_turns(prompt)
        turns = self._turns(prompt)
        if prompt.is_conversation and not self.prompt.is_conversation:
            return as_json(turns)  # Plain text has no way to mark turns.
        return self.document.written(turns or [(self.document.turns[0][0], "")])

    def can_write(self, prompt: Prompt) -> bool:
        """Whether the written text means this prompt. Row text could spell template code."""
        prompt = self._without_logged_turns(prompt)
        if _has_history(prompt) and not _has_history(self.prompt):
            return False
        try:
            return prompt.is_well_formed and all(
                self._means(text, own)
                for (_, text), (_, own) in zip(self._turns(prompt), prompt.turns(), strict=True)
            )
        except UsageError:
            return False

    def spellings(self, column: str) -> list[str]:
        """How each of its placeholders for this column is written."""
        return self._spellings.get(column) or [syntaxes.SPELLINGS[self.syntax] % column]

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for piece in self._pieces:
            if piece.part.kind == "slot":
                found[piece.part.text].append(piece.written)
        return found

    @cached_property
    def _scope(self) -> Scope:
        return Scope(self.columns, self.variables)

    @cached_property
    def _pieces(self) -> list[Lexeme]:
        return [piece for _, text in self.document.turns for piece in self._split(text)]

    @cached_property
    def _escapes(self) -> bool:
        """Only Python reads `$$` as `$`. A prompt is for Python if it doubles every such sign."""
        if self.syntax != "dollar":
            return True
        pieces = syntaxes.pieces(self.source, self.syntax, self._scope)
        return {p.written for p in pieces if p.part.is_written and "$" in p.written} == {"$$"}

    def _without_logged_turns(self, prompt: Prompt) -> Prompt:
        """A log's earlier turns go before the row's own message, but are no part of the file."""
        if _has_history(self.prompt) or not _has_history(prompt):
            return prompt
        turns = prompt.turns()
        place = [role for role, _ in turns].index(HISTORY)
        if any(own.slots or own.code for _, own in turns[place + 1 : place + 2]):
            del turns[place]
        if len(turns) == 1 and not self.prompt.is_conversation:
            return turns[0][1]
        return Prompt.of(part for role, own in turns for part in (Part(role, "turn"), *own.parts))

    def _split(self, text: str) -> list[Lexeme]:
        found: list[Lexeme] = []
        for piece in syntaxes.pieces(text, self.syntax, self._scope):
            if piece.part.is_written and not self._escapes:
                piece = piece._replace(part=Part(piece.written))
            again = self.also_braces and piece.part.kind == "text" and not piece.missing
            found += syntaxes.pieces(piece.written, "braces", self._scope) if again else [piece]
        return found

    def _parts(self, text: str) -> tuple[Part, ...]:
        return with_keep_tags_read(piece.part for piece in self._split(text))

    def _means(self, text: str, message: Prompt) -> bool:
        pieces = self._split(text)
        return (
            self.document.can_hold(text)
            and _meaning(piece.part for piece in pieces) == _meaning(message.parts)
            and not any(piece.missing for piece in pieces if piece.part.kind == "text")
        )

    def _turns(self, prompt: Prompt) -> list[tuple[str, str]]:
        spellings = {column: cycle(self.spellings(column)) for column in prompt.slots}

        def written(part: Part) -> str:
            if part.is_written:
                return syntaxes.escaped(part.text, self.syntax) if self._escapes else part.text
            return next(spellings[part.text]) if part.kind == "slot" else part.text

        first_role = "user" if prompt.is_conversation else ""
        return [(role, "".join(map(written, own.parts))) for role, own in prompt.turns(first_role)]


def _has_history(prompt: Prompt) -> bool:
    return any(role == HISTORY for role, _ in prompt.turns())


def _meaning(parts: Iterable[Part]) -> tuple[Part, ...]:
    return Prompt.of(Part(p.text, "text" if p.is_written else p.kind) for p in parts).parts
