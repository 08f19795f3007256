"""A case's rules, and the parts that their checks are made of. `shrink` is given none of this."""

import importlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

CASES = Path(__file__).parent / "cases"
OPEN = ("bikes", "guesthouse", "tenants")
CLOSED = "closed"  # Neither read nor run until the code that it measures is final.

Check = Callable[[str], bool]


@dataclass(frozen=True)
class Rule:
    name: str
    check: Check
    inputs: tuple[str, ...]  # User messages that are not in the log.
    right: str  # The tests try the check on these two replies.
    wrong: str
    topic: str | None = None  # A pattern for messages that it concerns. None means all of them.
    logged: bool = True  # Whether the log exercises it.

    def among(self, replies: dict[str, str]) -> list[str]:
        """The replies that it applies to, of those to every rule's inputs."""
        return [replies[text] for text in (self.inputs if self.topic else replies)]

    def followed(self, replies: list[str]) -> bool:
        return 2 * sum(map(self.check, replies)) > len(replies)


def rules_of(case: str) -> list[Rule]:
    return importlib.import_module(f"benchmarks.shrinking.cases.{case}.checks").RULES


def with_more_inputs(case: str) -> list[Rule]:
    """Ten inputs cannot settle a rule that the model obeys only narrowly, so some have forty."""
    path = CASES / case / "more_inputs.json"
    more = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    return [replace(r, inputs=(*r.inputs, *more.get(r.name, ()))) for r in rules_of(case)]


def has(*patterns: str) -> Check:
    """Every pattern is in the reply, in any case."""
    return lambda reply: all(re.search(pattern, reply, re.I) for pattern in patterns)


def lacks(pattern: str) -> Check:
    """An empty reply fails, or saying nothing would follow every prohibition."""
    return lambda reply: bool(reply.strip()) and not has(pattern)(reply)


def under(words: int) -> Check:
    return lambda reply: 0 < len(reply.split()) < words


def both(first: Check, second: Check) -> Check:
    return lambda reply: first(reply) and second(reply)
