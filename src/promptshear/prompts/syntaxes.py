"""The ways in which a prompt marks its variables: tell them apart, read them and write them."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from jinja2 import TemplateSyntaxError

from promptshear.errors import UsageError
from promptshear.messages import quoted
from promptshear.prompts import jinja
from promptshear.prompts.template import BRACED, MASK, Part

Syntax = Literal["braces", "format", "double-braces", "dollar", "jinja"]
SPELLINGS: dict[Syntax, str] = {
    "braces": "{%s}",
    "format": "{%s}",
    "double-braces": "{{%s}}",
    "dollar": "${%s}",
    "jinja": "{{ %s }}",
}
# A match without a name is an escape, which stands for one of its two characters.
_PATTERNS: dict[Syntax, re.Pattern[str]] = {
    "braces": BRACED,
    "format": re.compile(r"\{\{|\}\}|" + BRACED.pattern),
    "double-braces": re.compile(r"\{\{(\{)? *\$?(?P<name>[^{}\n]+?) *\}\}(?(1)\})"),
    "dollar": re.compile(r"\$\$(?!\{)|\$(\{)?(?P<name>(?(1)[^{}\n]+|[^\W\d]\w*))(?(1)\})"),
}
_NAME = re.compile(r"[^\W\d][\w .-]*")
_FORMAT_FIELD = re.compile(r"[^\W\d][\w .-]*?(?P<extras>(?:\[\w+\])*(?:![rsa])?(?::[^\s\"']*)?)")
_SECTION = re.compile(r"\{\{~? *[#^/>!][^{}]*\}\}")  # Of Mustache or Handlebars.


@dataclass(frozen=True)
class Scope:
    """The names that have values. A column's is matched without regard to case or spaces."""

    columns: Collection[str]
    variables: Collection[str]

    @cached_property
    def _columns(self) -> set[str]:
        return set(map(_loose, self.columns))

    def kind(self, name: str) -> Literal["slot", "code", "constant"] | None:
        root = name.partition(".")[0]
        if _loose(name) in self._columns or name == MASK:
            return "slot"
        if any(name == own or root == own.partition(".")[0] for own in self.variables):
            return "constant"
        return "code" if _loose(root) in self._columns else None

    def columns_under(self, name: str) -> list[str]:
        """The column of this name, or those such as `name.field`."""
        if _loose(name) in self._columns:
            return [name]
        return [column for column in self.columns if column.startswith(f"{name}.")]


class Lexeme(NamedTuple):
    part: Part
    written: str  # As the user spelt it.
    names: tuple[str, ...] = ()  # The columns and variables that it reads.
    missing: tuple[str, ...] = ()  # Names that have no value.


def detect(text: str, scope: Scope) -> Syntax:
    """A prompt is `braces` unless it shows otherwise, so nested JSON and `{words}` stay text."""
    doubled = [found["name"] for found in _PATTERNS["double-braces"].finditer(text)]
    rest = _PATTERNS["double-braces"].sub("", text)
    single = [found for found in BRACED.finditer(rest) if scope.kind(found["name"])]
    is_plain = any(not rest.endswith("$", 0, found.start()) for found in single)
    if jinja.STATEMENT.search(text) or _has_expressions(text, doubled, scope, is_plain):
        return "jinja"
    if any(scope.kind(name) for name in doubled) and not (is_plain and "{{{" in text):
        return "double-braces"
    if single and not is_plain:
        return "dollar"
    names = [found["name"] for found in _PATTERNS["format"].finditer(text) if found["name"]]
    if any(_NAME.fullmatch(name) and name not in names for name in doubled):
        return "double-braces"
    is_format = all(scope.kind(name) or _FORMAT_FIELD.fullmatch(name) for name in names)
    has_strays = re.search("[{}]", _PATTERNS["format"].sub("", text))
    return "format" if "{{" in text and is_format and not has_strays else "braces"


