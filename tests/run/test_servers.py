"""Whole runs against servers: the fake one for dialects and faults, and the two real ones."""

import json
import math
from collections import Counter
from urllib.request import ProxyHandler, Request, build_opener

import pytest

import promptshear
from promptshear.config.callback import Callback
from promptshear.errors import RunStoppedError, UsageError
from promptshear.models.server.settings import ServerSettings
from promptshear.storage.documents import read_test_outcomes
from tests.fake_server import Fault
from tests.jobs import PROMPT, critic, findings, flags, on, reviews

PRICES = {"input": 2.0, "output": 8.0, "cached_input": 0.2}
SYSTEM = "Rate the review. Always grumble. <keep>Use one word.</keep>"


@pytest.fixture
def optimize(critic_server, tmp_path):
    def run(rows=None, out="run", **options):
        rows = rows or reviews(10)
        return promptshear.optimize(rows, out=tmp_path / out, **on(critic_server, **options))

    return run


def likeliest(messages):
    chances = critic(messages)
    return max(chances, key=chances.get)


def bodies(server):
    return [json.dumps(request.body) for request in server.requests]


@pytest.mark.parametrize(
    ("flavour", "route"),
    [("vllm", "named-tokens"), ("openai", "top-logprobs"), ("text", "text")],
)
def test_each_route_finds_the_harmful_word(optimize, critic_server, flavour, route):
    critic_server.flavour = flavour
    result = optimize(method="auto", budget="30k-tokens")
    assert result.model.dialect.route == route
    assert (result.start.test.score, result.best.test.score) == (0.5, 1)
    assert "grumble" in " ".join(result.removed)
    assert (result.tuned is not None) == (route == "named-tokens")
    assert result.spent.tokens == critic_server.billed_tokens <= 30_000
    assert promptshear.load(result.folder).predict([{"text": "it was fun"}]) == ["positive"]


def test_an_unreadable_reply_is_wrong_so_a_format_rule_is_kept(optimize, critic_server):
    def answer(messages):
        obeys = "JSON" in messages[-1]["content"]
        return json.dumps({"mood": likeliest(messages)}) if obeys else "Let me see."

    critic_server.answer = answer
    result = optimize(prompt="Reply in JSON please: {text}")
    assert result.model.dialect.route == "text"
    assert (result.best.prompt, result.best.test.score) == ("JSON {text}", 1)
    mute = promptshear.evaluate(
        reviews(2), model="fake", base_url=critic_server.url, prompt="{text}"
    )
    assert (mute.score, mute.rows, mute.predictions) == (0, 4, [None] * 4)


@pytest.mark.parametrize("method", ["auto", "threshold"])
def test_a_system_prompt_loses_whole_sentences_and_is_sent_as_saved(
    optimize, critic_server, method
):
    result = optimize(prompt=None, system=SYSTEM, method=method, request_options={"top_p": 0.5})
    saved = (result.folder / "prompt.txt").read_text().removesuffix("\n")
    assert saved in ("Rate the review. Use one word.", "Use one word.")
    assert (result.best.test.score, result.best.demonstrations) == (1, [])
    sent = [request.body for request in critic_server.requests]
    for row in read_test_outcomes(result.folder).rows:
        chat = [{"role": "system", "content": saved}, {"role": "user", "content": row["text"]}]
        [body] = [body for body in sent if body["messages"] == chat]
        assert (body["temperature"], body["top_p"]) == (0, 0.5)


def test_a_dry_run_calls_nothing_and_bounds_the_real_run(
    cli, critic_server, reviews_file, tmp_path
):
    options = on(critic_server, method="random", budget="0.05usd", price="input=2,output=8")
    command = ["optimize", reviews_file, *flags(options, tmp_path), "--json"]
    estimate = cli(*command, "--dry-run").json
    assert "USD" in cli(*command[:-1], "--dry-run").out
    assert not (critic_server.requests or critic_server.look_ups or (tmp_path / "runs").exists())
    spent = cli(*command).json["spent"]
    for figure in ("usd", "tokens", "calls"):
        assert 0.4 * estimate[figure] < spent[figure] < 1.25 * estimate[figure]


