"""A run's figures in words."""

from typing import Literal, NamedTuple

from promptshear.results.result import Entry, Measured, Result


class Verdict(NamedTuple):
    tone: Literal["good", "unsure", "bad"]
    headline: str
    reason: str


def points(share: float) -> str:
    return f"{100 * share:.1f}"


def signed(share: float) -> str:
    """>>> signed(0.125), signed(-0.0001)
    ('+12.5', '0.0')
    """
    return f"{100 * share:+.1f}" if round(100 * share, 1) else "0.0"


def score_range(measured: Measured) -> str:
    return " to ".join(map(points, measured.interval))


def change_range(interval: tuple[float, float]) -> str:
    return " to ".join(map(signed, interval))


def entries(result: Result) -> dict[str, Entry]:
    named = {"start": result.start, "best": result.best, "tuned": result.tuned}
    return {name: entry for name, entry in named.items() if entry}


def verdict(result: Result) -> Verdict:
    """Whether to ship, by the test rows alone."""
    found = {name: entry for name, entry in entries(result).items() if entry.change}
    reason = " ".join(_against_start(name, entry, result) for name, entry in found.items())
    gains = [name for name, entry in found.items() if _improves(entry, result.start)]
    chance = -float("inf") if result.majority is None else result.majority
    useful = [name for name in gains if found[name].test.interval[0] > chance]
    if useful:
        return Verdict(
            "good", "Ship the tuned result" if useful == ["tuned"] else "Ship it", reason
        )
    if gains:
        doubt = f"But always giving the commonest class scores {points(chance)}, and no result "
        doubt += "that improves on the start is clearly above that."
        return Verdict("unsure", "Not good enough yet", f"{reason} {doubt}")
    if any(entry.change and entry.change.verdict == "inconclusive" for entry in found.values()):
        return Verdict("unsure", "Not proven yet", reason)
    return Verdict("bad", "Keep the starting prompt", reason)


def _improves(entry: Entry, start: Entry) -> bool:
    outcome = entry.change and entry.change.verdict
    return outcome == "better" or (outcome == "no worse" and entry.length < start.length)


def _against_start(name: str, entry: Entry, result: Result) -> str:
    change = entry.change
    assert change
    subject = "The best prompt" if name == "best" else "With a fitted readout, the tuned result"
    size = f"{points(abs(change.difference))} points"
    match change.verdict:
        case "unchanged":
            return "The search found no prompt that beats the start."
        case "inconclusive":
            return (
                f"{subject} differs from the start by {signed(change.difference)} points, which "
                f"may be chance; about {change.rows_needed:,} test rows would settle it."
            )
        case "no worse":
            claim = f"is {change}"
        case _:
            claim = f"scores {size} {'above' if change.verdict == 'better' else 'below'} the start"
    saved = result.start.length - entry.length
    if name == "best" and saved:
        share = abs(saved) / max(1, result.start.length)
        claim += f", and is {share:.0%} {'shorter' if saved > 0 else 'longer'}"
    return f"{subject} {claim}."
