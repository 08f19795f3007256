"""The kinds of file that hold a prompt. Each is written back with only its messages changed."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import yaml

from promptshear.errors import UsageError
from promptshear.prompts import scalars
from promptshear.prompts.template import HISTORY, ROLES, checked_messages

Turn = tuple[str, str]  # A role and its text. Plain text has no role.

_JSON = re.compile(r'\s*(?:\[\s*\{\s*"(?:role|content)".*\]|\{\s*".*"messages".*\})\s*', re.DOTALL)
_YAML_START = re.compile(r"(?:[ \t]*(?:#.*|---)?\n)* *(?:- +\{? *)?\"?[a-z$][\w-]*\"?:\s")
_YAML_MESSAGES = re.compile(
    r"(?:\A|^messages:)(?:[ \t]*(?:#.*|---)?\n)*[ \t]*[-\[]\s*\{? *\"?(?:role|content)\b",
    re.MULTILINE,
)
_WRAPPED = re.compile(r"\s*```\w*\n((?:(?!```).)*)\n```\s*|(?://[^\n]*\n)+(\[.*\])\s*", re.DOTALL)
_HAS_ROLE = re.compile(
    rf"""\brole["']? *: *["']?(?:{"|".join(ROLES)})["']? *(?:[,}}#]|$)""", re.MULTILINE
)
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)?---[ \t]*\n\s*", re.DOTALL)
_ROLE = r"^[ \t]*#?[ \t]*(?P<role>system|developer|user|assistant)[ \t]*:[ \t]*$"
# How a .prompty file replays a conversation.
_HISTORY_LOOP = (
    r"\{%-? *for +(?P<turn>\w+) +in +(?P<column>\w+) *-?%\}\s*\{\{ *(?P=turn)\.role *\}\} *:\s*"
    r"\{\{ *(?P=turn)\.content *\}\}\s*\{%-? *endfor *-?%\}"
)
_PROMPTY_TURN = re.compile(f"{_ROLE}|{_HISTORY_LOOP}", re.IGNORECASE | re.MULTILINE)
_COMPUTED_ROLE = re.compile(r"^ *\{\{[^{}]*\brole\b[^{}]*\}\} *: *$", re.MULTILINE)
_NO_SETTINGS = ("messages", "name", "description", "model", "testData", "evaluators")


class WrittenMessage(NamedTuple):
    turn: Turn
    gap: str  # Between the message before and this one.
    written: str
    write: Callable[[str, str], str]  # Another role and text, in this one's style.


@dataclass(frozen=True)
class Document:
    suffix: str  # Of such a file.
    messages: list[WrittenMessage]
    head: str = ""
    tail: str = ""
    gap: str = ""  # Before a new message.
    parameters: dict[str, Any] = field(default_factory=dict)  # For decoding.
    defaults: dict[str, Any] = field(default_factory=dict)  # For variables.

    @property
    def turns(self) -> list[Turn]:
        return [message.turn for message in self.messages]

    def can_hold(self, text: str) -> bool:
        """A .prompty file trims its messages, and ends one at any line that names a role."""
        return self.suffix != ".prompty" or (
            text == text.strip() and not _PROMPTY_TURN.search(text)
        )

    def written(self, turns: Sequence[Turn]) -> str:
        texts = []
        for turn, old in zip(turns, self._sources(turns), strict=True):
            if old is None:
                texts += [self.gap, self._new_message(*turn)]
            else:
                texts += [
                    old.gap or self.gap,
                    old.written if old.turn == turn else old.write(*turn),
                ]
        return self.head + "".join(texts[1:]) + self.tail

    def _new_message(self, role: str, text: str) -> str:
        if self.suffix == ".prompty":
            return f"{role}:\n{text}"
        return self.messages[-1].write(role, text)

    def _sources(self, turns: Sequence[Turn]) -> Iterator[WrittenMessage | None]:
        """The message of which each turn is a copy or an edit."""
        steps = SequenceMatcher(None, self.turns, turns, autojunk=False).get_opcodes()
        for _, first, last, start, stop in steps:
            old, new = self.messages[first:last], turns[start:stop]
            # Demonstrations are added before the last message, so roles are paired from the end.
            found: list[WrittenMessage | None] = []
            for role, _ in reversed(new):
                same = [place for place, message in enumerate(old) if message.turn[0] == role]
                found.append(old[same[-1]] if same else None)
                old = old[: same[-1]] if same else old
            yield from reversed(found)


def read_document(source: str) -> Document:
    """The kind is told from the content, since a prompt may be given as a string."""
    inner = "".join(found.groups("")) if (found := _WRAPPED.fullmatch(source)) else ""
    if _json(inner) or _yaml(inner):
        raise UsageError("The prompt's messages are in a code fence or after a comment. Remove it.")
    return _json(source) or _prompty(source) or _yaml(source) or _plain(source)


def _plain(source: str) -> Document:
    return Document(".txt", [WrittenMessage(("", source), "", source, partial(_after, ""))])


def _json(source: str) -> Document | None:
    try:
        data = json.loads(source) if source.lstrip().startswith(("[", "{")) else None
    except (ValueError, RecursionError) as error:
        if _JSON.fullmatch(source) and _HAS_ROLE.search(source):
            raise UsageError(f"The prompt is not valid JSON ({error}). Correct it.") from None
        return None
    # JSON is YAML, whose parser says where each value lies, but refuses some characters.
    return _listed(source, data, re.sub(r"[^\n -~]", " ", source), ".json")


