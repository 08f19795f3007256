import pytest

from promptshear.data.columns import Columns, find_columns, with_columns
from promptshear.data.reading import read_table
from promptshear.errors import UsageError


def table(*unique, classes=()):
    return read_table(
        {name: f"{name} {n}" for name in unique} | dict.fromkeys(classes, "ab"[n % 2])
        for n in range(6)
    )


TICKETS = table("text", classes=["team"])
WIDE = table("id", "Subject", "body", classes=["Label"])


@pytest.mark.parametrize(
    ("rows", "options", "inputs", "label"),
    [
        (TICKETS, {}, ("text",), "team"),
        (TICKETS, {"label": " TEAM"}, ("text",), "team"),
        (TICKETS, {"label_required": False}, ("text",), "team"),
        (TICKETS, {"braced": ["mask", '"text": 1', "name", "text"]}, ("text",), "team"),
        (table("question", "answer"), {}, ("question",), "answer"),
        (table("text"), {"label_required": False}, ("text",), None),
        (WIDE, {"braced": ["body", "subject", "body"]}, ("body", "Subject"), "Label"),
        (WIDE, {"inputs": ["subject"]}, ("Subject",), "Label"),
    ],
)
def test_plain_cases(rows, options, inputs, label):
    assert find_columns(rows, **options) == Columns(inputs, label)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (WIDE, {}, "'id', 'Subject', 'body'. Name each with --input"),
        (table("english", "french"), {}, "--label COLUMN"),
        (table("text", classes=["team", "urgency"]), {"inputs": ["text"]}, "--label COLUMN"),
        (table("text", classes=["category", "intent"]), {}, "--label COLUMN"),
        (table("Where is it?", classes=["a"]), {}, "header .* looks like a row"),
        (TICKETS, {"label": "tema"}, "no column 'tema' .* Correct --label"),
        (TICKETS, {"braced": ["txet"]}, "{txet} is not a column .* Write {text}"),
        (TICKETS, {"braced": ["text", "team"], "label": "team"}, "would see the answer"),
        (WIDE, {"braced": ["body", "label"]}, "would see the answer"),
        (TICKETS, {"inputs": ["team"], "label": "team"}, "both an input and the label"),
        (WIDE, {"braced": ["body"], "inputs": ["id"]}, "Add {id} to the prompt"),
    ],
)
def test_doubt_is_a_question(rows, options, message):
    with pytest.raises(UsageError, match=message):
        find_columns(rows, **options)


def test_with_columns_respells_and_names_what_is_missing():
    renamed = with_columns(TICKETS, ["Text"])
    assert renamed.columns == ("Text", "team")
    assert renamed.rows[0] == {"Text": "text 0", "team": "a"}
    with pytest.raises(UsageError, match="no column 'body'"):
        with_columns(TICKETS, ["text", "body"])
