"""The commands that show a finished run, and ship it."""

import sys
from typing import Annotated

from typer import Option

import promptshear
from promptshear.cli import options as o
from promptshear.cli.options import Text, api_options, option


def report(
    run: o.Run,
    rows: Annotated[
        bool | None,
        Option(
            "--rows/--no-rows",
            help="Whether to show test rows; the choice is kept. Demonstrations always stay.",
            show_default=False,
        ),
    ] = None,
) -> None:
    """Write the run's report.html again, and print its path."""
    from promptshear.cli.terminal import printable

    print(printable(str(promptshear.write_report(run, rows=rows))))


def explain(
    run: o.Run,
    use: Annotated[
        Text, option("--use", "start|best|tuned", "Which result. Default: best.")
    ] = None,
    budget: o.Budget = None,
    json: o.Json = False,
    trust: o.Trust = False,
) -> None:
    """Measure what each remaining word is worth, in about a minute, and add it to the report."""
    options = api_options(locals(), "json")
    from promptshear.cli.importance import show_explanation
    from promptshear.cli.terminal import TerminalCallback

    with TerminalCallback() as callback:
        explanation = promptshear.explain(callback=callback, **options)
    show_explanation(explanation, run, json)


def export(
    run: o.Run,
    format: Annotated[
        Text, option("--format", "FORMAT", "text (default), messages, promptfoo or python.")
    ] = None,
    use: Annotated[
        Text,
        option("--use", "start|best|tuned", "Which result. Default: best, or in python, tuned."),
    ] = None,
    point: Annotated[
        int | None, option("--point", "N", "A point on the front instead; 1 is the shortest.")
    ] = None,
    no_rows: Annotated[
        bool, option("--no-rows", None, "Leave the held-out rows out of a promptfoo config.")
    ] = False,
    trust: o.Trust = False,
) -> None:
    """Print a prompt as text, chat messages, a promptfoo config or a standalone Python file."""
    options = api_options(locals())
    from promptshear.cli.terminal import printable

    text = promptshear.export(**options)
    sys.stdout.write(printable(text) if sys.stdout.isatty() else text)