def _yaml(source: str) -> Document | None:
    if not (
        _YAML_START.match(source) and _YAML_MESSAGES.search(source) and _HAS_ROLE.search(source)
    ):
        return None
    data = _loaded(source + "\n")
    return _listed(
        source, data, source + "\n", ".yaml" if isinstance(data, list) else ".prompt.yml"
    )


def _loaded(source: str) -> Any:
    try:
        return yaml.safe_load(source)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise UsageError(
            f"The prompt is not valid YAML{f' at line {mark.line + 1}' if mark else ''}. Correct "
            "it. A value that begins with a brace needs quotation marks."
        ) from None


def _listed(source: str, data: Any, marked: str, suffix: str) -> Document | None:
    """A list of messages, alone or beside settings."""
    outer = data if isinstance(data, dict) else {"messages": data}
    if not (turns := checked_messages(outer.get("messages"))):
        return None
    root: Any = yaml.compose(marked, yaml.SafeLoader)
    listing = _field(root, "messages") if outer is data else root
    spans = [_span(source, node) for node in listing.value]
    messages = []
    for place, (turn, node) in enumerate(zip(turns, listing.value, strict=True)):
        role, content = (_span(source, _field(node, name)) for name in ("role", "content"))
        start, stop = spans[place]
        after = spans[place - 1][1] if place else listing.start_mark.index
        if not after <= start <= min(*role, *content):
            raise UsageError(f"Message {place + 1} of the prompt uses an alias. Write it out.")
        if suffix == ".json":
            encode = partial(scalars.json_string, source[slice(*content)])
        else:
            indent = None if node.flow_style else node.start_mark.column
            encode = partial(scalars.yaml_string, source[slice(*content)], turn[1], indent)
        write = partial(_edited, source, spans[place], role, content, encode)
        messages.append(
            WrittenMessage(turn, source[after:start] * bool(place), source[start:stop], write)
        )
    head = source[: spans[0][0]]
    if listing.flow_style:
        gap = "," + (head[len(head.rstrip()) :] or " ")
    else:
        gap = "\n" + head[head.rfind("\n", 0, listing.start_mark.index) + 1 :]
    parameters = {name: own for name, own in _mapping(outer).items() if name not in _NO_SETTINGS}
    for name in ("parameters", "modelParameters"):
        parameters |= _mapping(parameters.pop(name, None))
    return Document(suffix, messages, head, source[spans[-1][1] :], gap, parameters)


def _field(mapping: yaml.Node, name: str) -> Any:
    """A merged mapping has no node of its own for the field, and stands in for it."""
    found = [value for key, value in mapping.value if name == key.value]
    return found[-1] if found else mapping.value[0][1]


def _span(source: str, node: Any) -> tuple[int, int]:
    """Without the comments and blank lines that follow a block."""
    start, stop = node.start_mark.index, node.end_mark.index
    if isinstance(node, yaml.MappingNode) and not node.flow_style:
        stop = _span(source, node.value[-1][1])[1]
    return start, start + len(source[start:stop].rstrip())


def _edited(
    source: str,
    whole: tuple[int, int],
    role_span: tuple[int, int],
    text_span: tuple[int, int],
    encode: Callable[[str], str],
    role: str,
    text: str,
) -> str:
    values = {role_span: re.sub(r"\w+", role, source[slice(*role_span)]), text_span: encode(text)}
    (a, b), (c, d) = sorted(values)
    return source[whole[0] : a] + values[a, b] + source[b:c] + values[c, d] + source[d : whole[1]]


def _prompty(source: str) -> Document | None:
    if not (front := _FRONT_MATTER.match(source)):
        return None
    body, settings = source[front.end() :].rstrip(), {}
    marks = list(_PROMPTY_TURN.finditer(body))
    with suppress(*[UsageError] * (not marks)):  # Markdown may begin in the same way.
        settings = _mapping(_loaded(front[1] or ""))
    model = _mapping(settings.get("model"))
    if not (model or settings.keys() & {"inputs", "sample", *["name"] * bool(marks)}):
        return None
    if computed := _COMPUTED_ROLE.search(_PROMPTY_TURN.sub("", body)):
        raise UsageError(
            f"The prompt's {computed[0].strip()} opens messages from inside code. Keep only a loop "
            "that writes each turn's role and content."
        )
    if model.get("api") == "completion":
        messages = _plain(body).messages
    else:
        messages = list(_prompty_messages(body, marks))
    inputs = _mapping(settings.get("inputs")).items()
    return Document(
        ".prompty",
        messages,
        source[: front.end()],
        source[front.end() + len(body) :],
        "\n\n",
        _mapping(model.get("parameters") or model.get("options")),
        {name: own["default"] for name, own in inputs if "default" in _mapping(own)},
    )


def _prompty_messages(body: str, marks: list[re.Match[str]]) -> Iterator[WrittenMessage]:
    """Text before the first role is the system's."""
    gap = ""
    for mark, following in pairwise([None, *marks, None]):
        start, opening = mark.span() if mark else (0, 0)
        stop = following.start() if following else len(body)
        text, written = body[opening:stop].strip(), body[start:stop].rstrip()
        turn = ((mark["role"] or HISTORY).lower() if mark else "system", text)
        if mark and mark["column"]:
            if text:
                raise UsageError(
                    "The prompt has text after its loop of turns. Put a role above it."
                )
            turn = HISTORY, "{{" + mark["column"] + "}}"
        if written:
            yield WrittenMessage(turn, gap, written, partial(_after, written.removesuffix(text)))
        gap = body[start + len(written) : stop]


def _after(lead: str, _role: str, text: str) -> str:
    return lead + text


def _mapping(value: Any) -> dict[str, Any]:
    return {str(name): own for name, own in value.items()} if isinstance(value, dict) else {}
