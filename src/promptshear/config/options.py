"""Each option's name, type, flag and help, for the API, the command line and the repeat command.

A new option needs a line here, and a field with its default in `settings.py`. An option that is
None takes its default. `--help` reads this module, so it imports nothing slow, and for that reason
repeats the choices of `template` and `dtype`.
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

from promptshear.config.flags import Escaped, Flag, JsonPairs, Pairs, Repeated, Switch, TextPairs
from promptshear.config.in_memory import MetricFunction

# `settings.py` checks against these.
Answer = Literal["reply", "ranked"]
TaskKind = Literal["classify", "generate"]
EditUnit = Literal["word", "token"]

_Model = str | PathLike[str] | None
_Texts = str | Sequence[str] | None
_Json = Mapping[str, Any] | None
_Prices = Mapping[str, float] | None
_PRICES = "input=…,output=…"

# Commands that take no other option share these.
BUDGET = Flag("AMOUNT", "Such as 2m, 300k-tokens, 500-candidates or 2usd.")
DTYPE = Flag("float32|bfloat16", "A local model's precision, final figures included.")
ENCODING = Flag("NAME", "Of files that are not Unicode, such as cp1250. Default: detected.")


class TaskOptions(TypedDict, total=False):
    """What it takes to score a prompt."""

    prompt: Annotated[
        str | Path | Mapping[str, str | Path] | None,  # Named texts are for a program.
        Flag(
            "FILE",
            "Text, a JSON or YAML list of messages, .prompty or .prompt.yml, with a placeholder "
            "such as {column} or {{column}} where a row's text goes.",
        ),
    ]
    system: Annotated[
        str | Path | None, Flag("FILE", "A system prompt; the row is the user's message.")
    ]
    template: Annotated[
        Literal["braces", "format", "double-braces", "dollar", "jinja"] | None,
        Flag(
            "SYNTAX",
            "How the prompt marks variables: braces, format, double-braces, dollar or jinja. "
            "Default: found from the file.",
        ),
    ]
    var: Annotated[
        _Json,
        TextPairs(
            "NAME=VALUE",
            "A prompt variable that no column holds. For a loop or a field, give JSON. Repeatable.",
        ),
    ]
    tools: Annotated[
        Sequence[Mapping[str, Any]] | Path | None,
        Flag("FILE", "A JSON list of the tools that the model may call."),
    ]
    encoding: Annotated[str | None, ENCODING]
    chat_template: Annotated[
        bool | None, Switch(None, "Send plain text, even to a chat model.", "--no-chat-template")
    ]
    input: Annotated[_Texts, Repeated("COLUMN", "A column that the model sees. Repeatable.")]
    label: Annotated[str | None, Flag("COLUMN", "The column with the right answer.")]
    label_words: Annotated[
        Mapping[Any, str] | None,
        Pairs("CLASS=WORD,…", "The word that the model gives for each class."),
    ]
    group: Annotated[
        str | None,
        Flag(
            "COLUMN",
            "Rows that share its value stay on one side of a split, and count once in intervals.",
        ),
    ]
    answer: Annotated[
        Answer | None,
        Flag(
            "reply|ranked",
            "Read the class from the model's reply, or take the likeliest label. Default: reply; "
            "ranked for base models, masked models and the papers' methods.",
        ),
    ]
    task: Annotated[TaskKind | None, Flag("classify|generate", "Default: classify.")]
    metric: Annotated[
        str | MetricFunction | None,
        Flag(
            "NAME",
            "To classify: accuracy (default), macro-f1, balanced-accuracy, mcc. To generate: "
            "exact, f1, number, json, set, contains, avoids, regex, style, judge or "
            "file.py:function.",
        ),
    ]
    metric_options: Annotated[
        _Json,
        JsonPairs("NAME=VALUE", "A generation metric's setting. Repeatable.", "--metric-option"),
    ]
    max_tokens: Annotated[
        int | None,
        Flag(
            "N",
            "The longest reply, to classify or to generate. Default: from the labels and a few "
            "trial replies, or from the right answers.",
        ),
    ]
    stop: Annotated[
        _Texts,
        Escaped("TEXT", "Ends a reply; \\n is a line break. Repeatable. Default: by prompt."),
    ]
    temperature: Annotated[
        float | None, Flag("T", "Sample replies. Default: 0, or 1 with --best-of.")
    ]
    top_k: Annotated[int | None, Flag("K", "Sample among the K likeliest tokens.")]
    best_of: Annotated[int | None, Flag("N", "Sample N replies a row, and keep one.")]
    judge: Annotated[_Model, Flag("MODEL", "The chat model that --metric judge asks.")]
    judge_url: Annotated[str | None, Flag("URL", "The judge's server.")]
    judge_key_env: Annotated[str | None, Flag("NAME", "As --api-key-env, for the judge.")]
    judge_prices: Annotated[_Prices, Pairs(_PRICES, "As --price, for the judge.", "--judge-price")]
    base_url: Annotated[str | None, Flag("URL", "An OpenAI-compatible server.")]
    api_key_env: Annotated[
        str | None, Flag("NAME", "The environment variable that holds the server's key.")
    ]
    request_options: Annotated[
        _Json,
        JsonPairs(
            "NAME=JSON", "A field to send with every request. Repeatable.", "--request-option"
        ),
    ]
    prices: Annotated[
        _Prices, Pairs(_PRICES, "USD per million tokens; also cached_input.", "--price")
    ]
    concurrency: Annotated[int | None, Flag("N", "Requests in flight. Default: 32.")]
    dtype: Annotated[Literal["float32", "bfloat16"] | None, DTYPE]
    seed: Annotated[int | None, Flag("N", "Default: 0.")]


class SearchOptions(TaskOptions, total=False):
    """What it takes to search for one."""

    validation: Annotated[Any, Flag("FILE", "Rows to choose the winner on. Default: from DATA.")]
    test: Annotated[Any, Flag("FILE", "Rows to test on. Default: a fifth of DATA.")]
    budget: Annotated[str | None, BUDGET]
    shots: Annotated[int | None, Flag("N", "Demonstrations per class to start with.")]
    method: Annotated[
        str | None,
        Flag(
            "NAME",
            "auto (default), readout, quine, quine-steady, threshold, steepest, random, "
            "attribution or spell.",
        ),
    ]
    set: Annotated[
        _Json, JsonPairs("NAME=VALUE", "Change one of the method's settings. Repeatable.")
    ]
    unit: Annotated[
        EditUnit | None,
        Flag(
            "word|token",
            "Edit freely outside <keep>, in pieces this small. The result may read oddly.",
        ),
    ]
    readable: Annotated[
        bool | None,
        Switch(
            None,
            "Edit only whole sentences, demonstrations and layout. On a chat model or a server, "
            "auto does so already.",
        ),
    ]
    max_length: Annotated[int | None, Flag("N", "The longest prompt to return.")]
    tolerance: Annotated[
        float | None, Flag("POINTS", "Score to give up for a shorter prompt. Default: 1 in auto.")
    ]
    rewriter: Annotated[
        _Model, Flag("MODEL", "A chat model that writes rules. On a server, by default the target.")
    ]
    rewriter_url: Annotated[str | None, Flag("URL", "The rewriter's server.")]
    rewriter_key_env: Annotated[str | None, Flag("NAME", "As --api-key-env, for the rewriter.")]
    rewriter_prices: Annotated[
        _Prices, Pairs(_PRICES, "As --price, for the rewriter.", "--rewriter-price")
    ]
    workers: Annotated[int | None, Flag("N", "Copies of a local model, each in a Ray actor.")]
    ray_address: Annotated[str | None, Flag("HOST:PORT", "Their cluster. Default: this machine.")]
    report_rows: Annotated[
        bool | None, Switch(None, "Leave the test rows out of the report.", "--no-rows")
    ]
