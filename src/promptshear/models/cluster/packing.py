"""Queries as bytes. Ray's own serializer takes ten times as long over many small tuples."""

import pickle
from collections.abc import Iterable

from promptshear.models.base import Message, Query
from promptshear.prompts.template import Span


def pack(queries: Iterable[Query]) -> bytes:
    """As plain tuples, which pickle writes without calling back into Python."""
    return pickle.dumps(
        [
            ([(role, [span[:] for span in spans], extra) for role, spans, extra in chat], question)
            for chat, question in queries
        ]
    )


def unpack(packed: bytes) -> list[Query]:
    return [
        Query(
            tuple(
                Message(role, tuple(map(Span._make, spans)), extra) for role, spans, extra in chat
            ),
            question,
        )
        for chat, question in pickle.loads(packed)
    ]
