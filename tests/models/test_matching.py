import random
import time

import pytest

from promptshear.data.schemas.chat import calls_text
from promptshear.models.matching import match_label, tool_call_line, without_reasoning

SENTIMENT = ["negative", "positive"]
LETTERS = ["A", "B", "C", "D"]
TEAMS = ["account", "billing", "returns", "shipping"]
STARS = ["1", "2", "3", "4", "5"]
YES_NO = ["no", "yes"]
SPAM = ["spam", "not spam"]
INTENTS = ["pto_request", "pto_request_status", "other"]

# Model-written replies. In each, {x} is the answer, and {y} and {z} are other labels.
STATED = [
    "{x}. The {y} part was mentioned twice.",
    "{x} - the text only mentions {y}",
    "{x}, because {y} does not apply.",
    "**{x}**\n\nExplanation: words like {y} and {z} appear.",
    "{x}\n\nText: another one\nAnswer: {y}",
    "Answer: {x}\n\nText: another one\nAnswer: {y}",
    "{x} (not {y})",
    "{x}, not {y} or {z}.",
    "{x} rather than {y}",
    "{x}. It could be mistaken for {y}, but the",
    "Not {y}, it is {x}.",
    "Not {y}. {x}.",
    "Not {y} but {x}",
    "It isn't {y}; it's {x}.",
    "Neither {y} nor {z}: {x}.",
    "It is not about {y}. So the answer is {x}.",
    "I don't think it is {y}. I'd say {x}.",
    "{y} is wrong, {x} is correct.",
    "{y}? No way. {x}.",
    "Although it mentions {y}, it is {x}.",
    "While this looks like {y}, the real issue is {x}.",
    "It looks like {y}, but it is really {x}.",
    "It is more {x} than {y}.",
    "Instead of {y}, I would choose {x}.",
    "This is {x} because the {y} part is minor.",
    "The answer is {x}. If it were late, the answer would be {y}.",
    "{y}. Actually, {x}.",
    "The answer is {y}. Wait, it is {x}.",
    "Answer: {y}\nOn reflection that is wrong.\nFinal answer: {x}",
    "Reasoning: it mentions {y}.\nLabel: {x}",
    "Team: {x}\nReason: it mentions {y}.",
    "### Answer\n{x}\n\n### Why\nIt mentions {y}.",
    "I would classify this as {x}, with {y} a distant second.",
    "Is it {x} or {y}? It is {x}.",
    "Is this {y}?\n{x}",
    "Options: {y}, {x}, {z}. Answer: {x}",
    "Out of {x}, {z} or {y}, {x} fits best.",
    "- {y}: not relevant\n- {x}: relevant\n\nTherefore, {x}.",
    'The text says "this is about {y}", which makes it {x}.',
    "I'm not sure, but it is probably {x}.",
    "The answer is {x} because the",
    "<reason>mentions {y}</reason><answer>{x}</answer>",
    "<analysis>It is {y}.</analysis>\n{x}",
    "It could be {y}. <label>{x}",
    "Maybe {y}. \\boxed{{{x}}}",
    '{{"reason": "{y}", "team": "{x}"}}',
    "{{'options': ['{y}', '{x}'], 'label': '{x}'}}",
    '{{"name": "route", "arguments": {{"to": "{x}"}}}}',
]
UNSTATED = [
    "It could be {x}, {y} or {z}.",
    "{x} or {y}",
    "{x}, {y}, {z}",
    "{x}\n{y}\n{z}",
    "{x}. Or maybe {y}.",
    "The answer is either {x} or {y}.",
    "The answer is {x} and {y}.",
    "It could be {x}. It might also be {y}.",
    "Choose one of:\n- {x}\n- {y}\n- {z}",
    "1. {x}\n2. {y}\n3. {z}",
    "Classify the text as {x} or {y}.",
    "Is this {x}?",
    "You asked whether this is {x}.",
    "Text: what about my {x}, then",
    "Not {x}.",
    "This is definitely not {x}.",
    "The answer is not {x}.",
    "It has nothing to do with {x}.",
    "{x} does not fit.",
    "It is anything but {x}.",
    "First, consider {x}. Next, consider",
    "Neither {x} nor {y}.",
    "I cannot determine if this is {x}.",
    "I'm sorry, but I can't help with {x}.",
    "As an AI, I lack access to that. Please ask about {x}.",
    "The text mentions {x}, but the real issue is",
    "At first this seems to be {x}, however",
    "Although it is about {x}, the",
    "The answer is {x} or",
    "The writer talks about {x} and then goes on to",
    '{{"reason": "it mentions {x} and',
    '{{"label": "unknown", "reason": "it mentions {x}"}}',
    '{{"label": ["{x}", "{y}"]}}',
    "<reason>it is {x}",
]
LABEL_SETS = [
    TEAMS,
    LETTERS,
    STARS,
    INTENTS,
    ["no", "yes", "maybe not"],
    ["World", "Sci/Tech", "Business"],
    ["negative", "very negative", "neutral"],
]


