import threading

import numpy as np
import pytest

from promptshear.models.base import Complete, Query, Reply, ScoreLabels
from promptshear.models.server.model import ServerModel
from promptshear.models.server.settings import Dialect, Prices, ServerSettings
from tests.fake_server import fake_server
from tests.models.server.asking import SCORE, answered, chat, cheerful, numbered, probed

PRICES = Prices(input=2, output=8, cached_input=1)


def scored(chances, question=SCORE):
    with fake_server(lambda messages: chances) as server:
        model = ServerModel("fake", ServerSettings(base_url=server.url), Dialect.assumed())
        [scores], usage = answered(model, numbered(1, question))
    return np.exp(scores), usage.missing_labels


def test_spellings_of_a_label_are_merged():
    chances, missing = scored({"negative": 0.3, "Positive": 0.2, " positive": 0.2, "pos": 0.1})
    assert (chances, missing) == (pytest.approx([0.3, 0.5]), 0)


def test_a_missing_label_takes_the_lowest_listed_probability():
    assert scored({"positive": 0.6, "Well": 0.01}) == (pytest.approx([0.01, 0.6]), 1)


def test_a_label_last_in_the_list_beats_a_missing_one():
    (negative, positive), _ = scored({"Well": 0.6, "positive": 0.01})
    assert positive > negative


def test_labels_tie_when_none_is_listed():
    chances, missing = scored({"The": 0.6, "A": 0.1}, ScoreLabels(("theatre", "art")))
    assert (chances[0], missing) == (chances[1], 1)


@pytest.mark.parametrize(("use_chat", "space"), [(True, ""), (False, " ")])
def test_named_tokens_score_labels_far_down_the_list(use_chat, space):
    chances = {f"{space}positive": 0.5, f"{space}negative": 1e-6}
    chances |= {f"word{number}": 0.01 for number in range(30)}
    with fake_server(lambda messages: chances, "vllm") as server:
        [scores], usage = answered(probed(server, chat=use_chat), numbered(1))
    assert np.exp(scores) == pytest.approx([1e-6, 0.5])
    assert usage.missing_labels == 0


def test_requests_carry_roles_options_and_temperature_zero():
    with fake_server(cheerful) as server:
        model = probed(server, options={"top_p": 0.5})
        answered(model, [Query(chat("the row", system="Be brief."), SCORE)])
    assert all(request.body["top_p"] == 0.5 for request in server.requests)
    assert server.requests[-1].body["temperature"] == 0
    assert server.requests[-1].body["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "the row"},
    ]


@pytest.mark.parametrize(
    ("text", "question", "fields", "expected"),
    [
        ("one two; three", Complete(2, stop=(";",)), {}, Reply("one two")),
        ("one two three", Complete(2), {}, Reply("one two", finished=False)),
        ("<think>a\nb</think>one\ntwo", Complete(9, stop=("\n",)), {}, Reply("one")),
        (" two", Complete(9, prefill="one"), {"chat": False}, Reply("one two")),
        ("two", Complete(9, prefill="one"), {}, Reply("two")),
        ("one two three", Complete(1), {"options": {"max_tokens": 5}}, Reply("one two three")),
    ],
)
def test_replies_are_cut_and_begun_as_asked(text, question, fields, expected):
    with fake_server(lambda messages: text) as server:
        assert answered(probed(server, (), **fields), numbered(1, question))[0] == [expected]


def test_requests_with_a_common_prefix_go_together_and_answers_keep_their_place():
    texts = [f"{prompt} {row}" for row in "123" for prompt in ("Rate:", "Judge:")]
    with fake_server(lambda messages: messages[0]["content"]) as server:
        model = probed(server, (), concurrency=1)
        server.requests.clear()
        replies, _ = answered(model, [Query(chat(text), Complete(9)) for text in texts])
    assert [reply.text for reply in replies] == texts
    assert [r.body["messages"][0]["content"] for r in server.requests] == sorted(texts)


def test_requests_run_side_by_side():
    together = threading.Barrier(8, timeout=30)
    with fake_server(cheerful) as server:
        model = probed(server, concurrency=8)
        server.answer = lambda messages: f"seat{together.wait()}"
        replies, _ = answered(model, numbered(8, Complete(4)))
    assert len({reply.text for reply in replies}) == 8


def test_usage_is_what_was_billed_and_the_limit_is_near_it():
    queries = [Query(chat(f"the film was fine {n} " * 20), SCORE) for n in range(60)]
    with fake_server(cheerful, cached_tokens=10) as server:
        model = probed(server, prices=PRICES, concurrency=2)
        before = server.billed_tokens
        _, usage = answered(model, queries)
    limit = model.prepare(queries).limit
    assert (usage.tokens, usage.cached_tokens) == (server.billed_tokens - before, 600)
    assert usage.usd == pytest.approx(PRICES.cost(usage))
    assert usage.tokens <= limit.tokens < 2 * usage.tokens
    assert usage.usd <= limit.usd


def test_the_limit_holds_when_rows_take_far_more_tokens_than_the_probes_did():
    with fake_server(cheerful) as server:
        model = probed(server, prices=PRICES, concurrency=2)
        before = server.billed_tokens
        job = model.prepare([Query(chat("1 " * 500), SCORE)] * 60)
        assert len(list(job.run())) < 60
    assert server.billed_tokens - before <= job.limit.tokens


def test_a_dry_run_needs_neither_server_nor_key():
    with fake_server(cheerful) as server:
        settings = ServerSettings(base_url=server.url, api_key_env="UNSET_KEY", prices=PRICES)
        limit = ServerModel("fake", settings, Dialect.assumed()).prepare(numbered(3)).limit
    assert (limit.calls, server.requests, server.look_ups) == (3, [], [])
    assert limit.usd > 0


def test_identity_follows_what_changes_answers():
    def identity(name="a", dialect=None, **fields):
        settings = ServerSettings(**{"base_url": "http://localhost/v1", **fields})
        return ServerModel(name, settings, dialect or Dialect.assumed()).info.identity

    assert identity() == identity(concurrency=1, prices=PRICES, api_key_env="KEY")
    others = [identity("b"), identity(dialect=Dialect()), identity(chat=False)]
    others += [identity(options={"top_p": 1}), identity(base_url="http://localhost:1/v1")]
    assert len({identity(), *others}) == 6


def test_words_join_back_into_the_text():
    model = ServerModel("a", ServerSettings(base_url="http://localhost"), Dialect())
    assert model.split(" Rate  this:\n") == [" Rate", "  this:", "\n"]
    assert model.length(" Rate  this:\n") == 2
    assert model.is_plain("a | b <c>")
    assert not model.is_plain("a<|im_end|>")
