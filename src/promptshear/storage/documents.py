"""The JSON documents in a run's store."""

from contextlib import closing
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from promptshear.config.budget import Budget
from promptshear.results.explanation import Explanation
from promptshear.results.result import Result, TestOutcomes
from promptshear.storage.spec import Spec
from promptshear.storage.store import Store

_BUDGETS = TypeAdapter(list[Budget])


def budgets_document(budgets: list[Budget]) -> dict[str, str]:
    return {"budgets": _BUDGETS.dump_json(budgets).decode()}


def read_run(store: Store) -> tuple[Spec, list[Budget], list[Result]]:
    """The job, each budget that it was given, and the result of each that is spent."""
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


def read_spec(folder: Path) -> Spec:
    with closing(Store.open(folder)) as store:
        return read_run(store)[0]


def read_test_outcomes(folder: Path) -> TestOutcomes:
    with closing(Store.open(folder)) as store:
        return TestOutcomes.model_validate_json(store.document("test") or "")


def save_explanation(store: Store, result: Result, explanation: Explanation) -> None:
    store.save_documents({_explanation_name(result): explanation.model_dump_json()})


def read_explanation(result: Result) -> Explanation | None:
    with closing(Store.open(result.folder)) as store:
        text = store.document(_explanation_name(result))
    return Explanation.model_validate_json(text) if text else None


def _explanation_name(result: Result) -> str:
    """A further budget gives a new result, which an earlier explanation does not describe."""
    return f"explanation {len(result.earlier)}"
