"""How much a run may spend."""

import re
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from promptshear.errors import UsageError

Unit = Literal["tokens", "candidates", "seconds", "usd", "calls"]
# A comma only groups thousands: 1,50usd must not mean 150.
_NUMBER = r"((?:[1-9]\d{0,2}(?:,\d{3}){1,4}|\d{1,15})(?:\.\d+)?)"
_SYNTAX = re.compile(_NUMBER + r"(?:([km]?)[- ]?(tokens?|candidates?|calls?)|[- ]?(s|m|min|h|usd))")
_SIZES = {"": 1, "k": 1e3, "m": 1e6}
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600}
_EXAMPLES = "90s, 2m, 300k-tokens, 500-candidates or 2usd"
_PROGRAM_EXAMPLES = "500-calls, 2m or 30-candidates"


class Cost(NamedTuple):
    tokens: float = 0
    candidates: float = 0
    seconds: float = 0
    usd: float = 0
    calls: float = 0


class Budget(BaseModel):
    model_config = ConfigDict(frozen=True)

    amount: float
    unit: Unit
    top_up: float = 0  # Added later for the final test alone, so that the search replays the same.

    @classmethod
    def parse(cls, text: str, for_program: bool = False) -> Budget:
        """>>> str(Budget.parse("300k-tokens")), str(Budget.parse("2m"))
        ('300,000 tokens', '120 seconds')
        """
        match = _SYNTAX.fullmatch(str(text).strip().lower())
        amount = float(match[1].replace(",", "")) if match else 0
        if match and match[3]:
            amount = round(amount * _SIZES[match[2]])
        examples = _PROGRAM_EXAMPLES if for_program else _EXAMPLES
        if not match or not amount:
            raise UsageError(
                f"Cannot read the budget {text!r}. Give an amount above zero with its unit, such "
                f"as {examples}."
            )
        counted, other = match[3], match[4]
        unit = counted.rstrip("s") + "s" if counted else "usd" if other == "usd" else "seconds"
        if unit in (("tokens", "usd") if for_program else ("calls",)):
            raise UsageError(
                f"A {'program' if for_program else 'model'}'s budget cannot be in {unit}. Give "
                f"one such as {examples}."
            )
        return cls(amount=amount * _SECONDS.get(other, 1), unit=unit)

    def share(self, cost: Cost) -> float:
        return float(getattr(cost, self.unit) / max(self.amount, 1e-9))

    def __str__(self) -> str:
        return f"{self.amount + self.top_up:,.12g} {'USD' if self.unit == 'usd' else self.unit}"
