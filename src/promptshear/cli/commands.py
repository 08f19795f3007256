"""The commands. Each imports its work when called, so that help is quick."""

import sys
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import promptshear
from promptshear.config.flags import flags_of
from promptshear.config.options import BUDGET, DTYPE, ENCODING, SearchOptions, TaskOptions
from promptshear.config.shrink_options import ShrinkOptions

Command = Callable[..., None]


def _option(metavar: str | None, text: str, *name: str) -> Any:
    return Option(*name, metavar=metavar, help=text, show_default=False)


def _use(default: str) -> Any:
    return _option("start|best|tuned", f"Which result. Default: {default}.")


_MODEL = _option(
    "MODEL", "A Hugging Face name or folder or, with --base-url, a server's model.", "--model"
)
Data = Annotated[
    str, Argument(metavar="DATA", help="Rows: CSV, TSV, JSON, JSON Lines, Parquet or xlsx.")
]
Run = Annotated[Path, Argument(metavar="RUN", help="A run's folder.")]
Model = Annotated[str | None, _MODEL]
Out = Annotated[Path | None, _option("DIR", "The run's folder. Default: under runs/.")]
Budget = Annotated[str | None, _option(BUDGET.metavar, BUDGET.help)]
_EACH = "Give it once, or once for each --model, with '' for none."
Json = Annotated[bool, _option(None, "Print the result as one JSON object.", "--json")]
Trust = Annotated[
    bool, _option(None, "Use the servers and code that someone else's run names.", "--trust")
]


def _taking(options: type) -> Callable[[Command], Command]:
    """Show Typer a flag for each key of a TypedDict, in place of the command's `**options`."""

    def decorate(command: Command) -> Command:
        flags = {
            n: f for n, f in flags_of(options).items() if n not in signature(command).parameters
        }

        @wraps(command)
        def with_flags(**given: Any) -> None:
            read = {n: flags[n].read(v) for n, v in given.items() if n in flags and v is not None}
            command(**given | read)

        parameters = list(signature(command).parameters.values())[:-1]
        for name, flag in flags.items():
            hint = Annotated[flag.parsed_as | None, _option(flag.metavar, flag.help, flag.name)]  # type: ignore[name-defined]
            parameters.append(
                Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=hint)
            )
        vars(with_flags)["__signature__"] = signature(command).replace(parameters=parameters)
        with_flags.__annotations__ = {own.name: own.annotation for own in parameters}
        return with_flags

    return decorate


def demo(model: Model = None, budget: Budget = None, out: Out = None, json: Json = False) -> None:
    """See it work: route model-written support tickets with a small model."""
    _search(promptshear.demo, json, model=model, budget=budget, out=out)


@_taking(SearchOptions)
def optimize(
    data: Data,
    model: Annotated[str, _MODEL],
    out: Out = None,
    json: Json = False,
    dry_run: Annotated[
        bool, _option(None, "Estimate calls, tokens and cost, and spend nothing.", "--dry-run")
    ] = False,
    screening: Annotated[str | None, Option(hidden=True)] = None,  # Only to say that it is gone.
    **options: Any,
) -> None:
    """Search for a shorter, more accurate prompt, and test it on held-out rows."""
    options |= {"data": data, "model": model, "screening": screening}
    if dry_run:
        from promptshear.cli.summary import show_estimate

        show_estimate(promptshear.estimate(**options), json)
    else:
        _search(promptshear.optimize, json, out=out, **options)