@pytest.mark.parametrize(
    ("flavour", "method", "unit", "amount"),
    [
        ("plain", "quine", "tokens", 9000),
        ("vllm", "auto", "tokens", 9000),
        ("text", "random", "usd", 0.04),
        ("openai", "auto", "usd", 0.04),
        ("openai-reasoning", "random", "tokens", 60_000),
    ],
)
def test_the_servers_own_bill_stays_within_the_budget(
    optimize, critic_server, flavour, method, unit, amount
):
    critic_server.flavour = flavour
    result = optimize(method=method, budget=f"{amount}-{unit}", prices=PRICES)
    usd = (2 * critic_server.billed_input + 8 * critic_server.billed_output) / 1e6
    assert (result.spent.tokens, result.spent.usd) == (
        critic_server.billed_tokens,
        pytest.approx(usd),
    )
    assert result.spent.candidates > 0
    assert getattr(result.spent, unit) <= amount


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": "500-tokens"}, "cannot pay"),
        ({"budget": "2usd"}, "--price"),
        ({"budget": "2usd", "prices": {"input": 0, "output": 0}}, "price of zero"),
    ],
)
def test_a_budget_that_cannot_work_is_refused_before_any_call(
    optimize, critic_server, options, message
):
    with pytest.raises(UsageError, match=message):
        optimize(**options)
    assert not critic_server.requests


def test_a_model_found_to_reason_is_not_searched_on_a_budget_too_small(
    optimize, critic_server, tmp_path
):
    critic_server.flavour = "openai-reasoning"
    with pytest.raises(UsageError, match="cannot pay"):
        optimize(budget="8k-tokens")
    assert critic_server.billed_tokens < 1000
    assert not (tmp_path / "run").exists()


def test_a_test_that_outruns_the_budget_stops_within_it_and_can_be_paid_for(
    optimize, critic_server, tmp_path
):
    # Short words take more tokens than the probe's longer ones suggest.
    rows = [row | {"text": "words " * 40 + row["text"]} for row in reviews(5)]
    test = [row | {"text": "an " * 300 + row["text"]} for row in reviews(20, first=100)]
    with pytest.raises(RunStoppedError, match="final test"):
        optimize(rows, test=test, method="random", budget="40k-tokens")
    assert critic_server.billed_tokens <= 40_000
    result = promptshear.resume(tmp_path / "run", budget="20k-tokens")
    assert (result.best.test.rows, result.budget) == (40, "60,000 tokens")
    assert result.spent.tokens == critic_server.billed_tokens


def test_a_budget_in_seconds_is_not_all_spent_on_the_start(optimize, critic_server):
    critic_server.latency = 0.05  # The start on every row would take 20 s.
    test = reviews(1, first=900)
    result = optimize(reviews(200), test=test, method="auto", budget="5s", concurrency=1)
    assert result.spent.candidates > 0


class Listener(Callback):
    def __init__(self, server, agrees=False):
        self.server, self.agrees, self.before_any_call = server, agrees, []

    def note(self, text):
        if not (self.server.requests or self.server.look_ups):
            self.before_any_call.append(text)

    def confirm(self, question):
        self.note(question)
        return self.agrees


def test_a_run_without_a_budget_is_capped_and_says_so_first(optimize, critic_server):
    callback = Listener(critic_server)
    result = optimize(budget=None, callback=callback)
    assert f"Budget: {result.budget}, final test included." in callback.before_any_call


