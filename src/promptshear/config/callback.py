"""What a run tells whoever is watching."""

from typing import NamedTuple


class Status(NamedTuple):
    """Where a run stands."""

    stage: str  # Searching, Selecting, Fitting a readout, Testing or, outside a search, Scoring.
    share: float  # Of the budget, spent. In Testing and Scoring, of the rows, done.
    candidates: int  # Prompts tried so far.
    score: float | None  # The search's best so far, on the rows that it has used.
    length: int  # Of that prompt.


class Callback:
    """Silent by default. Subclass it, and pass an instance as `callback=`.

    Its methods run in the calling thread. An exception from one stops the run, which `resume`
    can then finish.
    """

    def note(self, text: str) -> None:
        """A sentence about the run, such as how the rows were split."""

    def update(self, status: Status) -> None:
        """Called after every step."""

    def confirm(self, question: str) -> bool:
        """Whether the user agrees to a cost that they gave no budget for."""
        return False
