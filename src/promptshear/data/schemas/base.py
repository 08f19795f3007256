"""What a reader of records is, and what it learns on the way."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from promptshear.data.table import Schema

Record = Mapping[str, Any]


@dataclass
class ReadingNotes:
    schema: Schema = Schema()  # noqa: RUF009
    skipped: Counter[str] = field(default_factory=Counter)  # By noun, such as "empty row".


Flatten = Callable[[Record, ReadingNotes], Record]


def objects(value: Any) -> list[Record]:
    """The objects in a list, and none in anything else."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def field_at(value: Any, *path: str) -> Any:
    """None where the path leads nowhere. A number is a place in a list.

    >>> field_at({"a": [{"b": 1}]}, "a", "0", "b"), field_at({"a": 1}, "a", "b")
    (1, None)
    """
    for key in path:
        if isinstance(value, list):
            value = {str(place): item for place, item in enumerate(value)}
        value = value.get(key) if isinstance(value, dict | Mapping) else None
    return value