def test_a_server_elsewhere_needs_a_budget_or_a_yes(optimize, critic_server, monkeypatch):
    monkeypatch.setattr(ServerSettings, "is_local", False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with pytest.raises(UsageError, match="--budget"):
        optimize(budget=None)
    assert not (critic_server.requests or critic_server.look_ups)
    callback = Listener(critic_server, agrees=True)
    result = optimize(reviews(3), budget=None, callback=callback)
    assert any(f"spend up to {result.budget}?" in said for said in callback.before_any_call)
    assert optimize(reviews(3), out="explicit").best.test.score == 1


@pytest.mark.parametrize(
    ("fault", "cause"), [(Fault(503), "failing"), (Fault(429, "insufficient_quota"), "quota")]
)
def test_an_outage_is_no_wrong_answer_and_nothing_is_paid_for_twice(
    optimize, critic_server, tmp_path, fault, cause
):
    unbroken = optimize(out="unbroken")
    paid, probe = Counter(bodies(critic_server)), critic_server.billed_tokens
    critic_server.requests.clear()
    critic_server.answer = lambda m: fault if len(critic_server.requests) > 50 else critic(m)
    with pytest.raises(RunStoppedError, match=cause) as stop:
        optimize()
    assert "promptshear resume" in stop.value.__notes__[0]
    critic_server.answer = critic
    assert findings(promptshear.resume(tmp_path / "run")) == findings(unbroken)
    assert set(bodies(critic_server)) == set(paid)
    assert critic_server.billed_tokens == 2 * probe


def test_the_cost_of_a_thousand_calls_is_close_to_the_bill(optimize, critic_server):
    result = optimize(prices=PRICES | {"cache_threshold": 8})
    start, best = (result.cost_per_thousand_calls[name] for name in ("start", "best"))
    assert start.cached < start.uncached > best.uncached == best.cached
    critic_server.billed_input = 0
    rows = reviews(10)
    promptshear.evaluate(rows, run=result.folder, use="start")
    assert start.uncached == pytest.approx(
        (2 * critic_server.billed_input / 20 + 8) / 1000, rel=0.1
    )


def test_the_key_is_in_no_file_and_no_output(
    cli, critic_server, reviews_file, tmp_path, monkeypatch
):
    key = critic_server.key = "made-up-key-for-this-test"
    monkeypatch.setenv("TEST_KEY", key)
    options = flags(on(critic_server, api_key_env="TEST_KEY", out="run"), tmp_path)
    echo = Fault(400, f"Bad request from {key}")
    critic_server.answer = lambda m: echo if len(critic_server.requests) > 30 else critic(m)
    ends = [cli("optimize", reviews_file, *options)]
    critic_server.answer = critic
    ends += [cli("resume", "run", "--json"), cli("predict", "run", reviews_file)]
    assert [end.status for end in ends] == [1, 0, 0]
    assert key not in repr(ends)
    assert not [p for p in tmp_path.rglob("*") if p.is_file() and key.encode() in p.read_bytes()]


@pytest.mark.parametrize(
    ("flavour", "context", "words"), [("vllm", 200, 300), ("plain", None, 9000)]
)
def test_a_very_long_row_is_left_out_and_counted(optimize, critic_server, flavour, context, words):
    critic_server.flavour, critic_server.context = flavour, context or 8000
    long = [row | {"text": "very " * words + row["text"]} for row in reviews(1, first=50)]
    result = optimize([*reviews(10), long[0]], test=[*reviews(3, first=100), long[1]])
    assert (result.split.too_long, result.best.test.rows, result.best.test.score) == (2, 6, 1)


@pytest.mark.parametrize("name", ["llama_server", "ollama"])
def test_a_real_server_gives_a_plain_call_the_answers_that_were_scored(name, request, tmp_path):
    server = request.getfixturevalue(name)
    result = promptshear.optimize(
        reviews(3),
        server.model,
        base_url=server.url,
        prompt=PROMPT.replace("Use one word.", "Say positive or negative."),
        budget="3-candidates",
        answer="ranked",
        concurrency=2,
        request_options={"max_tokens": 2},
        out=tmp_path / "run",
    )
    assert result.spent.candidates > 0
    assert result.model.dialect.route == "top-logprobs"
    tested = read_test_outcomes(result.folder)
    saved = (result.folder / "prompt.txt").read_text().removesuffix("\n")
    for row, output in zip(tested.rows, tested.outputs["best"], strict=True):
        message = {"role": "user", "content": saved.replace("{text}", row["text"])}
        body = {"model": server.model, "messages": [message], "max_tokens": 1, "temperature": 0}
        body = json.dumps(body | {"logprobs": True, "top_logprobs": 20}).encode()
        call = Request(f"{server.url}/chat/completions", body, {"content-type": "application/json"})
        with build_opener(ProxyHandler({})).open(call) as reply:
            top = json.load(reply)["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
        chances = Counter()
        for entry in top:
            for label in result.task.classes:
                if (token := entry["token"].strip().lower()) and label.startswith(token):
                    chances[label] += math.exp(entry["logprob"])
        assert output == max(chances, key=chances.get, default=None)
