"""Find out, before the search is sized, how far a local model can share prefixes."""

from dataclasses import replace
from typing import Protocol, runtime_checkable

from promptshear.config.callback import Callback
from promptshear.models.base import ModelInfo
from promptshear.prepare.job import Job


@runtime_checkable
class _Local(Protocol):
    info: ModelInfo

    def find_fast_length(self) -> int | None: ...

    def find_shares_stems(self) -> bool: ...


def with_fast_length(job: Job, callback: Callback) -> Job:
    """Loads the weights. The finding is stored, so that a resumed run has the same prices."""
    model = job.target.search
    if not isinstance(model, _Local) or (length := model.find_fast_length()) is None:
        return job
    shares = model.find_shares_stems()
    model.info = replace(model.info, fast_length=length, shares_stems=shares)
    inputs = f"inputs of over {length:,} tokens" if length else "any input"
    cost = "only long prefixes are shared" if shares else "every row costs its whole prompt"
    note = (
        f"{model.info.name} cannot use the fast path on {inputs}. There, {cost}, so a budget "
        "tries fewer prompts."
    )
    callback.note(note)
    found = {"fast_length": length, "shares_stems": shares, "notes": [*job.spec.notes, note]}
    return Job(job.spec.model_copy(update=found), job.backends)
