"""The inputs that `shrink` wrote, as a file of tests for `evaluate`."""

import json
from typing import Any

from promptshear.data.schemas.chat import HISTORY, REPLY, TEXT
from promptshear.errors import UsageError
from promptshear.prepare.chat_log import CONTEXT, TURNS
from promptshear.results.result import Result
from promptshear.storage.documents import read_test_outcomes


def tests_file(result: Result) -> str:
    """JSON Lines. Each row's reference is the original prompt's reply."""
    if not result.coverage:
        raise UsageError("Only `promptshear shrink` writes tests. Choose another --format.")
    source = f"model-written, by {result.settings.rewriter or result.model.name}"
    rows = (
        _as_logged(result, own.row) | {"source": source, "passage": own.passage}
        for own in read_test_outcomes(result.folder).written
    )
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def _as_logged(result: Result, row: dict[str, str]) -> dict[str, Any]:
    """A conversation where the run read one, so that any system prompt can be tried on it."""
    user = result.task.layout.user
    if not (user and set(user.slots) <= {TURNS, HISTORY, TEXT}):
        return row
    messages = [own.as_json() for own in result.task.layout.chat(result.start.template, row)]
    others = {n: cell for n, cell in row.items() if n not in (TURNS, HISTORY, CONTEXT, TEXT, REPLY)}
    return {"messages": [*messages, {"role": "assistant", "content": row[REPLY]}], **others}
