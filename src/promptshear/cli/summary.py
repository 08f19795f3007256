"""What a command prints when it ends."""

from collections.abc import Collection, Iterator

from rich.table import Table

from promptshear.cli.terminal import console, printable
from promptshear.messages import listed
from promptshear.report.page import REPORT_FILE
from promptshear.results.result import Entry, Estimate, Evaluation, Measured, Result
from promptshear.storage.folder import PROMPT_FILE

_MOST_LINES = 30


def show_result(result: Result, as_json: bool, already_said: Collection[str]) -> None:
    if as_json:
        print(result.model_dump_json(indent=2))
        return
    out, model = console(), result.model
    out.print(f"\nBest prompt ({printable(str(result.folder / PROMPT_FILE))}):", style="bold")
    lines = printable(result.best.prompt).split("\n")
    for line in lines[:_MOST_LINES] + ["…"] * (len(lines) > _MOST_LINES):
        out.print(f"  │ {line}")
    rows = f"{result.start.test.rows:,} held-out rows"
    precision = "" if model.dialect else f", in {model.final_precision}"
    out.print(printable(f"\n{result.metric} on {rows}, {model.name}{precision}:"), style="bold")
    table = Table("", "score (95% interval)", model.length_unit, "against the start", box=None)
    for name, entry in (("start", result.start), ("best", result.best), ("tuned", result.tuned)):
        if entry:
            table.add_row(name, _score(entry.test), f"{entry.length:,}", _change(entry))
    if result.majority is not None:
        table.add_row("majority", f"{100 * result.majority:.1f}", "", "")
    out.print(table, soft_wrap=False)
    out.print()
    for sentence in (*_remarks(result), *(n for n in result.notes if n not in already_said)):
        out.print(printable(sentence))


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


def _score(measured: Measured) -> str:
    low, high = measured.interval
    return f"{100 * measured.score:.1f} ({100 * low:.1f} to {100 * high:.1f})"


def _change(entry: Entry) -> str:
    change = entry.change
    if change is None or change.verdict == "unchanged":
        return str(change or "")
    low, high = change.interval
    return f"{100 * change.difference:+.1f} ({100 * low:+.1f} to {100 * high:+.1f}), {change}"


def _remarks(result: Result) -> Iterator[str]:
    if how := result.task.decoding:
        stop = f", and at the first of {listed(how.stop)}" if how.stop else ""
        yield f"Replies ended at {how.max_tokens:,} tokens{stop}. Use the same where you paste it."
    if result.tuned:
        yield (
            "`best` is plain text: paste it anywhere, and take the likeliest label word as the "
            "answer. `tuned` also needs its fitted readout, which `promptshear predict` applies."
        )
    for name, entry in (("best", result.best), ("tuned", result.tuned)):
        if entry and entry.change and (lost := list(entry.change.classes_lost.items())):
            shown = ", ".join(f"{label} ({100 * change:+.0f})" for label, change in lost[:8])
            more = f" and {len(lost) - 8} more" if lost[8:] else ""
            yield f"Classes whose recall fell under {name}: {shown}{more}."
    if result.removed:
        yield f"Removed, and untested beyond these rows: {listed(result.removed)}."
    if result.added:
        yield f"Added: {listed(result.added)}."
    if result.best.demonstrations:
        yield f"It quotes these rows of DATA: {', '.join(map(str, result.best.demonstrations))}."
    for name, cost in (result.cost_per_thousand_calls or {}).items():
        yield f"1,000 calls with {name}: {cost.uncached:.4g} USD, or {cost.cached:.4g} cached."
    spent = result.spent
    money = "" if spent.usd is None else f" and {spent.usd:.4g} USD"
    yield (
        f"Spent {spent.tokens:,} tokens{money} on {spent.candidates:,} candidates in "
        f"{spent.seconds:.0f} s. The report is {result.folder / REPORT_FILE}."
    )
