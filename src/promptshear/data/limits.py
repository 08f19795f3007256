"""Sizes well above real use, past which input is refused at once."""

from promptshear.errors import UsageError

MAX_CELL_CHARACTERS = 1_000_000
MAX_LINE_CHARACTERS = 20_000_000
MAX_PROMPT_CHARACTERS = 1_000_000
MAX_CLASSES = 1_000
MAX_COLUMNS = 2_000
MAX_NESTING = 50
MAX_SHEET_CELLS = 20_000_000  # Empty ones count, because a sheet is read as a full grid.
MAX_WORKBOOK_BYTES = 1_000_000_000  # Once unzipped.


def check_prompt_length(prompt: str, name: str = "The prompt") -> None:
    if len(prompt) > MAX_PROMPT_CHARACTERS:
        raise UsageError(
            f"{name} is longer than the limit of {MAX_PROMPT_CHARACTERS:,} characters for a "
            "prompt. Shorten it, or check that it is not the data."
        )


def check_column_count(count: int, name: str) -> None:
    if count > MAX_COLUMNS:
        raise UsageError(
            f"{name} has more than the limit of {MAX_COLUMNS:,} columns. Keep only the inputs "
            "and the label, with one example per row."
        )


def too_long(place: str) -> UsageError:
    return UsageError(
        f"{place} holds more than the limit of {MAX_CELL_CHARACTERS:,} characters for a cell. "
        "Shorten or remove it."
    )


def too_deep(place: str) -> UsageError:
    return UsageError(
        f"{place} is nested more than the limit of {MAX_NESTING} levels deep. Flatten it."
    )