@pytest.mark.parametrize(
    ("reply", "labels", "expected"),
    [
        ("**POSITIVE**.", SENTIMENT, "positive"),
        ("I find it negative, sadly", SENTIMENT, "negative"),
        ("positively dreadful", SENTIMENT, None),
        ("", SENTIMENT, None),
        ("positive, not negative", SENTIMENT, "positive"),
        ("<think>negative?</think>positive", SENTIMENT, "positive"),
        ("<think>it is negative, or", SENTIMENT, None),
        ("maybe negative</think>\npositive", SENTIMENT, "positive"),
        ("This is not spam.", ["spam", "not spam"], "not spam"),
        ("Safe? No, unsafe.", ["safe", "unsafe"], "unsafe"),
        ("Sports\nIt is not business.", ["Business", "Sports"], "Sports"),
        ("It is about Card Arrival", ["card", "card_arrival"], "card_arrival"),
        ("sci-tech", ["World", "Sci/Tech"], "Sci/Tech"),
        ('{"why": "not negative", "label": "positive"}', SENTIMENT, "positive"),
        ('```json\n{"why": "far from negative", "mood": "Positive"}\n```', SENTIMENT, "positive"),
        ('{"negative": false, "positive": true}', SENTIMENT, "positive"),
        ('{"negative_words": 0, "mood": "positive", "why": "it', SENTIMENT, "positive"),
        ('{"negative": "unsure"}', SENTIMENT, None),
        ('{"confidence": 1, "label": 0}', ["0", "1"], "0"),
        ('{"spam": false}', ["true", "false"], "false"),
        ('Given {"id": 3}, positive', SENTIMENT, "positive"),
        ("It is a hard one, but I'd pick (B)", LETTERS, "B"),
        ("A close call: C", LETTERS, "C"),
        ("A is correct", LETTERS, "A"),
        ("answer: a", LETTERS, "A"),
        ("what a question", LETTERS, None),
        ("It is C++.", ["C", "C++", "C#"], "C++"),
        ("plain C, I think", ["C", "C++", "C#"], "C"),
        ("Score: -1", ["-1", "0", "1"], "-1"),
        ("Score: 1.", ["-1", "0", "1"], "1"),
        ("10 or 1.5", ["1", "5"], None),
        ("Grade: A-", ["A", "A-"], "A-"),
        ("Grade: A", ["A", "A-"], "A"),
        ("这是正面的", ["负面", "正面"], "正面"),
        ("So: 👍", ["👎", "👍"], "👍"),
        ("Billing. The shipping fee was charged twice.", TEAMS, "billing"),
        ("This is a billing issue. The shipping fee was charged twice.", TEAMS, "billing"),
        ("The shipping fee was charged twice, so this is a billing issue.", TEAMS, "billing"),
        ("The shipping was fine. The problem is billing.", TEAMS, "billing"),
        ("Billing, the shipping fee was charged twice", TEAMS, "billing"),
        ("The parcel has not arrived, a shipping matter.", TEAMS, "shipping"),
        ("It could be account, billing, returns or shipping.", TEAMS, None),
        ("Either a billing issue or a shipping issue.", TEAMS, None),
        ("I'm sorry to hear about your shipping problem!", TEAMS, None),
        ("billing billing billing", TEAMS, "billing"),
        ("Mostly positive, with some negative notes.", SENTIMENT, "positive"),
        ("The review has a positive tone.", SENTIMENT, "positive"),
        ("There is no doubt that it is positive.", SENTIMENT, "positive"),
        ("Sentiment (positive/negative): negative", SENTIMENT, "negative"),
        ("ham (not spam)", ["ham", "spam"], "ham"),
        ("Not safe.", ["safe", "unsafe"], None),
        ("This isn't spam.", SPAM, "not spam"),
        ("It is not a spam message.", SPAM, "not spam"),
        ("Is it spam? No, not spam.", SPAM, "not spam"),
        ("Believe it or not, spam.", SPAM, "spam"),
        ("spam or not spam", SPAM, None),
        ("I can't help with spam.", SPAM, None),
        ('{"is_spam": false}', SPAM, "not spam"),
        ("No, there is a yes in it.", YES_NO, "no"),
        ("Yes, there is no problem.", YES_NO, "yes"),
        ("No it does not.", YES_NO, "no"),
        ("There is no doubt: yes", YES_NO, "yes"),
        ("I have no idea.", YES_NO, None),
        ("Yes and no.", YES_NO, None),
        ("On a scale of 1 to 5, I give it 4", STARS, "4"),
        ("On a 1-5 scale, where 1 is bad and 5 is good, this is a 2.", STARS, "2"),
        ("From 1 (worst) to 5 (best): 3", STARS, "3"),
        ("4.0", STARS, "4"),
        ("Yes the text is not spam", YES_NO, "yes"),
        ('The sentence "it is not bad" is positive.', SENTIMENT, "positive"),
        ("4/5", STARS, "4"),
        ("I'd rate it 2 out of 5 stars.", STARS, "2"),
        ("It lists 3 faults and earns 2 stars.", STARS, "2"),
        ("3-4", STARS, None),
        ("On a scale of 1 to 5, I", STARS, None),
        ("18-25, I guess", ["18-25", "26-40"], "18-25"),
        ("B) Rome, a city in Italy", LETTERS, "B"),
        ("A) Paris B) Rome C) Oslo D) Bern", LETTERS, None),
        ("Option A is wrong. Option C is right.", LETTERS, "C"),
        ("It is PTO request status.", INTENTS, "pto_request_status"),
        ("pto_request_sta", INTENTS, None),
        ("In other words, pto_request", INTENTS, "pto_request"),
        ("Answer: question", ["answer", "question"], "question"),
        ("不是正面的", ["负面", "正面"], None),
    ],
)
def test_a_reply_is_read_as_the_label_it_names(reply, labels, expected):
    assert match_label(reply, labels) == (None if expected is None else labels.index(expected))


