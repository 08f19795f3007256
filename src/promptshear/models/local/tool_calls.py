"""Tool calls in a local model's reply. Exports copy this file, so it needs no package."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from promptshear.models.matching import tool_call_line, without_reasoning

_Call = tuple[str, Any]
_FUNCTION_TAG = re.compile(r"<function=([^>]+)>(.*?)</function>", re.DOTALL)
_PARAMETER_TAG = re.compile(r"<parameter=([^>]+)>\n?(.*?)\n?</parameter>", re.DOTALL)
_NAME_BEFORE = re.compile(r"([\w.-]+)(?:\[ARGS\])?\Z")


def with_tool_calls(reply: str, tools: Sequence[dict[str, Any]]) -> str:
    """The reply as a server would give it: its calls, one to a line, or else its text."""
    functions = {tool["function"]["name"]: tool["function"] for tool in tools}
    text = without_reasoning(reply)
    for read in (_tagged_calls, _python_calls, _json_calls) if functions else ():
        if calls := list(read(text, functions)):
            return "\n".join(tool_call_line(*call) for call in calls)
    return reply


def _json_calls(text: str, functions: dict[str, Any]) -> Iterator[_Call]:
    """`{"name": …, "arguments": …}` (Qwen, Granite, Llama), or `name{…}` (Mistral)."""
    end = 0
    while (start := text.find("{", end)) >= 0:
        try:
            found, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError):
            end = start + 1
            continue
        name, before = found.get("name"), _NAME_BEFORE.search(text[max(0, start - 80) : start])
        if before and before[1] in functions:
            yield before[1], found
        elif isinstance(name, str) and (name in functions or "<tool_call>" in text[:start]):
            yield name, found.get("arguments", found.get("parameters", {}))


def _tagged_calls(text: str, functions: dict[str, Any]) -> Iterator[_Call]:
    """`<function=name><parameter=key>value</parameter></function>` (Qwen Coder)."""
    for name, inside in _FUNCTION_TAG.findall(text):
        schema = (functions.get(name, {}).get("parameters") or {}).get("properties", {})
        arguments = dict(_PARAMETER_TAG.findall(inside))
        for key, value in arguments.items():
            if schema.get(key, {}).get("type", "string") != "string":
                with suppress(ValueError):
                    arguments[key] = json.loads(value)
        yield name, arguments or inside.strip() or {}


def _python_calls(text: str, functions: dict[str, Any]) -> Iterator[_Call]:
    """`[name(key="value")]` (Llama 3.2, LFM). It is parsed, and never run."""
    with suppress(SyntaxError, ValueError, TypeError, AttributeError, RecursionError, MemoryError):
        listed: Any = ast.parse(text[text.index("[") : text.rindex("]") + 1], mode="eval").body
        calls = [
            (call.func.id, {own.arg: ast.literal_eval(own.value) for own in call.keywords})
            for call in listed.elts
        ]
        json.dumps(calls)  # Python has literals that JSON lacks.
        yield from (call for call in calls if call[0] in functions)
