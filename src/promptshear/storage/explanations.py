"""Keep an explanation with the result that it describes."""

from contextlib import closing

from promptshear.results.explanation import Explanation
from promptshear.results.result import Result
from promptshear.storage.store import Store


def save_explanation(store: Store, result: Result, explanation: Explanation) -> None:
    store.save_documents({_name(result): explanation.model_dump_json()})


def read_explanation(result: Result) -> Explanation | None:
    with closing(Store(result.folder)) as store:
        text = store.document(_name(result))
    return Explanation.model_validate_json(text) if text else None


def _name(result: Result) -> str:
    """A further budget gives a new result, which an earlier explanation does not describe."""
    return f"explanation {len(result.earlier)}"
