"""What the search learnt from its rows. Rows are DATA's, numbered as in its file."""

from pydantic import BaseModel

from promptshear.messages import counted

_MOST_LISTED = 12


class AddedRule(BaseModel):
    """A sentence, and the search rows that were seen to score otherwise without it."""

    text: str
    replaces: str | None = None  # The sentence of the start that it corrects.
    fixed: list[int]
    broke: list[int]

    @property
    def effect(self) -> str:
        corrects = f" It corrects {self.replaces!r}" if self.replaces else ""
        return f"Fixed {_rows(self.fixed)}, and broke {_rows(self.broke)}.{corrects}"


class FailureGroup(BaseModel):
    """The largest group of the search rows that `best` gets wrong."""

    feedback: str  # The commonest, without what it quotes. Empty if the rows share none.
    rows: list[int]
    failures: int  # In all the groups.
    scored: int

    @property
    def without_feedback(self) -> str:
        """For a report without rows, since feedback may quote them."""
        opening = f"Of {counted(self.scored, 'search row')}, best falls short on {self.failures:,}."
        return f"{opening} The largest group is {_rows(self.rows)}."

    def __str__(self) -> str:
        shared = f" Their commonest feedback is: {self.feedback}" if self.feedback else ""
        return self.without_feedback + shared


def _rows(numbers: list[int]) -> str:
    shown = ", ".join(map(str, numbers[:_MOST_LISTED])) + ", …" * (len(numbers) > _MOST_LISTED)
    return f"{counted(len(numbers), 'row')} ({shown})" if numbers else "none"
