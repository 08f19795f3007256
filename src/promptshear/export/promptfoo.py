"""A promptfoo config: the prompt, its model, and the held-out rows as tests.

promptfoo reads most strings as Nunjucks templates, and some as files or packages to run. All text
from the run is written so that it does neither.
"""

import json
import re
from typing import Any

from promptshear.errors import UsageError
from promptshear.export.export_spec import ExportSpec
from promptshear.models.server.keys import is_openai
from promptshear.models.server.settings import Dialect, ServerSettings
from promptshear.prompts.template import Prompt

LOCAL_SERVER = "http://localhost:8000/v1"
_EXPECTED = "expected"
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_RESERVED = {
    *("and", "or", "not", "in", "is", "if", "else", "true", "false", "none", "null"),
    *("env", "range", "cycler", "joiner", _EXPECTED),
}
_TAG_START = re.compile(r"\{(?=[{%#]|\Z)|#(?=\})")
_ACTIVE = re.compile(r"\{[{%#]|#\}|\A(?:file|package):")
# Writes nothing, but a prompt that starts with it is never taken for a file's name or for JSON.
_PLAIN_TEXT = "{{ '' -}}\n{{ '' }}"
_READ_EXPECTED = (
    "const expected = context.vars.expected.pieces?.join('') ?? context.vars.expected;\n"
    "const reply = typeof output === 'string' ? output : JSON.stringify(output);\n"
)
_NAMES_LABEL = r"""const words = (text) => ` ${text.toLowerCase().match(/[\p{L}\p{N}]+|\p{S}/gu)?.join(' ')} `;
return labels.find((label) => words(reply).includes(words(label))) === expected;"""  # noqa: E501


def promptfoo_config(spec: ExportSpec) -> str:
    result, task = spec.result, spec.result.task
    if result.model.masked:
        raise UsageError("promptfoo cannot read a masked model's answer. Use --format python.")
    names = _variable_names(task.inputs)
    words = dict(zip(task.classes, task.label_words, strict=True))
    tests = []
    for row in spec.rows:
        cells = {name: row[column] for column, name in names.items()}
        if task.label:
            cells[_EXPECTED] = words.get(row[task.label], row[task.label])
        tests.append({"vars": {name: _inert(text) for name, text in cells.items()}})
    pieced = {n for test in tests for n, value in test["vars"].items() if isinstance(value, dict)}
    slots = {
        column: f"({name}.pieces | join) if {name}.pieces else {name}" if name in pieced else name
        for column, name in names.items()
    }
    messages = [{"role": role, "content": _template(p, slots)} for role, p in spec.messages]
    raw = (
        json.dumps(messages, indent=2, ensure_ascii=False)
        if result.model.chat
        else _PLAIN_TEXT + "\n\n".join(message["content"] for message in messages)
    )
    config: dict[str, Any] = {
        "description": "A prompt that promptshear found",
        "prompts": [{"label": "promptshear", "raw": raw}],
        "providers": [_provider(spec)],
        "defaultTest": {"assert": _assertions(spec)},
        "tests": tests,
    }
    return json.dumps(config, indent=2, ensure_ascii=False) + "\n"


def _variable_names(columns: tuple[str, ...]) -> dict[str, str]:
    """A column's own name where Nunjucks allows it."""
    names = {}
    for number, column in enumerate(columns, 1):
        name = column if _NAME.fullmatch(column) and column not in _RESERVED else f"column{number}"
        while name != column and name in columns:
            name += "_"
        names[column] = name
    return names


def _template(prompt: Prompt, slots: dict[str, str]) -> str:
    texts = [""]  # Neighbouring parts are escaped together, since a tag may span them.
    for part in prompt.parts:
        if part.kind == "slot":
            texts += [f"{{{{ {slots[part.text]} }}}}", ""]
        else:
            texts[-1] += part.text
    texts[::2] = [_TAG_START.sub(r"{{ '\g<0>' }}", text) for text in texts[::2]]
    return "".join(texts)


def _inert(text: str) -> str | dict[str, list[str]]:
    """A variable has no escapes, so text that promptfoo would act on, or trim, goes in pieces."""
    if not _ACTIVE.search(text) and not text.endswith("\n"):
        return text
    return {"pieces": re.split(r"(?<=[{#])|(?=:)", text)}


def _provider(spec: ExportSpec) -> dict[str, Any]:
    model = spec.result.model
    server = spec.result.settings.server or ServerSettings(base_url=LOCAL_SERVER, chat=model.chat)
    request = spec.request(server, model.dialect or Dialect(), scores=False)
    config: dict[str, Any] = {"apiBaseUrl": server.base_url, "passthrough": request}
    if server.api_key_env:
        config["apiKeyEnvar"] = server.api_key_env
    elif not is_openai(server):
        config["apiKey"] = "unset"  # Or promptfoo would send this server OPENAI_API_KEY.
    if re.search(r'\{[{%#]|"(?:file|package):', json.dumps(config)) or "?" in server.base_url:
        raise UsageError(
            "promptfoo would not send this run's model name, address, stop strings or request "
            "options as they are. Use --format python."
        )
    return {"id": f"openai:{'chat' if model.chat else 'completion'}:{model.name}", "config": config}


def _assertions(spec: ExportSpec) -> list[dict[str, str]]:
    """promptfoo has none of the other generation metrics, so there the check is the user's."""
    result = spec.result
    if result.task.label_words:
        labels = json.dumps(sorted(result.task.label_words, key=len, reverse=True))
        labels = labels.replace("{", r"\u007b").replace("}", r"\u007d")
        check = f"const labels = {labels};\n{_NAMES_LABEL}"
    elif result.metric == "exact":
        check = "return reply.trim() === expected.trim();"
    else:
        return []
    return [{"type": "javascript", "value": _READ_EXPECTED + check}]
