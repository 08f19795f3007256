"""A function or a loaded model that is given in Python, where a setting usually holds a name."""

from collections.abc import Callable
from typing import Any, Protocol, Self

from promptshear.errors import UsageError

MetricFunction = Callable[[str, dict[str, str]], float]
_PREFIX = "<python>:"


class LoadedModel(Protocol):
    """A `transformers` model with its language-modelling head."""

    def get_output_embeddings(self) -> Any: ...


class InMemory(str):
    """A name that carries its object. A run folder stores only the name."""

    value: Any

    @classmethod
    def of(cls, name: str, value: Any) -> Self:
        named = cls(_PREFIX + name)
        named.value = value
        return named


def is_in_memory(name: str | None) -> bool:
    """Also true of a stored name, which has lost its object."""
    return (name or "").startswith(_PREFIX)


def object_of(name: str, option: str) -> Any:
    if not isinstance(name, InMemory):
        raise UsageError(
            f"This run's {option}, {name.removeprefix(_PREFIX)}, was a Python object, which a run "
            f"folder cannot hold. Call this from Python, and pass it again as {option}=."
        )
    return name.value
