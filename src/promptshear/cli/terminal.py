"""Progress on standard error: a live line in a terminal, an occasional one in a log."""

import re
import sys
import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.prompt import Confirm
from rich.text import Text

from promptshear.config.callback import Callback, Status

_LOG_SECONDS = 10
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Rows and prompts may hold escape codes, which a terminal would obey."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


class TerminalCallback(Callback):
    def __init__(self) -> None:
        self.notes: list[str] = []
        self._console = console(stderr=True)
        self._progress = Progress(
            BarColumn(20),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._line = self._progress.add_task("", total=1)
        self._logged = ("", 0.0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._progress.stop()

    def note(self, text: str) -> None:
        self.notes.append(text)
        self._console.print(printable(text))

    def update(self, status: Status) -> None:
        text = _described(status)
        if self._console.is_terminal:
            self._progress.start()
            self._progress.update(self._line, completed=min(status.share, 0.999), description=text)
        elif status.stage != self._logged[0] or time.monotonic() > self._logged[1] + _LOG_SECONDS:
            self._logged = (status.stage, time.monotonic())
            self._console.print(text)

    def confirm(self, question: str) -> bool:
        if not (sys.stdin.isatty() and self._console.is_terminal):
            return False
        return Confirm.ask(Text(printable(question)), console=self._console, default=False)


def _described(status: Status) -> str:
    if status.stage in ("Testing", "Scoring"):
        return f"{status.stage}: {status.share:.0%} of the rows"
    best = "" if status.score is None else f"best {100 * status.score:.1f}, "
    return (
        f"{status.stage}: {best}length {status.length:,}, {status.candidates:,} candidates, "
        f"{max(0.0, 1 - status.share):.0%} of the budget left"
    )
