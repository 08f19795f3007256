"""Write the report of a `compare`."""

from pathlib import Path

from promptshear.errors import UsageError
from promptshear.prompts.template import Part, Prompt
from promptshear.report.page import rendered
from promptshear.results.compare_result import CompareResult, Variant
from promptshear.results.marking import MarkedPrompt, marked
from promptshear.storage.folder import write_file
from promptshear.tasks.base import Layout

_MOST_ROWS = 1000  # For each variant.


def checked_path(path: Path) -> Path:
    """Before anything is spent, and so that a slip cannot overwrite the rows or a prompt."""
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise UsageError(f"--report takes the name of an HTML file, not {path}. End it in .html.")
    if not path.parent.is_dir():
        raise UsageError(f"There is no folder {path.parent} for the report. Make it first.")
    return path


def write_report(result: CompareResult, path: Path) -> None:
    edits = [_edits(result.variants[0], variant) for variant in result.variants]
    write_file(path, rendered("comparison.html", result=result, edits=edits, most=_MOST_ROWS))


def _edits(baseline: Variant, variant: Variant) -> dict[str, MarkedPrompt]:
    """The baseline's texts as their files have them, and in any other variant those that differ."""
    texts = {
        "System prompt": (baseline.system, variant.system),
        "Prompt": (baseline.prompt, variant.prompt),
    }
    return {
        heading: marked(Prompt.of([Part(old or "")]), Prompt.of([Part(new)]), Layout())
        for heading, (old, new) in texts.items()
        if new and (variant is baseline or new != old)
    }
