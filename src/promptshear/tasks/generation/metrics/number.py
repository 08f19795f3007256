"""The final number of a chain of thought."""

import math
import re
from typing import ClassVar

from pydantic import Field

from promptshear.errors import UsageError
from promptshear.messages import quoted
from promptshear.tasks.generation.metrics.base import Case, Rule

_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(-?[\d.,]+)\}\{([\d.,]+)\}")
_POWER_OF_UNIT = re.compile(r"(?<=[A-Za-z}])\^\{?\d\}?")
_NUMBER = re.compile(
    r"""(?P<sign>(?<![\w)%-])-)? \\?[$€£]? (?P<late_sign>(?<=[$€£])-)?
    (?<![A-Za-z\d]) (?:(?P<whole>\d+)\ (?=\d+/\d))?
    (?P<top>\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)? | \d+(?:\.\d+)?(?:e-?\d+)? | (?<!\.)\.\d+)
    (?:\ ?/\ ?(?P<bottom>\d+(?:\.\d+)?))?""",
    re.VERBOSE,
)
_STATED = re.compile(r"(?i)(?:\banswer(?: is|\W{0,2}:)|####|\\boxed)(?=[\s:*]*(.*))")
_STATEMENT_END = re.compile(r"[.!?]\s|,\s|\s\(|\bbecause\b|\bsince\b")


def is_number(text: str) -> bool:
    """Whether it is a quantity and no more. A leading zero marks a code."""
    return bool(_NUMBER.fullmatch(text)) and not re.match(r"0\d", text)


def final_number(text: str, finished: bool = True) -> float | None:
    """The number stated as the answer, else the last. Reasoning that was cut off has no last.

    >>> final_number("3 boxes make -$1,250.50"), final_number("The answer is 1 1/2 cups for 4.")
    (-1250.5, 1.5)
    """
    text = _LATEX_FRACTION.sub(r" \1/\2", text.replace("\u2212", "-").replace("{,}", ","))
    text = re.sub(r"(?<=[\d-])  ?(?=\d+/)", lambda gap: " " * (text[gap.start() - 1] != "-"), text)
    text = _POWER_OF_UNIT.sub("", text)
    for statement in reversed(_STATED.findall(text)):
        if found := _numbers(_STATEMENT_END.split(statement)[0].rpartition("=")[2]):
            return found[0]
    found = _numbers(text) if finished else []
    return found[-1] if found else None


def _numbers(text: str) -> list[float]:
    values = []
    for match in _NUMBER.finditer(text):
        bottom = float(match["bottom"] or 1)
        top = float(match["top"].replace(",", ""))
        size = float(match["whole"] or 0) + top / bottom if bottom else math.inf
        values.append(-size if match["sign"] or match["late_sign"] else size)
    return values


class FinalNumber(Rule):
    follows_reasoning: ClassVar[bool] = True

    tolerance: float = Field(0.001, ge=0, description="The largest difference that is right.")

    @property
    def needs_reference(self) -> bool:
        return True

    def check(self, case: Case) -> None:
        if final_number(case.reference) is None:
            raise UsageError(
                f"The answer {quoted(case.reference)} holds no number. Correct it, or choose "
                "another --metric."
            )

    def score(self, case: Case) -> float:
        given, wanted = final_number(case.output, case.finished), final_number(case.reference)
        return given is not None and wanted is not None and abs(given - wanted) <= self.tolerance

    def feedback(self, case: Case) -> str:
        if (given := final_number(case.output, case.finished)) is None:
            return "The reply states no final number."
        return f"The final number should be {final_number(case.reference):.12g}, not {given:.12g}."

    def gist(self, output: str) -> object:
        return final_number(output)
