"""A model behind an OpenAI-compatible server."""

import json
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial

from promptshear.errors import UsageError
from promptshear.models.base import (
    Batch,
    Complete,
    CompleteLabel,
    Delivery,
    ModelInfo,
    Query,
    Reply,
    ScoreLabels,
    Usage,
    Value,
)
from promptshear.models.matching import without_reasoning
from promptshear.models.server.attempts import Attempts, Call, OddReplyError, Progress
from promptshear.models.server.connection import Connection
from promptshear.models.server.dispatch import dispatch
from promptshear.models.server.native import ollama_context
from promptshear.models.server.scores import listed_scores, named_scores, reply_scores, spelled
from promptshear.models.server.settings import Dialect, ServerSettings
from promptshear.models.server.spending_limit import SpendingLimit, expected_cost
from promptshear.models.server.wire import Response, Writer, chat_text
from promptshear.prompts.units import SPACED_WORD, word_count

_SPECIAL_TOKEN = re.compile(r"<\|[^\s|]+\|>|</?s>|\[/?INST\]|<(?:start|end)_of_turn>")
_SHAPES_ANSWERS = {"route", "refused", "top_size", "reasoning_tokens", "least_tokens"}
_LOST_PROBABILITIES = (
    "The server no longer returns the log-probabilities that this run is scored by. "
    "Restore its model and settings, or start a new run."
)


@dataclass(frozen=True)
class _ServerBatch:
    limit: Usage
    expected: Usage
    start: Callable[[], Iterator[Delivery]]

    def run(self) -> Iterator[Delivery]:
        return self.start()


class ServerModel:
    """Creating one, and pricing a job, needs neither a key nor the server."""

    def __init__(self, name: str, settings: ServerSettings, dialect: Dialect) -> None:
        self.settings = settings
        self.dialect = dialect
        self.overrun = dialect.overrun  # The longest reply so far that went past its token limit.
        self._progress: dict[Query, Progress] = {}  # Of queries that must be asked again.
        identity = {
            "model": name,
            **settings.model_dump(include={"base_url", "chat", "options"}),
            **dialect.model_dump(include=_SHAPES_ANSWERS),
        }
        self.info = ModelInfo(
            name=name,
            identity=json.dumps(identity, sort_keys=True),
            precision="server",
            length_unit="words",
            questions=frozenset(
                {Complete} if dialect.route == "text" else {Complete, CompleteLabel, ScoreLabels}
            ),
            chat=settings.chat,
            billed=True,
            exact_scores=dialect.route == "named-tokens" and dialect.whole_labels,
            context=dialect.context,
        )

    def release(self) -> None:
        """The server holds the weights."""

    def split(self, text: str) -> list[str]:
        return SPACED_WORD.findall(text)

    def length(self, text: str) -> int:
        return word_count(text)

    def is_plain(self, text: str) -> bool:
        """The model's own special tokens are unknown, so this looks for the common ones."""
        return not _SPECIAL_TOKEN.search(text)

    def prepare(self, queries: Sequence[Query]) -> Batch:
        calls = [self._call(query, self._progress.get(query, Progress())) for query in queries]
        requests = [call.request for call in calls]
        spending = SpendingLimit(requests, self.settings, self.dialect, self.overrun)
        # Room to reason in is seldom used up, and plans must not depend on what has been tried.
        usual = [(self._call(c.query, Progress()) if c.progress.room else c).request for c in calls]
        expected = expected_cost(usual, self.settings.prices, self.dialect)
        return _ServerBatch(spending.limit, expected, partial(self._run, calls, spending))

    @cached_property
    def _connection(self) -> Connection:
        return Connection(self.settings)

    @cached_property
    def _cutting_window(self) -> int | None:
        """Asked afresh, because the cure for truncation is to restart with a longer one."""
        if not self.dialect.cuts_silently:
            return None
        return ollama_context(self._connection, self.info.name) or self.dialect.context

    def _call(self, query: Query, progress: Progress) -> Call:
        chat, question = query
        dialect = self.dialect
        if progress.room:
            dialect = dialect.model_copy(update={"reasoning_tokens": progress.room})
        writer = Writer(self.info.name, self.settings, dialect)
        call = partial(Call, query, progress)
        if isinstance(question, Complete):
            prefill = "" if self.settings.chat else question.prefill
            request = writer.completion(chat, question)
            labels = question.labels if isinstance(question, CompleteLabel) else ()
            request = writer.with_top_list(request) if labels else request
            return call(request, partial(_read_reply, prefill, question.stop, labels))
        if not isinstance(question, ScoreLabels) or question.words or dialect.route == "text":
            raise UsageError(f"This server cannot answer {type(question).__name__}.")
        scoring = partial(writer.scoring, chat, max_tokens=1 + progress.room)
        if dialect.route == "top-logprobs":
            return call(scoring(), partial(_read_listed, question.labels))
        text = chat_text(chat)
        spellings = [spelled(label, text, self.settings.chat) for label in question.labels]
        if not set(spellings) <= set(dialect.label_tokens):
            raise UsageError("The server was probed with other labels. Probe it with these.")
        token_ids = [dialect.label_tokens[spelling] for spelling in spellings]
        return call(scoring(token_ids), partial(_read_named, token_ids))

    def _run(self, calls: Sequence[Call], spending: SpendingLimit) -> Iterator[Delivery]:
        attempts = Attempts(
            self._connection,
            Writer(self.info.name, self.settings, self.dialect),
            lambda: self._cutting_window,
            self._progress,
        )

        def ask(index: int, stopping: threading.Event) -> Iterator[Delivery]:
            if spending.is_reached:
                return
            for delivery in attempts.attempt(index, calls[index], stopping):
                spending.spend(delivery.usage)
                yield delivery

        # Sorting puts requests with a common prefix side by side, while the server still has it.
        order = sorted(range(len(calls)), key=lambda index: calls[index].request.text)
        with closing(dispatch(ask, order, self.settings.concurrency)) as deliveries:
            for delivery in deliveries:
                self.overrun = max(self.overrun, delivery.usage.overrun)
                yield delivery


def _read_reply(
    prefill: str, stop: Sequence[str], labels: Sequence[str], response: Response
) -> tuple[Value, bool]:
    text = without_reasoning(response.text)
    end = min((text.index(mark) for mark in stop if mark and mark in text), default=None)
    scores = reply_scores(response.top, labels) if labels and response.top else None
    return Reply(prefill + text[:end], response.finished or end is not None, scores), False


def _read_listed(labels: Sequence[str], response: Response) -> tuple[Value, bool]:
    if response.text.strip() and not response.top:  # An empty reply may come with no list.
        raise OddReplyError(_LOST_PROBABILITIES)
    return listed_scores(response.top, labels)


def _read_named(token_ids: Sequence[int], response: Response) -> tuple[Value, bool]:
    if (scores := named_scores(response.top, token_ids)) is None:
        raise OddReplyError(_LOST_PROBABILITIES)
    return scores, False
