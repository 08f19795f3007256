"""All that a run starts from. It is stored once, so that resuming repeats the very same job."""

import hashlib
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from promptshear.config.settings import Settings
from promptshear.data.table import Row
from promptshear.errors import UsageError
from promptshear.models.base import Precision, Usage
from promptshear.models.server.settings import Dialect
from promptshear.prompts.template import Part
from promptshear.results.result import Split, TaskRecord

LeftOut = Literal["demonstrations", "test_duplicates", "too_long", "refused"]


class SourceFile(BaseModel):
    given: str  # As the user wrote it.
    path: str
    digest: str | None

    @classmethod
    def of(cls, given: str) -> SourceFile:
        path = Path(given).expanduser().resolve()
        return cls(given=given, path=str(path), digest=_digest(path))

    def check_unchanged(self) -> None:
        """A file that has gone is no matter: the run holds the rows that it needs."""
        if _digest(Path(self.path)) not in (None, self.digest):
            raise UsageError(
                f"{self.path} has changed since the run began. Restore it, move it away to go on "
                "with the stored rows, or start a new run."
            )


class RowSplit(BaseModel):
    """The rows that a run keeps, and what each is for."""

    model_config = ConfigDict(frozen=True)

    table: list[Row]  # DATA's rows, then any from a validation file.
    numbers: list[int]  # Each one's row number in its file.
    groups: list[int]  # Copies of a row, and rows that share --group, share a number.
    data_rows: int  # How many of `table` are DATA's.
    search: list[int]  # Places in `table`.
    validation: list[int]  # Empty where the winner is chosen on the search's own rows.
    test: list[Row]
    test_groups: list[int]
    commonest: str | None  # DATA's most frequent answer.
    left_out: dict[LeftOut, int] = {}

    @property
    def counts(self) -> Split:
        return Split(
            search=len(self.search),
            validation=len(self.validation or self.search),
            separate_validation=bool(self.validation),
            test=len(self.test),
            **self.left_out,
        )

    def without(self, places: Collection[int], why: LeftOut) -> RowSplit:
        """Leave out, and count, the rows at these places in `table` followed by `test`."""
        search, validation, tested = (
            [place for place in own if place not in places]
            for own in (
                self.search,
                self.validation,
                range(len(self.table), len(self.table) + len(self.test)),
            )
        )
        lost = (
            len(self.search + self.validation) + len(self.test) - len(search + validation + tested)
        )
        kept = {
            "search": search,
            "validation": validation,
            "test": [self.test[place - len(self.table)] for place in tested],
            "test_groups": [self.test_groups[place - len(self.table)] for place in tested],
            "left_out": {**self.left_out, why: self.left_out.get(why, 0) + lost},
        }
        return self.model_copy(update=kept)


class WarmStart(BaseModel):
    """The best prompt of a search that an earlier version began, and this one cannot replay."""

    phase: int
    parts: list[Part]


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True)

    version: str  # Of the promptshear that began the run.
    settings: Settings
    record: TaskRecord
    columns: tuple[str, ...]  # Every name that would be read as a placeholder.
    start: list[Part]
    rows: RowSplit
    sources: dict[str, SourceFile]
    notes: list[str]
    precisions: tuple[Precision | None, Precision | None]  # For the search, and for final figures.
    identities: dict[str, str] = {}  # By role. These three are known once the models are probed.
    fast_length: int | None = None  # Of a local target, where it has a limit.
    shares_stems: bool = False  # Past that limit.
    dialects: dict[str, Dialect] = {}
    probing: Usage = Usage()
    warm_start: WarmStart | None = None
    rewrites_itself: bool = False  # The target is also the rewriter.


def _digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
