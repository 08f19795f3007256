"""Which of a run's results to use, and why."""

from collections.abc import Mapping
from typing import NamedTuple

from promptshear.messages import listed
from promptshear.results.result import Choice, Entry

_LEAST_LEAD = 0.01  # A prompt alone is simpler to deploy, so a readout must earn its place.


class Recommendation(NamedTuple):
    recommended: Choice
    proven: bool
    reason: str


def recommend(
    entries: Mapping[Choice, Entry], constant: float | None, costs: Mapping[Choice, float]
) -> Recommendation:
    """`constant` is the score of one fixed answer, and `costs` are those of one call."""
    best, tuned = entries["best"], entries.get("tuned")
    judged = {
        name: _judge(name, entry, constant, costs[name] / max(costs["start"], 1e-12))
        for name, entry in entries.items()
        if name != "start"
    }
    if tuned and judged["tuned"].recommended == "tuned":
        rival = best if judged["best"].recommended == "best" else entries["start"]
        # Its validation score is cross-validated, so neither figure comes from a fitted row.
        leads = (
            tuned.test.score - rival.test.score,
            (tuned.validation or 0) - (rival.validation or 0),
        )
        if leads[0] >= _LEAST_LEAD and leads[1] > 0:
            return judged["tuned"]
    return judged["best"]


def _judge(name: Choice, entry: Entry, constant: float | None, cost: float) -> Recommendation:
    """`cost` is relative to the start's."""
    change = entry.change
    assert change
    subject, size = f"`{name}`", f"{100 * abs(change.difference):.1f} points"
    price = (
        f"costs {1 - cost:.0%} less a call"
        if cost < 1
        else f"costs {cost:.1f} times as much a call"
    )

    if entry.tokens is None:  # A program's tokens are unknown, so lengths were compared.
        price = f"is {1 - cost:.0%} shorter" if cost < 1 else f"is {cost:.1f} times as long"

    def keep(reason: str) -> Recommendation:
        return Recommendation("start", True, reason)

    if change.verdict == "unchanged":
        return keep("The search found no prompt that beats the start.")
    if change.verdict == "worse":
        return keep(f"{subject} scores {size} below the start.")
    if change.collapsed:
        return keep(
            f"{subject} almost never finds {listed(change.collapsed)}, which the start does."
        )
    # Halfway to the interval's end is about one standard error.
    if constant is not None and (entry.test.score + entry.test.interval[0]) / 2 <= constant:
        return keep(
            f"{subject} is no better than one constant answer, which scores {100 * constant:.1f}."
        )
    if change.verdict == "better":
        return Recommendation(name, True, f"{subject} scores {size} above the start, and {price}.")
    if cost >= 1:
        return keep(f"{subject} is not clearly better than the start, and {price}.")
    if change.verdict == "no worse":
        return Recommendation(name, True, f"{subject} is {change}, and {price}.")
    needed = f"about {change.rows_needed:,} test rows would settle it"
    if change.difference < 0:
        return keep(f"{subject} scores {size} below the start, which may be chance: {needed}.")
    return Recommendation(
        name,
        False,
        f"{subject} scored no lower than the start, and {price}. That is unproven: {needed}.",
    )
