"""A user's function as a back end: given a prompt and a row, it answers with its output."""

import json
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, NamedTuple

from promptshear.data.original_rows import OriginalRows, value_text
from promptshear.errors import RunStoppedError
from promptshear.messages import quoted
from promptshear.models.awaiting import resolved
from promptshear.models.base import (
    Batch,
    Complete,
    Delivery,
    Message,
    ModelInfo,
    Query,
    Refusal,
    Reply,
    Usage,
    Value,
)
from promptshear.models.server.dispatch import dispatch
from promptshear.models.user_code import described, score_and_feedback
from promptshear.prompts.program_texts import as_file
from promptshear.prompts.template import Prompt, Span
from promptshear.prompts.units import SPACED_WORD, shorten, word_count

# Methods plan in tokens. At one price that dwarfs any prompt's length, they plan in calls.
TOKENS_PER_CALL = 1_000_000
_ATTEMPTS = 3
_MOST_IN_A_ROW = 10  # Failures, before it must be shown that the program works at all.
_MOST_FAILING_SHARE = 1 / 3  # Of the rows, behind the starting prompt...
_FEW_FAILING_ROWS = 4  # ...unless they are this few.
_MOST_CHARACTERS = 10_000  # That are kept of an output which has been scored.
_CALL = Usage(calls=1)


class Program(NamedTuple):
    function: Callable[[Any, Any], Any]
    rows: OriginalRows


class Scored(NamedTuple):
    """A reply's text, as JSON, where the metric is a function. It saw the output itself."""

    output: str
    score: float
    feedback: str


def program_query(prompt: Prompt, original_row: str) -> Query:
    texts = Message("texts" if prompt.is_conversation else "text", (Span(as_file(prompt)),))
    return Query((texts, Message("row", (Span(original_row, "row"),))), Complete(1))


@dataclass(frozen=True)
class _Batch:
    limit: Usage
    expected: Usage
    run: Callable[[], Iterator[Delivery]]


