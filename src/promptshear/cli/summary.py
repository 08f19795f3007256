"""What a command prints when it ends."""

from collections.abc import Collection, Iterator

from rich.table import Table

from promptshear.cli.shrink import show_shrinking
from promptshear.cli.terminal import console, printable
from promptshear.messages import counted
from promptshear.prompts.template import Prompt
from promptshear.report.page import REPORT_FILE
from promptshear.results import advice
from promptshear.results.result import Entry, Estimate, Evaluation, Measured, Result
from promptshear.storage.folder import PROMPT_FILE, RESULT_FILE

_END_TURNS, _END_LINES = 3, 15  # Shown from each end of a long prompt.


def show_result(result: Result, as_json: bool, already_said: Collection[str]) -> None:
    if as_json:
        print(result.model_dump_json(indent=2))
        return
    if result.coverage:
        show_shrinking(result, already_said)
        return
    out, name, model = console(), result.recommended, result.model

    def section(heading: str, *lines: str) -> None:
        out.print(printable(f"\n{heading}"), style="bold")
        for line in lines:
            out.print(printable(line))

    section(f"Recommended: {name}" + " (unproven)" * (not result.proven), result.reason)
    whole = PROMPT_FILE if name == "best" else f'{RESULT_FILE}, under "{name}"'
    section(
        f"The {name} prompt (whole in {result.folder / whole}):",
        *(f"  │ {line}" for line in _prompt_lines(result.entry().template)),
    )
    precision = (
        "" if model.dialect or result.settings.has_program else f", in {model.final_precision}"
    )
    section(
        f"{result.metric} on {result.start.test.rows:,} held-out rows, {model.name}{precision}:"
    )
    out.print(_table(result), soft_wrap=False)
    for heading, texts in _changes(result).items():
        section(heading, *("  - " + text.replace("\n", "\n    ") for text in texts))
    out.print()
    for sentence in (*_remarks(result), *(n for n in result.notes if n not in already_said)):
        out.print(printable(sentence))
    commands = advice.commands(result, result.sources.get("data", "NEW_ROWS"))
    section(
        f"To use {name}:",
        advice.how_scored(result, name),
        *(f"  {line}" for line in commands.values()),
    )


def show_evaluation(evaluation: Evaluation, as_json: bool) -> None:
    if as_json:
        print(evaluation.model_dump_json())
        return
    how = f"{evaluation.model}, {evaluation.precision}" + ", with the readout" * evaluation.readout
    line = f"{evaluation.metric}: {_score(evaluation)} on {evaluation.rows:,} rows ({how})"
    print(printable("\n".join([line, *evaluation.notes])))


def show_estimate(estimate: Estimate, as_json: bool) -> None:
    if as_json:
        print(estimate.model_dump_json(indent=2))
        return
    figures = {
        "{:,} calls": estimate.calls,
        "{:,} tokens": estimate.tokens,
        "{:.4g} USD": estimate.usd,
        "{:.1f} minutes": estimate.minutes,
    }
    known = ", ".join(form.format(n) for form, n in figures.items() if n is not None)
    print(estimate.split)
    print(f"The starting prompt's length is {estimate.length:,}. Budget: {estimate.budget}.")
    print(
        f"With the final test, up to about {known}."
        if known
        else "What that buys depends on the server's speed; a budget in tokens can be estimated."
    )


def _prompt_lines(prompt: Prompt) -> list[str]:
    if not prompt.is_conversation:
        return _ends(prompt.text.split("\n"), _END_LINES, "line")
    turns = [
        f"{role}: " + "\n  ".join(_ends(own.text.split("\n"), _END_LINES, "line"))
        for role, own in prompt.turns()
    ]
    return "\n".join(_ends(turns, _END_TURNS, "turn")).split("\n")


def _ends(items: list[str], count: int, noun: str) -> list[str]:
    if (hidden := len(items) - 2 * count) < 2:
        return items
    return [*items[:count], f"… {hidden:,} more {noun}s …", *items[-count:]]


def _table(result: Result) -> Table:
    table = Table(box=None, collapse_padding=True)
    length = f"length in\n{result.model.length_unit}"
    tokens = "" if result.settings.has_program else "tokens a call\nin + out"
    for header in ("", "score\n(95% interval)", length, tokens):
        table.add_column(header, no_wrap=True)
    table.add_column("against the start")
    for name, entry in result.entries.items():
        tokens = f"{entry.tokens.input:,.0f} + {entry.tokens.output:,.1f}" if entry.tokens else ""
        table.add_row(name, _score(entry.test), f"{entry.length:,}", tokens, _change(entry))
    if result.majority is not None:
        table.add_row("majority", f"{100 * result.majority:.1f}")
    return table


def _score(measured: Measured) -> str:
    low, high = measured.interval
    return f"{100 * measured.score:.1f} ({100 * low:.1f} to {100 * high:.1f})"


def _change(entry: Entry) -> str:
    change = entry.change
    if change is None or change.verdict == "unchanged":
        return str(change or "")
    low, high = change.interval
    return f"{100 * change.difference:+.1f} ({100 * low:+.1f} to {100 * high:+.1f}), {change}"


def _changes(result: Result) -> dict[str, list[str]]:
    """What `best` lost and gained, under headings. New demonstrations are only counted."""
    start, best, added = result.start.template, result.best.template, result.added
    for rule in result.rules:
        added = [rest for text in added if (rest := text.replace(rule.text, "").strip())]
    if new := set(best.demonstrations) - set(start.demonstrations):
        added = [counted(len(new), "demonstration"), *added]
    found = {
        "Removed in best, and untested beyond these rows:": result.removed,
        "Added in best:": added,
        "Rules added in best, with the search rows that they were seen to change:": [
            f"{rule.text}\n{rule.effect}" for rule in result.rules
        ],
    }
    return {heading: texts for heading, texts in found.items() if texts}


def _remarks(result: Result) -> Iterator[str]:
    for name, entry in result.entries.items():
        if entry.change and (lost := list(entry.change.classes_lost.items())):
            shown = ", ".join(f"{label} ({100 * change:+.0f})" for label, change in lost[:8])
            more = f" and {len(lost) - 8} more" if lost[8:] else ""
            yield f"Classes whose recall fell under {name}: {shown}{more}."
    if result.failures:
        yield str(result.failures)
    if quoted := result.entry().demonstrations:
        yield f"The prompt quotes these rows of DATA: {', '.join(map(str, quoted))}."
    for use, cost in (result.cost_per_thousand_calls or {}).items():
        yield f"1,000 calls with {use}: {cost.uncached:.4g} USD, or {cost.cached:.4g} cached."
    spent = result.spent
    money = "" if spent.usd is None else f" and {spent.usd:.4g} USD"
    used = f"{spent.calls:,} calls" if result.settings.has_program else f"{spent.tokens:,} tokens"
    yield (
        f"Spent {used}{money} on {spent.candidates:,} candidates in "
        f"{spent.seconds:.0f} s. The report is {result.folder / REPORT_FILE}."
    )
