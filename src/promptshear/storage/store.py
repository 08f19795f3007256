"""A run's SQLite file: its job, every answer by content, and a journal of what each step cost."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from promptshear.errors import RunStoppedError, UsageError
from promptshear.models.base import Refusal, Reply, TokenCount, Usage, Value
from promptshear.results.result import FORMAT
from promptshear.storage import migrations

FILE_NAME = "run.sqlite"
_SCHEMA = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE documents (name TEXT PRIMARY KEY, json TEXT NOT NULL);
    CREATE TABLE answers (
        key BLOB PRIMARY KEY, numbers BLOB, text TEXT, finished INTEGER,
        input_tokens INTEGER, output_tokens INTEGER
    );
    CREATE TABLE steps (
        phase INTEGER, number INTEGER, request BLOB NOT NULL, state TEXT NOT NULL,
        usage TEXT NOT NULL, seconds REAL NOT NULL, PRIMARY KEY (phase, number)
    );
    PRAGMA user_version = {FORMAT};
"""


class NeverBeganError(UsageError):
    """The file was made, but nothing was ever stored in it."""


class Step(NamedTuple):
    phase: int
    number: int
    request: bytes  # A digest of what was asked.
    state: Literal["started", "answered", "refused"]
    usage: Usage
    seconds: float