@_taking(ShrinkOptions)
def shrink(
    log: Annotated[str, Argument(metavar="LOG", help="Conversations, or rows of inputs.")],
    model: Annotated[str, _MODEL],
    out: Out = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Shorten a system prompt without labels, and show that no cut changed its behaviour."""
    _search(promptshear.shrink, json, log=log, model=model, out=out, **options)


def resume(run: Run, budget: Budget = None, trust: Trust = False, json: Json = False) -> None:
    """Finish a run that stopped or, with --budget, spend that much more on it."""
    _search(promptshear.resume, json, run=run, budget=budget, trust=trust)


@_taking(TaskOptions)
def evaluate(
    data: Data,
    run: Annotated[Path | None, _option("DIR", "Score this run's result.")] = None,
    use: Annotated[str | None, _use("the recommended one or, on another model, best")] = None,
    model: Model = None,
    json: Json = False,
    trust: Trust = False,
    **options: Any,
) -> None:
    """Score a prompt, or a run's result, on every row. With --run and --model: on another model."""
    from promptshear.cli.summary import show_evaluation

    options |= {"data": data, "run": run, "use": use, "model": model, "trust": trust}
    show_evaluation(_watched(promptshear.evaluate, probabilities=json, **options)[0], json)


@_taking(TaskOptions)
def compare(
    data: Data,
    model: Annotated[list[str], _option("MODEL", "As in evaluate. Repeatable.", "--model")],
    prompt: Annotated[
        list[Path] | None, _option("FILE", "As in evaluate. Repeatable.", "--prompt")
    ] = None,
    system: Annotated[list[Path] | None, _option("FILE", "A system prompt. Repeatable.")] = None,
    base_url: Annotated[list[str] | None, _option("URL", f"As in evaluate. {_EACH}")] = None,
    api_key_env: Annotated[list[str] | None, _option("NAME", f"As in evaluate. {_EACH}")] = None,
    prices: Annotated[
        list[str] | None, _option("input=…,output=…", f"As in evaluate. {_EACH}", "--price")
    ] = None,
    fail_if_worse: Annotated[
        float | None,
        _option("POINTS", "Exit with 3 if a drop exceeds this and its interval excludes 0."),
    ] = None,
    report: Annotated[Path | None, _option("FILE.html", "Also write a report.")] = None,
    cache: Annotated[
        Path | None,
        _option("DIR", "Where answers are kept. Default: ~/.local/state/promptshear/answers."),
    ] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Score prompts by models on the same rows. The first prompt and model are the baseline."""
    from promptshear.cli.compare import show_comparison

    options |= {"model": model, "prompt": prompt, "system": system, "cache": cache}
    options |= {"data": data, "fail_if_worse": fail_if_worse, "report": report}
    options |= {"base_url": base_url, "api_key_env": api_key_env}
    options["prices"] = _prices(prices) if prices else None
    show_comparison(_watched(promptshear.compare, **options)[0], json, report)


def _prices(texts: list[str]) -> list[Any]:
    """A price for each text, unless they are the parts of one, as evaluate reads them."""
    read = flags_of(TaskOptions)["prices"].read
    if all("output" in text or not text for text in texts):
        return [read([text]) if text else None for text in texts]
    return [read(texts)]


def predict(
    run: Run,
    data: Data,
    use: Annotated[str | None, _use("the recommended one")] = None,
    json: Annotated[
        bool, _option(None, "Write JSON Lines with every probability, not CSV.", "--json")
    ] = False,
    dtype: Annotated[str | None, _option(DTYPE.metavar, DTYPE.help)] = None,
    encoding: Annotated[str | None, _option(ENCODING.metavar, ENCODING.help)] = None,
    trust: Trust = False,
) -> None:
    """Write each row with its prediction to standard output, in order."""
    from promptshear.cli.predictions import write_predictions

    options: dict[str, Any] = {"use": use, "dtype": dtype, "trust": trust}
    predictor = promptshear.load(run, encoding=encoding, **options)
    write_predictions(predictor, use, data, json)


def report(
    run: Run,
    rows: Annotated[
        bool | None,
        _option(
            None,
            "Whether to show test rows; the choice is kept. Demonstrations always stay.",
            "--rows/--no-rows",
        ),
    ] = None,
) -> None:
    """Write the run's report.html again, and print its path."""
    from promptshear.cli.terminal import printable

    print(printable(str(promptshear.write_report(run, rows=rows))))


def explain(
    run: Run,
    use: Annotated[str, _use("best")] = "best",
    budget: Budget = None,
    json: Json = False,
    trust: Trust = False,
) -> None:
    """Measure what each remaining word is worth, in about a minute, and add it to the report."""
    from promptshear.cli.importance import show_explanation

    explanation, _ = _watched(promptshear.explain, run=run, use=use, budget=budget, trust=trust)
    show_explanation(explanation, run, json)


def export(
    run: Run,
    format: Annotated[
        str,
        _option(
            "FORMAT", "text (default), messages, request, promptfoo, python or tests.", "--format"
        ),
    ] = "text",
    use: Annotated[
        str | None, _use("the recommended one, but best for tuned unless the format is python")
    ] = None,
    point: Annotated[
        int | None, _option("N", "A point on the front instead; 1 is the shortest.")
    ] = None,
    no_rows: Annotated[
        bool, _option(None, "Leave the held-out rows out of a promptfoo config.", "--no-rows")
    ] = False,
    trust: Trust = False,
) -> None:
    """Print a prompt as text, chat messages, a request, a promptfoo config or a Python file."""
    from promptshear.cli.terminal import printable
    from promptshear.data.file_style import file_bytes

    options: dict[str, Any] = {"format": format, "use": use, "point": point, "trust": trust}
    text = promptshear.export(run, rows=not no_rows, **options)
    if sys.stdout.isatty():
        sys.stdout.write(printable(text.replace("\r\n", "\n").removeprefix("\ufeff")))
    else:
        sys.stdout.buffer.write(file_bytes(text))


def _search(search: Callable[..., Any], as_json: bool, **options: Any) -> None:
    from promptshear.cli.summary import show_result

    result, notes = _watched(search, **options)
    show_result(result, as_json, notes)


def _watched(work: Callable[..., Any], **options: Any) -> tuple[Any, list[str]]:
    """Call it with progress on standard error. Also gives the notes that were shown there."""
    from promptshear.cli.terminal import TerminalCallback

    with TerminalCallback() as callback:
        return work(callback=callback, **options), callback.notes
