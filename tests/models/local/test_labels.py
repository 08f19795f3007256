import numpy as np
import pytest

from promptshear.errors import UsageError
from promptshear.models.base import LikelyWords, Query, ScoreLabels
from tests.models.local.plain import (
    PROMPTS,
    ROWS,
    Plain,
    ask,
    assert_matches,
    chat,
    deliver,
    engine,
    pairs,
    probabilities,
)

CASES = pairs(PROMPTS[1:], ROWS[:2])
THINGS = ["card", "cash withdrawal", "top up", "transfer", "direct debit", "refund", "pin"]
TROUBLES = "arrival|charge|declined|fee|limits|not working|pending|reverted|lost|timing|wrong rate"
INTENTS = [f"{t}_{trouble}".replace(" ", "_") for t in THINGS for trouble in TROUBLES.split("|")]


@pytest.fixture(scope="module", params=["causal", "chat", "masked"])
def both(request):
    name = request.getfixturevalue(f"tiny_{request.param}")
    return engine(name), Plain(name, chat=request.param == "chat", masked=request.param == "masked")


@pytest.mark.parametrize(
    "labels",
    [
        ["yes", "no"],
        ["billing problem", "spam", "a very late delivery"],
        ["card lost", "card stolen", "cash"],
        ["very good", "very bad"],
        ["négatif", "肯定"],
    ],
    ids=["one token", "several", "two share a start", "all share a start", "split characters"],
)
def test_labels_score_as_in_the_joined_text(both, labels):
    assert_matches(*both, CASES, labels)


def test_77_classes(both):
    assert len(set(INTENTS)) == 77
    assert_matches(*both, [("{text} Intent:", "Where is my card?")], INTENTS)


def test_a_label_that_begins_another_gets_a_terminator(both):
    model, plain = both
    end = "." if plain.masked else plain.tokenizer.eos_token if plain.chat else "\n"
    expected = plain.probabilities(CASES, [f"card{end}", f"card fee{end}"])
    found = probabilities(model, CASES, ["card", "card fee"])
    np.testing.assert_allclose(np.log(found), np.log(expected), atol=1e-3)


@pytest.mark.parametrize("ending", [": ", ":\n", ":\n\n", ":  ", ' "', ":\t", ":\n "])
@pytest.mark.parametrize("fixture", ["tiny_causal", "tiny_chat"])
def test_the_join_is_tokenized_as_one_text(request, fixture, ending):
    name = request.getfixturevalue(fixture)
    cases = [("{text} Answer" + ending, "Fine.")]
    assert_matches(engine(name, chat_template=False), Plain(name), cases, ["good", "bad", "7"])


def test_a_mask_inside_the_prompt(tiny_masked):
    cases = pairs(["{text} It was {mask}.", "A {mask} film: {text}"])
    plain = Plain(tiny_masked, masked=True)
    assert_matches(engine(tiny_masked), plain, cases, ["good", "not so good"])


def test_a_causal_model_refuses_a_mask(tiny_causal):
    with pytest.raises(UsageError, match="needs a masked model"):
        probabilities(engine(tiny_causal), [("{text} It was {mask}.", "Fine.")], ["a", "b"])


def test_each_query_may_have_labels_of_its_own(both):
    model, plain = both
    choices = [("salt", "a wet towel"), ("no", "yes", "it depends")]
    queries = [Query(chat(*CASES[0]), ScoreLabels(labels)) for labels in choices]
    for scores, labels in zip(deliver(model, queries)[0], choices, strict=True):
        expected = np.log(plain.probabilities(CASES[:1], labels)[0])
        np.testing.assert_allclose(scores - scores[0], expected - expected[0], atol=1e-3)


@pytest.mark.parametrize("labels", [("good", "bad"), ("very good", "very bad")])
def test_words_are_scored_after_the_labels(both, labels):
    model, plain = both
    scores = np.array(ask(model, CASES, ScoreLabels(labels, ("fun", "red"))))
    expected = np.log(plain.probabilities(CASES, [*labels, "fun", "red"]))
    np.testing.assert_allclose(scores - scores[:, :1], expected - expected[:, :1], atol=1e-3)


def test_likely_words_are_the_best_whole_words_in_order(both):
    model, plain = both
    for case, reply in zip(CASES, ask(model, CASES, LikelyWords(20)), strict=True):
        ids = plain.ids(plain.text(*case) + (" <mask>" if plain.masked else ""))
        ranked = plain.log_probabilities(ids)[-2 if plain.masked else -1].topk(400).indices
        expected = [
            text.strip()
            for token in ranked.tolist()
            if (text := plain.tokenizer.decode([token])).strip().isalpha()
            and text == ("" if plain.chat else " ") + text.strip()
            and plain.tokenizer(text, add_special_tokens=False).input_ids == [token]
        ]
        assert reply.text.split("\n") == expected[:20]


def test_the_cost_is_the_number_of_distinct_prefixes(tiny_causal):
    model, plain = engine(tiny_causal), Plain(tiny_causal)
    labels = ("card lost", "card stolen today", "cash")
    cases = pairs()
    read = [plain.ids(f"{plain.text(*case)} {label}")[:-1] for case in cases for label in labels]
    prefixes = {tuple(ids[: end + 1]) for ids in read for end in range(len(ids))}
    queries = [Query(chat(*case), ScoreLabels(labels)) for case in cases]
    job = model.prepare(queries)
    assert job.limit == job.expected == deliver(model, queries)[1]
    assert job.limit.tokens == len(prefixes)


def test_a_masked_model_pays_for_every_token(tiny_masked):
    plain = Plain(tiny_masked, masked=True)
    queries = [Query(chat(*case), ScoreLabels(("good", "bad"))) for case in CASES]
    lengths = [len(plain.ids(plain.text(*case) + " <mask>")) for case in CASES]
    assert deliver(engine(tiny_masked), queries)[1].tokens == sum(lengths)
