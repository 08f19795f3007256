"""The Python API. Options have the command line's names, with underscores."""

from os import PathLike
from pathlib import Path
from typing import Any

from promptshear.config.callback import Callback
from promptshear.config.settings import Settings, TaskSettings
from promptshear.data.demo import demo_rows
from promptshear.data.reading import Source, read_table
from promptshear.data.table import Table
from promptshear.data.text import read_prompt
from promptshear.errors import UsageError
from promptshear.export import formats
from promptshear.inference import explain as explaining
from promptshear.inference.pipeline import Pipeline
from promptshear.inference.predictor import Predictor
from promptshear.loop import lifecycle
from promptshear.models.base import Precision
from promptshear.prepare.planning import Planner
from promptshear.prepare.request import prepare
from promptshear.prepare.task import conform
from promptshear.report import page
from promptshear.results.explanation import Explanation
from promptshear.results.result import Choice, Estimate, Evaluation, Result
from promptshear.storage.folder import check_free, read_result
from promptshear.storage.trust import require

Folder = str | PathLike[str]
DEMO_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_DEMO_BUDGET = "150k-tokens"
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
    "max_tokens",
    *_NO_SERVER,
}


def optimize(
    data: Source,
    model: Folder,
    *,
    out: Folder | None = None,
    validation: Source | None = None,
    test: Source | None = None,
    callback: Callback | None = None,
    **options: Any,
) -> Result:
    """Search for a better prompt, test it, and keep the run in `out` (default: under `runs/`).

    `data` is a file, a list of dicts, a frame or a data set. The options `prompt` and `system`
    take the text itself, or a `Path` to read it from.
    """
    settings = Settings.read({"model": model, **_with_files_read(options)})
    folder = None if out is None else _folder(out)
    if folder:
        check_free(folder)
    job = prepare(data, validation, test, settings)
    return _reported(lifecycle.start(job, folder, callback or Callback()))


def estimate(
    data: Source,
    model: Folder,
    *,
    validation: Source | None = None,
    test: Source | None = None,
    **options: Any,
) -> Estimate:
    """What `optimize` would spend. It calls no server and loads no weights."""
    settings = Settings.read({"model": model, **_with_files_read(options)})
    job = prepare(data, validation, test, settings)
    return Planner(job).estimate(settings.budget)


def resume(
    run: Folder, *, budget: str | None = None, trust: bool = False, callback: Callback | None = None
) -> Result:
    """Finish a run that stopped. With `budget`, spend that much more on it."""
    return _reported(lifecycle.resume(_folder(run), budget, trust, callback or Callback()))


def evaluate(
    data: Source,
    *,
    run: Folder | None = None,
    use: Choice | None = None,
    trust: bool = False,
    probabilities: bool = True,
    callback: Callback | None = None,
    **options: Any,
) -> Evaluation:
    """Score a `prompt` on a `model`, or a run's result, on every row.

    Of a run it scores the recommended result, unless `use` names another. With another `model`
    or `answer` it scores `best`. Without `probabilities`, a reply needs no second pass.
    """
    options = {n: value for n, value in _with_files_read(options).items() if value is not None}
    table = read_table(data)
    if run is None:
        if "model" not in options:
            raise UsageError("Say what to score: --prompt FILE with --model MODEL, or --run DIR.")
        settings = TaskSettings.read(options)
        pipeline, table = Pipeline.of_prompt(table, settings)
    else:
        pipeline, settings = _pipeline_of_run(read_result(_folder(run)), table, use, trust, options)
    return pipeline.evaluate(table, callback or Callback(), settings.group, probabilities)


def load(
    run: Folder, *, use: Choice | None = None, dtype: Precision | None = None, trust: bool = False
) -> Predictor:
    """A finished run: its `result`, and `predict` for new rows."""
    return Predictor(_folder(run), use, dtype, trust)


def write_report(run: Folder, *, rows: bool | None = None) -> Path:
    """Write the run's `report.html` again, with or without test `rows`. The choice is kept."""
    return page.write_report(read_result(_folder(run)), rows)


def explain(
    run: Folder,
    *,
    use: Choice = "best",
    budget: str | None = None,
    trust: bool = False,
    callback: Callback | None = None,
) -> Explanation:
    """Measure what each word of a result is worth, and add that to the report."""
    result = read_result(_folder(run))
    explanation = explaining.explain(result, use, budget, trust, callback or Callback())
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
    return formats.export(read_result(_folder(run)), format, use, point, rows, trust)


def demo(*, out: Folder | None = None, callback: Callback | None = None, **options: Any) -> Result:
    """Optimize a prompt that routes 400 model-written support tickets to four teams."""
    given = {name: value for name, value in options.items() if value is not None}
    options = {"model": DEMO_MODEL, "budget": _DEMO_BUDGET, **given}
    return optimize(demo_rows(), out=out, callback=callback, label="team", **options)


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
    if "model" in options or "base_url" in options:  # The run's key must not follow the rows.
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


def _with_files_read(options: dict[str, Any]) -> dict[str, Any]:
    files = {n: options[n] for n in ("prompt", "system") if isinstance(options.get(n), PathLike)}
    return options | {name: read_prompt(path) for name, path in files.items()}
