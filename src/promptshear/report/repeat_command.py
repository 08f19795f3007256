"""The shell commands that repeat a run."""

import json
import shlex

from promptshear.config.flags import flags_of
from promptshear.config.in_memory import is_in_memory
from promptshear.config.options import SearchOptions
from promptshear.report.repeat_call import repeat_call
from promptshear.results.result import Result

STAND_IN_DATA = "rows.csv"
_FOLDER = "runs/repeat"
_IN_PYTHON = {"model": "./saved-model", "metric": "metric.py:score"}
_FILES = {"prompt": "start-prompt.txt", "system": "start-system.txt", "tools": "start-tools.json"}


def repeat_command(result: Result) -> str:
    if result.settings.has_program:
        return repeat_call(result, _FOLDER)
    settings = result.settings.model_dump(mode="json", exclude_defaults=True)
    sources = {"data": STAND_IN_DATA, **result.sources}
    data = sources.pop("data")
    lines = []
    shrinks = result.settings.method == "shrink"
    for implied in ("task", "metric", "label", "method") if shrinks else ():
        del settings[implied]
    for name, stand_in in _IN_PYTHON.items():
        if is_in_memory(settings.get(name)):
            lines.append(f"# The {name} was a Python object. First save it as {stand_in}.")
            settings[name] = stand_in
    if "system" in settings and result.task.from_log:
        del settings["system"]
    if "tools" in settings:
        settings["tools"] = json.dumps(settings["tools"])
    for name, file in _FILES.items():
        if name in settings:
            lines.append(f"printf '%s\\n' {shlex.quote(settings[name])} > {file}")
            settings[name] = file
    flags, model = flags_of(SearchOptions), settings.pop("model")
    words = [word for n, value in (sources | settings).items() for word in flags[n].words(value)]
    name = "shrink" if shrinks else "optimize"
    command = ["promptshear", name, "./" * data.startswith("-") + data, "--model", model]
    lines.append(shlex.join([*command, *words, "--out", _FOLDER]))
    for budget in [*(earlier.budget for earlier in result.earlier), result.budget][1:]:
        amount = budget.replace(",", "").replace(" seconds", "s").replace(" ", "-").lower()
        lines.append(shlex.join(["promptshear", "resume", _FOLDER, "--budget", amount]))
    return "\n".join(lines)
