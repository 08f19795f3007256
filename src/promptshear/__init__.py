"""Give it labelled rows and a model; get a shorter, more accurate prompt."""

from importlib import import_module
from typing import TYPE_CHECKING

from promptshear.errors import PromptshearError, RunStoppedError, UsageError

__all__ = [
    "Callback",
    "CompareResult",
    "Comparison",
    "Entry",
    "Estimate",
    "Evaluation",
    "Explanation",
    "Measured",
    "Prediction",
    "Predictor",
    "PromptshearError",
    "Result",
    "RunStoppedError",
    "SearchOptions",
    "Status",
    "TaskOptions",
    "UsageError",
    "__version__",
    "compare",
    "demo",
    "estimate",
    "evaluate",
    "explain",
    "export",
    "load",
    "optimize",
    "resume",
    "shrink",
    "write_report",
]

if TYPE_CHECKING:
    from promptshear.api import (
        compare,
        demo,
        estimate,
        evaluate,
        explain,
        export,
        load,
        optimize,
        resume,
        shrink,
        write_report,
    )
    from promptshear.config.callback import Callback, Status
    from promptshear.config.options import SearchOptions, TaskOptions
    from promptshear.inference.predictor import Prediction, Predictor
    from promptshear.results.compare_result import CompareResult
    from promptshear.results.explanation import Explanation
    from promptshear.results.result import Comparison, Entry, Estimate, Evaluation, Measured, Result
    from promptshear.version import __version__
else:

    def __getattr__(name: str) -> object:
        """Names load on first use, which keeps `promptshear --help` quick."""
        homes = ("version", "config.callback", "results.result", "inference.predictor", "api")
        for home in homes if name in __all__ else ():
            if hasattr(module := import_module(f"promptshear.{home}"), name):
                return getattr(module, name)
        raise AttributeError(f"module 'promptshear' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
