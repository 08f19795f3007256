"""Give it labelled rows and a model; get a shorter, more accurate prompt."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from promptshear.errors import PromptshearError, RunStoppedError, UsageError

if TYPE_CHECKING:
    from promptshear.api import (
        demo,
        estimate,
        evaluate,
        explain,
        export,
        load,
        optimize,
        resume,
        write_report,
    )
    from promptshear.version import __version__

__all__ = [
    "PromptshearError",
    "RunStoppedError",
    "UsageError",
    "__version__",
    "demo",
    "estimate",
    "evaluate",
    "explain",
    "export",
    "load",
    "optimize",
    "resume",
    "write_report",
]


def __getattr__(name: str) -> Any:
    """The functions load on first use, which keeps `promptshear --help` quick."""
    if name == "__version__":
        return import_module("promptshear.version").__version__
    if name in __all__:
        return getattr(import_module("promptshear.api"), name)
    raise AttributeError(f"module 'promptshear' has no attribute {name!r}")
