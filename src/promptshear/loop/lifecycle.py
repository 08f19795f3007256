"""Start a run, and take it up again."""

import shlex
import warnings
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from promptshear.config.budget import Budget
from promptshear.config.callback import Callback
from promptshear.config.in_memory import is_in_memory
from promptshear.data.reading import Source
from promptshear.errors import PromptshearError, UsageError
from promptshear.loop.driver import Driver
from promptshear.loop.evaluator import Evaluator
from promptshear.loop.holdout import UnpaidTestError
from promptshear.loop.phase import Phase
from promptshear.loop.search import Selected, search_and_select
from promptshear.loop.shrink_phase import ShrinkPhase
from promptshear.messages import counted
from promptshear.models.user_code import described
from promptshear.prepare.backends import price_notes
from promptshear.prepare.fast_path import with_fast_length
from promptshear.prepare.job import Job
from promptshear.prepare.probing import probed
from promptshear.prepare.program import take_rows_again
from promptshear.prepare.program_planning import planner_for
from promptshear.results.result import Result
from promptshear.storage import trust
from promptshear.storage.documents import budgets_document, read_run
from promptshear.storage.folder import PROMPT_FILE, claim, write_result
from promptshear.storage.store import FILE_NAME, Store


def start(prepared: Job, out: Path | None, callback: Callback) -> Result:
    spec = prepared.spec
    for note in [*spec.notes, str(spec.rows.counts)]:
        callback.note(note)
    for note in price_notes(prepared.backends, spec.settings):
        callback.note(note)
    budget = planner_for(prepared).budget(spec.settings.budget, callback)
    if prepared.servers:
        callback.note("Probing what the server returns.")
    job = with_fast_length(probed(prepared, budget if spec.settings.budget else None), callback)
    if job.spec.rows.counts != spec.rows.counts:
        callback.note(str(job.spec.rows.counts))
    budget = planner_for(job).after_probe(budget, spec.settings.budget, callback)
    source = spec.sources.get("data")
    folder = claim(out, Path(source.path).stem if source else "run")
    trust.grant(folder, spec.settings)
    documents = {"spec": job.spec.model_dump_json(), **budgets_document([budget])}
    with closing(Store.open(folder, create=documents)) as store:
        callback.note(f"Run folder: {folder}")
        try:
            return _finish(store, job, [budget], [], callback)
        except UsageError as error:
            if store.steps():
                raise
            refusal = error
    # Nothing was spent, so the corrected command may have the same folder.
    for name in (FILE_NAME, PROMPT_FILE):
        (folder / name).unlink(missing_ok=True)
    refusal.__notes__ = []
    raise refusal


def resume(
    folder: Path,
    extra: str | None,
    trusted: bool,
    callback: Callback,
    objects: Mapping[str, str] = {},
    rows: Source | None = None,
) -> Result:
    with closing(Store.open(folder)) as store:
        spec, budgets, results = read_run(store)
        if extra is None and len(results) == len(budgets):
            callback.note("This run has finished. Give --budget to search further.")
            write_result(results[-1])
            return results[-1]
        trust.require(folder, spec.settings, trusted)
        for source in spec.sources.values():
            source.check_unchanged()
        job = Job.open(spec, objects)
        take_rows_again(job, rows)
        if extra is not None:
            if store.document("unpaid") == str(len(results)):
                budgets[len(results)] = _topped_up(budgets[len(results)], extra)
                callback.note(f"Budget: {budgets[len(results)]} in all, to finish the test.")
            else:
                for unspent in budgets[len(results) :]:
                    callback.note(f"First finishing the earlier budget of {unspent}.")
                budgets.append(planner_for(job).budget(extra, callback))
            store.save_documents(budgets_document(budgets))
        return _finish(store, job, budgets, results, callback)


def search_only(prepared: Job) -> Selected:
    """For a framework that keeps its own test rows and results. It leaves no folder."""
    budget = planner_for(prepared).budget(prepared.spec.settings.budget, Callback())
    job = probed(prepared, budget)
    with TemporaryDirectory() as path, closing(Store.open(Path(path), create={"": ""})) as store:
        evaluator = Evaluator(store, job.models(), budget, 0)
        evaluator.charge(job.spec.probing)
        stages = planner_for(job).stages(budget, evaluator.allowance(0.0).tokens)
        method = job.method((), stages.validation_rows)
        return search_and_select(
            method,
            Driver(method.problem, evaluator, 0.0, lambda _: None),
            stages,
            job.spec.rows.validation,
            job.spec.settings.tolerance,
            lambda _, ceiling: setattr(evaluator, "ceiling", ceiling),
        )


def _topped_up(budget: Budget, extra: str) -> Budget:
    more = Budget.parse(extra, for_program=budget.unit == "calls")
    if more.unit != budget.unit:
        raise UsageError(f"The final test ran out of {budget}. Give --budget in {budget.unit}.")
    return budget.model_copy(update={"top_up": budget.top_up + more.amount})


def _finish(
    store: Store, job: Job, budgets: list[Budget], results: list[Result], callback: Callback
) -> Result:
    phase = ShrinkPhase if job.spec.settings.method == "shrink" else Phase
    try:
        for budget in budgets[len(results) :]:
            results.append(phase(store, job, budget, list(results), callback).run())
            write_result(results[-1])
    except UnpaidTestError as error:
        store.save_documents({"unpaid": str(len(results))})
        if job.program:
            error.add_note(f"In Python, add budget= to {_resuming(job, store.folder)}")
        raise
    except (PromptshearError, KeyboardInterrupt, MemoryError) as error:
        error.add_note(
            f"The best prompt so far is in {store.folder / PROMPT_FILE}. To go on: "
            + _resuming(job, store.folder)
        )
        raise
    if job.program and job.program.last_error:
        warnings.warn(
            f"{job.program.info.name} raised in {counted(job.program.failures, 'call')}. Where "
            "trying again did not help, the result's notes say so. The last error: "
            f"{described(job.program.last_error)}",
            stacklevel=4,
        )
    return results[-1]


def _resuming(job: Job, folder: Path) -> str:
    if not job.program:
        return f"promptshear resume {shlex.quote(str(folder))}"
    metric = ", metric=…" * is_in_memory(job.spec.settings.metric)
    return f"promptshear.resume({str(folder)!r}, program=…{metric})"