class Store:
    """Holds the file's lock until closed, so two processes cannot write one run."""

    _database: sqlite3.Connection

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def open(
        cls, folder: Path, *, create: Mapping[str, str] | None = None, migrate: bool = True
    ) -> Store:
        """`create` holds a new run's first documents. It is made with all of them or not at all.

        Without `migrate`, a run of an earlier format is left as it is, and cannot be read.
        """
        store, path = cls(folder), folder / FILE_NAME
        if path.is_symlink():
            raise UsageError(f"{path} is a link, which is never followed. Copy the file there.")
        if not create and not path.is_file():
            raise UsageError(
                f"{folder} is not a run folder: it has no {FILE_NAME}. Check the path."
            )
        with store._explained():
            store._database = sqlite3.connect(path, timeout=0.5)
            try:
                store._open(create, migrate)
            except BaseException:
                store.close()
                raise
        return store

    def _open(self, create: Mapping[str, str] | None, migrate: bool) -> None:
        self._database.executescript(
            "PRAGMA trusted_schema = OFF; PRAGMA locking_mode = EXCLUSIVE;"
            "PRAGMA synchronous = NORMAL;"
        )
        [version] = self._database.execute("PRAGMA user_version").fetchone()
        blank = not (version or self._database.execute("SELECT 1 FROM sqlite_master").fetchone())
        if blank and not create:
            raise NeverBeganError(
                f"The run in {self.folder} stopped before its first step. Repeat the `optimize` "
                "command, which may use the same folder."
            )
        if not create:
            check_format(version, self.folder)
            return self._migrate() if migrate and version < FORMAT else None
        if not blank:
            raise UsageError(f"{self.folder} already holds a run. Choose another --out.")
        self._database.executescript("PRAGMA journal_mode = WAL;" + _SCHEMA)
        return self.save_documents(create)

    def _migrate(self) -> None:
        """In one transaction, so that a fault leaves the run as it was."""
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            old = dict(self._database.execute("SELECT name, json FROM documents"))
            try:
                documents = migrations.migrated_documents(old, self.folder)
            except migrations.MALFORMED:
                raise self.damaged() from None
            for statement in (*migrations.NEW_COLUMNS, f"PRAGMA user_version = {FORMAT}"):
                self._database.execute(statement)
            self._database.executemany("REPLACE INTO documents VALUES (?, ?)", documents.items())

    def close(self) -> None:
        self._database.close()

    def document(self, name: str) -> str | None:
        with self._explained():
            row = self._database.execute(
                "SELECT json FROM documents WHERE name = ?", [name]
            ).fetchone()
        return None if row is None else str(row[0])

    def save_documents(self, documents: Mapping[str, str]) -> None:
        with self._explained(), self._database:
            self._database.executemany("REPLACE INTO documents VALUES (?, ?)", documents.items())

    def answers(self, keys: Iterable[bytes]) -> dict[bytes, Value]:
        select = "SELECT numbers, text, finished FROM answers WHERE key = ?"
        with self._explained():
            rows = {key: self._database.execute(select, [key]).fetchone() for key in keys}
        return {key: _value(*row) for key, row in rows.items() if row}

    def serial_numbers(self, keys: Iterable[bytes]) -> list[int]:
        """Of stored answers. Later ones have higher numbers."""
        select = "SELECT rowid FROM answers WHERE key = ?"
        with self._explained():
            return [self._database.execute(select, [key]).fetchone()[0] for key in keys]

    def token_counts(self, keys: Iterable[bytes]) -> list[TokenCount | None]:
        select = "SELECT input_tokens, output_tokens FROM answers WHERE key = ?"
        with self._explained():
            rows = [self._database.execute(select, [key]).fetchone() for key in keys]
        return [None if row[0] is None else TokenCount(*row) for row in rows]

    def record(
        self, step: Step, answers: Mapping[bytes, Value], counts: Mapping[bytes, TokenCount] = {}
    ) -> None:
        """Commit answers together with their cost, so neither is ever kept without the other."""
        rows = [
            (key, *_columns(value), *counts.get(key, (None, None)))
            for key, value in answers.items()
        ]
        with self._explained(), self._database:
            self._database.executemany("REPLACE INTO answers VALUES (?, ?, ?, ?, ?, ?)", rows)
            self._database.execute(
                "REPLACE INTO steps VALUES (?, ?, ?, ?, ?, ?)",
                (*step[:4], json.dumps(vars(step.usage)), step.seconds),
            )

    def steps(self) -> list[Step]:
        with self._explained():
            rows = self._database.execute("SELECT * FROM steps ORDER BY phase, number").fetchall()
        try:
            return [Step._make([*row[:4], Usage(**json.loads(row[4])), row[5]]) for row in rows]
        except TypeError, ValueError:
            raise self.damaged() from None

    def damaged(self) -> UsageError:
        return UsageError(
            f"{self.folder / FILE_NAME} is damaged. Copy it again, or start a new run."
        )

    def fold_steps(self, step: Step) -> None:
        """Put `step` in place of every step of its phase from its number on."""
        with self._explained():
            self._database.execute("DELETE FROM steps WHERE phase = ? AND number >= ?", step[:2])
        self.record(step, {})

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                raise UsageError(
                    f"Another process is using {self.folder}. Wait for it to end."
                ) from None
            if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                advice = write_advice(is_read_only=not os.access(self.folder, os.W_OK))
                raise RunStoppedError(
                    f"Cannot write to {self.folder} ({error}). {advice}"
                ) from None
            raise UsageError(
                f"Cannot use {self.folder / FILE_NAME} ({error}). Check that the folder is "
                "writable and was copied whole."
            ) from None


def _columns(value: Value) -> tuple[bytes | None, str | None, bool | None]:
    if not isinstance(value, Reply):
        return value.astype("<f4").tobytes(), None, None
    return (
        np.array(value.scores, "<f8").tobytes() if value.scores else None,
        value.text,
        None if isinstance(value, Refusal) else value.finished,
    )


def _value(numbers: bytes | None, text: str | None, finished: int | None) -> Value:
    if text is None:
        return np.frombuffer(numbers or b"", "<f4")
    if finished is None:
        return Refusal(text)
    return Reply(
        text, bool(finished), tuple(np.frombuffer(numbers, "<f8").tolist()) if numbers else None
    )


def write_advice(is_read_only: bool) -> str:
    if is_read_only:
        return "The folder is read-only. Make it writable, or work on a copy."
    return "If the disk is full, free some space."


def check_format(version: object, folder: Path) -> None:
    if isinstance(version, int) and version > FORMAT:
        raise UsageError(
            f"{folder} has format {version}, from a newer promptshear; this one reads up to "
            f"{FORMAT}. Upgrade promptshear."
        )
    if version not in (1, FORMAT):
        raise UsageError(f"{folder} holds no run that can be read. Start a new one.")
