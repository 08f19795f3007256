"""All that a run starts from. It is stored once, so that resuming repeats the very same job."""

import hashlib
from collections.abc import Collection
from pathlib import Path

from pydantic import BaseModel

from promptshear.config.settings import Settings
from promptshear.data.table import Row
from promptshear.errors import UsageError
from promptshear.models.base import Precision, Usage
from promptshear.models.server.settings import Dialect
from promptshear.prompts.template import Part
from promptshear.results.result import Split, TaskRecord


class SourceFile(BaseModel):
    given: str  # As the user wrote it.
    path: str
    digest: str | None

    @classmethod
    def of(cls, given: str) -> "SourceFile":
        path = Path(given).expanduser().resolve()
        return cls(given=given, path=str(path), digest=_digest(path))

    def check_unchanged(self) -> None:
        """A file that has gone is no matter: the run holds the rows that it needs."""
        if _digest(Path(self.path)) not in (None, self.digest):
            raise UsageError(
                f"{self.path} has changed since the run began. Restore it, move it away to go on "
                "with the stored rows, or start a new run."
            )


class Spec(BaseModel):
    settings: Settings
    record: TaskRecord
    columns: tuple[str, ...]  # Every name that would be read as a placeholder.
    start: list[Part]
    table: list[Row]  # DATA's rows, then any separate validation rows.
    numbers: list[int]  # Each one's row number in its file.
    search: list[int]  # Places in `table`.
    validation: list[int]
    test: list[Row]
    commonest: str | None  # DATA's largest class.
    split: Split
    sources: dict[str, SourceFile]
    notes: list[str]
    precisions: tuple[Precision | None, Precision | None]  # For the search, and for final figures.
    identities: dict[str, str] = {}  # By role.
    dialects: dict[str, Dialect] = {}
    probing: Usage = Usage()
    data_rows: int | None = None  # How many of `table` are DATA's.

    def without_long_rows(self, places: Collection[int]) -> "Spec":
        """Leave out, and count, the rows at these places in `table` followed by `test`."""
        search = [row for row in self.search if row not in places]
        validation = [row for row in self.validation if row not in places]
        test = [row for place, row in enumerate(self.test, len(self.table)) if place not in places]
        if not (search and test):
            raise UsageError(
                "Too few rows fit the model's context. Shorten the prompt or the rows, or choose "
                "a model with a longer context."
            )
        lost = len(self.search) + len(self.validation) + len(self.test)
        lost -= len(search) + len(validation) + len(test)
        counts = {
            "search": len(search),
            "validation": len(validation or search),
            "separate_validation": bool(validation),
            "test": len(test),
            "too_long": self.split.too_long + lost,
        }
        split = self.split.model_copy(update=counts)
        return self.model_copy(
            update={"search": search, "validation": validation, "test": test, "split": split}
        )


def _digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
