"""A promptfoo config: the prompt, its model, and the held-out rows as tests.

promptfoo reads most strings as Nunjucks templates, and some as files or packages to run. All text
from the run is written so that it does neither.
"""

import json
import re
from importlib.resources import files
from typing import Any

from promptshear.config.settings import read_metric
from promptshear.data.answer_lists import members
from promptshear.errors import UsageError
from promptshear.exports.export_spec import ExportSpec, as_json
from promptshear.models.server.keys import is_openai
from promptshear.prompts.template import HISTORY, Prompt
from promptshear.tasks.generation.metrics.text_match import ExactMatch
from promptshear.tasks.history import history_messages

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


def promptfoo_config(spec: ExportSpec) -> str:
    result, task = spec.result, spec.result.task
    if result.model.masked:
        raise UsageError("promptfoo cannot read a masked model's answer. Use --format python.")
    names = _variable_names(task.inputs)
    words = dict(zip(task.classes, task.label_words, strict=True))
    histories = {prompt.slots[0] for role, prompt in spec.messages if role == HISTORY}
    tests: list[dict[str, Any]] = []
    for row in spec.rows:
        cells = {name: row[column] for column, name in names.items()}
        for column in histories:
            turns = [message.as_json() for message in history_messages(row, column)]
            cells[names[column]] = json.dumps(turns, ensure_ascii=False)
        if task.label:
            cells[_EXPECTED] = words.get(row[task.label], row[task.label])
        if task.label and task.several_right:
            cells[_EXPECTED] = json.dumps(members(row[task.label]), ensure_ascii=False)
        tests.append({"vars": {name: _inert(text) for name, text in cells.items()}})
    for test, written in zip(reversed(tests), reversed(spec.written), strict=False):
        test["description"] = "model-written"
        test["metadata"] = {"passage": _ACTIVE.sub(" ", written.passage or "")}
    pieced = {n for test in tests for n, value in test["vars"].items() if isinstance(value, dict)}
    slots = {
        column: f"({name}.pieces | join) if {name}.pieces else {name}" if name in pieced else name
        for column, name in names.items()
    }
    config: dict[str, Any] = {
        "description": "A prompt that promptshear found",
        "prompts": [{"label": "promptshear", "raw": _prompt(spec, slots)}],
        "providers": [_provider(spec)],
        "defaultTest": {"assert": _assertions(spec)},
        "tests": tests,
    }
    return as_json(config)


def _prompt(spec: ExportSpec, slots: dict[str, str]) -> str:
    messages = [{"role": role, "content": _template(p, slots)} for role, p in spec.messages]
    if not spec.result.model.chat:
        return _PLAIN_TEXT + spec.joined([message["content"] for message in messages])
    if all(role != HISTORY for role, _ in spec.messages):
        return as_json(messages).rstrip()
    # A row's turns vary in number, so the list is built while the template is rendered.
    lines = ["{% set _chat = [] %}"]
    for (role, prompt), message in zip(spec.messages, messages, strict=True):
        if role == HISTORY:
            added = f"({slots[prompt.slots[0]]}) | load"
        else:
            lines.append(f"{{% set _text %}}{message['content']}{{% endset %}}")
            added = f"[{{role: {json.dumps(role)}, content: _text}}]"
        lines.append(f"{{% set _chat = _chat.concat({added}) %}}")
    return "\n".join([*lines, "{{ _chat | dump }}"])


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
    model, server = spec.result.model, spec.writer.settings
    config: dict[str, Any] = {
        "apiBaseUrl": server.base_url,
        "passthrough": {
            k: v for k, v in spec.reply_body().items() if k not in ("messages", "prompt")
        },
        "omitDefaults": True,  # Or promptfoo adds a token limit and a temperature of its own.
        "showThinking": False,  # Or it puts the model's reasoning before the reply.
    }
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
    result, labels = spec.result, spec.result.task.label_words
    if not labels and result.metric != "exact":
        return []
    metric = None if labels else read_metric("exact", result.settings.metric_options)
    given = {
        "labels": labels,
        "stop": [mark for mark in spec.question.stop if mark],
        "several": result.task.several_right,
        "strict": isinstance(metric, ExactMatch) and metric.strict,
    }
    lines = "".join(f"const {name} = {json.dumps(value)};\n" for name, value in given.items())
    lines = lines.replace("{", r"\u007b").replace("}", r"\u007d")
    script = (files(__package__) / "grade.js").read_text(encoding="utf-8")
    return [{"type": "javascript", "value": lines + script}]
