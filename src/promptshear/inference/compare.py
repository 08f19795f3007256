"""Score prompts by models on the same rows, and set each against the first."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from numbers import Real
from os import PathLike, fspath
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from promptshear.config.callback import Callback
from promptshear.config.settings import TaskSettings
from promptshear.data.groups import group_numbers
from promptshear.data.reading import Source, read_table
from promptshear.data.table import Row, Table
from promptshear.data.unusable import MOST_SET_ASIDE
from promptshear.errors import PromptshearError, UsageError
from promptshear.inference.asker import CachingAsker
from promptshear.inference.pipeline import Pipeline, frame_prompt, open_target
from promptshear.messages import counted, listed
from promptshear.models.base import Floats
from promptshear.prepare.backends import Backend
from promptshear.prepare.chat_log import with_log_tools
from promptshear.prepare.task_record import Frame, named_columns
from promptshear.prompts.template import Prompt
from promptshear.results import statistics
from promptshear.results.compare_result import ChangedRow, CompareResult, Variant
from promptshear.results.notes import refused_note
from promptshear.results.result import CallTokens, Comparison, Spent
from promptshear.storage.answer_cache import default_root
from promptshear.tasks.base import Outcomes

# The options that may be given once for each model, with their flags.
BY_MODEL = {"base_url": "--base-url", "api_key_env": "--api-key-env", "prices": "--price"}


class _Planned(NamedTuple):
    name: str
    given: TaskSettings
    prompt: Prompt
    frame: Frame
    target: Backend


@dataclass(frozen=True)
class _Scored:
    plan: _Planned
    pipeline: Pipeline
    rows: dict[int, Row]  # Those that were answered, by number.
    outcomes: Outcomes
    tokens: Floats  # For each of the rows, those read and those generated.
    refused: dict[int, str]  # By the row's number, why.
    spent: Spent

    def on(self, numbers: Sequence[int]) -> _Scored:
        place_of = {number: place for place, number in enumerate(self.rows)}
        places = [place_of[number] for number in numbers]
        rows = {number: self.rows[number] for number in numbers}
        return replace(self, rows=rows, outcomes=self.outcomes[places], tokens=self.tokens[places])

    @property
    def groups(self) -> list[int]:
        columns = self.pipeline.record.columns
        return group_numbers(list(self.rows.values()), columns, self.plan.given.group)


def combinations(
    model: Any, system: Any, prompt: Any, options: Mapping[str, Any] = {}
) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Each variant's name, model and options. The first three are each one value, or a list."""
    named = _named("model", model)
    servers = _by_model(options, len(named))
    models = [(name, (own, server)) for (name, own), server in zip(named, servers, strict=True)]
    axes: list[list[tuple[str, Any]]] = [models, _named("system", system), _named("prompt", prompt)]
    if max(map(len, axes)) < 2:
        raise UsageError("There is nothing to compare. Give --prompt, --system or --model twice.")
    for chosen in product(*axes):
        names = [name for (name, _), axis in zip(chosen, axes, strict=True) if axis[1:]]
        (model, server), system, prompt = (value for _, value in chosen)
        yield ", ".join(names), model, {**options, **server, "system": system, "prompt": prompt}


def _by_model(options: Mapping[str, Any], count: int) -> list[dict[str, Any]]:
    """One value holds for every model. Of several, an empty one stands for none."""
    columns = {}
    for name, flag in BY_MODEL.items():
        given = options.get(name)
        values = [*given] if isinstance(given, list | tuple) else [given]
        if len(values) not in (1, count):
            raise UsageError(
                f"{flag} is given {len(values)} times, for {counted(count, 'model')}. Give it "
                "once, or once for each --model."
            )
        columns[name] = [own or None for own in values] if values[1:] else values
    keys, addresses = columns["api_key_env"], {*map(str, filter(None, columns["base_url"]))}
    if len(addresses) > 1 and len(keys) == 1 and keys[0]:
        raise UsageError(
            "One --api-key-env would send that key to several servers. Give it once for each "
            "--model, and '' where a server needs none."
        )
    return [{name: own[n % len(own)] for name, own in columns.items()} for n in range(count)]


