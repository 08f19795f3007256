"""Start a run, and take it up again."""

import shlex
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from promptshear.config.budget import Budget
from promptshear.config.callback import Callback
from promptshear.errors import PromptshearError, UsageError
from promptshear.loop.holdout import UnpaidTestError
from promptshear.loop.phase import Phase
from promptshear.prepare.backends import price_notes
from promptshear.prepare.fast_path import with_fast_length
from promptshear.prepare.job import Job
from promptshear.prepare.planning import Planner
from promptshear.prepare.probing import probed
from promptshear.results.result import Result
from promptshear.storage import folder as files
from promptshear.storage import trust
from promptshear.storage.documents import budgets_document, read_run
from promptshear.storage.store import FILE_NAME, Store


def start(prepared: Job, out: Path | None, callback: Callback) -> Result:
    spec = prepared.spec
    for note in [*spec.notes, str(spec.rows.counts)]:
        callback.note(note)
    for note in price_notes(prepared.backends, spec.settings):
        callback.note(note)
    budget = Planner(prepared).budget(spec.settings.budget, callback)
    if prepared.servers:
        callback.note("Probing what the server returns.")
    job = with_fast_length(probed(prepared, budget if spec.settings.budget else None), callback)
    if job.spec.rows.counts != spec.rows.counts:
        callback.note(str(job.spec.rows.counts))
    budget = Planner(job).after_probe(budget, spec.settings.budget, callback)
    source = spec.sources.get("data")
    folder = files.claim(out, Path(source.path).stem if source else "run")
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
    for name in (FILE_NAME, files.PROMPT_FILE):
        (folder / name).unlink(missing_ok=True)
    refusal.__notes__ = []
    raise refusal


def resume(
    folder: Path,
    extra: str | None,
    trusted: bool,
    callback: Callback,
    objects: Mapping[str, str] = {},
) -> Result:
    with closing(Store.open(folder)) as store:
        spec, budgets, results = read_run(store)
        if extra is None and len(results) == len(budgets):
            callback.note("This run has finished. Give --budget to search further.")
            files.write_result(results[-1])
            return results[-1]
        trust.require(folder, spec.settings, trusted)
        for source in spec.sources.values():
            source.check_unchanged()
        job = Job.open(spec, objects)
        if extra is not None:
            if store.document("unpaid") == str(len(results)):
                budgets[len(results)] = _topped_up(budgets[len(results)], extra)
                callback.note(f"Budget: {budgets[len(results)]} in all, to finish the test.")
            else:
                for unspent in budgets[len(results) :]:
                    callback.note(f"First finishing the earlier budget of {unspent}.")
                budgets.append(Planner(job).budget(extra, callback))
            store.save_documents(budgets_document(budgets))
        return _finish(store, job, budgets, results, callback)


def _topped_up(budget: Budget, extra: str) -> Budget:
    more = Budget.parse(extra)
    if more.unit != budget.unit:
        raise UsageError(f"The final test ran out of {budget}. Give --budget in {budget.unit}.")
    return budget.model_copy(update={"top_up": budget.top_up + more.amount})


def _finish(
    store: Store, job: Job, budgets: list[Budget], results: list[Result], callback: Callback
) -> Result:
    try:
        for budget in budgets[len(results) :]:
            results.append(Phase(store, job, budget, list(results), callback).run())
            files.write_result(results[-1])
    except UnpaidTestError:
        store.save_documents({"unpaid": str(len(results))})
        raise
    except (PromptshearError, KeyboardInterrupt, MemoryError) as error:
        error.add_note(
            f"The best prompt so far is in {store.folder / files.PROMPT_FILE}. To go on: "
            f"promptshear resume {shlex.quote(str(store.folder))}"
        )
        raise
    return results[-1]
