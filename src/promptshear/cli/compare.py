"""What `compare` prints, and the status that it exits with."""

from collections.abc import Iterator
from pathlib import Path

import typer
from rich.table import Table

from promptshear.cli.terminal import console, printable
from promptshear.messages import counted, listed, quoted
from promptshear.report.figures import change_range, points, score_range, signed
from promptshear.results.compare_result import ChangedRow, CompareResult, Variant

GATE_FAILED = 3
_MOST_ROWS = 10  # For each variant.


def show_comparison(result: CompareResult, as_json: bool, report: Path | None) -> None:
    """The output is the same whether or not the gate fails."""
    if as_json:
        print(result.model_dump_json())
        if result.gate:
            console(stderr=True).print(printable(result.gate))
    else:
        _show(result, report)
    if not result.passed:
        raise typer.Exit(GATE_FAILED)


def _show(result: CompareResult, report: Path | None) -> None:
    out, baseline = console(), result.variants[0]
    groups = f", in {counted(baseline.groups, 'group')}" if baseline.groups else ""
    out.print(
        printable(f"{result.metric} on {counted(baseline.rows, 'row')}{groups}:"), style="bold"
    )
    if not out.is_terminal:  # A log has no width to fit.
        out.width = 1000
    out.print(_table(result), soft_wrap=False)
    for variant in result.variants:
        if variant.changed_rows:
            heading = (
                f"\n{variant.name} changed {counted(len(variant.changed_rows), 'row')}: "
                f"{variant.worse_rows:,} for the worse, {variant.better_rows:,} for the better."
            )
            out.print(printable(heading), style="bold")
            out.print(printable("\n".join(f"  {line}" for line in _changes(variant))))
    ending = [*result.notes, f"{result.spending} The answers are kept in {result.cache}."]
    ending += [f"The report is {report}."] if report else []
    out.print(printable("\n".join(["", *ending, *filter(None, [result.gate])])))


def _table(result: CompareResult) -> Table:
    table = Table(box=None, collapse_padding=True, pad_edge=False)
    is_priced = any(variant.usd_per_thousand_rows is not None for variant in result.variants)
    headers = ["", "score\n(95% interval)", "against the\nbaseline", "tokens a row\nin + out"]
    for header in [*headers, *["USD per\n1,000 rows"] * is_priced, "tokens\nspent now"]:
        table.add_column(header, overflow="fold")
    for variant in result.variants:
        usd = variant.usd_per_thousand_rows
        table.add_row(
            printable(variant.name),
            f"{points(variant.score)} ({score_range(variant)})",
            _change(variant),
            f"{variant.tokens.input:,.0f} + {variant.tokens.output:,.1f}",
            *["" if usd is None else f"{usd:.4g}"] * is_priced,
            f"{variant.spent.tokens:,}",
        )
    return table


def _change(variant: Variant) -> str:
    change = variant.change
    if change is None or change.verdict == "unchanged":
        return str(change or "baseline")
    return f"{signed(change.difference)} ({change_range(change.interval)}), {change.verdict}"


def _changes(variant: Variant) -> Iterator[str]:
    yield from map(_row, variant.changed_rows[:_MOST_ROWS])
    if more := len(variant.changed_rows[_MOST_ROWS:]):
        yield f"… and {more:,} more, which --json and --report list."
    if variant.change and variant.change.collapsed:
        yield f"It now almost never finds {listed(variant.change.collapsed)}."


def _row(row: ChangedRow) -> str:
    before, after = ("unreadable" if a is None else quoted(a) for a in (row.before, row.after))
    expected = "" if row.expected is None else f", expected {quoted(row.expected)}"
    return (
        f"row {row.row} {quoted(' | '.join(row.inputs.values()))}{expected}: "
        f"{before} ({row.score_before:.2g}) → {after} ({row.score_after:.2g})"
    )
