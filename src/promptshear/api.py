"""The Python API. Options have the command line's names, with underscores."""

import re
import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from os.path import isfile
from pathlib import Path
from typing import Any, Unpack

import promptshear.inference.compare
import promptshear.inference.explain
from promptshear.config.callback import Callback
from promptshear.config.in_memory import (
    LoadedModel,
    MetricFunction,
    ProgramFunction,
    is_in_memory,
    is_program,
    named_function,
    named_program,
)
from promptshear.config.options import SearchOptions, TaskOptions
from promptshear.config.settings import Settings, TaskSettings
from promptshear.config.tools import read_tools
from promptshear.data.demo import demo_rows
from promptshear.data.reading import Source, read_table
from promptshear.data.table import Table
from promptshear.data.text import read_prompt
from promptshear.errors import UsageError
from promptshear.exports import formats
from promptshear.inference.pipeline import Pipeline, columns_of
from promptshear.inference.predictor import Predictor
from promptshear.loop import lifecycle
from promptshear.models.base import Precision
from promptshear.prepare.backends import name_loaded, refuse_program
from promptshear.prepare.chat_log import with_log_tools
from promptshear.prepare.file_settings import with_file_settings
from promptshear.prepare.job import Job
from promptshear.prepare.program import prepare_program
from promptshear.prepare.program_planning import planner_for
from promptshear.prepare.request import prepare
from promptshear.prepare.shrinking import prepare_shrinking
from promptshear.prepare.task_record import conform, named_columns
from promptshear.report import comparison, page
from promptshear.results.compare_result import CompareResult
from promptshear.results.explanation import Explanation
from promptshear.results.result import Choice, Estimate, Evaluation, Result
from promptshear.storage.folder import check_free, read_result
from promptshear.storage.trust import require

Folder = str | PathLike[str]
DEMO_MODEL = "ibm-granite/granite-4.0-350m"
_DEMO_BUDGET = "30k-tokens"
_DEMO_TEST_ROWS = 80
_PROMPT_FILE = re.compile(r"(?i)\S+\.(?:txt|md|json|ya?ml|prompty?|j2|jinja2?|tmpl)")
_NO_SERVER: dict[str, Any] = {
    "base_url": None,
    "api_key_env": None,
    "request_options": {},
    "prices": None,
}
# What `evaluate` may change about a run. The rest defines its task.
_CHANGEABLE = {
    "model",
    "chat_template",
    "dtype",
    "metric",
    "concurrency",
    "seed",
    "answer",
    "group",
    "encoding",
    "max_tokens",
    *_NO_SERVER,
}


def optimize(
    data: Source,
    model: Folder | LoadedModel | None = None,
    *,
    program: ProgramFunction | None = None,
    tokenizer: Any = None,
    out: Folder | None = None,
    callback: Callback | None = None,
    **options: Unpack[SearchOptions],
) -> Result:
    """Search for a better prompt, test it, and keep the run in `out` (default: under `runs/`).

    `data`, `validation` and `test` are each a file, a list of dicts, a frame or a data set.
    `prompt` and `system` take the text itself, or a `Path` to read it from. `model` may be a
    loaded `transformers` model, which is left as it is; its `tokenizer` is by default found by its
    name. To generate, `metric` may be a function `(output, row) -> number`.

    In place of a model, `program(prompt, row)` may give the output. Its `prompt` is a text or a
    dict of named texts, and its `metric` may also return `(number, feedback)`. Either function may
    be async.
    """
    folder = None if out is None else _folder(out)
    if folder:
        check_free(folder)
    job = _job(data, _read(model, tokenizer, program, **options))
    return _reported(lifecycle.start(job, folder, callback or Callback()))


def shrink(
    log: Source,
    model: Folder | LoadedModel,
    *,
    tokenizer: Any = None,
    out: Folder | None = None,
    callback: Callback | None = None,
    **options: Unpack[SearchOptions],
) -> Result:
    """Shorten the `system` prompt, by default the log's own, and keep its behaviour.

    It needs no labels, and takes the options of `promptshear shrink`. The result's `coverage`
    has the evidence for each passage.
    """
    folder = None if out is None else _folder(out)
    if folder:
        check_free(folder)
    job = prepare_shrinking(log, _read(model, tokenizer, **options))
    return _reported(lifecycle.start(job, folder, callback or Callback()))


def estimate(
    data: Source,
    model: Folder | LoadedModel | None = None,
    *,
    program: ProgramFunction | None = None,
    tokenizer: Any = None,
    **options: Unpack[SearchOptions],
) -> Estimate:
    """What `optimize` would spend. It calls no server and loads no weights."""
    job = _job(data, _read(model, tokenizer, program, **options))
    return planner_for(job).estimate(job.spec.settings.budget)


