"""The shell commands that repeat a run."""

import json
import shlex
from collections.abc import Iterator
from typing import Any

from promptshear.results.result import Result

STAND_IN_DATA = "rows.csv"
_FOLDER = "runs/repeat"
_FILES = {"prompt": "start-prompt.txt", "system": "start-system.txt"}
_FLAGS = {
    "prices": "price",
    "rewriter_prices": "rewriter_price",
    "judge_prices": "judge_price",
    "request_options": "request_option",
    "metric_options": "metric_option",
    "report_rows": "rows",
}
_JSON_VALUES = ("request_options", "metric_options", "set")


def repeat_command(result: Result) -> str:
    settings = result.settings.model_dump(mode="json", exclude_defaults=True)
    sources = {"data": STAND_IN_DATA, **result.sources}
    data = sources.pop("data")
    lines = []
    for name, file in _FILES.items():
        if name in settings:
            lines.append(f"printf '%s\\n' {shlex.quote(settings[name])} > {file}")
            settings[name] = file
    options = {"model": settings.pop("model"), **sources, **settings, "out": _FOLDER}
    words = [word for name, value in options.items() for word in _words(name, value)]
    lines.append(
        shlex.join(["promptshear", "optimize", "./" * data.startswith("-") + data, *words])
    )
    for budget in [*(earlier.budget for earlier in result.earlier), result.budget][1:]:
        amount = budget.replace(",", "").replace(" seconds", "s").replace(" ", "-").lower()
        lines.append(shlex.join(["promptshear", "resume", _FOLDER, "--budget", amount]))
    return "\n".join(lines)


def _words(name: str, value: Any) -> Iterator[str]:
    flag = _FLAGS.get(name, name).replace("_", "-")
    if isinstance(value, bool):
        yield f"--{flag}" if value else f"--no-{flag}"
        return
    if isinstance(value, dict):
        show = json.dumps if name in _JSON_VALUES else str
        value = [f"{key}={show(item)}" for key, item in value.items()]
    for item in value if isinstance(value, list) else [value]:
        yield from (f"--{flag}", str(item))