def _named(noun: str, given: Any) -> list[tuple[str, Any]]:
    """A file or a model goes by its name. A text, or a name that repeats, gets a number."""
    values = [*(given or [None])] if isinstance(given, list | tuple) else [given]
    has_name = (PathLike, str) if noun == "model" else PathLike
    names = [fspath(value) if isinstance(value, has_name) else noun for value in values]
    counts = Counter([noun, *names])
    return [
        (name if counts[name] == 1 else f"{name} {number}", value)
        for number, (name, value) in enumerate(zip(names, values, strict=True), 1)
    ]


def compare(
    data: Source,
    variants: Mapping[str, TaskSettings],
    fail_if_worse: float | None,
    cache: Path | None,
    callback: Callback | None,
) -> CompareResult:
    """The first variant is the baseline. All are checked before any model is asked."""
    is_points = isinstance(fail_if_worse, Real) and 0 <= float(fail_if_worse) < math.inf
    if fail_if_worse is not None and not is_points:
        raise UsageError(
            "--fail-if-worse takes points of score, such as 0 or 2. Give a number, 0 or more."
        )
    root, callback = cache or default_root(), callback or Callback()
    plans = _plans(data, variants)
    scored = []
    for plan, following in zip(plans, [*plans[1:], None], strict=True):
        callback.note(f"Scoring {plan.name}.")
        with _blaming(plan.name):
            scored.append(_score(plan, root, callback))
        if following is None or following.target is not plan.target:
            plan.target.search.release()
            plan.target.final.release()
    numbers = _shared_rows(scored)
    scored = [own.on(numbers) for own in scored]
    found = [_variant(own, scored[0], fail_if_worse) for own in scored]
    return CompareResult(
        metric=scored[0].pipeline.task.metric,
        passed=not any(variant.failed for variant in found),
        fail_if_worse=fail_if_worse,
        variants=found,
        row_numbers=numbers,
        cache=str(root),
        notes=list(dict.fromkeys(_notes(scored))),
    )


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except PromptshearError as error:
        error.add_note(f"This concerns {name}.")
        raise


def _plans(data: Source, variants: Mapping[str, TaskSettings]) -> list[_Planned]:
    if isinstance(data, Iterator):  # It may be read more than once.
        data = list(data)
    tables: dict[frozenset[str], Table] = {}
    targets: dict[str, Backend] = {}

    def target(settings: TaskSettings) -> Backend:
        """Prompts share a model, so that its weights load once."""
        key = settings.model_dump_json(include={"model", "tools", "request_options", *BY_MODEL})
        if key not in targets:
            targets[key] = open_target(settings, settings.dtype)
        return targets[key]

    plans = []
    for name, given in variants.items():
        if (named := frozenset(named_columns(given))) not in tables:
            tables[named] = read_table(data, given.encoding, named)
        settings = with_log_tools(tables[named], given)
        with _blaming(name):
            prompt, framed = frame_prompt(tables[named], settings, partial(target, settings))
        plans.append(_Planned(name, given, prompt, framed, target(settings)))
        _check_same_task(plans[0], plans[-1])
    return plans


def _check_same_task(baseline: _Planned, plan: _Planned) -> None:
    old, new = baseline.frame.record, plan.frame.record
    if (old.label, old.default_metric) != (new.label, new.default_metric):
        raise UsageError(
            f"{baseline.name} and {plan.name} would not be scored against the same answers. "
            "Name their column with --label, and the --metric."
        )
    if odd := sorted(set(old.classes) ^ set(new.classes)):
        raise UsageError(
            f"Only one of {baseline.name} and {plan.name} has the class {listed(odd)}. Name it "
            "for both with --label-words, or remove its rows."
        )


def _score(plan: _Planned, root: Path, callback: Callback) -> _Scored:
    record, settings, table = plan.frame.record, plan.frame.settings, plan.frame.table
    messages = [(role, own.text) for role, own in record.layout.messages(plan.prompt)]
    with closing(CachingAsker(root, ascii(messages))) as asker:
        pipeline = Pipeline.afresh(plan.prompt, record, settings, table.rows, plan.target, asker)
        outcomes, refused = pipeline.score(table, callback)
        rows = {table.numbers[p]: row for p, row in enumerate(table.rows) if p not in refused}
        queries = pipeline.task.likely_queries(plan.prompt, list(rows.values()))["target"]
        tokens = np.reshape(asker.token_counts(queries), (len(rows), -1, 2)).sum(axis=1)
    for role in set(pipeline.models) - {"target"}:
        pipeline.models[role].release()
    reasons = {table.numbers[place]: why for place, why in refused.items()}
    return _Scored(plan, pipeline, rows, outcomes, tokens, reasons, asker.spent)


