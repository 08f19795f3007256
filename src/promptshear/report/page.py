"""Write a run's `report.html`, and the summary that a notebook shows."""

import base64
import hashlib
import json
import shlex
from contextlib import closing
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from promptshear.messages import counted
from promptshear.report import charts, rows
from promptshear.report import figures as wording
from promptshear.report import repeat_command as repeating
from promptshear.report.diff import marked
from promptshear.results.result import Point, Result
from promptshear.storage.documents import read_explanation, read_test_outcomes
from promptshear.storage.folder import write_file
from promptshear.storage.store import FILE_NAME, Store

REPORT_FILE = "report.html"
_ROWS_CHOICE = "report rows"


def write_report(result: Result, with_rows: bool | None = None) -> Path:
    """A choice about rows is kept, so that no later command puts them back unasked."""
    folder, tested, explanation = result.folder, None, None
    if (folder / FILE_NAME).is_file():  # A result that was passed on alone still has a report.
        with closing(Store.open(folder)) as store:
            if with_rows is not None:
                store.save_documents({_ROWS_CHOICE: json.dumps(with_rows)})
            with_rows = json.loads(store.document(_ROWS_CHOICE) or "null")
        tested, explanation = read_test_outcomes(folder), read_explanation(result)
    with_rows = bool(tested) and (result.settings.report_rows if with_rows is None else with_rows)
    script, choices = _asset("report.js"), _choices(result)
    front = [(point.length, point.validation or 0.0) for *_, point in choices]
    progress = [(step.tokens, step.score) for step in result.history]
    page = _render(
        "report.html",
        result,
        style=_asset("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        with_rows=with_rows,
        breakdowns={
            name: rows.breakdown(tested, name, result.task, with_rows)
            for name in wording.entries(result)
            if tested
        },
        explanation=explanation,
        choices=choices,
        front=charts.Chart.of(front) if front else None,
        progress=charts.Chart.of(progress) if progress else None,
        command=repeating.repeat_command(result),
        run=shlex.quote(str(folder)),
    )
    write_file(folder / REPORT_FILE, page)
    return folder / REPORT_FILE


def notebook_html(result: Result) -> str:
    return _render("notebook.html", result, report=result.folder / REPORT_FILE)


def _choices(result: Result) -> list[tuple[str, str, Point]]:
    """The points to pick among: each one's name, its option for `export`, and itself."""
    choices = [(f"point {n}", f"--point {n}", point) for n, point in enumerate(result.front, 1)]
    for name, entry in (("best", result.best), ("start", result.start)):
        same = [i for i, (*_, point) in enumerate(choices) if point.prompt == entry.prompt]
        if not same:
            choices.append((name, f"--use {name}", entry))
        elif choices[same[0]][0] != "best":
            choices[same[0]] = (name, *choices[same[0]][1:])
    return [choice for choice in choices if choice[2].validation is not None]


def _render(template: str, result: Result, **values: Any) -> str:
    return (
        _environment()
        .get_template(template)
        .render(
            result=result,
            entries=wording.entries(result),
            verdict=wording.verdict(result),
            unit=result.model.length_unit,
            **values,
        )
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        points=wording.points,
        signed=wording.signed,
        score_range=wording.score_range,
        change_range=wording.change_range,
        compact=charts.compact,
        counted=counted,
        number="{:,.0f}".format,
    )
    environment.globals.update(
        marked=marked,
        score_axis=charts.score_axis,
        most_classes=rows.MOST_CLASSES,
        stand_in_data=repeating.STAND_IN_DATA,
    )
    return environment


def _asset(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")
