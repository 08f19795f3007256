"""Providers' habits, each simulated on the scripted server."""

import csv
import io
import json
from collections import Counter

import pytest

import promptshear
from promptshear.errors import RunStoppedError, UsageError
from promptshear.storage.documents import read_spec, read_test_outcomes
from tests.fake_server import MODEL, Fault, Raw, Thought
from tests.jobs import PROMPT, Stopper, critic, findings, on, reviews, write_csv

PLAIN = "Rate the review. {text}"
BILLED = {"prompt_tokens": 30, "completion_tokens": 2}
FILTERS = {
    "azure": Fault(400, "The prompt triggered Azure OpenAI's content management policy."),
    "openrouter": Fault(403, "This model requires moderation. Your input was flagged."),
    "unknown-400": Fault(400, "Content exists risk."),
    "unknown-403": Fault(403, "No."),
    "withheld": Raw({"choices": [{"finish_reason": "content_filter"}], "usage": BILLED}),
    "too-long": Fault(400, "The maximum context length is 8 tokens."),
}


def reply(message, ending="stop", **choice):
    return Raw(
        {"choices": [{"message": message, "finish_reason": ending, **choice}], "usage": BILLED}
    )


def text_of(messages):
    return " ".join(message["content"] for message in messages)


def on_marked(answer, word="zork"):
    return lambda messages: answer if word in text_of(messages) else critic(messages)


def marked(rows, place):
    return [
        *rows[:place],
        rows[place] | {"text": f"zork {rows[place]['text']}"},
        *rows[place + 1 :],
    ]


TEST = marked(reviews(3, first=100), 1)


@pytest.fixture
def optimize(critic_server, tmp_path):
    def run(rows=None, out="run", **options):
        options = {"test": TEST, **options}
        rows = rows or marked(reviews(4), 3)
        return promptshear.optimize(rows, out=tmp_path / out, **on(critic_server, **options))

    return run


@pytest.fixture
def evaluate(critic_server):
    def run(rows=None, **options):
        options = {"model": MODEL, "base_url": critic_server.url, "prompt": PLAIN, **options}
        return promptshear.evaluate(rows or marked(reviews(4), 7), **options)

    return run


@pytest.mark.parametrize("name", FILTERS)
def test_evaluate_names_a_refused_row_and_scores_the_rest(evaluate, critic_server, name):
    critic_server.answer = on_marked(FILTERS[name])
    found = evaluate(marked(reviews(3), 0))  # The probe meets it first.
    assert (found.score, found.rows, found.scores) == (1, 5, [None, 1, 1, 1, 1, 1])
    assert found.predictions[:2] == [None, "positive"]
    [note] = found.notes
    assert "row 1." in note and "key" not in note


@pytest.mark.parametrize(
    ("flavour", "options"),
    [
        ("plain", {"method": "auto", "budget": "30k-tokens", "rows": marked(reviews(10), 3)}),
        ("vllm", {"answer": "ranked", "validation": marked(reviews(3, first=50), 0)}),
        ("text", {"task": "generate", "label": "label", "metric": "exact"}),
    ],
)
def test_a_refused_row_is_set_aside_for_every_prompt(optimize, critic_server, flavour, options):
    critic_server.flavour, critic_server.answer = flavour, on_marked(FILTERS["azure"])
    result = optimize(**options)
    assert (result.best.validation, result.best.test.score) == (1, 1)
    assert {entry.test.rows for entry in result.entries.values()} == {5}
    assert result.start.test.score == 3 / 5
    assert result.split.refused == 2 + ("validation" in options)
    assert max(milestone.score for milestone in result.history) == 1
    assert all(name in " ".join(result.notes) for name in ("row 4 of DATA", repr(TEST[1]["text"])))
    assert len(read_test_outcomes(result.folder).rows) == 5
    assert result.spent.tokens == critic_server.billed_tokens


def test_resume_replays_refusals_and_predict_goes_past_them(optimize, critic_server, cli, tmp_path):
    critic_server.answer = on_marked(FILTERS["openrouter"])
    unbroken = optimize(out="unbroken")
    with pytest.raises(KeyboardInterrupt):
        optimize(callback=Stopper(at=4))
    critic_server.requests.clear()
    assert findings(promptshear.resume(tmp_path / "run")) == findings(unbroken)
    assert not [
        r for r in critic_server.requests if marked(reviews(4), 3)[3]["text"] in json.dumps(r.body)
    ]

    rows = marked(reviews(2), 1)
    ended = cli("predict", "run", write_csv(tmp_path / "new.csv", rows))
    written = [row["prediction"] for row in csv.DictReader(io.StringIO(ended.out))]
    assert written == ["negative", "", "negative", "positive"]
    assert "refused row" in ended.err and "moderation" in ended.err
    with pytest.warns(UserWarning, match="refused row 2"):
        assert promptshear.load(tmp_path / "run").predict(rows)[:2] == ["negative", None]
    assert promptshear.explain(tmp_path / "run", budget="9k-tokens").score == 1


