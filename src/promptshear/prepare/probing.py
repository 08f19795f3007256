"""Try the models on a few rows, and give the job as they really behave."""

from collections.abc import Sequence
from typing import cast

from promptshear.config.budget import Budget, Cost
from promptshear.data.table import Row
from promptshear.errors import UsageError
from promptshear.models.base import Chat, Precision, Usage
from promptshear.models.server.probe import probe_limit
from promptshear.prepare.answer_mode import reply_tokens
from promptshear.prepare.job import Job
from promptshear.prepare.row_filters import (
    MOST_TOO_LONG,
    characters,
    estimated_spare,
    without_long_rows,
)
from promptshear.prompts.template import Prompt
from promptshear.tasks.base import Task


def sample_chats(task: Task, prompt: Prompt, rows: Sequence[Row]) -> list[Chat]:
    """Shortest first, as a server's context is not known yet, and with spares for refusals."""
    shortest = sorted(rows[:6], key=lambda row: characters(row, task.inputs))
    return [task.layout.chat(prompt, row) for row in shortest]


def probing_limit(job: Job) -> Usage:
    servers = {role: own.server for role, own in job.backends.items() if own.server}
    limits = (
        probe_limit(own, _chats(job) if role == "target" else ()) for role, own in servers.items()
    )
    return sum(limits, Usage())


def probed(job: Job, budget: Budget | None = None) -> Job:
    spec, task, chats = job.spec, job.task, _chats(job)
    backends, usage = {}, Usage()

    def check_cost(own: Usage) -> None:
        if budget and budget.share(Cost((usage + own).tokens, usd=(usage + own).usd)) > 1:
            raise UsageError(
                f"A budget of {budget} cannot pay for probing the server, whose replies are far "
                "longer than was asked. Raise it."
            )

    for role, backend in job.backends.items():
        samples, labels = (chats, task.labels) if role == "target" else ([], ())
        backends[role], cost = backend.probed(samples, labels, check_cost)
        usage += cost
    target, rows = backends["target"], spec.rows
    if target.server and target.search.info.context:
        every = [*rows.table, *rows.test]
        spare = (estimated_spare(target.search, task, job.start, row) for row in every)
        unfit = {place for place, tokens in enumerate(spare) if tokens < 0}
        # If it seems to be many, the estimate must not decide: the server will say.
        rows = rows if len(unfit) > MOST_TOO_LONG * len(every) else without_long_rows(rows, unfit)
    # A prompt that promptshear built asks for a bare label.
    samples = chats if job.problem.limits.written_by_user else []
    length = reply_tokens(spec.settings, target, task.labels, samples)
    local = cast(
        tuple[Precision, Precision], (target.search.info.precision, target.final.info.precision)
    )
    found = {
        "record": spec.record.model_copy(update={"reply_tokens": length}),
        "rows": rows,
        "precisions": spec.precisions if target.search.info.billed else local,
        "identities": {role: backend.identity for role, backend in backends.items()},
        "dialects": {role: own.dialect for role, own in backends.items() if own.dialect},
        "probing": usage,
    }
    job = Job(spec.model_copy(update=found), backends)
    if target.server:  # It may offer less than was assumed when the method was first checked.
        job.method().check()
    return job


def _chats(job: Job) -> list[Chat]:
    return sample_chats(job.task, job.start, job.search_rows(6))
