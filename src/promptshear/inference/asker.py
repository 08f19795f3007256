"""How a pipeline reaches its models: directly, or through answers that outlive the call."""

import hashlib
import math
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from pydantic import BaseModel, ValidationError

from promptshear.config.budget import Budget
from promptshear.config.settings import TaskSettings
from promptshear.loop.evaluator import Evaluator
from promptshear.models.asking import ask_directly
from promptshear.models.base import Chat, Model, Query, TokenCount, Usage, Value
from promptshear.models.server.connection import Connection
from promptshear.models.server.keys import is_openai
from promptshear.models.server.native import served_model
from promptshear.models.server.settings import Dialect
from promptshear.prepare.answer_mode import reply_tokens
from promptshear.prepare.backends import Backend
from promptshear.results.result import Spent
from promptshear.storage.answer_cache import AnswerCache
from promptshear.tasks.base import Role
from promptshear.version import __version__

_UNLIMITED = Budget(amount=math.inf, unit="seconds")


class Asker:
    """Keeps nothing."""

    def probed(
        self,
        role: Role,
        backend: Backend,
        settings: TaskSettings,
        chats: Sequence[Chat] = (),
        labels: Sequence[str] = (),
    ) -> tuple[Backend, int | None]:
        """The model as it really behaves, and the longest reply from which to read a label."""
        backend, _ = backend.probed(chats, labels)
        return backend, reply_tokens(settings, backend, labels, chats)

    def ask(self, role: Role, model: Model, queries: Sequence[Query]) -> list[Value]:
        return ask_directly(model, queries)


class _Probe(BaseModel):
    dialect: Dialect | None
    reply_tokens: int | None


class CachingAsker(Asker):
    """Keeps one prompt's answers, and its probes, under `root`.

    Each prompt and model has a store of its own, since only one process at a time can use one.
    """

    def __init__(self, root: Path, prompt: str) -> None:
        self._root = root
        self._prompt = prompt
        self._evaluators: dict[Role, Evaluator] = {}
        self._is_priced = False
        self._stores = ExitStack()

    def close(self) -> None:
        self._stores.close()

    def probed(
        self,
        role: Role,
        backend: Backend,
        settings: TaskSettings,
        chats: Sequence[Chat] = (),
        labels: Sequence[str] = (),
    ) -> tuple[Backend, int | None]:
        name, server, usage = backend.final.info.name, backend.server, Usage()
        weights = served_model(Connection(server), name) if server and not is_openai(server) else []
        place = _digest(__version__, role, backend.final.info.identity, weights, self._prompt)
        store = self._stores.enter_context(closing(AnswerCache.at(self._root / place)))
        document = _digest(backend.identity, chats, labels, settings.answer, settings.max_tokens)
        try:
            probe = _Probe.model_validate_json(store.document(document) or "")
        except ValidationError:
            backend, usage = backend.probed(chats, labels)
            probe = _Probe(
                dialect=backend.dialect and backend.dialect.model_copy(update={"prices": None}),
                reply_tokens=reply_tokens(settings, backend, labels, chats),
            )
            store.save_documents({document: probe.model_dump_json()})
        backend = Backend.open(name, server, probe.dialect) if server else backend
        self._is_priced |= bool(server and server.prices)
        self._evaluators[role] = Evaluator(store, {role: backend.final}, _UNLIMITED, store.phase)
        self._evaluators[role].charge(usage)
        return backend, probe.reply_tokens

    def ask(self, role: Role, model: Model, queries: Sequence[Query]) -> list[Value]:
        return self._evaluators[role].ask(role, queries)

    def token_counts(self, queries: Sequence[Query]) -> list[TokenCount]:
        """Of the target's answers, whenever they were paid for."""
        return self._evaluators["target"].token_counts(queries)

    @property
    def spent(self) -> Spent:
        """In this call, on the target and on any models that the metric asks."""
        usage = sum((own.usage for own in self._evaluators.values()), Usage())
        return Spent(
            tokens=usage.tokens,
            seconds=sum(own.seconds for own in self._evaluators.values()),
            calls=usage.calls,
            usd=usage.usd if self._is_priced else None,
            missing_labels=usage.missing_labels,
        )


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:32]
