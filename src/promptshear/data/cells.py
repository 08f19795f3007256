"""Any value as the text that its author typed."""

import json
import sys
from collections.abc import Mapping
from datetime import datetime, time
from typing import Any

from promptshear.data.limits import MAX_NESTING


class JsonNumber(str):
    """A number as a JSON file spells it, so that 1.50 keeps its zero."""


DECODER = json.JSONDecoder(
    parse_int=JsonNumber, parse_float=JsonNumber, parse_constant=lambda _: None, strict=False
)


def cell_text(value: Any) -> str:
    """Raises RecursionError past the nesting limit, and TypeError for what is not text."""
    if isinstance(value, str):
        text = str(value)
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    if _is_missing(value):
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        # One gap turns a frame's whole column of integers into floats.
        return str(value).removesuffix(".0")
    if isinstance(value, datetime) and value.time() == time.min and value.tzinfo is None:
        return str(value.date())
    if isinstance(value, bytes):
        raise TypeError("bytes are not text")
    if isinstance(value, Mapping | list | tuple):
        return _json_text(value, MAX_NESTING)
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays.
        return cell_text(value.tolist())
    return str(value)


def is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else _is_missing(value)


def _is_missing(value: Any) -> bool:
    if value is None or (isinstance(value, float) and value != value):
        return True
    pandas = sys.modules.get("pandas")
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)


def _json_text(value: Any, levels_left: int) -> str:
    # json.dumps cannot write a number with the spelling that it was read with.
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, JsonNumber):
        return value
    if isinstance(value, bytes):
        raise TypeError("bytes are not text")
    if not isinstance(value, Mapping | list | tuple):
        return json.dumps(value, ensure_ascii=False, default=str)
    if levels_left == 0:
        raise RecursionError
    if isinstance(value, Mapping):
        pairs = (
            f"{_json_text(str(key), 0)}: {_json_text(item, levels_left - 1)}"
            for key, item in value.items()
        )
        return f"{{{', '.join(pairs)}}}"
    return f"[{', '.join(_json_text(item, levels_left - 1) for item in value)}]"
