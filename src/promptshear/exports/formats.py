"""The formats of `promptshear export`."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from promptshear.errors import UsageError
from promptshear.exports.export_spec import ExportSpec, as_json
from promptshear.exports.promptfoo import promptfoo_config
from promptshear.exports.python_file import python_file
from promptshear.exports.written_inputs import tests_file
from promptshear.messages import listed, quoted
from promptshear.results.result import Choice, Result
from promptshear.storage import trust
from promptshear.storage.documents import read_test_outcomes

Format = Literal["text", "messages", "request", "promptfoo", "python", "tests"]

_RANKED = (
    "This run ranked the labels' probabilities, so a reply to its prompt may not earn its score. "
    "Apply it with `promptshear predict`, or export it with --format python."
)


def _text(spec: ExportSpec) -> str:
    task = spec.result.task
    return task.prompt_style.saved(task.layout.saved(spec.prompt))


def _messages(spec: ExportSpec) -> list[dict[str, str]]:
    return [{"role": role, "content": spec.with_placeholders(own)} for role, own in spec.messages]


def _request(spec: ExportSpec) -> str:
    if spec.is_ranked:
        raise UsageError(_RANKED)
    spec.require_one_sample()
    body = spec.reply_body()
    if "messages" in body:
        return as_json(body | {"messages": _messages(spec)})
    return as_json(body | {"prompt": spec.joined([own["content"] for own in _messages(spec)])})


_WRITERS: dict[str, Callable[[ExportSpec], str]] = {
    "text": _text,
    "messages": lambda spec: as_json(_messages(spec)),
    "request": _request,
    "promptfoo": promptfoo_config,
    "python": python_file,
    "tests": lambda spec: tests_file(spec.result),
}


def default_without_readout(result: Result) -> Choice:
    """The recommendation, or in place of `tuned`, `best` unless it did harm."""
    if result.recommended != "tuned":
        return result.recommended
    change = result.best.change
    return "start" if change and (change.verdict == "worse" or change.collapsed) else "best"


def export(
    result: Result, format: Format, use: Choice | None, point: int | None, rows: bool, trusted: bool
) -> str:
    if format not in _WRITERS:
        raise UsageError(
            f"There is no format {quoted(format)}. Choose from {listed(list(_WRITERS))}."
        )
    if use and point is not None:
        raise UsageError("--use and --point each choose a prompt. Give only one.")
    default = result.recommended if format == "python" else default_without_readout(result)
    spec = ExportSpec.pick(result, use or default, point)
    if spec.readout and format != "python":
        raise UsageError(
            f"`tuned` earns its score only with its readout, which {format} cannot carry. Use "
            "--format python, or --use best."
        )
    if format == "promptfoo" and spec.has_code:
        raise UsageError(
            "This prompt has template code that reads the row, which promptfoo might run "
            "differently. Use --format python, or --format text."
        )
    if format in ("promptfoo", "python") and result.settings.server:
        trust.require(result.folder, result.settings.for_scoring(), trusted)
    if format == "promptfoo" and rows:
        tested = read_test_outcomes(result.folder)
        written = [own.row for own in tested.written]
        logged = [row for row in tested.rows if row not in written]
        spec = replace(spec, rows=[*logged, *written], written=tested.written)
    text = _WRITERS[format](spec)
    if spec.is_ranked and format != "python":
        warnings.warn(_RANKED, stacklevel=3)
    return text
