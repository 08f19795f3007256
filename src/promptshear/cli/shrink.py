"""What `shrink` prints when it ends."""

from collections.abc import Collection

from promptshear.cli.terminal import console, printable
from promptshear.report.page import REPORT_FILE
from promptshear.results import advice
from promptshear.results.result import Result
from promptshear.storage.folder import PROMPT_FILE

_MOST_LISTED = 30


def show_shrinking(result: Result, already_said: Collection[str]) -> None:
    out, coverage, spent = console(), result.coverage, result.spent
    assert coverage

    def section(heading: str, lines: list[str]) -> None:
        if lines:
            out.print(printable(f"\n{heading}"), style="bold")
            more = [f"… and {len(lines) - _MOST_LISTED:,} more."] * (len(lines) > _MOST_LISTED)
            out.print(printable("\n".join([*lines[:_MOST_LISTED], *more])))

    lengths = f"{result.start.length:,} → {result.best.length:,} {result.model.length_unit}"
    section(
        f"Recommended: {result.recommended}",
        [result.reason, f"Length: {lengths}. Passages: {coverage.tally}."],
    )
    section("Removed in best:", [f"  - {own.text}" for own in coverage.with_status("removed")])
    reworded = coverage.with_status("reworded")
    section("Reworded in best:", [f"  - {own.text}\n    → {own.reworded}" for own in reworded])
    ignored = coverage.with_status("ignored")
    section("Kept, but the original does not follow:", [f"  - {own.text}" for own in ignored])
    money = "" if spent.usd is None else f" and {spent.usd:.4g} USD"
    lines = [note for note in result.notes if note not in already_said]
    if result.recommended == "best":
        lines += [str(coverage.saving), f"The shorter prompt is {result.folder / PROMPT_FILE}."]
    section(
        f"Spent {spent.tokens:,} tokens{money} in {spent.seconds:.0f} s.",
        [
            *lines,
            f"The evidence for each passage is in {result.folder / REPORT_FILE}.",
            f"For its tests: promptshear export {advice.run_argument(result)} --format tests",
        ],
    )
