"""The rows that a run's search saw, read without locking or converting its folder."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from promptshear.data.table import Row
from promptshear.storage.store import FILE_NAME


def searched_rows(folder: Path) -> list[Row] | None:
    """None if the folder does not say, as when only `result.json` was copied."""
    address = f"{(folder / FILE_NAME).resolve().as_uri()}?mode=ro&immutable=1"
    try:
        with closing(sqlite3.connect(address, uri=True)) as database:
            database.execute("PRAGMA trusted_schema = OFF")
            [text] = database.execute("SELECT json FROM documents WHERE name = 'spec'").fetchone()
        spec = json.loads(text)
        split = spec.get("rows", spec)  # Format 1 kept these fields at the top.
        return [split["table"][place] for place in (*split["search"], *split["validation"])]
    except sqlite3.DatabaseError, ValueError, LookupError, TypeError:
        return None
