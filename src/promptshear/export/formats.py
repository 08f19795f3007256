"""The formats of `promptshear export`."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from promptshear.errors import UsageError
from promptshear.export.export_spec import ExportSpec
from promptshear.export.promptfoo import promptfoo_config
from promptshear.export.standalone import standalone_file
from promptshear.messages import listed, quoted
from promptshear.results.result import Choice, Result
from promptshear.storage import trust
from promptshear.storage.documents import read_test_outcomes

Format = Literal["text", "messages", "promptfoo", "python"]


def _text(spec: ExportSpec) -> str:
    return spec.prompt.saved + "\n"


def _messages(spec: ExportSpec) -> str:
    messages = [{"role": role, "content": prompt.text} for role, prompt in spec.messages]
    return json.dumps(messages, indent=2, ensure_ascii=False) + "\n"


_WRITERS: dict[str, Callable[[ExportSpec], str]] = {
    "text": _text,
    "messages": _messages,
    "promptfoo": promptfoo_config,
    "python": standalone_file,
}


def export(
    result: Result, format: Format, use: Choice | None, point: int | None, rows: bool, trusted: bool
) -> str:
    if format not in _WRITERS:
        raise UsageError(
            f"There is no format {quoted(format)}. Choose from {listed(list(_WRITERS))}."
        )
    if use and point is not None:
        raise UsageError("--use and --point each choose a prompt. Give only one.")
    # Only Python can carry a readout, so only there is `tuned` the default.
    spec = ExportSpec.pick(result, use or (None if format == "python" else "best"), point)
    if spec.readout and format != "python":
        raise UsageError(
            f"`tuned` earns its score only with its readout, which {format} cannot carry. Use "
            "--format python, or --use best."
        )
    if format in ("promptfoo", "python") and result.settings.server:
        trust.require(result.folder, result.settings.for_scoring(), trusted)
    if format == "promptfoo" and rows:
        spec = replace(spec, rows=read_test_outcomes(result.folder).rows)
    return _WRITERS[format](spec)
