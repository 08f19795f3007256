"""Write predictions beside the rows that they answer."""

import sys
from collections.abc import Iterator
from typing import Any

from promptshear.cli.terminal import TerminalCallback
from promptshear.data.writing import write_rows
from promptshear.errors import UsageError
from promptshear.inference.predictor import Predictor
from promptshear.messages import counted


def write_predictions(predictor: Predictor, use: str | None, data: str, as_json: bool) -> None:
    """Every row is written. If any could not be put to the model, that is then raised."""
    terminal, unreadable, failures, first_error = TerminalCallback(), 0, 0, None
    blank = 0
    terminal.note(f"Using {use or f'{predictor.result.recommended}, the recommended result'}.")

    def rows() -> Iterator[dict[str, Any]]:
        nonlocal blank, unreadable, failures, first_error
        for row, output, probabilities, error, refused in predictor.stream(
            data, terminal, exact=as_json
        ):
            failures, first_error = failures + bool(error), first_error or error
            if error and (refused or failures > 1):  # The first is raised at the end.
                terminal.note(error)
            blank += probabilities == {}
            unreadable += output is None and not error and probabilities != {}
            added: dict[str, Any] = {"prediction": output, "probabilities": probabilities}
            if not as_json:
                confidence = f"{probabilities[output]:.4f}" if probabilities and output else ""
                added = {"prediction": output or "", "confidence": confidence}
            yield row | {_unused(name, row): value for name, value in added.items()}

    write_rows(rows(), sys.stdout, "jsonl" if as_json else "csv")
    if blank:
        terminal.note(f"Left {counted(blank, 'row')} blank: there was no input.")
    if unreadable:
        terminal.note(f"Left {counted(unreadable, 'row')} blank: the reply stated no answer.")
    if failures:
        raise UsageError(f"{counted(failures, 'row')} got no prediction. {first_error}")


def _unused(name: str, row: dict[str, str]) -> str:
    return _unused(f"new_{name}", row) if name in row else name
