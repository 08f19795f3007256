"""Write a run's `report.html`."""

import base64
import hashlib
import json
import re
from contextlib import closing
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from promptshear.messages import counted
from promptshear.report import charts, figures, repeat_command, rows
from promptshear.results import advice, coverage
from promptshear.results.marking import MarkedPrompt, marked
from promptshear.results.result import Point, Result
from promptshear.storage.documents import read_explanation, read_test_outcomes
from promptshear.storage.folder import write_file
from promptshear.storage.store import FILE_NAME, Store

REPORT_FILE = "report.html"
_ROWS_CHOICE = "report rows"
_QUOTATION = re.compile(r"""(?<!\w)(['"])(?:\\.|(?!\1)[^\\])*\1""")  # As `repr` writes one.


class View(NamedTuple):
    """A prompt that the reader can select: a named result, or a point on the front."""

    name: str
    option: str  # That selects it in `export`.
    point: Point
    marked: MarkedPrompt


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
    script, views = _asset("report.js"), [] if result.coverage else _views(result)
    dots = [view for view in views if view.name != "tuned" and view.point.validation is not None]
    front = [(point.length, point.validation or 0.0) for point in result.front]
    named = [(view.point.length, view.point.validation or 0.0) for view in dots]
    spent_unit = "calls" if result.settings.has_program else "tokens"
    progress = [(getattr(step, spent_unit), step.score) for step in result.history]
    breakdowns: dict[str, rows.Breakdown] = {
        name: rows.breakdown(tested, name, result.task) for name in result.entries if tested
    }
    template = _environment().get_template("shrink.html" if result.coverage else "report.html")
    page = template.render(
        result=result,
        entries=result.entries,
        unit=result.model.length_unit,
        style=_asset("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        row_data=rows.row_data(tested, breakdowns, result.task) if tested and with_rows else None,
        breakdowns=breakdowns,
        # A note may quote a row or a reply.
        notes=[note if with_rows else _QUOTATION.sub("[left out]", note) for note in result.notes],
        explanation=explanation,
        spent_unit=spent_unit,
        views=views,
        dots=dots,
        front=charts.Chart.of(front + named) if dots else None,
        progress=charts.Chart.of(progress) if progress else None,
        command=repeat_command.repeat_command(result),
        run=advice.run_argument(result),
    )
    write_file(folder / REPORT_FILE, page)
    return folder / REPORT_FILE


def _views(result: Result) -> list[View]:
    found: list[tuple[str, str, Point]] = [(n, f"--use {n}", e) for n, e in result.entries.items()]
    for number, point in enumerate(result.front, 1):
        if point.prompt not in (result.start.prompt, result.best.prompt):
            found.append((f"point {number}", f"--point {number}", point))
    start, layout = result.start.template, result.task.layout
    return [View(*own, marked(start, own[2].template, layout)) for own in found]


def rendered(template: str, **values: object) -> str:
    """Another page in the same style."""
    return _environment().get_template(template).render(style=_asset("report.css"), **values)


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
        points=figures.points,
        signed=figures.signed,
        score_range=figures.score_range,
        change_range=figures.change_range,
        with_code=figures.with_code,
        compact=charts.compact,
        counted=counted,
        number="{:,.0f}".format,
    )
    environment.globals.update(
        advice=advice,
        status_names=coverage.NAMES,
        call_cost=figures.call_cost,
        score_axis=charts.score_axis,
        most_classes=rows.MOST_CLASSES,
        stand_in_data=repeat_command.STAND_IN_DATA,
    )
    return environment


def _asset(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")
