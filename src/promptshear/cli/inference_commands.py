"""The commands that use a prompt."""

import sys
from pathlib import Path
from typing import Annotated, Any, cast

import promptshear
from promptshear.cli import options as o
from promptshear.cli.options import api_options, option


def evaluate(
    data: o.Data,
    run: Annotated[Path | None, option("--run", "DIR", "Score this run's result.")] = None,
    use: o.Use = None,
    prompt: o.Prompt = None,
    system: o.System = None,
    model: o.Model = None,
    json: o.Json = False,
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
    base_url: o.BaseUrl = None,
    api_key_env: o.ApiKeyEnv = None,
    request_option: o.RequestOption = None,
    concurrency: o.Concurrency = None,
    dtype: o.Dtype = None,
    seed: o.Seed = None,
    trust: o.Trust = False,
) -> None:
    """Score a prompt, or a run's result, on every row. With --run and --model: on another model."""
    options = api_options(locals(), "json")
    from promptshear.cli.summary import show_evaluation
    from promptshear.cli.terminal import TerminalCallback

    with TerminalCallback() as callback:
        evaluation = promptshear.evaluate(callback=callback, **options)
    show_evaluation(evaluation, json)


def predict(
    run: o.Run,
    data: o.Data,
    use: o.Use = None,
    json: Annotated[
        bool, option("--json", None, "Write JSON Lines with every probability, not CSV.")
    ] = False,
    dtype: o.Dtype = None,
    trust: o.Trust = False,
) -> None:
    """Write each row with its prediction to standard output, in order."""
    from promptshear.cli.predictions import write_predictions
    from promptshear.cli.terminal import TerminalCallback

    predictor = promptshear.load(run, use=cast(Any, use), dtype=cast(Any, dtype), trust=trust)
    write_predictions(predictor.stream(data, TerminalCallback()), sys.stdout, json)