class ProgramModel:
    """A call that raises is left unanswered, so it is asked for again, within the budget.

    One that keeps raising is answered by a `Refusal`, but only once a later call has worked. An
    outage therefore stops the run, and is never stored as the fault of a row or a prompt.
    """

    def __init__(
        self,
        name: str,
        program: Program,
        metric: Callable[[Any, Any], Any] | None,
        start: str,  # As `as_file` writes it.
        concurrency: int,
    ) -> None:
        # It lists no questions, since a search cannot put messages of its own to a program.
        self.info = ModelInfo(name, f"program {name}", "program", "words", billed=True)
        self.failures = 0
        self.last_error: BaseException | None = None
        self._program, self._metric, self._start = program, metric, start
        self._concurrency = concurrency
        self._lock = threading.Lock()
        self._attempts: Counter[Query] = Counter()
        self._errors: dict[Query, BaseException] = {}
        self._lasting: Counter[type] = Counter()  # Kinds of error that outlasted every attempt...
        self._passing: set[type] = set()  # ...and those that another attempt has got past.
        self._failures_in_a_row = 0
        self._worked: Query | None = None
        self._start_worked: dict[Query, bool] = {}

    def split(self, text: str) -> list[str]:
        return SPACED_WORD.findall(text)

    def length(self, text: str) -> int:
        return word_count(text)

    def is_plain(self, text: str) -> bool:
        return True

    def release(self) -> None:
        """The user's code holds whatever it loads."""

    def recall(self, answers: Mapping[Query, Value]) -> None:
        """Take note of stored answers, so that a resumed run knows what has worked."""
        for query, answer in answers.items():
            self._note(query, worked=not isinstance(answer, Refusal))

    def prepare(self, queries: Sequence[Query]) -> Batch:
        cost = Usage(TOKENS_PER_CALL * len(queries), calls=len(queries))
        return _Batch(cost, cost, lambda: self._run(queries))

    def _run(self, queries: Sequence[Query]) -> Iterator[Delivery]:
        waiting = [index for index, query in enumerate(queries) if self._is_worth_trying(query)]
        is_down = self._failures_in_a_row >= _MOST_IN_A_ROW
        if waiting and not is_down:
            yield from self._call_all(queries, waiting)
        elif is_down or (self._failures_in_a_row and self._worked):
            yield from self._check_it_works()
        else:
            yield self._refusals(queries)

    def _is_worth_trying(self, query: Query) -> bool:
        if query not in self._errors:
            return True
        kind = type(self._errors[query])
        is_lasting = self._lasting[kind] >= _ATTEMPTS and kind not in self._passing
        return self._attempts[query] < _ATTEMPTS and not is_lasting

    def _call_all(self, queries: Sequence[Query], waiting: Sequence[int]) -> Iterator[Delivery]:
        context = copy_context()  # Threads would not see the caller's context variables.

        def ask(index: int, _: threading.Event | None = None) -> Iterator[Delivery]:
            if self._failures_in_a_row >= _MOST_IN_A_ROW:
                return
            own, query = context.copy(), queries[index]
            worked, output = own.run(self._call, query)
            try:
                values = {index: own.run(self._reply, query, output)} if worked else {}
            except RunStoppedError:
                yield Delivery({}, _CALL)
                raise
            yield Delivery(dict(values), _CALL)

        if self._concurrency > 1:
            return dispatch(ask, waiting, self._concurrency)
        return (delivery for index in waiting for delivery in ask(index))

    def _call(self, query: Query) -> tuple[bool, Any]:
        texts, row = query.chat
        prompt = json.loads(texts.text) if texts.role == "texts" else texts.text
        try:
            output = resolved(self._program.function(prompt, self._program.rows[row.text]))
        except (Exception, SystemExit) as error:
            with self._lock:
                self._errors[query] = self.last_error = error
                self._attempts[query] += 1
                self._failures_in_a_row += 1
                self.failures += 1
            return False, None
        with self._lock:
            if query in self._errors:
                self._passing.add(type(self._errors[query]))
            self._failures_in_a_row = 0
            self._note(query, worked=True)
        return True, output

    def _reply(self, query: Query, output: Any) -> Reply:
        if self._metric is None:
            return Reply(value_text(output))
        try:
            result = resolved(self._metric(output, self._program.rows[query.chat[1].text]))
        except (Exception, SystemExit) as error:
            raise RunStoppedError(
                f"The metric raised {described(error)} on the output "
                f"{quoted(value_text(output))}. Fix it."
            ) from error
        if (found := score_and_feedback(result)) is None:
            raise RunStoppedError(
                f"The metric returned {shorten(repr(result), 60)} for the output "
                f"{quoted(value_text(output))}. Make it return a finite number, or (number, "
                "feedback)."
            )
        number, feedback = found
        texts = value_text(output), feedback
        shown, advice = (shorten(text, _MOST_CHARACTERS) for text in texts)
        return Reply(json.dumps(Scored(shown, number, advice)))

    def _check_it_works(self) -> Iterator[Delivery]:
        """Repeat a call that has worked before."""
        worked = self._worked
        if worked is None or self._attempts[worked] >= _ATTEMPTS:
            also = ", even on a prompt and row that worked before" * bool(worked)
            raise self._stopped(f"raised in {self._failures_in_a_row:,} calls in a row{also}")
        self._call(worked)
        yield Delivery({}, _CALL)

    def _refusals(self, queries: Sequence[Query]) -> Delivery:
        for query in queries:
            self._note(query, worked=False)
            self._lasting[type(self._errors[query])] += 1
        rows = list(self._start_worked.values())
        if rows.count(False) > max(_FEW_FAILING_ROWS, _MOST_FAILING_SHARE * len(rows)):
            raise self._stopped(
                f"keeps raising on {rows.count(False):,} of {len(rows):,} rows with the starting "
                "prompt, which are too many to set aside",
                " If such a row should count as wrong, catch the error and score it 0.",
            )
        reasons = (Refusal(described(self._errors[query])) for query in queries)
        return Delivery(dict(enumerate(reasons)), Usage())

    def _note(self, query: Query, worked: bool) -> None:
        if worked:
            self._worked = query
            self._attempts.pop(query, None)
            self._errors.pop(query, None)
        if query.chat[0].text == self._start:
            self._start_worked[query] = worked

    def _stopped(self, what: str, advice: str = "") -> RunStoppedError:
        assert self.last_error
        error = RunStoppedError(
            f"The program {self.info.name} {what}. The last error: {described(self.last_error)}. "
            f"Fix it, or wait for what it calls to recover.{advice}"
        )
        error.__cause__ = self.last_error
        return error
