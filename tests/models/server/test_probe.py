import pytest

from promptshear.errors import UsageError
from promptshear.models.base import Complete, Query, ScoreLabels
from promptshear.models.matching import match_label
from promptshear.models.server.probe import probe, probe_limit
from promptshear.models.server.settings import Dialect, Prices, ServerSettings
from tests.fake_server import MODEL, Fault, fake_server
from tests.models.server.asking import LABELS, answered, chat, cheerful, probed

LONG_THOUGHT = "perhaps negative " * 150


@pytest.mark.parametrize("use_chat", [True, False])
@pytest.mark.parametrize(
    ("flavour", "route"),
    [
        ("plain", "top-logprobs"),
        ("openai", "top-logprobs"),
        ("vllm", "named-tokens"),
        ("text", "text"),
        ("openai-reasoning", "text"),
    ],
)
def test_each_dialect_gets_its_route_within_the_limit(flavour, route, use_chat):
    chats = [chat(f"review {number}") for number in range(10)]
    with fake_server(cheerful, flavour) as server:
        prices = Prices(input=1, output=5)
        settings = ServerSettings(base_url=server.url, chat=use_chat, prices=prices)
        dialect, usage = probe(MODEL, settings, chats, LABELS)
    limit = probe_limit(settings, chats)
    assert dialect.route == route
    assert Dialect.model_validate_json(dialect.model_dump_json()) == dialect
    assert usage.tokens == server.billed_tokens <= limit.tokens
    assert 0 < usage.usd <= limit.usd
    assert usage.calls <= limit.calls


def test_openai_refusals_are_learnt():
    with fake_server(cheerful, "openai") as server:
        dialect = probed(server).dialect
    assert dialect.limit_field == "max_completion_tokens"
    assert (dialect.top_size, dialect.least_tokens, dialect.refused) == (5, 16, ("top_k",))


@pytest.mark.parametrize(
    ("reply", "flavour"),
    [
        ('{"label": "positive"}', "vllm"),
        ("**positive**", "plain"),
        ("Weighing it all, my answer is positive", "plain"),
        (f"<think>{LONG_THOUGHT}</think> positive", "plain"),
        (f"Let me see: {LONG_THOUGHT.replace('negative', 'not')} so positive", "plain"),
        ("positive", "openai-reasoning"),
    ],
    ids=["json", "markup", "sentence", "think", "long-prose", "hidden-reasoning"],
)
def test_a_label_that_comes_later_is_read_from_a_reply_with_room_for_it(reply, flavour):
    with fake_server(lambda messages: reply, flavour) as server:
        model = probed(server)
        [value], _ = answered(model, [Query(chat("x"), Complete(model.dialect.reply_tokens))])
    assert ScoreLabels not in model.info.questions
    assert match_label(value.text, LABELS) == 1


@pytest.mark.parametrize("ramble", ["What a film that was.", "It is positive and so on " * 100])
def test_a_model_that_rambles_keeps_its_probabilities(ramble):
    with fake_server(lambda messages: {ramble: 0.5, "negative": 0.1}) as server:
        dialect = probed(server).dialect
    assert (dialect.route, dialect.begins_with_label) == ("top-logprobs", False)


@pytest.mark.parametrize("flavour", ["plain", "vllm"])
def test_labels_that_share_a_first_token_are_read_from_text(flavour):
    labels = ("card lost", "card late")
    with fake_server(lambda messages: "card late", flavour) as server:
        assert probed(server, labels).dialect.reason == "some labels begin with the same token"


@pytest.mark.parametrize(
    ("labels", "chances", "route"),
    [
        (("1", "10"), {"1": 0.6, "2": 0.1}, "text"),
        (("-1", "-2"), {"-1": 0.6, "2": 0.1}, "text"),
        (("entity", "entry"), {"entity": 0.5, "ent": 0.4}, "text"),
        (("negative", "neutral"), {"neutral": 0.9, "ne": 0.001}, "top-logprobs"),
    ],
)
def test_first_tokens_are_judged_by_spelling_and_by_what_came_back(labels, chances, route):
    with fake_server(lambda messages: chances) as server:
        assert probed(server, labels).dialect.route == route


def test_scores_are_exact_only_when_each_named_token_is_a_whole_label():
    with fake_server(cheerful, "vllm", context=900) as server:
        assert probed(server).info.exact_scores
        model = probed(server, ("negative review", "positive"))
    assert (model.dialect.route, model.info.exact_scores) == ("named-tokens", False)
    assert model.info.context == 900


def test_a_long_reply_is_given_no_more_room_than_the_context_has():
    with fake_server(lambda messages: f"<think>{LONG_THOUGHT}", "vllm", context=200) as server:
        probed(server)
    assert 128 < server.requests[-1].body["max_tokens"] < 200


def test_an_unknown_model_is_the_users_mistake():
    with (
        fake_server(lambda messages: Fault(404, "No such model.")) as server,
        pytest.raises(UsageError, match=r"No such model.*--model"),
    ):
        probed(server)
