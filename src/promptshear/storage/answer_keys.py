"""The key under which an answer is stored. Its spelling is part of the run format."""

import hashlib
from functools import lru_cache

from promptshear.models.base import Message, Query, Question

_STORED_NAMES = {"BertScore": "Resemble", "Perplexity": "Surprise"}


def answer_key(identity: str, query: Query) -> bytes:
    chat = ", ".join(map(_spelt, query.chat)) + "," * (len(query.chat) == 1)
    text = f"({identity!r}, ({chat}))".encode(errors="surrogatepass")
    return hashlib.sha256(text + _question_digest(query.question)).digest()[:20]


def _spelt(message: Message) -> str:
    return f"Message(role={message.role!r}, spans={message.spans!r}){message.extra}"


@lru_cache(maxsize=64)
def _question_digest(question: Question) -> bytes:
    name, _, fields = repr(question).replace("), extra='')", "))").partition("(")
    text = f"{_STORED_NAMES.get(name, name)}({fields}"
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()
