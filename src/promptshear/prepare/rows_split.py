"""From the user's rows and settings to a run's spec. No weights load and no server is called."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike, fspath

from promptshear.config.budget import Budget
from promptshear.config.settings import Settings
from promptshear.data.columns import Columns
from promptshear.data.labels import check_filled, check_trainable
from promptshear.data.reading import Source, read_table
from promptshear.data.split import hold_out, input_key, interleave
from promptshear.data.table import Row, Table
from promptshear.errors import UsageError
from promptshear.messages import counted
from promptshear.prepare.generation import check_scorable
from promptshear.prepare.initial_prompt import starting_prompt
from promptshear.prepare.job import Workbench, method_settings
from promptshear.prepare.row_filters import estimated_spare, outsized, overflowing, quoted_in
from promptshear.prepare.task import Frame, build_task, conform, frame
from promptshear.prompts.template import Prompt
from promptshear.results.result import Split
from promptshear.storage.spec import SourceFile, Spec

# More rows than these slow a run down, and hardly narrow an interval.
MOST_SEARCH_ROWS = 2000
MOST_HELD_OUT_ROWS = 2000
_MOST_TOO_LONG = 0.2


def draft(
    data: Source, validation: Source | None, test: Source | None, settings: Settings
) -> Workbench:
    method_settings(settings)
    if settings.server and settings.cluster:
        raise UsageError("--workers spreads a local model. For a server, set --concurrency.")
    if settings.budget is not None:
        Budget.parse(settings.budget)
    framed = frame(read_table(data), settings)
    if framed.record.classes:
        check_trainable(framed.table, framed.columns)
    sources = {"data": data, "validation": validation, "test": test}
    others = {
        name: conform(read_table(source), framed.record)
        for name, source in sources.items()
        if name != "data" and source is not None
    }
    task = build_task(framed.record, settings, None)
    for table in others.values():
        check_filled(table, framed.columns)
        check_scorable(task, table)
    spec = _divided(framed, others, settings)
    spec.sources = {
        name: SourceFile.of(fspath(source))
        for name, source in sources.items()
        if isinstance(source, str | PathLike)
    }
    bench = Workbench.open(spec)
    return _without_unfit_rows(bench, _start(bench))


def _divided(framed: Frame, others: dict[str, Table], settings: Settings) -> Spec:
    data, record = framed.table, framed.record
    label = record.label if record.classes else None
    notes = [note for table in (data, *others.values()) for note in table.notes]
    if "test" in others:
        usable, test = list(range(len(data.rows))), others["test"].rows
    else:
        usable, held = hold_out(data.rows, framed.columns, stratify=bool(label))
        kept = _sample(data.rows, held, label, 0, MOST_HELD_OUT_ROWS)
        if len(kept) < len(held):
            notes.append(f"Testing on {len(kept):,} of the {len(held):,} rows held out.")
        test = [data.rows[index] for index in sorted(kept)]
    extra = others.get("validation", replace(data, rows=[], numbers=[]))
    known = [*(data.rows[index] for index in usable), *extra.rows]
    seen = {input_key(row, record.inputs) for row in known}
    fresh = [row for row in test if input_key(row, record.inputs) not in seen]
    search = _sample(data.rows, usable, label, settings.seed, MOST_SEARCH_ROWS)
    if len(search) < len(usable):
        notes.append(f"Searching on {len(search):,} of {len(usable):,} rows, drawn at random.")
    selecting = _sample(extra.rows, range(len(extra.rows)), label, settings.seed, MOST_SEARCH_ROWS)
    table = [data.rows[index] for index in search] + [extra.rows[index] for index in selecting]
    return Spec(
        settings=settings,
        record=record,
        columns=data.columns,
        start=list(framed.prompt.parts) if framed.prompt else [],
        table=_needed(table, framed.columns, whole=not label),
        numbers=[data.numbers[i] for i in search] + [extra.numbers[i] for i in selecting],
        search=list(range(len(search))),
        data_rows=len(search),
        validation=list(range(len(search), len(table))),
        test=_needed(fresh, framed.columns, whole=not label),
        commonest=Counter(row[label] for row in known).most_common(1)[0][0] if label else None,
        split=Split(separate_validation=bool(selecting), test_duplicates=len(test) - len(fresh)),
        sources={},
        notes=notes,
        precisions=(settings.dtype, settings.dtype),
    )


def _sample(
    rows: Sequence[Row], among: Sequence[int], label: str | None, seed: int, most: int
) -> list[int]:
    classes = [rows[index][label] if label else "" for index in among]
    order = interleave(among, classes, random.Random(seed))
    # A class too rare for the sample still gets two rows.
    sizes = Counter(rows[index][label] if label else "" for index in order[:most])
    sample = order[:most]
    for index in order[most:] if label else ():
        if label and sizes[rows[index][label]] < 2:
            sizes[rows[index][label]] += 1
            sample.append(index)
    return sample


def _needed(rows: Sequence[Row], columns: Columns, whole: bool) -> list[Row]:
    """A run folder gets passed around, so it holds no column that the run does not read."""
    names = [*columns.inputs, columns.label]
    return [{name: cell for name, cell in row.items() if whole or name in names} for row in rows]


def _start(bench: Workbench) -> Prompt:
    spec = bench.spec
    problem = bench.problem_for(Prompt(tuple(spec.start)))
    quoted = quoted_in(problem.start, spec.table, spec.record.inputs)
    problem = replace(problem, rows=[row for row in spec.search if row not in quoted])
    if not problem.rows:
        raise UsageError("The prompt quotes every row, so none is left to score it on. Add rows.")
    return starting_prompt(problem, spec.settings.shots, bench.target.search.info)


def _without_unfit_rows(bench: Workbench, start: Prompt) -> Workbench:
    """Leave out the rows that the starting prompt quotes, and those that overflow the model."""
    spec, inputs = bench.spec, bench.spec.record.inputs
    rows = [*spec.table, *spec.test]
    too_long = overflowing(bench.target.search, bench.task, start, rows)
    if len(too_long) > _MOST_TOO_LONG * len(rows):
        error = next(iter(too_long.values()))
        raise type(error)(f"{counted(len(too_long), 'row')} of {len(rows):,} do not fit. {error}")
    shown = {input_key(spec.table[row], inputs) for row in start.demonstrations}
    quoted = quoted_in(start, rows, inputs)
    quoted |= {place for place, row in enumerate(rows) if input_key(row, inputs) in shown}
    search = [row for row in spec.search if row not in quoted]
    validation = [row for row in spec.validation if row not in quoted]
    places = [place for place in range(len(spec.table), len(rows)) if place not in quoted]
    test = [rows[place] for place in places]
    if not search or (spec.validation and not validation):
        raise UsageError("The prompt quotes every row, so none is left to score it on. Add rows.")
    if not test:
        raise UsageError(
            "No row is left to test on: there are too few, or all repeat DATA or the prompt. Add "
            "rows, or give others with --test."
        )
    split = Split(
        demonstrations=sum(place < len(spec.table) for place in quoted),
        test_duplicates=spec.split.test_duplicates + sum(p >= len(spec.table) for p in quoted),
    )
    changes = {"search": search, "validation": validation, "test": test, "split": split}
    spec = spec.model_copy(update={"start": list(start.parts), **changes})
    # A local test is free, so it keeps every row that fits.
    paid_for = [*spec.table, *(test if bench.test_is_billed else ())]
    unfit = outsized(paid_for, spec.table, inputs) | {p for p in too_long if p < len(spec.table)}
    unfit |= {now for now, was in enumerate(places, len(spec.table)) if was in too_long}
    return replace(bench, spec=spec.without_long_rows(unfit))


def within_server_context(bench: Workbench) -> Workbench:
    """Once a probe has found a server's context, leave out the few rows that may overflow it."""
    spec, model = bench.spec, bench.target.search
    if not (model.info.billed and model.info.context):
        return bench
    rows = [*spec.table, *spec.test]
    spare = (estimated_spare(model, bench.task, bench.start, row) for row in rows)
    unfit = {place for place, tokens in enumerate(spare) if tokens < 0}
    # If it seems to be many, the estimate must not decide: the server will say.
    if len(unfit) > _MOST_TOO_LONG * len(rows):
        return bench
    return replace(bench, spec=spec.without_long_rows(unfit))
