"""Which reader a source's records need."""

from collections.abc import Collection

from promptshear.data.schemas.base import Flatten, Record
from promptshear.data.schemas.chat import chat_reader
from promptshear.data.schemas.label_studio import label_studio_reader
from promptshear.data.schemas.promptfoo import promptfoo_reader

_READERS = (promptfoo_reader, label_studio_reader, chat_reader)


def reader_for(first: Record, named: Collection[str]) -> Flatten:
    """`named` holds the columns that the user asked for, which no reader may take apart."""
    if first.keys() == {"item"} and isinstance(first["item"], dict) and "item" not in named:
        inner = reader_for(first["item"], named)  # OpenAI's Evals API wraps each row.
        return lambda record, found: inner(_unwrapped(record), found)
    readers = (recognise(first, named) for recognise in _READERS)
    return next(filter(None, readers), lambda record, _: record)


def _unwrapped(record: Record) -> Record:
    return item if isinstance(item := record.get("item"), dict) else record
