"""Start a run, and take it up again."""

import shlex
from contextlib import closing
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from promptshear.errors import PromptshearError, UsageError
from promptshear.run import folder as files
from promptshear.run import trust
from promptshear.run.budget import Budget
from promptshear.run.drafting import within_server_context
from promptshear.run.loop import Phase
from promptshear.run.planning import Planner
from promptshear.run.progress import Watcher
from promptshear.run.result import Result, TestOutcomes
from promptshear.run.spec import Spec
from promptshear.run.store import FILE_NAME, Store
from promptshear.run.testing import UnpaidTestError
from promptshear.run.workbench import Workbench

_BUDGETS = TypeAdapter(list[Budget])


def start(bench: Workbench, out: Path | None, watcher: Watcher) -> Result:
    spec = bench.spec
    for note in [*spec.notes, str(spec.split)]:
        watcher.note(note)
    bench.method().check()
    budget = Planner(bench).budget(spec.settings.budget, watcher)
    if bench.servers:
        watcher.note("Probing what the server returns.")
    bench = within_server_context(bench.probed())
    if bench.spec.split != spec.split:
        watcher.note(str(bench.spec.split))
    bench.method().check()
    budget = Planner(bench).after_probe(budget, spec.settings.budget, watcher)
    source = spec.sources.get("data")
    folder = files.claim(out, Path(source.path).stem if source else "run")
    trust.grant(folder, spec.settings)
    job = {"spec": bench.spec.model_dump_json(), "budgets": _BUDGETS.dump_json([budget]).decode()}
    with closing(Store(folder, create=job)) as store:
        watcher.note(f"Run folder: {folder}")
        try:
            return _finish(store, bench, [budget], [], watcher)
        except UsageError as error:
            if store.steps():
                raise
            refusal = error
    # Nothing was spent, so the corrected command may have the same folder.
    for name in (FILE_NAME, files.PROMPT_FILE):
        (folder / name).unlink(missing_ok=True)
    refusal.__notes__ = []
    raise refusal


def resume(folder: Path, extra: str | None, trusted: bool, watcher: Watcher) -> Result:
    with closing(Store(folder)) as store:
        spec, budgets, results = _stored(store)
        if extra is None and len(results) == len(budgets):
            watcher.note("This run has finished. Give --budget to search further.")
            files.write_result(results[-1])
            return results[-1]
        trust.require(folder, spec.settings, trusted)
        for source in spec.sources.values():
            source.check_unchanged()
        bench = Workbench.open(spec)
        if extra is not None:
            if store.document("unpaid") == str(len(results)):
                budgets[len(results)] = _topped_up(budgets[len(results)], extra)
                watcher.note(f"Budget: {budgets[len(results)]} in all, to finish the test.")
            else:
                for unspent in budgets[len(results) :]:
                    watcher.note(f"First finishing the earlier budget of {unspent}.")
                budgets.append(Planner(bench).budget(extra, watcher))
            store.save_documents({"budgets": _BUDGETS.dump_json(budgets).decode()})
        return _finish(store, bench, budgets, results, watcher)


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
    store: Store, bench: Workbench, budgets: list[Budget], results: list[Result], watcher: Watcher
) -> Result:
    try:
        for budget in budgets[len(results) :]:
            results.append(Phase(store, bench, budget, list(results), watcher).run())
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
