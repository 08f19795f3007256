"""A row's own turns, which fill a `placeholder` message."""

import json

from promptshear.data.table import Row
from promptshear.errors import UsageError
from promptshear.messages import quoted
from promptshear.models.base import Message
from promptshear.prompts.template import Span


def history_messages(row: Row, column: str) -> list[Message]:
    """The cell holds a JSON list of messages, or nothing."""
    try:
        return [_message(dict(message)) for message in json.loads(row[column].strip() or "[]")]
    except ValueError, TypeError, KeyError:
        raise UsageError(
            f"The column {quoted(column)} fills a placeholder message, so it must hold a list of "
            f'messages, each with a "role" and text as its "content", not {quoted(row[column])}.'
        ) from None


def _message(fields: dict[str, object]) -> Message:
    role, content = fields.pop("role"), fields.pop("content", None) or ""
    if not (isinstance(role, str) and isinstance(content, str)):
        raise TypeError
    return Message(role, (Span(content, "row"),), json.dumps(fields) if fields else "")
