"""The Python export: a literal config, and whole copies of the modules that apply it."""

import inspect
import re
from pprint import pformat
from typing import Any

from promptshear.exports import standalone
from promptshear.exports.export_spec import ExportSpec
from promptshear.models import chat_models, matching
from promptshear.models.local import tool_calls
from promptshear.models.server import first_tokens
from promptshear.models.server.keys import is_openai
from promptshear.prompts import rendering
from promptshear.prompts.template import Part

_HEADING = '''"""A prompt that promptshear found. It needs only {packages}.

Import {functions} and pass a dict, or run this file with JSON Lines on standard input.
"""'''


def python_file(spec: ExportSpec) -> str:
    """All that comes from the run goes in as a literal, and none of it as code or comment."""
    spec.require_one_sample()
    config, dialect = _config(spec), spec.result.model.dialect
    scored = config["labels"] and not (dialect and dialect.route == "text")
    functions = ["predict", "probabilities"] if scored else ["predict"]
    backend = [first_tokens] if dialect else [chat_models, tool_calls]
    modules = [*[rendering] * spec.has_code, matching, *backend, standalone]
    pieces = [
        _HEADING.format(
            packages=("openai" + " and jinja2" * spec.has_code)
            if dialect
            else "transformers and torch",
            functions=" or ".join(f"`{name}`" for name in functions),
        ),
        f"CONFIG = {pformat(config, width=100, sort_dicts=False)}",
        *(re.sub(r"(?m)^from promptshear.*\n", "", inspect.getsource(m)).strip() for m in modules),
        "exported = ExportedPrompt(CONFIG)" + "".join(f"\n{f} = exported.{f}" for f in functions),
        'if __name__ == "__main__":\n    exported.answer_lines()\n',
    ]
    return "\n\n\n".join(pieces)


def _piece(part: Part) -> str | dict[str, str]:
    return part.text if part.is_written else {"code" if part.is_code else "column": part.text}


def _config(spec: ExportSpec) -> dict[str, Any]:
    task, model, server = spec.result.task, spec.result.model, spec.result.settings.server
    config: dict[str, Any] = {
        "messages": [(role, list(map(_piece, own.parts))) for role, own in spec.messages],
        "variables": task.prompt_files[0].variables if spec.has_code else {},
        "inputs": task.inputs,
        "labels": dict(zip(task.classes, task.label_words, strict=True)),
        "ranked": spec.is_ranked,
        "readout": spec.readout and spec.readout.model_dump(),
        "stop": spec.question.stop,
        "chat": model.chat,
    }
    if not (server and model.dialect):
        how = {n: getattr(spec.question, n) for n in ("max_tokens", "temperature", "top_k")}
        local = {"model": model.name, "dtype": model.final_precision, "masked": model.masked}
        return config | local | how | {"tools": spec.result.settings.tools}
    writer, dialect = spec.writer, model.dialect
    return config | {
        "base_url": server.base_url,
        "key_variable": server.api_key_env or ("OPENAI_API_KEY" if is_openai(server) else None),
        "reply_request": spec.reply_body(),
        "scoring_request": writer.scoring(()).body,
        "label_tokens": dialect.label_tokens if dialect.route == "named-tokens" else None,
        "exact_scores": dialect.route == "named-tokens" and dialect.whole_labels,
    }