def test_a_row_that_the_judge_refuses_is_set_aside(evaluate, critic_server):
    def answer(messages):
        text = text_of(messages)
        return "fine" if "Rubric" not in text else FILTERS["azure"] if "zork" in text else "yes"

    critic_server.answer = answer
    judge = {"judge": MODEL, "judge_url": critic_server.url, "metric_options": {"rubric": "Kind."}}
    found = evaluate(task="generate", metric="judge", **judge)
    assert found.scores == [1] * 7 + [None]


def test_a_prompt_that_is_refused_with_every_row_is_an_error(evaluate, critic_server):
    critic_server.answer = on_marked(FILTERS["azure"], "Rate")
    with pytest.raises(UsageError, match=r"content management.*change the prompt"):
        evaluate()


def test_a_prompt_refused_only_in_the_test_loses_that_row(optimize, critic_server):
    def answer(messages):
        text = text_of(messages)
        return FILTERS["azure"] if "zork" in text and "grumble" not in text else critic(messages)

    critic_server.answer = answer
    result = optimize(reviews(4))
    assert (result.best.test.rows, result.best.test.score, result.split.refused) == (6, 5 / 6, 0)


@pytest.mark.parametrize("right", [True, False], ids=["right", "never-right"])
def test_json_mode_runs_and_a_candidate_without_the_word_loses(optimize, critic_server, right):
    def answer(messages):
        if "json" not in text_of(messages).lower():
            return Fault(400, "'messages' must contain the word 'json' in some form.")
        chances = critic(messages)
        return json.dumps({"mood": max(chances, key=chances.get) if right else "unsure"})

    critic_server.answer = answer
    options = {"response_format": {"type": "json_object"}}
    result = optimize(prompt="Reply in JSON please: {text}", request_options=options)
    assert "JSON" in result.best.prompt and result.best.length < result.start.length
    assert result.best.test.score == right
    assert "candidate" in " ".join(result.notes)
    assert result.split.refused == 0


def test_the_probe_needs_nothing_but_the_users_own_prompt(evaluate, critic_server):
    critic_server.refuses = lambda body: None if "Rate" in json.dumps(body) else Fault(400)
    assert evaluate().score == 1


@pytest.mark.parametrize("answer", ["reply", "ranked"])
@pytest.mark.parametrize("word", ["Rate", "zork"], ids=["every-row", "one-row"])
def test_a_thought_that_is_cut_off_gets_more_room(evaluate, critic_server, word, answer):
    critic_server.flavour = "gemini"
    critic_server.answer = lambda m: Thought(1500 * (word in text_of(m)), critic(m))
    found = evaluate(answer=answer)
    assert (found.score, found.rows) == (1, 8)


def test_a_run_pays_for_cut_thoughts_within_its_budget(optimize, critic_server):
    critic_server.flavour = "gemini"
    critic_server.answer = lambda m: Thought(300 * ("zork" in text_of(m)), critic(m))
    result = optimize(marked(reviews(5), 7), answer="reply", budget="14k-tokens")
    assert (result.best.test.score, result.best.test.rows, result.split.refused) == (1, 6, 0)
    assert result.spent.tokens == critic_server.billed_tokens <= 14_000
    assert "more room" in " ".join(result.notes)


def test_a_thought_that_is_cut_off_with_a_400_gets_more_room(evaluate, critic_server):
    def refuses(body):
        if "zork" in json.dumps(body) and body["max_tokens"] < 500:
            return Fault(400, "Could not finish the message because max_tokens was reached.")
        return None

    critic_server.refuses = refuses
    assert evaluate().scores == [1] * 8


def test_a_thought_that_outgrows_the_users_limit_is_no_mistake(evaluate, critic_server):
    critic_server.answer = lambda m: Thought(300 * ("zork" in text_of(m)), critic(m))
    found = evaluate(request_options={"max_tokens": 200})
    assert found.scores == [1] * 7 + [None]
    assert "limit of 200 tokens" in found.notes[0]
    assert max(request.body["max_tokens"] for request in critic_server.requests) == 200


