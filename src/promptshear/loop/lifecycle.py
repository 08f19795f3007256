"""Start a run, and take it up again."""

import shlex
from contextlib import closing
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from promptshear.config.budget import Budget
from promptshear.config.callback import Callback
from promptshear.errors import PromptshearError, UsageError
from promptshear.loop.holdout import UnpaidTestError
from promptshear.loop.phase import Phase
from promptshear.prepare.job import Workbench
from promptshear.prepare.planning import Planner
from promptshear.prepare.rows_split import within_server_context
from promptshear.results.result import Result, TestOutcomes
from promptshear.storage import folder as files
from promptshear.storage import trust
from promptshear.storage.spec import Spec
from promptshear.storage.store import FILE_NAME, Store

_BUDGETS = TypeAdapter(list[Budget])


def start(bench: Workbench, out: Path | None, callback: Callback) -> Result:
    spec = bench.spec
    for note in [*spec.notes, str(spec.split)]:
        callback.note(note)
    bench.method().check()
    budget = Planner(bench).budget(spec.settings.budget, callback)
    if bench.servers:
        callback.note("Probing what the server returns.")
    bench = within_server_context(bench.probed())
    if bench.spec.split != spec.split:
        callback.note(str(bench.spec.split))
    bench.method().check()
    budget = Planner(bench).after_probe(budget, spec.settings.budget, callback)
    source = spec.sources.get("data")
    folder = files.claim(out, Path(source.path).stem if source else "run")
    trust.grant(folder, spec.settings)
    job = {"spec": bench.spec.model_dump_json(), "budgets": _BUDGETS.dump_json([budget]).decode()}
    with closing(Store(folder, create=job)) as store:
        callback.note(f"Run folder: {folder}")
        try:
            return _finish(store, bench, [budget], [], callback)
        except UsageError as error:
            if store.steps():
                raise
            refusal = error
    # Nothing was spent, so the corrected command may have the same folder.
    for name in (FILE_NAME, files.PROMPT_FILE):
        (folder / name).unlink(missing_ok=True)
    refusal.__notes__ = []
    raise refusal


def resume(folder: Path, extra: str | None, trusted: bool, callback: Callback) -> Result:
    with closing(Store(folder)) as store:
        spec, budgets, results = _stored(store)
        if extra is None and len(results) == len(budgets):
            callback.note("This run has finished. Give --budget to search further.")
            files.write_result(results[-1])
            return results[-1]
        trust.require(folder, spec.settings, trusted)
        for source in spec.sources.values():
            source.check_unchanged()
        bench = Workbench.open(spec)
        if extra is not None:
            if store.document("unpaid") == str(len(results)):
                budgets[len(results)] = _topped_up(budgets[len(results)], extra)
                callback.note(f"Budget: {budgets[len(results)]} in all, to finish the test.")
            else:
                for unspent in budgets[len(results) :]:
                    callback.note(f"First finishing the earlier budget of {unspent}.")
                budgets.append(Planner(bench).budget(extra, callback))
            store.save_documents({"budgets": _BUDGETS.dump_json(budgets).decode()})
        return _finish(store, bench, budgets, results, callback)


def read_spec(folder: Path) -> Spec:
    with closing(Store(folder)) as store:
        return _stored(store)[0]


def read_test_outcomes(folder: Path) -> TestOutcomes:
    with closing(Store(folder)) as store:
        return TestOutcomes.model_validate_json(store.document("test") or "")


def _topped_up(budget: Budget, extra: str) -> Budget:
    more = Budget.parse(extra)
    if more.unit != budget.unit:
        raise UsageError(f"The final test ran out of {budget}. Give --budget in {budget.unit}.")
    return budget.model_copy(update={"top_up": budget.top_up + more.amount})


def _stored(store: Store) -> tuple[Spec, list[Budget], list[Result]]:
    try:
        spec = Spec.model_validate_json(store.document("spec") or "")
        budgets = _BUDGETS.validate_json(store.document("budgets") or "")
        documents = (store.document(f"result {phase}") for phase in range(len(budgets)))
        results = [Result.model_validate_json(text) for text in documents if text]
    except ValidationError:
        raise store.damaged() from None
    for result in results:
        result.folder = store.folder
    return spec, budgets, results


def _finish(
    store: Store, bench: Workbench, budgets: list[Budget], results: list[Result], callback: Callback
) -> Result:
    try:
        for budget in budgets[len(results) :]:
            results.append(Phase(store, bench, budget, list(results), callback).run())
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
