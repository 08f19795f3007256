"""Options that several commands take, and how their text becomes the API's values."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from promptshear.errors import UsageError


def option(name: str, metavar: str | None, text: str) -> Any:
    return Option(name, metavar=metavar, help=text, show_default=False)


Text = str | None
Texts = list[str] | None

Data = Annotated[
    str, Argument(metavar="DATA", help="Rows: CSV, TSV, JSON, JSON Lines, Parquet or xlsx.")
]
Run = Annotated[Path, Argument(metavar="RUN", help="A run's folder.")]
Out = Annotated[Path | None, option("--out", "DIR", "The run's folder. Default: under runs/.")]
Json = Annotated[bool, option("--json", None, "Print the result as one JSON object.")]
Trust = Annotated[
    bool, option("--trust", None, "Use the servers and code that someone else's run names.")
]
Use = Annotated[
    Text, option("--use", "start|best|tuned", "Which result. Default: tuned, else best.")
]
MODEL_HELP = "A Hugging Face name or folder or, with --base-url, a server's model."
Model = Annotated[Text, option("--model", "MODEL", MODEL_HELP)]
Prompt = Annotated[
    Path | None, option("--prompt", "FILE", "A prompt, with {column} where a row's text goes.")
]
System = Annotated[
    Path | None, option("--system", "FILE", "A system prompt; the row is the user's message.")
]
NoChatTemplate = Annotated[
    bool, option("--no-chat-template", None, "Send plain text, even to a chat model.")
]
Input = Annotated[Texts, option("--input", "COLUMN", "A column that the model sees. Repeatable.")]
Label = Annotated[Text, option("--label", "COLUMN", "The column with the right answer.")]
LabelWords = Annotated[
    Texts, option("--label-words", "CLASS=WORD,…", "The word that the model gives for each class.")
]
Task = Annotated[Text, option("--task", "classify|generate", "Default: classify.")]
Metric = Annotated[
    Text,
    option(
        "--metric",
        "NAME",
        "To classify: accuracy (default), macro-f1, balanced-accuracy, mcc. To generate: exact, "
        "f1, number, json, contains, avoids, regex, style, judge or file.py:function.",
    ),
]
MetricOption = Annotated[
    Texts, option("--metric-option", "NAME=VALUE", "A generation metric's setting. Repeatable.")
]
MaxTokens = Annotated[
    int | None, option("--max-tokens", "N", "The longest reply. Default: from the right answers.")
]
Stop = Annotated[
    Texts,
    option("--stop", "TEXT", "Ends a reply; \\n is a line break. Repeatable. Default: by prompt."),
]
Temperature = Annotated[
    float | None, option("--temperature", "T", "Sample replies. Default: 0, or 1 with --best-of.")
]
TopK = Annotated[int | None, option("--top-k", "K", "Sample among the K likeliest tokens.")]
BestOf = Annotated[int | None, option("--best-of", "N", "Sample N replies a row, and keep one.")]
Judge = Annotated[Text, option("--judge", "MODEL", "The chat model that --metric judge asks.")]
JudgeUrl = Annotated[Text, option("--judge-url", "URL", "The judge's server.")]
JudgeKeyEnv = Annotated[Text, option("--judge-key-env", "NAME", "As --api-key-env, for the judge.")]
JudgePrice = Annotated[
    Texts, option("--judge-price", "input=…,output=…", "As --price, for the judge.")
]
Dtype = Annotated[
    Text,
    option("--dtype", "float32|bfloat16", "A local model's precision, final figures included."),
]
Seed = Annotated[int | None, option("--seed", "N", "Default: 0.")]
Budget = Annotated[
    Text, option("--budget", "AMOUNT", "Such as 2m, 300k-tokens, 500-candidates or 2usd.")
]
BaseUrl = Annotated[Text, option("--base-url", "URL", "An OpenAI-compatible server.")]
ApiKeyEnv = Annotated[
    Text, option("--api-key-env", "NAME", "The environment variable that holds the server's key.")
]
RequestOption = Annotated[
    Texts,
    option("--request-option", "NAME=JSON", "A field to send with every request. Repeatable."),
]
Price = Annotated[
    Texts, option("--price", "input=…,output=…", "USD per million tokens; also cached_input.")
]
Concurrency = Annotated[
    int | None, option("--concurrency", "N", "Requests in flight. Default: 32.")
]

# Each option that takes NAME=VALUE: its name in the API, and whether commas separate its pairs.
_PAIRS = {
    "label_words": ("label_words", True),
    "price": ("prices", True),
    "rewriter_price": ("rewriter_prices", True),
    "judge_price": ("judge_prices", True),
    "metric_option": ("metric_options", False),
    "request_option": ("request_options", False),
    "set": ("set", False),
}


def api_options(arguments: dict[str, Any], *handled: str) -> dict[str, Any]:
    """A command's arguments as the API takes them, less those left out and those `handled`."""
    options: dict[str, Any] = {}
    for name, value in arguments.items():
        if name in handled or value is None or value is False:
            continue
        if name in _PAIRS:
            options[_PAIRS[name][0]] = _pairs(name, value, _PAIRS[name][1])
        elif name == "stop":
            options[name] = [text.replace("\\n", "\n") for text in value]
        elif name.startswith("no_"):
            options[name.removeprefix("no_")] = False
        else:
            options[name] = value
    return options


def _pairs(name: str, texts: list[str], listed: bool) -> dict[str, Any]:
    pairs: dict[str, Any] = {}
    for text in texts:
        # Given once for each pair, the option can name a class that holds a comma.
        for pair in text.split(",") if listed and text.count("=") > 1 else [text]:
            # A class may hold "=", as "<=50K" does; so may a JSON value.
            key, equals, value = pair.rpartition("=") if listed else pair.partition("=")
            if not equals or not key.strip():
                raise UsageError(f"--{name.replace('_', '-')} takes NAME=VALUE. Add the '='.")
            pairs[key.strip()] = value
            if not listed:
                with suppress(ValueError):
                    pairs[key.strip()] = json.loads(value)
    return pairs
