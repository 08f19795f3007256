"""How much a run may spend."""

import re
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from promptshear.errors import UsageError

Unit = Literal["tokens", "candidates", "seconds", "usd"]
_SYNTAX = re.compile(r"(\d+(?:\.\d+)?)(?:([km]?)[- ]?(tokens?|candidates?)|[- ]?(s|m|min|h|usd))")
_SIZES = {"": 1, "k": 1e3, "m": 1e6}
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600}


class Cost(NamedTuple):
    tokens: float = 0
    candidates: float = 0
    seconds: float = 0
    usd: float = 0


class Budget(BaseModel):
    model_config = ConfigDict(frozen=True)

    amount: float
    unit: Unit

    @classmethod
    def parse(cls, text: str) -> "Budget":
        """>>> str(Budget.parse("300k-tokens")), str(Budget.parse("2m"))
        ('300,000 tokens', '120 seconds')
        """
        match = _SYNTAX.fullmatch(text.strip().lower().replace(",", ""))
        if not match or not float(match[1]):
            raise UsageError(
                f"Cannot read the budget {text!r}. Give an amount above zero with its unit, such "
                "as 90s, 2m, 300k-tokens, 500-candidates or 2usd."
            )
        number, size, counted, other = match.groups()
        if counted:
            unit: Unit = "tokens" if counted.startswith("token") else "candidates"
            return cls(amount=round(float(number) * _SIZES[size]), unit=unit)
        if other == "usd":
            return cls(amount=float(number), unit="usd")
        return cls(amount=float(number) * _SECONDS[other], unit="seconds")

    def share(self, cost: Cost) -> float:
        return float(getattr(cost, self.unit) / max(self.amount, 1e-9))

    def __str__(self) -> str:
        return f"{self.amount:g} USD" if self.unit == "usd" else f"{self.amount:,.0f} {self.unit}"