def _shared_rows(scored: Sequence[_Scored]) -> list[int]:
    """A variant that most rows are refused behind must not pass on the few that are left."""
    numbers = list(scored[0].rows)
    for own in scored[1:]:
        numbers = [number for number in numbers if number in own.rows]
        if (lost := len(scored[0].rows) - len(numbers)) > MOST_SET_ASIDE * len(scored[0].rows):
            why = next(iter(own.refused.values()), "They are blank in the columns that it reads.")
            raise UsageError(
                f"With {own.plan.name}, {lost:,} of the baseline's {len(scored[0].rows):,} rows "
                f"have no answer, which leaves too few to compare: {why} Change that prompt or "
                "model, or remove those rows."
            )
    return numbers


def _variant(own: _Scored, baseline: _Scored, fail_if_worse: float | None) -> Variant:
    task, given, model = own.pipeline.task, own.plan.given, own.pipeline.models["target"].info
    change = None if own is baseline else _change(own, baseline)
    read, generated = own.tokens.mean(axis=0)
    prices = own.plan.target.server and own.plan.target.server.prices
    return Variant(
        **vars(statistics.measure(task, own.outcomes, own.groups)),
        name=own.plan.name,
        model=model.name,
        precision=model.precision,
        system=given.system,
        prompt=given.prompt,
        answer=own.pipeline.record.answer,
        tokens=CallTokens(input=read, output=generated),
        usd_per_thousand_rows=prices.per_thousand_calls(0, read, generated)[0] if prices else None,
        spent=own.spent,
        change=change,
        failed=bool(change and fail_if_worse is not None and fails(change, fail_if_worse)),
        changed_rows=sorted(_changed(own, baseline), key=lambda r: r.score_after - r.score_before),
        predictions=own.outcomes.outputs.tolist(),
        scores=own.outcomes.values.tolist(),
    )


def fails(change: Comparison, points: float) -> bool:
    # Rounded, so that a drop from 0.9 to 0.85 does not exceed 5 points.
    return change.interval[1] < 0 and round(-100 * change.difference, 9) > points


def _change(own: _Scored, baseline: _Scored) -> Comparison:
    if own.plan.given == baseline.plan.given:
        return Comparison(difference=0, interval=(0, 0), verdict="unchanged")
    task = baseline.pipeline.task
    return statistics.compare(task, baseline.outcomes, own.outcomes, baseline.groups)


def _changed(own: _Scored, baseline: _Scored) -> Iterator[ChangedRow]:
    """Free text changes on nearly every row, so there only a change of score counts."""
    old, new, record = baseline.outcomes, own.outcomes, own.pipeline.record
    differs = old.outputs != new.outputs if record.classes else old.values != new.values
    for place, (number, row) in enumerate(own.rows.items()):
        if differs[place]:
            yield ChangedRow(
                row=number,
                inputs={name: row[name] for name in record.inputs},
                expected=row[record.label] if record.label else None,
                before=old.outputs[place],
                after=new.outputs[place],
                score_before=old.values[place],
                score_after=new.values[place],
            )


def _notes(scored: Sequence[_Scored]) -> Iterator[str]:
    for own in scored:
        for note in own.plan.frame.table.notes:
            is_shared = all(note in other.plan.frame.table.notes for other in scored)
            yield note if is_shared else f"{own.plan.name}: {note}"
    refused = {n: why for own in reversed(scored) for n, why in own.refused.items()}
    yield from refused_note([(f"row {n}", refused[n]) for n in sorted(refused)], "for all alike")
    for own in scored:
        if alone := own.refused.keys() - scored[0].refused.keys():
            rows = counted(len(alone), "row")
            yield f"{own.plan.name}: The server refused {rows} that it answered for the baseline."
        for remark in own.pipeline.remarks(list(own.rows.values()), own.outcomes):
            yield f"{own.plan.name}: {remark}"
    served = {(g.base_url, g.model): g.prices for own in scored if (g := own.plan.given).base_url}
    prices = list(served.values())
    if prices[1:] and prices[0] and prices.count(prices[0]) == len(prices):
        yield "One --price was applied to every model. Give it once for each, if they differ."
