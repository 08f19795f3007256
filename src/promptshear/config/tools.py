"""The tools that a model may call, in OpenAI's shape."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from promptshear.data.text import read_prompt
from promptshear.errors import UsageError

_SHAPE = 'a JSON list such as [{"type": "function", "function": {"name": …, "parameters": …}}]'


def read_tools(given: Any) -> Any:
    """From a file, or from what it would hold."""
    if not isinstance(given, str | PathLike):
        return given
    text = read_prompt(Path(given))
    try:
        return json.loads(text)
    except ValueError as error:
        raise UsageError(f"{given} is not JSON ({error}). --tools takes {_SHAPE}.") from None


def as_tools(given: Any) -> list[dict[str, Any]]:
    """From a list of tools or of bare functions, from one of them, or from a whole request."""
    if isinstance(given, Mapping):
        given = given.get("tools", [given])
    if isinstance(given, str) or not isinstance(given, Sequence):
        raise ValueError(f"give {_SHAPE}")
    tools, names = [], set()
    for number, tool in enumerate(given, 1):
        function = tool.get("function", tool) if isinstance(tool, Mapping) else None
        name = function.get("name") if isinstance(function, Mapping) else None
        if not (function and name and isinstance(name, str)):
            raise ValueError(f"tool {number} is not a function with a name. Give {_SHAPE}")
        if name in names:
            raise ValueError(f"two tools are named {name!r}. Rename one")
        names.add(name)
        if "function" not in tool:  # Anthropic's name for the parameters is input_schema.
            fields = {"parameters" if k == "input_schema" else k: v for k, v in tool.items()}
            tool = {"function": {k: v for k, v in fields.items() if k != "type"}}
        tools.append({"type": "function", **tool})
    return tools