@pytest.mark.parametrize(
    ("least", "options", "sent"),
    [
        (100, {}, 1024),
        (2001, {"max_tokens": 3000, "thinking": {"budget_tokens": 2000}}, 3000),
        (20_001, {"thinking": {"budget_tokens": 20_000}}, 21_024),
    ],
)
def test_a_server_that_refuses_small_limits_is_served(
    evaluate, critic_server, least, options, sent
):
    critic_server.refuses = lambda body: Fault(400) if body["max_tokens"] < least else None
    assert evaluate(request_options=options).score == 1
    assert critic_server.requests[-1].body["max_tokens"] == sent


def test_a_tool_call_is_a_reply_and_empty_replies_are_counted(optimize, evaluate, critic_server):
    def answer(messages):
        chances = critic(messages)
        function = {
            "name": "file",
            "arguments": json.dumps({"mood": max(chances, key=chances.get)}),
        }
        calls = [] if "zork" in text_of(messages) else [{"function": function}]
        return reply({"content": None, "tool_calls": calls}, "tool_calls")

    critic_server.answer = answer
    found = evaluate()
    assert found.scores == [1] * 7 + [0]
    assert "The reply to 1 row was empty." in found.notes
    assert "best: the reply to 1 test row was empty." in optimize().notes


ODD = {
    "no-probabilities": reply({"content": "positive"}),
    "broken-off": reply({"content": "nega"}, "error"),
    "not-a-reply": Raw({"choices": [{}]}),
    "429-in-body": Raw({"error": {"code": 429, "message": "Slow down."}}),
    "429-in-choice": Raw({"choices": [{"finish_reason": "error", "error": {"code": 429}}]}),
}


@pytest.mark.parametrize("name", ODD)
def test_an_odd_reply_is_asked_for_again(evaluate, critic_server, name):
    tries = Counter()

    def answer(messages):
        tries[text := text_of(messages)] += 1
        is_odd = len(critic_server.requests) == 1 or ("zork" in text and tries[text] < 3)
        return ODD[name] if is_odd else critic(messages)

    critic_server.answer = answer
    assert evaluate(answer="ranked").scores == [1] * 8


def test_a_row_whose_replies_are_always_odd_is_set_aside_and_billed(optimize, critic_server):
    critic_server.answer = on_marked(ODD["broken-off"])
    result = optimize(marked(reviews(4), 7))
    assert (result.best.test.score, result.split.refused) == (1, 2)
    assert result.spent.tokens == critic_server.billed_tokens


def test_half_a_surrogate_pair_is_stored_and_shown(optimize, critic_server, tmp_path):
    critic_server.answer = on_marked(reply({"content": "positive \ud83d"}))
    with pytest.raises(KeyboardInterrupt):
        optimize(callback=Stopper(at=3), answer="reply")
    result = promptshear.resume(tmp_path / "run")
    assert read_test_outcomes(result.folder).replies["best"][1] == "positive \ufffd"


@pytest.mark.parametrize("from_call", [0, 20], ids=["always", "after-the-probe"])
def test_a_server_that_ignores_limits_stays_within_the_cap(
    optimize, critic_server, tmp_path, from_call
):
    def answer(messages):
        more = " and so on" * 70 * (len(critic_server.requests) > from_call)
        return {label + more: chance for label, chance in critic(messages).items()}

    def usd():
        return (2 * critic_server.billed_input + 8 * critic_server.billed_output) / 1e6

    critic_server.answer, critic_server.ignores_limit = answer, True
    options = {"method": "random", "budget": "0.08usd", "prices": {"input": 2, "output": 8}}
    with pytest.raises(KeyboardInterrupt):
        optimize(reviews(4), callback=Stopper(at=3), **options)
    for _ in range(2):
        try:
            assert promptshear.resume(tmp_path / "run").spent.usd == pytest.approx(usd())
        except RunStoppedError as stop:
            assert from_call and "final test" in str(stop)
        assert 0.02 < usd() <= 0.08


def test_the_probe_stops_at_the_cap_too(optimize, critic_server):
    critic_server.answer, critic_server.ignores_limit = lambda m: "positive " * 4000, True
    with pytest.raises(UsageError, match="cannot pay"):
        optimize()
    assert critic_server.billed_tokens <= 12_000


def test_evaluate_counts_the_searched_rows_and_says_so(optimize, tmp_path):
    optimize(reviews(4), prompt=PROMPT)
    searched = len(read_spec(tmp_path / "run").rows.search)
    found = promptshear.evaluate([*reviews(4), *reviews(1, first=500)], run=tmp_path / "run")
    assert found.rows == 10
    assert f"searched on {searched} of these 10 rows" in found.notes[0]
    assert promptshear.evaluate(reviews(1, first=500), run=tmp_path / "run").notes == []
    (tmp_path / "run" / "run.sqlite").unlink()
    assert "may have seen" in promptshear.evaluate(reviews(1), run=tmp_path / "run").notes[0]