@pytest.mark.parametrize("form", STATED + UNSTATED)
def test_the_reading_follows_the_form_whatever_the_labels(form):
    rng = random.Random(form)
    for labels in LABEL_SETS * 8:
        labels = rng.sample(labels, len(labels))
        x, y, z = rng.sample(labels, 3)
        case = rng.choice([str, str, str.upper])
        reply = form.format(x=case(x), y=case(y), z=case(z))
        reply = rng.choice(["", " ", "\n", f"<think>{y}</think>"]) + reply + rng.choice(["", "\n"])
        assert match_label(reply, labels) == (labels.index(x) if form in STATED else None), reply


def test_any_text_is_read_without_an_error_and_never_as_an_absent_label():
    rng = random.Random(0)
    pieces = " ".join(STATED + UNSTATED).format(x="billing", y="@2", z="#3").split(" ")
    for _ in range(2000):
        reply = " ".join(rng.choices(pieces, k=rng.randrange(20)))
        assert match_label(reply, TEAMS) in (None, 1), reply


@pytest.mark.parametrize(
    "loop", ["billing, ", "billing or it is the ", "not a ", "billing\n", '{"a', "<a>", "so ", "1 "]
)
def test_a_reply_that_loops_is_read_quickly(loop):
    began = time.process_time()
    match_label(f"Well, shipping {loop * 1000}x", [*TEAMS, "1"])
    assert time.process_time() - began < 1


def test_text_without_reasoning_is_left_as_it_is():
    assert without_reasoning(" a <b> c\n") == " a <b> c\n"
    assert without_reasoning("<THINK>x</THINK>\n\na<thinking>y") == "a"


@pytest.mark.parametrize("arguments", ['{"city":"Zürich"}', {"city": "Zürich"}, "not JSON", None])
def test_a_logs_tool_call_reads_as_a_models_does(arguments):
    """Neither module may import the other, since exports copy `matching` alone."""
    logged = [{"function": {"name": "look_up", "arguments": arguments}}]
    assert calls_text(logged) == tool_call_line("look_up", arguments)
