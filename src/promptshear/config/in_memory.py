"""A function or a loaded model that is given in Python, where a setting usually holds a name."""

from collections.abc import Callable
from typing import Any, Protocol, Self

from promptshear.errors import UsageError

# Of the output and the row. It gives a number, or a number and feedback.
MetricFunction = Callable[[Any, Any], Any]
ProgramFunction = Callable[[Any, Any], Any]  # Of the prompt and the row. It gives any output.
_PREFIX = "<python>:"
_PROGRAM = _PREFIX + "program:"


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


def named_function(function: Callable[..., Any]) -> InMemory:
    return InMemory.of(getattr(function, "__name__", type(function).__name__), function)


def named_program(function: ProgramFunction) -> InMemory:
    """It takes the place of the model."""
    # Imported here, because `--help` reads this module.
    from promptshear.data.original_rows import OriginalRows
    from promptshear.models.program import Program

    if not callable(function):
        raise UsageError("program= takes a function of the prompt and a row. Pass it uncalled.")
    name = _PROGRAM + plain_name(named_function(function))
    return InMemory.of(name.removeprefix(_PREFIX), Program(function, OriginalRows()))


def is_program(model: str) -> bool:
    return model.startswith(_PROGRAM)


def plain_name(name: str) -> str:
    return name.removeprefix(_PROGRAM).removeprefix(_PREFIX)


def is_in_memory(name: str | None) -> bool:
    """Also true of a stored name, which has lost its object."""
    return (name or "").startswith(_PREFIX)


def object_of(name: str, option: str) -> Any:
    if not isinstance(name, InMemory):
        raise UsageError(
            f"This run's {option}, {plain_name(name)}, was a Python object, which a run "
            f"folder cannot hold. Call this from Python, and pass it again as {option}=."
        )
    return name.value
