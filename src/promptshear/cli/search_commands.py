"""The commands that search."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import promptshear
from promptshear.cli import options as o
from promptshear.cli.options import Text, Texts, api_options, option

if TYPE_CHECKING:
    from promptshear.results.result import Result

_METHODS = "auto (default), quine, quine-steady, threshold, steepest, random, attribution or spell."


def demo(
    model: o.Model = None, budget: o.Budget = None, out: o.Out = None, json: o.Json = False
) -> None:
    """See it work: route model-written support tickets with a small model."""
    _search(promptshear.demo, json, model=model, budget=budget, out=out)


def optimize(
    data: o.Data,
    model: Annotated[str, option("--model", "MODEL", o.MODEL_HELP)],
    out: o.Out = None,
    json: o.Json = False,
    prompt: o.Prompt = None,
    system: o.System = None,
    shots: Annotated[
        int | None, option("--shots", "N", "Demonstrations per class to start with.")
    ] = None,
    no_chat_template: o.NoChatTemplate = False,
    input: o.Input = None,
    label: o.Label = None,
    label_words: o.LabelWords = None,
    task: o.Task = None,
    metric: o.Metric = None,
    metric_option: o.MetricOption = None,
    max_tokens: o.MaxTokens = None,
    stop: o.Stop = None,
    temperature: o.Temperature = None,
    top_k: o.TopK = None,
    best_of: o.BestOf = None,
    judge: o.Judge = None,
    judge_url: o.JudgeUrl = None,
    judge_key_env: o.JudgeKeyEnv = None,
    judge_price: o.JudgePrice = None,
    validation: Annotated[
        Text, option("--validation", "FILE", "Rows to choose the winner on. Default: DATA.")
    ] = None,
    test: Annotated[
        Text, option("--test", "FILE", "Rows to test on. Default: a fifth of DATA.")
    ] = None,
    method: Annotated[Text, option("--method", "NAME", _METHODS)] = None,
    set: Annotated[
        Texts, option("--set", "NAME=VALUE", "Change one of the method's settings. Repeatable.")
    ] = None,
    unit: Annotated[Text, option("--unit", "word|token", "The smallest piece to remove.")] = None,
    readable: Annotated[
        bool, option("--readable", None, "Make only edits that keep the prompt fluent.")
    ] = False,
    max_length: Annotated[
        int | None, option("--max-length", "N", "The longest prompt to return.")
    ] = None,
    tolerance: Annotated[
        float | None,
        option(
            "--tolerance", "POINTS", "Score to give up for a shorter prompt. Default: 1 in auto."
        ),
    ] = None,
    base_url: o.BaseUrl = None,
    api_key_env: o.ApiKeyEnv = None,
    request_option: o.RequestOption = None,
    price: o.Price = None,
    concurrency: o.Concurrency = None,
    rewriter: Annotated[
        Text, option("--rewriter", "MODEL", "A chat model that rewrites the instruction.")
    ] = None,
    rewriter_url: Annotated[Text, option("--rewriter-url", "URL", "The rewriter's server.")] = None,
    rewriter_key_env: Annotated[
        Text, option("--rewriter-key-env", "NAME", "As --api-key-env, for the rewriter.")
    ] = None,
    rewriter_price: Annotated[
        Texts, option("--rewriter-price", "input=…,output=…", "As --price, for the rewriter.")
    ] = None,
    budget: o.Budget = None,
    dtype: o.Dtype = None,
    workers: Annotated[
        int | None, option("--workers", "N", "Copies of a local model, each in a Ray actor.")
    ] = None,
    ray_address: Annotated[
        Text, option("--ray-address", "HOST:PORT", "Their cluster. Default: this machine.")
    ] = None,
    seed: o.Seed = None,
    no_rows: Annotated[
        bool, option("--no-rows", None, "Leave the test rows out of the report.")
    ] = False,
    dry_run: Annotated[
        bool, option("--dry-run", None, "Estimate calls, tokens and cost, and spend nothing.")
    ] = False,
) -> None:
    """Search for a shorter, more accurate prompt, and test it on held-out rows."""
    options = api_options(locals(), "json", "dry_run", "no_rows")
    options["report_rows"] = not no_rows
    if dry_run:
        from promptshear.cli.summary import show_estimate

        options.pop("out", None)
        show_estimate(promptshear.estimate(**options), json)
    else:
        _search(promptshear.optimize, json, **options)


def resume(
    run: o.Run, budget: o.Budget = None, trust: o.Trust = False, json: o.Json = False
) -> None:
    """Finish a run that stopped or, with --budget, spend that much more on it."""
    _search(promptshear.resume, json, run=run, budget=budget, trust=trust)


def _search(search: Callable[..., "Result"], as_json: bool, **options: Any) -> None:
    from promptshear.cli.summary import show_result
    from promptshear.cli.terminal import TerminalCallback

    with TerminalCallback() as callback:
        result = search(callback=callback, **options)
    show_result(result, as_json, callback.notes)
