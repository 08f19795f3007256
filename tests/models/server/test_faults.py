import signal
import threading
from collections import Counter

import pytest

from promptshear.errors import RunStoppedError
from promptshear.models.base import Query, Refusal
from promptshear.models.server import connection, dispatch
from promptshear.models.server.model import ServerModel
from promptshear.models.server.settings import Dialect, ServerSettings
from tests.fake_server import Fault, fake_server
from tests.models.server.asking import SCORE, answered, chat, cheerful, numbered, probed


def row_number(messages):
    last = messages[0]["content"].split()[-1]
    return int(last) if last.isdigit() else 1000


def until_stopped(job, error, match=None):
    deliveries = []
    with pytest.raises(error, match=match):
        deliveries.extend(job.run())
    return deliveries


@pytest.mark.parametrize(
    "fault", [Fault(429, headers={"retry-after-ms": "5"}), Fault(429), Fault(503), Fault(200)]
)
def test_passing_faults_are_waited_out(fault):
    tries = Counter()

    def flaky(messages):
        tries[row_number(messages)] += 1
        return fault if tries[row_number(messages)] < 3 else cheerful(messages)

    with fake_server(cheerful) as server:
        model = probed(server)
        server.answer = flaky
        scores, usage = answered(model, numbered(6))
    assert [score.argmax() for score in scores] == [1] * 6
    assert usage.calls == 6


@pytest.mark.parametrize(
    ("fault", "cause", "most_tries"),
    [
        (Fault(500), "is failing", 1 + connection.OUTAGE_RETRIES),
        (Fault(429, "insufficient_quota"), "quota", 1),
        (Fault(429, headers={"retry-after": "3600"}), "rate limit", 1),
        (Fault(429, headers={"retry-after": "Fri, 01 Jan 2100 00:00:00 GMT"}), "rate limit", 1),
        (Fault(401), "refused the key", 1),
        (Fault(403), "refused the key", 2),
        (Fault(400, "The model was retired."), "retired", 2),
    ],
)
def test_a_lasting_fault_stops_the_job_after_delivering_what_was_paid_for(fault, cause, most_tries):
    with fake_server(cheerful) as server:
        model = probed(server, concurrency=4)
        billed, asked = server.billed_tokens, len(server.requests)
        server.answer = lambda messages: fault if row_number(messages) >= 10 else cheerful(messages)
        deliveries = until_stopped(model.prepare(numbered(100)), RunStoppedError, cause)
    assert sum(d.usage.tokens for d in deliveries) == server.billed_tokens - billed > 0
    assert all(index < 10 for d in deliveries for index in d.values)
    assert len(server.requests) - asked <= 10 + 4 * most_tries


def test_a_server_that_has_gone_is_named():
    with fake_server(cheerful) as server:
        model = ServerModel("fake", ServerSettings(base_url=server.url), Dialect.assumed())
    assert not until_stopped(model.prepare(numbered(2)), RunStoppedError, "Cannot reach")


def test_a_request_that_timed_out_is_not_paid_for_twice(monkeypatch):
    monkeypatch.setattr(connection, "REPLY_TIMEOUT", 0.2)
    with fake_server(cheerful, latency=60) as server:
        model = ServerModel("fake", ServerSettings(base_url=server.url), Dialect.assumed())
        until_stopped(model.prepare(numbered(1)), RunStoppedError, "timed out")
    assert len(server.requests) <= 1


def test_a_hung_request_does_not_hold_up_a_stop(monkeypatch):
    monkeypatch.setattr(dispatch, "GRACE_SECONDS", 0.05)
    hanging, released = threading.Event(), threading.Event()

    def hang_or_refuse(messages):
        if row_number(messages) == 0:
            hanging.set()
            released.wait(30)
            return cheerful(messages)
        hanging.wait(30)
        return Fault(401)

    with fake_server(cheerful) as server:
        model = probed(server)
        server.answer = hang_or_refuse
        assert not until_stopped(model.prepare(numbered(2)), RunStoppedError)
        released.set()


def test_ctrl_c_while_an_answer_is_stored_loses_none():
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    tokens = 0
    with fake_server(cheerful, latency=0.01) as server:
        job = probed(server, concurrency=4).prepare(numbered(500))
        before = server.billed_tokens
        with pytest.raises(KeyboardInterrupt):
            for delivery in job.run():
                if not tokens:
                    signal.raise_signal(signal.SIGINT)
                tokens += delivery.usage.tokens
    assert signal.signal(signal.SIGINT, usual) is signal.default_int_handler
    assert tokens == server.billed_tokens - before > 0
    assert len(server.requests) < 500


@pytest.mark.parametrize("flavour", ["plain", "vllm"])
def test_probabilities_that_vanish_stop_the_run(flavour):
    with fake_server(cheerful, flavour) as server:
        model = probed(server)
        server.flavour = "text"
        with pytest.raises(RunStoppedError, match="no longer"):
            answered(model, numbered(1))


def test_a_prompt_that_is_too_long_is_refused_alone():
    with fake_server(cheerful, context=100) as server:
        queries = [Query(chat(text), SCORE) for text in ("word " * 200, "word")]
        (long, short), _ = answered(probed(server), queries)
    assert isinstance(long, Refusal) and "100 tokens" in long.text
    assert short.argmax() == 1


@pytest.mark.parametrize(
    ("context", "kept", "text"),
    [(None, 100, "word " * 300), (200, 200, "word " * 200), (200, 102, "a " * 400)],
    ids=["unknown-window", "filled", "halved"],
)
def test_silent_truncation_is_billed_but_never_answered(context, kept, text):
    with fake_server(cheerful, context=context, truncate_to=kept) as server:
        model = probed(server)
        assert answered(model, [Query(chat("word " * 90), SCORE)])[1].calls == 1
        job = model.prepare([Query(chat(text), SCORE)])
        [delivery] = until_stopped(job, RunStoppedError, "truncated")
    assert (delivery.values, delivery.usage.tokens) == ({}, kept + 1)


def test_a_run_resumes_once_the_window_is_longer():
    with fake_server(cheerful, context=100, truncate_to=100) as server:
        first = probed(server)
        server.context = 1000
        resumed = ServerModel("fake", first.settings, first.dialect)
        [scores], _ = answered(resumed, [Query(chat("word " * 300), SCORE)])
    assert scores.argmax() == 1
