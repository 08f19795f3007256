"""Open the models that a run names."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from promptshear.config.in_memory import InMemory, is_in_memory, is_program, object_of, plain_name
from promptshear.config.settings import Settings
from promptshear.errors import UsageError
from promptshear.models.base import Chat, Model, Precision, Usage
from promptshear.models.program import ProgramModel
from promptshear.models.server.model import ServerModel
from promptshear.models.server.prices import listed_prices
from promptshear.models.server.probe import probe
from promptshear.models.server.settings import Dialect, ServerSettings
from promptshear.tasks.base import SCORER_ROLES, Role


@dataclass(frozen=True)
class Backend:
    """A model as the search uses it, and as final figures do."""

    search: Model
    final: Model
    server: ServerSettings | None = None
    dialect: Dialect | None = None

    @classmethod
    def open(
        cls,
        name: str,
        server: ServerSettings | None,
        dialect: Dialect | None = None,
        precisions: tuple[Precision | None, Precision | None] = (None, None),
        chat_template: bool = True,
        role: Role = "target",
        cluster: tuple[int, str | None] | None = None,  # Workers, and their Ray address.
        tools: Sequence[dict[str, Any]] = (),  # For a local model.
    ) -> Backend:
        """Calls no server and loads no weights. Without a dialect, a typical server is assumed."""
        refuse_program(name)
        loaded = object_of(name, "model") if is_in_memory(name) else None
        if loaded and (server or cluster):
            raise UsageError(
                "A loaded model runs in this process. Give a model's name instead, or leave out "
                "base_url, workers and ray_address."
            )
        if server:
            dialect = dialect or Dialect.assumed(server.tool_tokens)
            prices = server.prices or dialect.prices or listed_prices(name, server)
            server = server.model_copy(update={"prices": prices})
            model = ServerModel(name, server, dialect)
            return cls(model, model, server, dialect)
        with _needing("A local model", "local", "name a server with --base-url"):
            from promptshear.models.local.loading import Checkpoint
            from promptshear.models.local.model import LocalModel, default_precisions
            from promptshear.models.scorers import Scorer
        checkpoint = loaded or Checkpoint.find(name)
        wanted = [own or usual for own, usual in zip(precisions, default_precisions(), strict=True)]
        how: dict[str, Any] = {"chat_template": chat_template, "tools": tools}
        kind: Callable[..., Model] = Scorer if role in SCORER_ROLES else partial(LocalModel, **how)
        if cluster:
            with _needing("--workers", "ray", "leave that out"):
                from promptshear.models.cluster.model import ClusterModel
                from promptshear.models.cluster.pool import Pool
            kind = partial(ClusterModel, pool=Pool(*cluster), **how)
        models: dict[Precision, Model] = {p: kind(checkpoint, p) for p in wanted}
        return cls(models[wanted[0]], models[wanted[1]])

    def probed(
        self,
        chats: Sequence[Chat] = (),
        labels: Sequence[str] = (),
        check_cost: Callable[[Usage], None] = lambda _: None,
    ) -> tuple[Backend, Usage]:
        """Find out what a server really returns."""
        if not self.server:
            return self, Usage()
        dialect, usage = probe(self.search.info.name, self.server, chats, labels, check_cost)
        return Backend.open(self.search.info.name, self.server, dialect), usage

    @property
    def identity(self) -> str:
        return self.search.info.identity


def refuse_program(model: str) -> None:
    """Outside a search, only a model can be asked."""
    if is_program(model):
        raise UsageError(
            f"This run optimized the function {plain_name(model)}, and has no model to ask. Call "
            "that function yourself, with `result.entry().prompt`."
        )


def name_loaded(model: Any, tokenizer: Any) -> InMemory:
    """The name changes with the weights, so that settings never confuse two models."""
    with _needing("A loaded model", "local", "give a model's name"):
        from promptshear.models.local.loading import LoadedCheckpoint
    checkpoint = LoadedCheckpoint.of(model, tokenizer)
    return InMemory.of(f"{checkpoint.name}@{checkpoint.revision[:12]}", checkpoint)


def open_backends(
    settings: Settings,
    precisions: tuple[Precision | None, Precision | None],
    dialects: Mapping[str, Dialect] = {},
) -> dict[Role, Backend]:
    """The target, and any rewriter, judge and scorers."""
    if settings.has_program:
        target = _program(settings)
    else:
        target = Backend.open(
            settings.model,
            settings.server,
            dialects.get("target"),
            precisions,
            settings.chat_template,
            cluster=settings.cluster,
            tools=settings.tools,
        )
    backends: dict[Role, Backend] = {"target": target}
    for role, (name, server) in settings.helpers.items():
        same = name == settings.model and not (server or target.server or settings.tools)
        backends[role] = (
            target
            if same and settings.chat_template and role not in SCORER_ROLES
            else Backend.open(name, server, dialects.get(role), precisions, role=role)
        )
    return backends


def _program(settings: Settings) -> Backend:
    name, metric = settings.model, settings.metric or ""
    model = ProgramModel(
        plain_name(name),
        object_of(name, "program"),
        object_of(metric, "metric") if is_in_memory(metric) else None,
        settings.prompt or "",
        settings.concurrency,
    )
    return Backend(model, model)


def price_notes(backends: Mapping[Role, Backend], settings: Settings) -> Iterator[str]:
    """The prices that the user did not give."""
    given = {role: server for role, (_, server) in settings.helpers.items()}
    for role, backend in backends.items():
        own = given.get(role, settings.server)
        if backend.server and (prices := backend.server.prices) and own and not own.prices:
            yield (
                f"{backend.search.info.name} is listed at {prices.input:g} USD per million input "
                f"tokens and {prices.output:g} for output. If you pay otherwise, give "
                f"--{f'{role}-' * (role != 'target')}price."
            )


@contextmanager
def _needing(feature: str, extra: str, alternative: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f"{feature} needs {error.name}. Install promptshear with its `{extra}` extra "
            f"(pip install '.[{extra}]' in a clone), or {alternative}."
        ) from None
