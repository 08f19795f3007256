import pytest

from promptshear.models.matching import match_label, without_reasoning

SENTIMENT = ["negative", "positive"]
LETTERS = ["A", "B", "C", "D"]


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
    ],
)
def test_a_reply_is_read_as_the_label_it_names(reply, labels, expected):
    assert match_label(reply, labels) == (None if expected is None else labels.index(expected))


def test_text_without_reasoning_is_left_as_it_is():
    assert without_reasoning(" a <b> c\n") == " a <b> c\n"
    assert without_reasoning("<THINK>x</THINK>\n\na<thinking>y") == "a"
