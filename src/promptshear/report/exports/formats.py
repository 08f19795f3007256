"""The formats of `promptshear export`."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from promptshear.data.wording import listed, quoted
from promptshear.errors import UsageError
from promptshear.report.exports.promptfoo import promptfoo_config
from promptshear.report.exports.shipment import Shipment
from promptshear.report.exports.standalone import standalone_file
from promptshear.run import trust
from promptshear.run.applying import Choice
from promptshear.run.lifecycle import read_test_outcomes
from promptshear.run.result import Result

Format = Literal["text", "messages", "promptfoo", "python"]


def _text(shipment: Shipment) -> str:
    return shipment.prompt.text + "\n"


def _messages(shipment: Shipment) -> str:
    messages = [{"role": role, "content": prompt.text} for role, prompt in shipment.messages]
    return json.dumps(messages, indent=2, ensure_ascii=False) + "\n"


_WRITERS: dict[str, Callable[[Shipment], str]] = {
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
    shipment = Shipment.pick(result, use or (None if format == "python" else "best"), point)
    if shipment.readout and format != "python":
        raise UsageError(
            f"`tuned` earns its score only with its readout, which {format} cannot carry. Use "
            "--format python, or --use best."
        )
    if format in ("promptfoo", "python") and result.settings.server:
        trust.require(result.folder, result.settings.for_scoring(), trusted)
    if format == "promptfoo" and rows:
        shipment = replace(shipment, rows=read_test_outcomes(result.folder).rows)
    return _WRITERS[format](shipment)
