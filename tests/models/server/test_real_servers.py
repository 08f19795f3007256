import pytest

from promptshear.errors import RunStoppedError
from promptshear.models.base import Complete, Query, Refusal, ScoreLabels
from tests.models.server.asking import answered, chat, probed
from tests.real_servers import CONTEXT

CITIES = ("Paris", "Rome")
TOO_LONG = [Query(chat("word " * (CONTEXT + 20)), Complete(1))]


def capital(country):
    return chat(f"Q: Capital of Spain?\nA: Madrid\nQ: Capital of {country}?\nA:")


@pytest.mark.parametrize("name", ["llama_server", "ollama"])
def test_a_chat_is_probed_and_completed(request, name):
    model = probed(request.getfixturevalue(name), ())
    query = Query(chat("What is the capital of France?"), Complete(12, stop=(".",)))
    [reply], usage = answered(model, [query])
    assert "Paris" in reply.text
    assert model.info.context == CONTEXT
    assert model.dialect.overhead_tokens > 25  # The chat template was applied.
    assert 0 < usage.tokens <= model.prepare([query]).limit.tokens


@pytest.mark.parametrize("name", ["llama_server", "ollama"])
def test_a_chat_is_scored_by_the_top_list(request, name):
    chats = [chat(f"Say the word {city}.", system="Reply with one word.") for city in CITIES]
    model = probed(request.getfixturevalue(name), CITIES, chats[:1], options={"max_tokens": 4})
    scores, _ = answered(model, [Query(one, ScoreLabels(CITIES)) for one in chats])
    assert (model.dialect.route, model.info.exact_scores) == ("top-logprobs", False)
    assert [score.argmax() for score in scores] == [0, 1]


def test_llama_cpp_scores_plain_completions(llama_server):
    options = {"max_tokens": 4}
    model = probed(llama_server, CITIES, [capital("France")], chat=False, options=options)
    queries = [Query(capital(country), ScoreLabels(CITIES)) for country in ("France", "Italy")]
    assert [score.argmax() for score in answered(model, queries)[0]] == [0, 1]


def test_llama_cpp_refuses_a_long_prompt(llama_server):
    [refusal] = answered(probed(llama_server, ()), TOO_LONG)[0]
    assert isinstance(refusal, Refusal) and "context" in refusal.text


def test_ollamas_silent_truncation_stops_the_run(ollama):
    with pytest.raises(RunStoppedError, match="truncated"):
        answered(probed(ollama, ()), TOO_LONG)