def resume(
    run: Folder,
    *,
    budget: str | None = None,
    model: LoadedModel | None = None,
    tokenizer: Any = None,
    program: ProgramFunction | None = None,
    metric: MetricFunction | None = None,
    rows: Source | None = None,
    trust: bool = False,
    callback: Callback | None = None,
) -> Result:
    """Finish a run that stopped. With `budget`, spend that much more on it.

    A run that was given a loaded `model`, a `program` or a `metric` function needs the same again.
    So does a program need its `rows`, if they hold more than JSON can.
    """
    objects, callback = _read(model, tokenizer, program, metric=metric), callback or Callback()
    return _reported(lifecycle.resume(_folder(run), budget, trust, callback, objects, rows))


def evaluate(
    data: Source,
    *,
    run: Folder | None = None,
    use: Choice | None = None,
    model: Folder | LoadedModel | None = None,
    tokenizer: Any = None,
    trust: bool = False,
    probabilities: bool = True,
    callback: Callback | None = None,
    **options: Unpack[TaskOptions],
) -> Evaluation:
    """Score a `prompt` on a `model`, or a run's result, on every row.

    Of a run it scores the recommended result, unless `use` names another. With another `model`
    or `answer` it scores `best`. Without `probabilities`, a reply needs no second pass.
    """
    given = _read(model, tokenizer, **options)
    if run is None:
        if model is None:
            raise UsageError(
                "Say what to score: --model MODEL with --prompt FILE or --system FILE, or "
                "--run DIR."
            )
        settings = TaskSettings.read(with_file_settings(given))
        table = read_table(data, settings.encoding, named_columns(settings))
        pipeline, table = Pipeline.of_prompt(table, with_log_tools(table, settings))
    else:
        result = read_result(_folder(run))
        refuse_program(result.settings.model)
        table = read_table(data, given.get("encoding"), columns_of(result))
        pipeline, settings = _pipeline_of_run(result, table, use, trust, given)
    folder = None if run is None else _folder(run)
    return pipeline.evaluate(table, callback or Callback(), settings.group, probabilities, folder)


def compare(
    data: Source,
    *,
    model: Folder | LoadedModel | Sequence[Folder | LoadedModel],
    prompt: str | Path | Sequence[str | Path] | None = None,
    system: str | Path | Sequence[str | Path] | None = None,
    fail_if_worse: float | None = None,
    report: Folder | None = None,
    cache: Folder | None = None,
    tokenizer: Any = None,
    callback: Callback | None = None,
    **options: Any,
) -> CompareResult:
    """Score every prompt on every model as `evaluate` would, and set each against the first.

    The result has not `passed` if a drop exceeds `fail_if_worse` points and its interval excludes
    0. Answers are kept in `cache`, and reused. The other options are those of `evaluate`.
    `base_url`, `api_key_env` and `prices` may each be a list, with a value or None for each model.
    """
    path = None if report is None else comparison.checked_path(_folder(report))
    combinations = promptshear.inference.compare.combinations(model, system, prompt, options)
    variants = {
        name: TaskSettings.read(with_file_settings(_read(own, tokenizer, **given)))
        for name, own, given in combinations
    }
    result = promptshear.inference.compare.compare(
        data, variants, fail_if_worse, None if cache is None else _folder(cache), callback
    )
    if path:
        comparison.write_report(result, path)
    return result


def load(
    run: Folder,
    *,
    use: Choice | None = None,
    model: LoadedModel | None = None,
    tokenizer: Any = None,
    dtype: Precision | None = None,
    encoding: str | None = None,
    trust: bool = False,
) -> Predictor:
    """A finished run: its `result`, and `predict` for new rows.

    A run that was given a loaded `model` needs it again to predict.
    """
    return Predictor(
        _folder(run), use, dtype, trust, _read(model, tokenizer).get("model"), encoding
    )


def write_report(run: Folder, *, rows: bool | None = None) -> Path:
    """Write the run's `report.html` again, with or without test `rows`. The choice is kept."""
    return page.write_report(read_result(_folder(run)), rows)


def explain(
    run: Folder,
    *,
    use: Choice = "best",
    budget: str | None = None,
    model: LoadedModel | None = None,
    tokenizer: Any = None,
    metric: MetricFunction | None = None,
    trust: bool = False,
    callback: Callback | None = None,
) -> Explanation:
    """Measure what each word of a result is worth, and add that to the report."""
    result, objects = read_result(_folder(run)), _read(model, tokenizer, metric=metric)
    refuse_program(result.settings.model)
    explanation = promptshear.inference.explain.explain(
        result, use, budget, trust, callback or Callback(), objects
    )
    page.write_report(result)
    return explanation


def export(
    run: Folder,
    format: formats.Format = "text",
    *,
    use: Choice | None = None,
    point: int | None = None,
    rows: bool = True,
    trust: bool = False,
) -> str:
    """A result, or a `point` on the front, as the text of a file."""
    result = read_result(_folder(run))
    if result.settings.has_program and format != "text":
        raise UsageError("A program makes its own requests, so export its prompt as text.")
    if format == "python" and is_in_memory(result.settings.model):
        warnings.warn(
            f"This run used a loaded model, but the file loads {result.model.name} by name. If "
            "their weights differ, save your model and put its folder in the file.",
            stacklevel=2,
        )
    return formats.export(result, format, use, point, rows, trust)


