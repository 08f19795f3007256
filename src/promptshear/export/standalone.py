"""One Python file that applies a prompt and its readout without promptshear."""

import ast
import inspect
from collections.abc import Callable
from pprint import pformat
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from promptshear.errors import UsageError
from promptshear.export.export_spec import ExportSpec
from promptshear.models.matching import match_label, without_reasoning
from promptshear.models.server.keys import is_openai
from promptshear.models.server.scores import labels_begun, spelled
from promptshear.prompts.template import Part


def standalone_file(spec: ExportSpec) -> str:
    """All that comes from the run goes in as a literal, and none of it as code or comment."""
    result, readout = spec.result, spec.readout
    task, model, server = result.task, result.model, result.settings.server
    if task.decoding and task.decoding.best_of > 1:
        raise UsageError(
            "This run picks among samples with its metric, which one file cannot carry. Apply it "
            "with `promptshear predict`, or export the prompt with --format text."
        )
    constants: dict[str, Any] = {
        "MESSAGES": [
            (role, [_piece(part, task.inputs) for part in prompt.parts])
            for role, prompt in spec.messages
        ]
    }
    if task.decoding:
        constants["STOP"] = list(task.decoding.stop)
    else:
        constants["LABELS"] = dict(zip(task.classes, task.label_words, strict=True))
    if readout:
        constants |= {"LABEL_WEIGHT": readout.label_weight, "BIAS": readout.bias}
        constants["WORDS"] = {name: readout.words.get(name, {}) for name in task.classes}
    if server and model.dialect:
        route: str = "generate" if task.decoding else model.dialect.route
        scores = route not in ("generate", "text")
        constants["BASE_URL"] = server.base_url
        constants["KEY_VARIABLE"] = server.api_key_env or (
            "OPENAI_API_KEY" if is_openai(server) else None
        )
        constants["REQUEST"] = spec.request(server, model.dialect, scores=scores)
        if route == "named-tokens":
            constants["TOKENS"] = model.dialect.label_tokens
    else:
        route = "generate" if task.decoding else "masked" if model.masked else "causal"
        constants |= {"MODEL": model.name, "DTYPE": model.final_precision}
        if how := task.decoding:
            sampling = {"temperature": how.temperature, "top_k": how.top_k or 0}
            constants["DECODING"] = {
                "max_new_tokens": how.max_tokens,
                "do_sample": bool(how.temperature),
                **(sampling if how.temperature else {}),
            }
    environment = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    helper = _HELPERS.get(route)
    return environment.get_template("standalone.py.jinja").render(
        constants={
            name: pformat(value, width=96 - len(name), sort_dicts=False).replace(
                "\n", "\n" + " " * len(f"{name} = ")
            )
            for name, value in constants.items()
        },
        helper=_source(helper) if helper else "",
        route=route,
        server=bool(server),
        chat=model.chat,
        readout=bool(readout),
    )


_HELPERS: dict[str, Callable[..., Any]] = {
    "generate": without_reasoning,
    "text": match_label,
    "top-logprobs": labels_begun,
    "named-tokens": spelled,
}


def _piece(part: Part, inputs: tuple[str, ...]) -> str | dict[str, str] | None:
    if part.kind != "slot":
        return part.text
    return {"column": part.text} if part.text in inputs else None


def _source(function: Callable[..., Any]) -> str:
    """The function with all that it uses from its module, so that the two cannot drift apart."""
    text = inspect.getsource(inspect.getmodule(function))  # type: ignore[arg-type]
    defined: dict[str, ast.stmt] = {}
    for node in ast.parse(text).body:
        match node:
            case ast.FunctionDef(name=name) | ast.Assign(targets=[ast.Name(id=name)]):
                defined[name] = node
    needed = [function.__name__]
    for name in needed:
        used = {node.id for node in ast.walk(defined[name]) if isinstance(node, ast.Name)}
        needed += (used & defined.keys()).difference(needed)
    return "\n".join(
        "\n\n" * isinstance(node, ast.FunctionDef) + str(ast.get_source_segment(text, node))
        for name, node in defined.items()
        if name in needed
    ).strip()
