import json
import random

import pytest

from promptshear.config.settings import read_metric
from promptshear.errors import UsageError
from promptshear.tasks.generation.metrics.base import Case
from promptshear.tasks.generation.metrics.number import final_number


def score(name, output, reference="", row=None, **options):
    [value] = read_metric(name, options).scores([Case(output, row or {}, "", reference)], None)
    return value


@pytest.mark.parametrize(
    ("name", "output", "reference", "options", "expected"),
    [
        ("exact", '"paris."', "Paris", {}, 1),
        ("exact", "paris", "Paris", {"strict": True}, 0),
        ("exact", "Paris, France", "Paris", {}, 0),
        ("exact", "5", "-5", {}, 0),
        ("exact", "5", ".5", {}, 0),
        ("exact", "C", "C++", {}, 0),
        ("exact", "", "?", {}, 0),
        ("f1", "the red fox", "red fox den here", {}, 4 / 7),
        ("f1", "red red red", "red", {}, 0.5),
        ("f1", "東京都", "東京", {}, 0.8),
        ("f1", "", "red", {}, 0),
        ("contains", "It is in PARIS.", "Paris", {}, 1),
        ("contains", "Thanks!", "", {"strings": ["thanks", "sorry"]}, 1),
        ("contains", "Thanks!", "", {"strings": ["thanks", "sorry"], "need": "all"}, 0),
        ("contains", "Thanks!", "", {"strings": "thanks", "case-sensitive": True}, 0),
        ("contains", "Call 112.", "", {"strings": 112}, 1),
        ("avoids", "Here it is.", "", {"strings": ["sorry", "cannot"]}, 1),
        ("avoids", "Sorry, no.", "", {"strings": ["sorry", "cannot"]}, 0),
        ("avoids", "", "", {"strings": "sorry"}, 0),
        ("regex", "On 2024-01-31.", "", {"pattern": r"\d{4}-\d\d-\d\d"}, 1),
        ("regex", "On 2024-01-31.", "", {"pattern": r"\d{4}-\d\d-\d\d", "whole": True}, 0),
        ("number", "So 1/3 is left.", "0.333", {}, 1),
        ("number", "So 0.33 is left.", "1/3", {}, 0),
        ("number", "So 0.33 is left.", "1/3", {"tolerance": 0.01}, 1),
        ("number", "18", "2 + 16 = 18\n#### 18", {}, 1),
        ("number", "I do not know.", "0", {}, 0),
    ],
)
def test_scores(name, output, reference, options, expected):
    assert score(name, output, reference, **options) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("3 + 2 = 5.", 5),
        ("It costs $1,234,567.50.", 1234567.5),
        ("She has 1,2,3", 3),
        ("It fell to -4°C", -4),
        ("It fell to \u22124", -4),
        ("A loss of $-3", -3),
        ("Compute 10-4", 4),
        ("About .5 of it", 0.5),
        ("Wait...5", 5),
        ("He ate 3/4 of it", 0.75),
        ("He ate 2 1/2 pies", 2.5),
        (r"So $-\frac{1}{4}$", -0.25),
        (r"So 1\frac{1}{2}", 1.5),
        ("The area is 12 cm^2.", 12),
        ("The area is 12m2", 12),
        ("That is 15%.", 15),
        ("The answer is 6 apples for 2 people.", 6),
        ("The answer is 2 + 4 = 6. Check: 6 - 4 = 2", 6),
        ("The answer is 4. No, the answer is -7.", -7),
        ("**Answer:** -$20", -20),
        ("Final answer:\n42 cows in 2 barns", 42),
        (r"\boxed{1{,}200} after 3 steps", 1200),
        ("The answer is below.\nIt is 9", 9),
        ("No idea", None),
    ],
)
def test_final_number(text, expected):
    assert final_number(text) == expected


def test_cut_off_reasoning_has_no_answer_unless_it_stated_one():
    assert final_number("First 3 + 4 = 7, then", finished=False) is None
    assert final_number("The answer is 7. Next, 12", finished=False) == 7


