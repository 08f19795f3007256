"""The user's own function: named as `file.py:function`, or given in Python."""

import runpy
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import cached_property
from pathlib import Path
from typing import Any

from promptshear.data.table import Row
from promptshear.errors import RunStoppedError, UsageError
from promptshear.messages import quoted
from promptshear.models.awaiting import resolved
from promptshear.models.user_code import described, score_and_feedback
from promptshear.tasks.base import Ask
from promptshear.tasks.generation.metrics.base import Case, Grade, Rule


class UserFunction(Rule):
    """The file runs on first use, so reading or exporting a run never runs it."""

    path: Path
    name: str
    fetch: Callable[[], Any] | None = None  # Gives the function, where it is in no file.

    @classmethod
    def named(cls, text: str, fetch: Callable[[], Any] | None = None) -> UserFunction:
        path, _, name = text.rpartition(":")
        return cls(path=Path(path), name=name, fetch=fetch)

    @property
    def is_blind(self) -> bool:
        return False  # It sees every column.

    def reads(self, column: str) -> bool:
        return True

    def load(self) -> None:
        _ = self._function

    def score(self, case: Case) -> float:
        return self._grade(case).score

    def grades(self, cases: Sequence[Case], ask: Ask) -> list[Grade]:
        return list(map(self._grade, cases))

    def _grade(self, case: Case) -> Grade:
        function, where = self._function, "" if self.fetch else f" in {self.path}"
        try:
            with redirect_stdout(sys.stderr):  # Standard output is for the result.
                returned = resolved(function(case.output, dict(case.row)))
        except (Exception, SystemExit) as error:
            raise RunStoppedError(
                f"The metric {self.name} raised {described(error)} on the output "
                f"{quoted(case.output)}. Fix it{where}."
            ) from error
        if (found := score_and_feedback(returned)) is None:
            raise RunStoppedError(
                f"The metric {self.name} returned {quoted(str(returned))} for the output "
                f"{quoted(case.output)}. Make it return a finite number, or (number, feedback)"
                f"{where}."
            )
        return Grade(*found)

    @cached_property
    def _function(self) -> Callable[[str, Row], Any]:
        if self.fetch:
            return self.fetch()
        if not self.path.is_file():
            raise UsageError(f"There is no file {self.path}. Write --metric file.py:function.")
        if str(self.path.parent) not in sys.path:
            sys.path.append(str(self.path.parent))  # So that it can import its neighbours.
        try:
            with redirect_stdout(sys.stderr):
                names = runpy.run_path(str(self.path))
        except (Exception, SystemExit) as error:
            raise UsageError(f"{self.path} raised {described(error)}. Fix it.") from error
        function: Callable[[str, Row], Any] | None = names.get(self.name)
        if not callable(function):
            raise UsageError(
                f"{self.path} has no function {quoted(self.name)}. Define it as "
                f"`def {self.name or 'score'}(output: str, row: dict) -> float`."
            )
        return function
