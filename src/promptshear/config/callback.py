"""What a run tells whoever is watching."""

from typing import NamedTuple


class Status(NamedTuple):
    stage: str
    share: float  # Of the budget, spent.
    candidates: int
    score: float | None  # The search's best so far, on the rows that it has used.
    length: int


class Callback:
    """Silent by default. Subclass it to show progress."""

    def note(self, text: str) -> None:
        """A sentence about the run, such as how the rows were split."""

    def update(self, status: Status) -> None:
        """Called after every step."""

    def confirm(self, question: str) -> bool:
        """Whether the user agrees to something that costs money."""
        return False
