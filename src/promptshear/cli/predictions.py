"""Write predictions beside the rows that they answer."""

from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from promptshear.data.writing import write_rows
from promptshear.errors import UsageError
from promptshear.inference.predictor import Prediction
from promptshear.messages import counted


def write_predictions(predictions: Iterable[Prediction], out: TextIO, as_json: bool) -> None:
    """Every row is written. If any could not be answered, that is then raised."""
    failures, first_error = 0, None

    def rows() -> Iterator[dict[str, Any]]:
        nonlocal failures, first_error
        for row, output, probabilities, error in predictions:
            failures, first_error = failures + bool(error), first_error or error
            added: dict[str, Any] = {"prediction": output, "probabilities": probabilities}
            if not as_json:
                confidence = f"{max(probabilities.values()):.4f}" if probabilities else ""
                added = {"prediction": output or "", "confidence": confidence}
            yield row | {_unused(name, row): value for name, value in added.items()}

    write_rows(rows(), out, "jsonl" if as_json else "csv")
    if failures:
        raise UsageError(f"{counted(failures, 'row')} got no prediction. {first_error}")


def _unused(name: str, row: dict[str, str]) -> str:
    return _unused(f"new_{name}", row) if name in row else name
