"""A run's options once they are checked, with their defaults. `options.py` describes each."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, field_validator

from promptshear.config.in_memory import InMemory, is_in_memory, is_program, object_of, plain_name
from promptshear.config.options import Answer, EditUnit, TaskKind
from promptshear.config.tools import as_tools
from promptshear.data.cells import cell_text
from promptshear.data.file_style import StyledText
from promptshear.errors import UsageError
from promptshear.messages import listed, quoted
from promptshear.models.base import Precision
from promptshear.models.server.settings import Prices, ServerSettings
from promptshear.prompts.syntaxes import Syntax
from promptshear.search.method import MethodSettings
from promptshear.search.registry import METHODS
from promptshear.tasks.base import Role
from promptshear.tasks.generation.metrics.base import Metric
from promptshear.tasks.generation.metrics.function import UserFunction
from promptshear.tasks.generation.metrics.registry import METRICS

_GENERATION_ONLY = (
    "metric_options",
    "stop",
    "temperature",
    "top_k",
    "best_of",
    "judge",
)


class TaskSettings(BaseModel):
    """What it takes to score a prompt."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    model: str
    prompt: str | None = None
    system: str | None = None
    template: Syntax | None = None
    var: dict[str, str] = {}
    tools: list[dict[str, JsonValue]] = []
    encoding: str | None = None
    chat_template: bool = True
    input: tuple[str, ...] = ()
    label: str | None = None
    label_words: dict[str, str] = {}
    group: str | None = None
    answer: Answer | None = None
    task: TaskKind = "classify"
    metric: str | None = None
    metric_options: dict[str, JsonValue] = {}
    max_tokens: int | None = Field(None, ge=1)
    stop: tuple[str, ...] = ()
    temperature: float | None = Field(None, ge=0, allow_inf_nan=False)
    top_k: int | None = Field(None, ge=1)
    best_of: int = Field(1, ge=1)
    judge: str | None = None
    judge_url: str | None = None
    judge_key_env: str | None = None
    judge_prices: Prices | None = None
    dtype: Precision | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    request_options: dict[str, JsonValue] = {}
    prices: Prices | None = None
    concurrency: int = Field(32, ge=1)
    seed: int = Field(0, ge=0)

    @classmethod
    def read(cls, options: dict[str, Any]) -> Self:
        """Options that are None take their defaults."""
        if options.get("screening") is not None:
            raise UsageError(
                "--screening has been removed, because int8 cost more accuracy than its speed was "
                "worth. Leave it out."
            )
        with explained(cls):
            return cls.model_validate({n: v for n, v in options.items() if v is not None})

    def for_scoring(self, **changes: Any) -> TaskSettings:
        """Without the search's settings. Changes that are None are ignored."""
        own = {name: getattr(self, name) for name in TaskSettings.model_fields}
        return TaskSettings.read(own | {n: v for n, v in changes.items() if v is not None})

    def answers_like(self, other: TaskSettings) -> bool:
        """Whether both ask the same model in the same way."""
        names = ("model", "base_url", "chat_template", "request_options", "max_tokens")
        return all(getattr(self, name) == getattr(other, name) for name in names)

    @field_validator("input", "stop", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else value

    @field_validator("var", mode="before")
    @classmethod
    def _values_as_cells(cls, value: Any) -> Any:
        if isinstance(value, Mapping):
            with suppress(TypeError, RecursionError):
                return {
                    n: str(v) if isinstance(v, float) else cell_text(v) for n, v in value.items()
                }
        return value

    _as_tools = field_validator("tools", mode="before")(as_tools)

    @field_validator("label_words", mode="before")
    @classmethod
    def _classes_as_text(cls, value: Any) -> Any:
        return (
            {str(name): word for name, word in value.items()} if isinstance(value, dict) else value
        )

    @field_validator("model", "rewriter", "judge", mode="before", check_fields=False)
    @classmethod
    def _folder_in_full(cls, name: Any) -> Any:
        """So that a run opens from any working directory."""
        if isinstance(name, PathLike):
            name = fspath(name)
        if isinstance(name, str) and (Path(name).expanduser() / "config.json").is_file():
            return str(Path(name).expanduser().resolve())
        return name

    @field_validator("metric")
    @classmethod
    def _file_in_full(cls, name: str | None) -> str | None:
        path, _, function = (name or "").rpartition(":")
        return (
            f"{Path(path).expanduser().resolve()}:{function}"
            if path and not is_in_memory(name)
            else name
        )

    @field_validator("model", "metric", "prompt", "system", mode="wrap")
    @classmethod
    def _with_its_object(cls, given: Any, check: Callable[[Any], Any]) -> Any:
        """Checking would turn it into a plain `str`."""
        return given if isinstance(given, InMemory | StyledText) else check(given)

    def with_objects(self, objects: Mapping[str, str]) -> Self:
        """Stored settings with their Python objects back. All that the run had must be given."""
        for field, own in (("model", self.model), ("metric", self.metric or "")):
            given, option = objects.get(field, own), "program" if is_program(own) else field
            if given != own:
                raise UsageError(
                    f"The run's {option} was {plain_name(own) or 'the default'}, not "
                    f"{plain_name(given)}, so its stored scores would not hold. Pass the same "
                    "one, or start a new run."
                )
            if is_in_memory(own):
                object_of(given, option)
        return self.model_copy(update=objects)

    @property
    def has_program(self) -> bool:
        """Whether the target is the user's own function."""
        return is_program(self.model)

    def check_task(self) -> None:
        """Refuse options that this task, or its metric, would ignore."""
        given = [n for n, f in TaskSettings.model_fields.items() if getattr(self, n) != f.default]
        foreign = _GENERATION_ONLY if self.task == "classify" else ("label_words",)
        if stray := next((name for name in given if name.startswith(foreign)), None):
            other = "generate" if self.task == "classify" else "classify"
            raise UsageError(f"The option {stray} is for --task {other}. Add that, or drop it.")
        if self.task == "classify" and is_in_memory(self.metric):
            raise UsageError('A metric function scores generated text. Add task="generate".')
        if self.answer == "ranked" and (self.task == "generate" or self.max_tokens):
            raise UsageError(
                "--answer ranked compares labels and generates no reply. Drop it, or drop "
                "--task generate and --max-tokens."
            )
        if self.metric == "judge" and self.task == "generate" and not self.judge:
            raise UsageError("--metric judge needs a model. Name one with --judge MODEL.")
        if self.metric not in ("judge", "same") and any(name.startswith("judge") for name in given):
            raise UsageError("A judge is asked only by --metric judge. Add that, or drop it.")
        if self.tools and "tools" in self.request_options:
            raise UsageError("Tools are given twice. Drop the request option, and keep --tools.")
        if self.temperature == 0 and self.best_of > 1:
            raise UsageError("--best-of needs samples that differ. Raise --temperature above 0.")
        if self.top_k and not self.temperature and self.best_of == 1:
            raise UsageError("--top-k applies to sampling. Add --temperature, or drop it.")

    @property
    def helpers(self) -> dict[Role, tuple[str, ServerSettings | None]]:
        """The models besides the target: each one's name and server."""
        if self.judge:
            server = self._helper_server(self.judge_url, self.judge_key_env, self.judge_prices)
            return {"judge": (self.judge, server)}
        if self.task == "classify" or self.metric is None:
            return {}
        scorers = read_metric(self.metric, self.metric_options).scorers
        return {role: (name, None) for role, name in scorers.items()}

    def _helper_server(
        self, url: str | None, key_env: str | None, prices: Prices | None
    ) -> ServerSettings | None:
        if url is None:
            return None
        with explained(ServerSettings):
            return ServerSettings(
                base_url=url, api_key_env=key_env, prices=prices, concurrency=self.concurrency
            )

    @property
    def server(self) -> ServerSettings | None:
        if self.base_url is None:
            return None
        with explained(ServerSettings):
            return ServerSettings(
                base_url=self.base_url,
                api_key_env=self.api_key_env,
                chat=self.chat_template,
                options=self.request_options | ({"tools": [*self.tools]} if self.tools else {}),
                prices=self.prices,
                concurrency=self.concurrency,
            )


class Settings(TaskSettings):
    """What it takes to search for one."""

    shots: int | None = Field(None, ge=0)
    method: str = "auto"
    set: dict[str, JsonValue] = {}
    unit: EditUnit | None = None
    readable: bool = False
    max_length: int | None = Field(None, ge=0)
    tolerance: float | None = Field(None, ge=0, allow_inf_nan=False)
    rewriter: str | None = None
    rewriter_url: str | None = None
    rewriter_key_env: str | None = None
    rewriter_prices: Prices | None = None
    budget: str | None = None
    workers: int = Field(1, ge=1)
    ray_address: str | None = None
    report_rows: bool = True

    @field_validator("budget", mode="before")
    @classmethod
    def _number_as_text(cls, value: Any) -> Any:
        """So that the budget's own message asks for its unit."""
        return str(value) if isinstance(value, int | float) else value

    @property
    def cluster(self) -> tuple[int, str | None] | None:
        return (self.workers, self.ray_address) if self.workers > 1 or self.ray_address else None

    @property
    def helpers(self) -> dict[Role, tuple[str, ServerSettings | None]]:
        if self.rewriter is None:
            if self.rewriter_url:
                raise UsageError("--rewriter-url needs the model's name. Add --rewriter MODEL.")
            return super().helpers
        return {**super().helpers, "rewriter": (self.rewriter, self.rewriter_server)}

    @property
    def rewriter_server(self) -> ServerSettings | None:
        return self._helper_server(self.rewriter_url, self.rewriter_key_env, self.rewriter_prices)


def read_metric(name: str, options: dict[str, JsonValue]) -> Metric:
    """A generation metric. Naming a file does not run it."""
    if ":" in name:
        if options:
            raise UsageError("A metric of your own takes no --metric-option. Leave it out.")
        return UserFunction.named(
            name, partial(object_of, name, "metric") if is_in_memory(name) else None
        )
    if name not in METRICS:
        raise UsageError(
            f"Generation has no metric {quoted(name)}. Choose from {listed(list(METRICS))}, or "
            "write file.py:function."
        )
    with explained(METRICS[name], f"{name} --metric-option"):
        return METRICS[name].model_validate({n.replace("-", "_"): v for n, v in options.items()})


def method_settings(settings: Settings) -> MethodSettings:
    if settings.method not in METHODS:
        raise UsageError(
            f"There is no method {quoted(settings.method)}. Choose from {listed(list(METHODS))}."
        )
    schema = METHODS[settings.method].Settings
    with explained(schema, f"{settings.method} setting"):
        return schema.model_validate({n.replace("-", "_"): v for n, v in settings.set.items()})


@contextmanager
def explained(schema: type[BaseModel], noun: str = "option") -> Iterator[None]:
    """Turn a failed validation into a message. It never repeats a value, which may be a key."""
    try:
        yield
    except ValidationError as error:
        problem = error.errors()[0]
        name = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
            known = list(schema.model_fields)
            choices = ", ".join(get_close_matches(name, known) or known) or "none"
            raise UsageError(f"There is no {noun} {name!r}. Choose from: {choices}.") from None
        reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
        raise UsageError(f"Bad {f'{noun} {name}'.strip()}: {reason}.") from None
