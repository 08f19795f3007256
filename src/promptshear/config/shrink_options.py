"""The options of `shrink`: those of `optimize` that apply to it, some with help of their own."""

from dataclasses import replace
from typing import Annotated, Any, TypedDict, cast

from promptshear.config.flags import flags_of
from promptshear.config.options import SearchOptions

_NAMES = (
    *("system", "tools", "template", "var", "encoding", "input", "group", "max_tokens"),
    *("temperature", "base_url", "api_key_env", "request_options", "prices", "concurrency"),
    *("rewriter", "rewriter_url", "rewriter_key_env", "rewriter_prices"),
    *("judge", "judge_url", "judge_key_env", "judge_prices"),
    *("budget", "dtype", "seed", "report_rows"),
)
_HELP = {
    "system": "The prompt to shorten. Default: the log's own system message.",
    "max_tokens": "The longest reply. Default: twice the log's longest, and at least 256.",
    "temperature": "As in production. Default: 0.",
    "rewriter": "A chat model that writes test inputs and shorter wordings. Default: MODEL.",
    "judge": "A chat model that sorts passages and compares replies. Default: the rewriter.",
    "report_rows": "Leave inputs and replies out of the report.",
}
_FLAGS = flags_of(SearchOptions)
_FIELDS = {
    name: Annotated[flag.hint, replace(flag, help=_HELP.get(name, flag.help))]
    for name, flag in ((name, _FLAGS[name]) for name in _NAMES)
}
ShrinkOptions: type = cast(Any, TypedDict)("ShrinkOptions", _FIELDS, total=False)
