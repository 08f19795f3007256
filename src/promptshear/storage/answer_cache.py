"""A store that belongs to no run: the answers that one `compare` leaves for the next."""

from pathlib import Path
from typing import cast

from promptshear.errors import UsageError
from promptshear.storage.store import FILE_NAME, NeverBeganError, Store
from promptshear.storage.trust import state_folder

_OTHER_PLACE = "give --cache another folder"


def default_root() -> Path:
    return state_folder() / "answers"


class AnswerCache(Store):
    phase: int  # This call's in the journal. An earlier one would be replayed, with its cost.

    @classmethod
    def at(cls, folder: Path) -> AnswerCache:
        """Made if it is missing. Replies can repeat the rows, so only the user may read it."""
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)  # A copy, or a cache that CI restored, may have lost its mode.
            (folder / FILE_NAME).touch(0o600)
            (folder / ".gitignore").write_text("*\n", encoding="utf-8")
        except OSError as error:
            raise UsageError(
                f"Cannot keep answers in {folder.parent} ({error.strerror}). Make it a writable "
                f"folder, or {_OTHER_PLACE}."
            ) from None
        try:
            return cls._resumed(folder)
        except UsageError as error:
            error.add_note(f"That folder holds only stored answers. You can also {_OTHER_PLACE}.")
            raise

    @classmethod
    def _resumed(cls, folder: Path) -> AnswerCache:
        try:
            store = cast(AnswerCache, cls.open(folder))
        except NeverBeganError:
            store = cast(AnswerCache, cls.open(folder, create={"kind": '"answers"'}))
        # An outage or a filter may have passed, so a refusal is good for one call only.
        with store._explained(), store._database:
            store._database.execute("DELETE FROM answers WHERE text NOT NULL AND finished IS NULL")
        store.phase = 1 + max((step.phase for step in store.steps()), default=0)
        return store