def _has_expressions(text: str, doubled: list[str], scope: Scope, is_plain: bool) -> bool:
    """Whether it holds a filter, a comment or other Jinja that is more than a variable."""
    rich = [name for name in doubled if not (scope.kind(name) == "slot" or _is_path(name, scope))]
    if any(scope.kind(re.split(r"\W", name.lstrip("- "))[0]) for name in rich):
        return True
    try:
        read = jinja.variables(text).read if rich or "{#" in text else frozenset()
    except TemplateSyntaxError:
        return False
    return any(map(scope.kind, read)) or (bool(read) and not is_plain)


def _is_path(name: str, scope: Scope) -> bool:
    return name in scope.variables or bool(re.fullmatch(r"\w[\w.-]*", name))


def pieces(text: str, syntax: Syntax, scope: Scope) -> Iterator[Lexeme]:
    """The whole text, as text, placeholders and code."""
    if syntax == "jinja":
        yield from _jinja_pieces(text, scope)
        return
    if syntax == "double-braces" and (section := _SECTION.search(text)):
        raise UsageError(
            f"The prompt's {quoted(section[0])} is Mustache or Handlebars code, which cannot be "
            "run. Write it in Jinja, or take it out."
        )
    start = 0
    for found in _PATTERNS[syntax].finditer(text):
        yield _text(text[start : found.start()])
        yield _piece(found["name"], found[0], syntax, scope)
        start = found.end()
    yield _text(text[start:])


def escaped(text: str, syntax: Syntax) -> str:
    marks = {"format": "{}", "dollar": "$"}.get(syntax, "")
    return text.translate({ord(mark): 2 * mark for mark in marks})


def _piece(name: str | None, written: str, syntax: Syntax, scope: Scope) -> Lexeme:
    if name is None:
        return Lexeme(Part(written[0]), written)
    kind = scope.kind(name)
    if kind == "slot":
        return Lexeme(Part(name, kind), written, (name,))
    if kind and _is_path(name, scope) and (kind, syntax) != ("code", "braces"):
        return Lexeme(Part(written, kind), written, (name.partition(".")[0],))
    if syntax == "format" and (field := _FORMAT_FIELD.fullmatch(name)) and field["extras"]:
        raise UsageError(
            f"The prompt's {quoted(written)} formats a value, but a row's cells are text. Put the "
            "finished text in a column, and write only its name."
        )
    is_variable = syntax != "braces" and "{" in written and _NAME.fullmatch(name)
    return Lexeme(Part(written), written, missing=(name,) if is_variable else ())


def _jinja_pieces(text: str, scope: Scope) -> Iterator[Lexeme]:
    try:
        whole = jinja.variables(text)
    except TemplateSyntaxError as error:
        raise UsageError(
            f"The prompt is not valid Jinja, at line {error.lineno} of its message: "
            f"{str(error.message).rstrip('.')}. Correct it or, if it is text, add "
            "--template braces."
        ) from None
    for written, is_code in jinja.split(text):
        if not is_code:
            yield _text(written)
            continue
        own, bare = jinja.variables(written), re.fullmatch(r"\{\{\s*([\w.]+)\s*\}\}", written)
        is_local = (own.read | own.assigned) & whole.assigned
        if bare and not is_local and scope.kind(bare[1]) == "slot":
            yield Lexeme(Part(bare[1], "slot"), written, (bare[1],))
            continue
        read = sorted(own.read & whole.read)
        columns = [column for name in read for column in scope.columns_under(name)]
        given = [name for name in read if scope.kind(name) == "constant"]
        unknown = [name for name in read if name not in given and not scope.columns_under(name)]
        yield Lexeme(
            Part(written, "code" if columns or is_local else "constant"),
            written,
            (*columns, *given),
            tuple(name for name in unknown if name not in whole.optional | whole.assigned),
        )


def _text(text: str) -> Lexeme:
    return Lexeme(Part(text), text)


def _loose(name: str) -> str:
    return " ".join(name.split()).casefold()