def demo(
    *,
    model: Folder | None = None,
    out: Folder | None = None,
    callback: Callback | None = None,
    **options: Unpack[SearchOptions],
) -> Result:
    """Optimize a prompt that routes 400 model-written support tickets to four teams."""
    options["label"] = "team"
    options["budget"] = options.get("budget") or _DEMO_BUDGET
    rows = demo_rows()
    half = len(rows) // 2
    options["test"] = options.get("test") or rows[half:][:_DEMO_TEST_ROWS]
    return optimize(rows[:half], model or DEMO_MODEL, out=out, callback=callback, **options)


def _job(data: Source, options: dict[str, Any]) -> Job:
    validation, test = options.pop("validation", None), options.pop("test", None)
    if "model" not in options:
        raise UsageError("Give a model or, to optimize a function of your own, program=.")
    if is_program(str(options["model"])):
        texts = options.pop("prompt", None)
        return prepare_program(data, validation, test, texts, Settings.read(options))
    return prepare(data, validation, test, Settings.read(with_file_settings(options)))


def _reported(result: Result) -> Result:
    page.write_report(result)
    return result


def _pipeline_of_run(
    result: Result, table: Table, use: Choice | None, trust: bool, options: dict[str, Any]
) -> tuple[Pipeline, TaskSettings]:
    changeable = _CHANGEABLE - ({"max_tokens"} if result.task.decoding else set())
    _check_same_task(result, {n: value for n, value in options.items() if n not in changeable})
    options = {n: value for n, value in options.items() if n in changeable}
    inherited = result.settings.for_scoring()
    is_own_object = is_in_memory(inherited.model) and options.get("model") == inherited.model
    # The run's key must not follow the rows.
    if options.keys() & {"model", "base_url"} and not is_own_object:
        inherited = inherited.model_copy(update={**_NO_SERVER, "chat_template": True})
    require(result.folder, inherited, trust)
    settings = inherited.for_scoring(**options)
    if (
        settings.answers_like(result.settings)
        and options.get("answer", result.answer) == result.answer
    ):
        return Pipeline.of_result(result, use, settings), settings
    if use == "tuned":
        raise UsageError(
            "A readout belongs to the model that it was fitted on, and reads no reply. Use 'best'."
        )
    prompt, rows = result.entry(use or "best").template, conform(table, result.task).rows
    return Pipeline.afresh(prompt, result.task, settings, rows), settings


def _check_same_task(result: Result, options: dict[str, Any]) -> None:
    """A script may repeat the options that it gave the run, but not change them."""
    own = result.settings.for_scoring()
    found = own.for_scoring(input=result.task.inputs, label=result.task.label)
    asked = own.for_scoring(**options)
    for name in options:
        if getattr(asked, name) not in (getattr(own, name), getattr(found, name)):
            raise UsageError(f"A run fixes its own {name}. Leave out that option, or --run.")


def _folder(path: Folder) -> Path:
    return Path(path).expanduser()


def _names_a_file(text: str) -> bool:
    return "{" not in text and bool(_PROMPT_FILE.fullmatch(text) or isfile(text))  # noqa: PTH113


def _text(name: str, given: Any, encoding: str | None) -> Any:
    if isinstance(given, PathLike):
        return read_prompt(given, encoding)
    if isinstance(given, str) and _names_a_file(given):
        raise UsageError(
            f"{name}= takes the text itself, but {given!r} looks like a file's name. To read "
            f"that file, pass {name}=Path({given!r})."
        )
    return given


def _read(model: Any, tokenizer: Any, program: Any = None, /, **options: Any) -> dict[str, Any]:
    """The options that were given, with prompt files read and Python objects named."""
    if program is not None:
        if model is not None:
            raise UsageError("A program calls its own models. Give program= or a model, not both.")
        model = named_program(program)
    if not isinstance(model, str | PathLike | None):
        model = name_loaded(model, tokenizer)
    elif tokenizer is not None:
        raise UsageError("A tokenizer goes with a loaded model. Pass that too, or leave it out.")
    if callable(metric := options.get("metric")):
        options["metric"] = named_function(metric)
    encoding = options.get("encoding")
    for name in ("prompt", "system"):
        options[name] = _text(name, options.get(name), encoding)
    if isinstance(texts := options["prompt"], Mapping):
        if program is None:
            raise UsageError("Named texts are for a program. Add program=, or give one text.")
        options["prompt"] = {name: _text("prompt", own, encoding) for name, own in texts.items()}
    options["tools"] = read_tools(options.get("tools"))
    return {
        name: value for name, value in (options | {"model": model}).items() if value is not None
    }
