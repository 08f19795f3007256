"""A prompt file's decoding settings. Its endpoints, variables and references are never read."""

import json
import re
from contextlib import suppress
from typing import Any

from promptshear.config.settings import TaskSettings
from promptshear.data.file_style import StyledText, style_of
from promptshear.prompts.file_kinds import read_document

_SYNONYMS = {
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "stop_sequences": "stop",
}
_KEY = re.compile(
    r"""(?i)(?:api[_-]?key|authorization|secret|password|token)["']? *: *["']?(?:Bearer )?"""
    r"""([\w.~+/=-]{8,})"""
)
_OPTIONS = ("max_tokens", "tools")
_GENERATION_OPTIONS = ("temperature", "stop")
_REQUEST_FIELDS = (
    *_GENERATION_OPTIONS,
    *("top_p", "top_k", "min_p", "frequency_penalty", "presence_penalty", "seed"),
    *("response_format", "reasoning_effort"),
)


def with_file_settings(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user gave win over the file's."""
    texts = {name: options.get(name) for name in ("system", "prompt")}
    options = options | {n: _without_keys(t) for n, t in texts.items() if isinstance(t, str)}
    own: dict[str, Any] = {}
    fields = dict(options.get("request_options") or {})
    for name, value in _parameters(options.get("system"), options.get("prompt")).items():
        if re.search(r"\$\{\w+:", str(value)):  # Such as ${env:NAME} or ${file:PATH}.
            continue
        if name in _OPTIONS + _GENERATION_OPTIONS * (options.get("task") == "generate"):
            own[name] = value
        elif name in _REQUEST_FIELDS and options.get("base_url") and name not in options:
            fields.setdefault(name, value)
    if options.get("answer") == "ranked":  # No reply is generated.
        return options
    return own | options | ({"request_options": fields} if fields else {})


def _without_keys(source: str) -> str:
    """A run stores the whole file, and its report holds a copy."""
    document = read_document(source.replace("\r\n", "\n"))
    for found in _KEY.finditer(f"{document.head}\n{document.tail}"):
        source = StyledText.of(source.replace(found[1], "${env:API_KEY}"), style_of(source))
    return source


def unused_settings(settings: TaskSettings) -> list[str]:
    return [
        name
        for name, value in _parameters(settings.system, settings.prompt).items()
        if name not in settings.request_options
        and not (name in _OPTIONS + _GENERATION_OPTIONS and getattr(settings, name))
        and (name, value) != ("temperature", 0)
    ]


def _parameters(*sources: object) -> dict[str, Any]:
    """Under the names that OpenAI's API gives them."""
    found = {}
    for source in sources:
        if isinstance(source, str):
            text = source.replace("\r\n", "\n")
            for name, value in read_document(text).parameters.items():
                name = re.sub("[A-Z]", r"_\g<0>", name).lower()
                found[_SYNONYMS.get(name, name)] = value
    if (form := found.get("response_format")) in ("text", "json_object", "json_schema"):
        found["response_format"] = {"type": form}
        with suppress(KeyError, ValueError):
            schema = found.pop("json_schema")
            found["response_format"][form] = (
                json.loads(schema) if isinstance(schema, str) else schema
            )
    return {name: value for name, value in found.items() if value is not None}
