"""Chat logs, fine-tuning files and OpenAI evals.

A conversation becomes the columns SYSTEM, HISTORY, TEXT and REPLY. Its row's other fields stay.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from promptshear.data.cells import cell_text
from promptshear.data.schemas.base import Flatten, ReadingNotes, Record, field_at, objects
from promptshear.data.table import Schema

SYSTEM = "system"  # The opening system messages.
HISTORY = "history"  # The turns before TEXT, as a JSON list of messages. Blank if there are none.
TEXT = "text"  # The user's last message. Blank if the conversation ends with a tool's result.
REPLY = "reply"  # The assistant's final turn. Blank if the log has none.
SCHEMA = Schema("chat", (TEXT,), ("label", "labels", "ideal", REPLY))

PLACES = ("messages", "input", "conversations", "conversation", "prompt")
_REQUESTS = ("request", "body")
_ROLES = {
    "human": "user",
    "developer": "system",
    **dict.fromkeys(("gpt", "ai", "model"), "assistant"),
}
_THINKING = ("thinking", "redacted_thinking", "reasoning")


def chat_reader(first: Record, named: Collection[str]) -> Flatten | None:
    """A conversation that the user has `named` as a column stays whole, as a column."""
    if TEXT in first or HISTORY in first:
        return None
    paths = [*((key,) for key in PLACES), *((key, "messages") for key in _REQUESTS)]
    for path in paths:
        if path[0] not in named and _conversation(field_at(first, *path)):
            return partial(_flatten, path)
    return None


def calls_text(calls: Sequence[Record]) -> str:
    """Each tool call as a line of JSON, so that metrics and the reading of labels apply to it."""
    lines = []
    for call in calls:
        name, arguments = call["function"]["name"], call["function"].get("arguments")
        with suppress(TypeError, ValueError):
            arguments = json.loads(arguments)
        lines.append(json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False))
    return "\n".join(lines)


def _flatten(path: tuple[str, ...], record: Record, found: ReadingNotes) -> Record:
    found.schema = SCHEMA
    row = {key: value for key, value in record.items() if key != path[0]}
    request = record if len(path) == 1 else record.get(path[0])
    messages = _conversation(field_at(record, *path))
    if system := field_at(request, SYSTEM):
        messages = [{"role": "system", "content": system}, *messages]
    if tools := field_at(request, "tools") or field_at(request, "functions"):
        row["tools"] = tools
    for key in (REPLY, "response", "completion"):
        if key in row and (replies := _replies(row[key])):
            del row[key]
            messages = [*messages, *replies]
            break
    unsendable = found.skipped.total()
    turns = [turn for message in messages for turn in _turns(message, found)]
    if found.skipped.total() > unsendable:
        turns = []  # The reply answers something that the model would not see.
    opening = []
    while turns and turns[0]["role"] == "system":
        opening.append(turns.pop(0)["content"])
    reply = turns.pop() if turns and turns[-1]["role"] == "assistant" else {}
    text = turns.pop()["content"] if turns and turns[-1]["role"] == "user" else ""
    text = text if text.strip() else ""
    if not text and turns and turns[-1]["role"] == "assistant":
        turns = []  # The last message is blank, so there is nothing to reply to.
    return row | {
        SYSTEM: _one_copy("\n\n".join(opening)),
        HISTORY: json.dumps(turns, ensure_ascii=False) if turns else "",
        TEXT: text,
        REPLY: calls_text(reply.get("tool_calls", ())) or reply.get("content", row.get(REPLY)),
    }


@lru_cache(maxsize=4096)
def _one_copy(text: str) -> str:
    """A long system message that every row repeats would be most of a log's memory."""
    return text


def _conversation(value: Any) -> list[Record]:
    if isinstance(value, str) and value.startswith("["):  # A cell of a CSV file.
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    messages = objects(value)
    return messages if all("role" in m or m.keys() >= {"from", "value"} for m in messages) else []


def _replies(value: Any) -> list[Record]:
    """A reply that is logged beside the messages: as text, as messages or as a response's body."""
    if messages := _conversation(value) or _conversation([value]):
        return messages
    if isinstance(value, str):
        return [{"role": "assistant", "content": value}]
    return _conversation([field_at(value, "choices", "0", "message")])


def _turns(message: Record, found: ReadingNotes) -> Iterator[dict[str, Any]]:
    """One message as OpenAI's chat API takes it, with text as its content."""
    role = str(message.get("role") or message.get("from")).strip().lower()
    content = message.get("content", message.get("value"))
    calls = [
        _call(call.get("id"), call.get("function", call), "arguments")
        for call in objects(message.get("tool_calls"))
    ]
    if old_style := message.get("function_call"):
        calls.append(_call(None, old_style, "arguments"))
    parts = objects(content)
    texts = [] if parts else [cell_text(content or None)]
    for part in parts:
        kind = part.get("type")
        if isinstance(text := part.get("text", part.get("refusal")), str):
            texts.append(text)
        elif kind == "tool_use":
            calls.append(_call(part.get("id"), part, "input"))
        elif kind == "tool_result":
            result = {"role": "tool", "tool_call_id": part.get("tool_use_id")}
            yield from _turns(result | {"content": part.get("content")}, found)
        elif kind not in _THINKING:
            found.skipped[f"{str(kind)[:30]!r} message part"] += 1
    turn: dict[str, Any] = {"role": _ROLES.get(role, role), "content": "\n".join(texts)}
    turn |= {key: str(message[key]) for key in ("name", "tool_call_id") if message.get(key)}
    if texts or calls:
        yield turn | {"tool_calls": calls} if calls else turn


def _call(identifier: Any, function: Any, arguments: str) -> Record:
    name, given = (cell_text(field_at(function, key)) for key in ("name", arguments))
    call = {"type": "function", "function": {"name": name, "arguments": given}}
    return {"id": str(identifier), **call} if identifier else call