def test_any_number_is_read_back_from_any_spelling():
    rng = random.Random(0)
    for _ in range(500):
        value = round(rng.uniform(-1, 1) * 10 ** rng.randint(0, 8), rng.randint(0, 3))
        spelt = format(value, rng.choice([",.3f", ".3f"])) + rng.choice(["", " kg", "%", "km/h"])
        text = rng.choice(["2 + 2 = 4, so {}.", "The answer is {} in 3 days", "({})"])
        assert final_number(text.format(spelt)) == value


ORDER = {"item": "Lamp", "count": 2, "to": {"city": "Oslo", "zip": "0150"}, "tags": ["a", "b"]}


@pytest.mark.parametrize(
    ("changes", "options", "expected"),
    [
        ({}, {}, 1),
        ({"item": "lamp.", "count": "2.0", "tags": ["b", "a"], "extra": 1}, {}, 1),
        ({"to": {"city": "Oslo", "zip": 150}}, {}, 0.8),
        ({"to": "Oslo"}, {}, 0.6),
        ({"count": None}, {"whole": True}, 0),
        ({"count": 3}, {"fields": ["item", "count"]}, 0.5),
    ],
)
def test_json_fields(changes, options, expected):
    output = f"Sure {{ok}}:\n```json\n{json.dumps(ORDER | changes)}\n```"
    assert score("json", output, json.dumps(ORDER), **options) == pytest.approx(expected)


def test_json_that_is_broken_or_invented_is_wrong():
    assert score("json", '{"to": {"city": "Oslo"}, "item": ', '{"city": "Oslo"}') == 0
    assert score("json", "None found.", '{"city": null}') == 0
    assert score("json", "{}", '{"city": null}') == 1
    assert score("json", '{"city": "Oslo"}', "{}") == 0


def test_json_fields_can_come_from_columns():
    row = {"count": "2", "tags": '["a", "b"]', "note": "[sic"}
    output = '{"count": 2, "tags": ["b", "a"], "note": "no"}'
    assert score("json", output, row=row, columns=list(row)) == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("bleu", {}, "no metric 'bleu'.*'exact'"),
        ("regex", {}, "pattern: Field required"),
        ("regex", {"pattern": "("}, "not a regular expression"),
        ("contains", {"string": "a"}, "Choose from: strings"),
        ("avoids", {"strings": [""]}, "strings"),
        ("style", {}, "target=positive"),
        ("judge", {}, "rubric"),
    ],
)
def test_bad_options_name_the_fix(name, options, message):
    with pytest.raises(UsageError, match=message):
        read_metric(name, options)


@pytest.mark.parametrize(
    ("name", "options", "output", "reference", "feedback"),
    [
        (
            "json",
            {},
            '{"a": 1, "b": {"c": 3}}',
            '{"a": 1, "b": {"c": 2}}',
            "The field b.c should be '2', not '3'.",
        ),
        ("json", {}, "{}", '{"a": ["x"]}', "The field a should be '[x]', not 'null'."),
        ("json", {}, "No.", '{"a": 1}', "The reply holds no valid JSON object."),
        ("json", {}, '{"a": 1}', '{"a": 1}', ""),
        (
            "set",
            {"labels": ["x", "y"]},
            "y",
            "x",
            "The label x is missing.\nThe label y does not apply.",
        ),
        ("number", {}, "It is 5.", "6", "The final number should be 6, not 5."),
        ("number", {}, "Who knows?", "6", "The reply states no final number."),
        ("exact", {}, "Lyon", "Paris", "The reply should be exactly 'Paris'."),
        ("f1", {}, "red", "red car", "The reply lacks words of the right answer: 'car'."),
        (
            "contains",
            {"strings": ["a", "b"], "need": "all"},
            "a",
            "",
            "The reply should hold all of these: 'b'.",
        ),
        ("avoids", {"strings": ["sorry", "no"]}, "Sorry.", "", "The reply must not hold 'sorry'."),
        ("regex", {"pattern": "^#"}, "a", "", "The reply should hold a match for ^#"),
    ],
)
def test_feedback_says_what_was_wrong(name, options, output, reference, feedback):
    [grade] = read_metric(name, options).grades([Case(output, {}, "", reference)], None)
    assert grade.feedback == feedback
