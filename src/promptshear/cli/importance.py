"""What `explain` prints."""

from pathlib import Path

from rich.table import Table
from rich.text import Text

from promptshear.cli.terminal import console, printable
from promptshear.messages import counted
from promptshear.prompts.units import shorten
from promptshear.report.figures import change_range, points, signed
from promptshear.report.page import REPORT_FILE
from promptshear.results.explanation import Explanation, Importance

_MOST_SHOWN = 12  # From each end of the ranking.
_NOTABLE = 0.01


def show_explanation(explanation: Explanation, run: Path, as_json: bool) -> None:
    if as_json:
        print(explanation.model_dump_json(indent=2))
        return
    out, unit, ranked = console(), explanation.unit, explanation.ranked
    out.print()
    out.print(Text.assemble(*((printable(p.text), _style(p.worth)) for p in explanation.pieces)))
    out.print(
        printable(
            f"\nThe {explanation.use} prompt's {explanation.metric} is {points(explanation.score)} "
            f"on {counted(explanation.rows, 'row')} of DATA. What it loses without each {unit}:"
        ),
        style="bold",
    )
    table = Table(unit, "points (95% interval)", box=None)
    if ranked and ranked[0][1].probability is not None:
        table.add_column("in the right class's probability")
    for place, (text, worth) in enumerate(ranked):
        if place < _MOST_SHOWN or place >= len(ranked) - _MOST_SHOWN:
            table.add_row(printable(shorten(" ".join(text.split()))), *_cells(worth))
        elif place == _MOST_SHOWN:
            table.add_row(f"({len(ranked) - 2 * _MOST_SHOWN:,} more)", style="dim")
    out.print(table, soft_wrap=False)
    out.print()
    if labels := explanation.labels:
        counts = [f"{word} {before} → {now}" for word, (before, now) in labels.mentions.items()]
        out.print(printable(f"Label words, in the start and now: {', '.join(counts)}."))
        for name, lost in (
            ("label words", labels.without_words),
            ("whole output lines", labels.without_output_lines),
        ):
            found = f"are worth {_cells(lost)[0]} points" if lost else "are none"
            out.print(f"The demonstrations' {name} {found}.")
    money = "" if explanation.usd is None else f" and {explanation.usd:.4g} USD"
    for sentence in (
        *explanation.notes,
        "The search saw these rows, so worth leans high.",
        f"Spent {explanation.tokens:,} tokens{money}. {run / REPORT_FILE} shows every {unit}.",
    ):
        out.print(printable(sentence))


def _style(worth: Importance | None) -> str:
    if worth is None or abs(worth.weight) < _NOTABLE:
        return ""
    return ("bold " if worth.is_clear else "") + ("green" if worth.weight > 0 else "red")


def _cells(worth: Importance) -> list[str]:
    score = f"{signed(worth.score)} ({change_range(worth.interval)})"
    return [score] if worth.probability is None else [score, signed(worth.probability)]
